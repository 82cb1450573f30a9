//! Mends the places that the kernel gives for lines, where it gets them wrong.
//!
//! - With control-flow integrity (kCFI or FineIBT), a function has a preamble before its start.
//!   Some kernels count it in the native offset of each line but the first.
//! - A kernel that blinds the functions of a program one by one shifts the program's one table of
//!   lines each time, as if that function were the first. It then looks native offsets up by the
//!   shifted indexes.
//!
//! Nothing in a recording says so, and a pod cannot read the settings. The code itself tells.

use std::collections::{BTreeMap, HashMap, HashSet};

use brr_format::tables::Line;

use super::align::Alignment;
use super::native::Arch;
use super::program::{Function, Program, Tables};

/// A preamble's length holds for the whole kernel, so this many lines are enough to tell it.
const WITNESSES: usize = 100;
/// Programs larger than this are asked last, since they take longer.
const SMALL_BYTES: usize = 16 << 10;
/// Twice what the verifier allows in a program. Each function costs a pass over all lines.
const MAX_FUNCTIONS: usize = 512;

/// What is known of a program without decoding it.
#[derive(Default)]
struct Outline {
    native_bytes: usize,
    lines: usize,
    lacks_offsets: bool,
    functions: usize,
    may_be_blinded: bool,
}

/// Mends the lines of the wanted programs that have native code.
pub fn mend(tables: &mut Tables, wanted: &impl Fn(i64) -> bool) {
    let Some(arch) = Arch::named(&tables.arch) else { return };
    let (owners, mut outlines) = outline(tables, arch);
    let preamble = preamble(tables, &outlines, arch);
    outlines.retain(|&prog_id, _| wanted(prog_id));
    let owner = |line: &Line| owners.get(&line.function_id).copied();
    for line in &mut tables.lines {
        if owner(line).is_some_and(wanted) && line.byte_offset != Some(0) {
            line.byte_offset = line.byte_offset.and_then(|at| at.checked_sub(preamble));
        }
    }

    // Older recorders dropped an offset that the preamble had pushed past the function's end.
    outlines.retain(|_, it| {
        it.may_be_blinded && it.functions > 1
            || it.lacks_offsets && (it.may_be_blinded || preamble > 0)
    });
    let mut lines = BTreeMap::<_, Vec<Line>>::new();
    let programs = tables.assemble(|prog_id| outlines.contains_key(&prog_id));
    let is_suspect = |line: &mut Line| owner(line).is_some_and(|id| outlines.contains_key(&id));
    for line in tables.lines.extract_if(.., is_suspect) {
        lines.entry(owner(&line)).or_default().push(line);
    }
    for mut program in programs {
        let mut lines = lines.remove(&Some(program.prog_id)).unwrap_or_default();
        if is_blinded_apart(&program) {
            program.functions.iter_mut().for_each(|function| function.anchors.clear());
            // No line is better than a wrong one.
            lines = unshifted(&program, lines).unwrap_or_default();
        }
        program.functions.iter().for_each(|function| fill_offsets(function, &mut lines));
        tables.lines.extend(lines);
    }
}

/// The program of each function that has native code, and the outline of each such program.
fn outline(tables: &Tables, arch: Arch) -> (HashMap<i64, i64>, BTreeMap<i64, Outline>) {
    let programs: HashMap<_, _> =
        tables.functions.iter().filter_map(|f| Some((f.function_id, f.prog_id?))).collect();
    let (mut owners, mut outlines) = (HashMap::new(), BTreeMap::<_, Outline>::new());
    for code in &tables.code {
        if let Some((&prog_id, native)) = programs.get(&code.function_id).zip(code.native.as_ref())
        {
            owners.insert(code.function_id, prog_id);
            let outline = outlines.entry(prog_id).or_default();
            outline.native_bytes += native.len();
            outline.functions += 1;
            outline.may_be_blinded |= arch.may_be_blinded(native);
        }
    }
    for line in &tables.lines {
        if let Some(outline) = owners.get(&line.function_id).and_then(|id| outlines.get_mut(id)) {
            outline.lines += 1;
            outline.lacks_offsets |= line.byte_offset.is_none();
        }
    }
    outlines.retain(|_, outline| outline.lines > 0 && outline.functions <= MAX_FUNCTIONS);
    (owners, outlines)
}

/// By how much the kernel's offsets lie past where their instructions are found without them.
fn preamble(tables: &Tables, outlines: &BTreeMap<i64, Outline>, arch: Arch) -> i64 {
    let mut witnesses: Vec<_> = outlines.iter().collect();
    witnesses.retain(|(_, it)| !it.may_be_blinded || it.functions == 1);
    witnesses.sort_by_key(|(_, it)| it.native_bytes > SMALL_BYTES);
    let mut lines = 0;
    let enough = witnesses.into_iter().take_while(|(_, it)| {
        lines += it.lines;
        lines - it.lines < WITNESSES
    });
    let enough: HashSet<_> = enough.map(|(&prog_id, _)| prog_id).collect();
    let mut distances = Vec::new();
    let programs = tables.assemble(|prog_id| enough.contains(&prog_id));
    for mut function in programs.into_iter().flat_map(|program| program.functions) {
        let anchors = std::mem::take(&mut function.anchors);
        let alignment = Alignment::of(&function);
        let later = anchors.into_iter().filter(|&(index, _)| index > 0);
        distances.extend(later.map(|(index, offset)| offset.checked_sub(alignment.start(index)?)));
    }
    let votes = |bytes: usize| distances.iter().filter(|&&found| found == Some(bytes)).count();
    let agreed = arch.preambles().iter().find(|&&bytes| 2 * votes(bytes) > distances.len());
    agreed.map_or(0, |&bytes| bytes as i64)
}

/// Whether the native code is blinded, and the translated code does not show it.
fn is_blinded_apart(program: &Program) -> bool {
    let functions = || program.functions.iter();
    !functions().any(|function| function.blinding.shown) && functions().any(|f| f.keys() > 0)
}

/// The lines at the instructions that they had before blinding, without native offsets.
fn unshifted(program: &Program, mut lines: Vec<Line>) -> Option<Vec<Line>> {
    let functions = &program.functions;
    functions.iter().all(|function| function.keys() == function.blinding.keys()).then_some(())?;
    lines.sort_by_key(|line| line.instruction);
    let given = lines.iter().map(|line| usize::try_from(line.instruction).ok());
    let given = given.collect::<Option<Vec<_>>>()?;
    let pulled = functions.iter().rev().try_fold(given.clone(), |at, f| f.blinding.pull_back(&at));

    // The verifier insists on a line at the start of each function.
    let placed = |indexes: Vec<usize>| {
        let starts = |f: &Function| indexes.binary_search(&(f.first_instruction as usize)).is_ok();
        functions.iter().all(starts).then_some(())?;
        let place = |(line, &index): (&Line, &usize)| {
            let instruction = index as i64;
            let holder = functions.partition_point(|f| f.first_instruction <= instruction);
            let holder = &functions[holder.checked_sub(1)?];
            let function_id = holder.index(instruction).map(|_| holder.function_id)?;
            Some(Line { function_id, instruction, byte_offset: None, ..line.clone() })
        };
        lines.iter().zip(&indexes).map(place).collect()
    };
    pulled.and_then(placed).or_else(|| placed(given))
}

fn fill_offsets(function: &Function, lines: &mut [Line]) {
    let lacking =
        |line: &&mut Line| line.function_id == function.function_id && line.byte_offset.is_none();
    let mut alignment = None;
    for line in lines.iter_mut().filter(lacking) {
        let alignment = alignment.get_or_insert_with(|| Alignment::of(function));
        let start = function.index(line.instruction).and_then(|index| alignment.start(index));
        line.byte_offset = start.map(|start| start as i64);
    }
}
