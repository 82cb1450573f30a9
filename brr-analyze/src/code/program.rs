//! A program's code, gathered from the tables and decoded.

use std::collections::{BTreeMap, HashMap};

use brr_format::tables::{self, Call, Code, Line, Map};
use brr_format::{Error, Recording};

use super::blinding::Blinding;
use super::bpf::{self, Instruction};
use super::helpers::{self, MapHelper};
use super::native::{Arch, Mark};

/// The rows that the analysis of code reads.
#[derive(Debug, Default)]
pub struct Tables {
    pub arch: String,
    pub functions: Vec<tables::Function>,
    pub code: Vec<Code>,
    pub calls: Vec<Call>,
    pub lines: Vec<Line>,
    pub maps: Vec<Map>,
    pub program_maps: Vec<tables::ProgramMap>,
}

#[derive(Debug, Default)]
pub struct Program {
    pub prog_id: i64,
    /// The entry comes first.
    pub functions: Vec<Function>,
    /// The types of the maps that it uses.
    pub map_types: BTreeMap<i64, String>,
}

/// Instruction indexes count from the function's start.
#[derive(Debug, Default)]
pub struct Function {
    pub function_id: i64,
    pub name: String,
    pub is_entry: bool,
    /// The index of its first instruction within the program.
    pub first_instruction: i64,
    pub instructions: Vec<Instruction>,
    pub blinding: Blinding,
    pub arch: Option<Arch>,
    /// Without kernel addresses, so that a shared copy gives the same answers.
    pub native: Vec<u8>,
    pub targets: HashMap<usize, Target>,
    /// Instructions whose native offset line information gives.
    pub anchors: Vec<(usize, usize)>,
}

/// What an instruction calls, or takes the address of.
#[derive(Debug, Default)]
pub struct Target {
    pub name: String,
    /// An index into [`Program::functions`].
    pub function: Option<usize>,
    pub helper: Option<MapHelper>,
}

impl Tables {
    pub fn read(recording: &Recording) -> Result<Self, Error> {
        Ok(Self {
            arch: recording.manifest().host.arch.clone(),
            functions: recording.rows()?,
            code: recording.rows()?,
            calls: recording.rows()?,
            lines: recording.rows()?,
            maps: recording.rows()?,
            program_maps: recording.rows()?,
        })
    }

    /// All rows of line information, with those of the wanted programs mended.
    pub fn lines(mut self, wanted: impl Fn(i64) -> bool) -> Vec<Line> {
        super::lines::mend(&mut self, &wanted);
        self.lines
    }

    /// The wanted programs that have code, in the order of their ids.
    pub fn programs(mut self, wanted: impl Fn(i64) -> bool) -> Vec<Program> {
        super::lines::mend(&mut self, &wanted);
        self.assemble(wanted)
    }

    /// The same, with the lines as they are.
    pub(super) fn assemble(&self, wanted: impl Fn(i64) -> bool) -> Vec<Program> {
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|function| function.subprogram);
        let mut code: HashMap<_, _> = self.code.iter().map(|c| (c.function_id, c)).collect();
        let mut programs = BTreeMap::<i64, Program>::new();
        let mut places = HashMap::new();
        for row in functions {
            let Some(prog_id) = row.prog_id.filter(|id| wanted(*id)) else { continue };
            let Some(code) = code.remove(&row.function_id) else { continue };
            let program = programs.entry(prog_id).or_default();
            program.prog_id = prog_id;
            places.insert(row.function_id, (prog_id, program.functions.len()));
            program.functions.push(Function::decode(&self.arch, row, code.clone()));
        }
        for call in &self.calls {
            let owner = places.get(&call.function_id).map(|place| place.0);
            let callee = call.target_function_id.and_then(|id| places.get(&id));
            let callee = callee.filter(|place| Some(place.0) == owner).map(|place| place.1);
            if let Some(function) = locate(&mut programs, places.get(&call.function_id))
                && let Some(index) = call.instruction.and_then(|index| function.index(index))
            {
                let helper = helpers::map_helper(&call.target).filter(|_| callee.is_none());
                function
                    .targets
                    .insert(index, Target { name: call.target.clone(), function: callee, helper });
            }
        }
        for line in &self.lines {
            if let Some(function) = locate(&mut programs, places.get(&line.function_id))
                && let Some(index) = function.index(line.instruction)
                && let Some(Ok(offset)) = line.byte_offset.map(usize::try_from)
            {
                function.anchors.push((index, offset));
            }
        }
        let types: HashMap<_, _> = self.maps.iter().map(|m| (m.map_id, &m.map_type)).collect();
        for used in &self.program_maps {
            if let Some(program) = programs.get_mut(&used.prog_id)
                && let Some(&map_type) = types.get(&used.map_id)
            {
                program.map_types.insert(used.map_id, map_type.clone());
            }
        }
        programs.into_values().collect()
    }
}

fn locate<'a>(
    programs: &'a mut BTreeMap<i64, Program>,
    place: Option<&(i64, usize)>,
) -> Option<&'a mut Function> {
    let (prog_id, index) = place?;
    programs.get_mut(prog_id)?.functions.get_mut(*index)
}

impl Program {
    /// A program has one arena at most.
    pub(super) fn arena(&self) -> Option<i64> {
        self.map_types.iter().find(|(_, map_type)| *map_type == "arena").map(|(&map_id, _)| map_id)
    }
}

impl Function {
    fn decode(arch: &str, row: &tables::Function, mut code: Code) -> Self {
        brr_format::addresses::scrub(arch, &mut code);
        let translated = code.translated.unwrap_or_default();
        let mut instructions = bpf::decode(&translated);
        Self {
            function_id: row.function_id,
            name: row.name.clone(),
            is_entry: row.subprogram == Some(0),
            first_instruction: code.first_instruction.unwrap_or(0),
            blinding: Blinding::undo(&translated, &mut instructions),
            instructions,
            arch: Arch::named(arch),
            native: code.native.unwrap_or_default(),
            ..Self::default()
        }
    }

    /// How many keys of blinded constants its native code takes out.
    pub(super) fn keys(&self) -> usize {
        let natives = self.arch.map(|arch| arch.decode(&self.native)).unwrap_or_default();
        natives.iter().filter(|native| native.mark == Some(Mark::Unblinds)).count()
    }

    pub(super) fn index(&self, in_program: i64) -> Option<usize> {
        let index = usize::try_from(in_program.checked_sub(self.first_instruction)?).ok()?;
        (index < self.instructions.len()).then_some(index)
    }

    /// The index within the program of one of its instructions.
    pub fn in_program(&self, index: usize) -> i64 {
        self.first_instruction.saturating_add(index as i64)
    }

    pub fn target_name(&self, index: usize) -> Option<&str> {
        self.targets.get(&index).map(|target| target.name.as_str())
    }

    pub fn is_tail_call(&self, index: usize) -> bool {
        let helper = self.targets.get(&index).and_then(|target| target.helper);
        helper.is_some_and(|helper| helper.operation == helpers::TAIL_CALL)
    }
}
