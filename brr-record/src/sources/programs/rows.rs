//! Turns a program's dump into rows.

use brr_format::tables::{Call, Code, Function, Line, Program, ProgramMap};
use brr_format::{Rows, addresses};

use super::calls::{self, Target};
use super::dump::{Details, Dump};
use crate::kernel::bpf::{self, TypeOf};
use crate::kernel::kallsyms::Kallsyms;

/// Some kernels count a function's preamble for control-flow integrity in its lines' addresses.
const LONGEST_PREAMBLE: u64 = 64;
const FIRST_FUNCTION_ID: i64 = 1_000_000_000;
/// For each program.
const FUNCTION_IDS: i64 = 1000;

/// Computed, so that a program described again for a new file keeps its ids. Other functions
/// count up from 0.
pub fn function_id(prog_id: u32, subprogram: usize) -> i64 {
    FIRST_FUNCTION_ID + i64::from(prog_id) * FUNCTION_IDS + subprogram as i64
}

/// The reverse of [`function_id`].
pub fn prog_id_of(function_id: i64) -> u32 {
    ((function_id - FIRST_FUNCTION_ID) / FUNCTION_IDS) as u32
}

/// Adds everything but the program's maps themselves, which other programs may share.
pub fn add(dump: &Dump, selected: bool, recorder: bool, kallsyms: &mut Kallsyms, rows: &mut Rows) {
    let details = dump.details.as_ref();
    let prog_id = dump.id.into();
    let measured = |value: usize| Some(value as i64).filter(|&value| value > 0);
    rows.push(Program {
        prog_id,
        name: dump.name.clone(),
        prog_type: details.map(|details| bpf::spell(TypeOf::Program, details.prog_type)),
        tag: format!("{:016x}", u64::from_be_bytes(dump.tag)),
        load_ns: dump.load_ns,
        uid: details.map(|details| details.uid.into()),
        translated_bytes: details.and_then(|details| measured(details.translated.len())),
        native_bytes: measured(dump.functions.iter().map(|function| function.bytes as usize).sum()),
        verified_instructions: details.and_then(|d| measured(d.verified_instructions as usize)),
        selected,
        recorder,
    });
    for (index, function) in dump.functions.iter().enumerate() {
        rows.push(Function {
            function_id: function_id(dump.id, index),
            kind: "bpf".into(),
            name: function.name.clone(),
            module: None,
            prog_id: Some(prog_id),
            subprogram: Some(index as i64),
        });
    }
    if let Some(details) = details {
        rows.of().extend(details.maps.iter().map(|map| ProgramMap { prog_id, map_id: map.map_id }));
        let mut layout = Layout { dump, details, starts: starts(dump, details), kallsyms };
        layout.add_code(rows);
        layout.add_translated_calls(rows);
        layout.add_lines(rows);
    }
}

/// The first instruction of each function. Without BTF only the calls tell; when those do not
/// add up, all instructions go to the entry.
fn starts(dump: &Dump, details: &Details) -> Vec<usize> {
    let mut starts: Vec<usize> = details.starts.iter().map(|&start| start as usize).collect();
    if starts.is_empty() {
        starts.push(0);
        starts.extend(calls::translated(&details.translated).filter_map(
            |(at, target)| match target {
                Target::Subprogram { relative, .. } => (at + 1).checked_add_signed(relative.into()),
                _ => None,
            },
        ));
        starts.sort_unstable();
        starts.dedup();
    }
    if starts.len() == dump.functions.len() { starts } else { vec![0] }
}

struct Layout<'a> {
    dump: &'a Dump,
    details: &'a Details,
    starts: Vec<usize>,
    kallsyms: &'a mut Kallsyms,
}

impl Layout<'_> {
    fn id(&self, subprogram: usize) -> i64 {
        function_id(self.dump.id, subprogram)
    }

    fn holder(&self, instruction: usize) -> usize {
        self.starts.partition_point(|&start| start <= instruction).saturating_sub(1)
    }

    fn add_code(&mut self, rows: &mut Rows) {
        let (translated, mut native) = (&self.details.translated, &self.details.native[..]);
        let present =
            |code: Option<&[u8]>| code.filter(|code| !code.is_empty()).map(<[u8]>::to_vec);
        for (index, function) in self.dump.functions.iter().enumerate() {
            let start = self.starts.get(index).copied();
            let end = self.starts.get(index + 1).map_or(translated.len(), |end| end * 8);
            let code = native.split_off(..function.bytes as usize);
            let mut row = Code {
                function_id: self.id(index),
                first_instruction: start.map(|start| start as i64),
                translated: present(start.and_then(|start| translated.get(start * 8..end))),
                native: present(code),
                address: None,
            };
            addresses::scrub(std::env::consts::ARCH, &mut row);
            rows.push(row);
            for (at, address) in calls::native(code.unwrap_or_default(), function.address) {
                let callee =
                    self.dump.functions.iter().position(|callee| callee.address == address);
                let call = callee
                    .and_then(|callee| self.subprogram(callee))
                    .or_else(|| self.kernel(address));
                let (function_id, byte_offset) = (self.id(index), Some(at as i64));
                rows.of().extend(call.map(|call| Call { function_id, byte_offset, ..call }));
            }
        }
    }

    fn add_translated_calls(&mut self, rows: &mut Rows) {
        for (at, target) in calls::translated(&self.details.translated) {
            let call = match target {
                Target::Helper(offset) => {
                    self.kernel(self.kallsyms.bpf_call_base().wrapping_add_signed(offset.into()))
                }
                Target::TailCall => {
                    Some(Call { target: "bpf_tail_call".into(), ..Call::default() })
                }
                // Where the kernel hides addresses, it zeroes the index too. Nothing calls the entry.
                Target::Subprogram { index: 0, relative } => (at + 1)
                    .checked_add_signed(relative.into())
                    .and_then(|start| self.starts.binary_search(&start).ok())
                    .and_then(|index| self.subprogram(index)),
                Target::Subprogram { index, .. } => self.subprogram(index as usize),
            };
            let (function_id, instruction) = (self.id(self.holder(at)), Some(at as i64));
            rows.of().extend(call.map(|call| Call { function_id, instruction, ..call }));
        }
    }

    fn subprogram(&self, index: usize) -> Option<Call> {
        let target = self.dump.functions.get(index)?.name.clone();
        Some(Call { target, target_function_id: Some(self.id(index)), ..Call::default() })
    }

    /// A call goes to a function's start, or just past its landing pad. Any other match is chance.
    fn kernel(&mut self, address: u64) -> Option<Call> {
        let symbol = self.kallsyms.find(address).filter(|symbol| address - symbol.address <= 4)?;
        Some(Call { target: symbol.name.into(), ..Call::default() })
    }

    fn add_lines(&self, rows: &mut Rows) {
        for line in &self.details.lines {
            let index = self.holder(line.instruction as usize);
            let function = &self.dump.functions[index];
            let offset = line.address.and_then(|address| address.checked_sub(function.address));
            rows.push(Line {
                function_id: self.id(index),
                instruction: line.instruction.into(),
                byte_offset: offset
                    .filter(|&at| at <= u64::from(function.bytes) + LONGEST_PREAMBLE)
                    .map(|at| at as i64),
                file: line.file.clone(),
                line: (line.line_and_column >> 10).into(),
                col: (line.line_and_column & 0x3ff).into(),
                source: Some(line.source.clone()).filter(|source| !source.is_empty()),
            });
        }
    }
}
