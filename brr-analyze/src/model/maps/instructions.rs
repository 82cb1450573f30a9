//! The table `instructions`.

use anyhow::Result;

use super::places::Places;
use super::sites::Sites;
use crate::code::{self, Tables};
use crate::model::{Model, derived};

derived! {
    /// The code of the programs that `--prog` names, or else of those that have samples: a row for
    /// each native instruction, and for each translated one that needs none. Kernel addresses are
    /// shown as 0.
    instructions: struct Instruction from instructions {
        /// The program.
        prog_id: i64,
        /// The function.
        function_id: i64,
        /// Its name.
        function: String,
        /// The row's place in the function.
        position: i64,
        /// The index of the translated instruction within the program.
        instruction: Option<i64>,
        /// Its text, on the first of its rows.
        bpf: Option<String>,
        /// Where the native instruction starts in the function.
        byte_offset: Option<i64>,
        /// Its length.
        length_bytes: Option<i64>,
        /// Its text.
        native: Option<String>,
        /// The source file.
        file: Option<String>,
        /// The line.
        line: Option<i64>,
        /// The column.
        col: Option<i64>,
        /// The text of the line.
        source: Option<String>,
        /// With `--object`, the chain of inlined calls, innermost first.
        inlined: Option<String>,
        /// The map that it uses. For a subprogram, those of all its callers are candidates.
        map: Option<String>,
        /// The map's id, where only one map is possible.
        map_id: Option<i64>,
        /// What it does with the map.
        operation: Option<String>,
    }
}

fn instructions(model: &Model) -> Result<Vec<Instruction>> {
    let (recording, selection) = (model.recording(), model.selection());
    let wanted = if selection.is_narrow() {
        model.programs.iter().filter(|p| p.chosen).map(|p| p.row.prog_id).collect()
    } else {
        model.attribution()?.sampled_programs()
    };
    let places = Places::new(model)?;
    let sites = Sites::new(recording, |prog_id| wanted.contains(&prog_id))?;
    let lines = &model.attribution()?.lines;
    let mut rows = Vec::new();
    for program in Tables::read(recording)?.programs(|prog_id| wanted.contains(&prog_id)) {
        for function in &program.functions {
            let function_id = function.function_id;
            for (position, listed) in (0..).zip(code::listing(function, &|id| sites.name(id))) {
                let byte_offset = listed.bytes.as_ref().map(|bytes| bytes.start as i64);
                let site = byte_offset.and_then(|offset| sites.at(function_id, offset, &[]));
                let line = match byte_offset {
                    Some(offset) => lines.at(function_id, offset).filter(|line| line.line > 0),
                    None => listed.instruction.and_then(|index| places.line(function_id, index)),
                };
                rows.push(Instruction {
                    prog_id: program.prog_id,
                    function_id,
                    function: function.name.clone(),
                    position,
                    instruction: listed.instruction,
                    bpf: listed.bpf,
                    byte_offset,
                    length_bytes: listed.bytes.map(|bytes| bytes.len() as i64),
                    native: listed.native,
                    file: line.map(|line| line.file.clone()),
                    line: line.map(|line| line.line),
                    col: line.map(|line| line.col),
                    source: line.and_then(|line| Some(line.source.as_ref()?.trim().into())),
                    inlined: listed.instruction.and_then(|index| places.chain(function_id, index)),
                    map: site.as_ref().map(|site| sites.label(site)),
                    map_id: site.as_ref().and_then(|site| site.map_id()),
                    operation: site.map(|site| site.operation),
                });
            }
        }
    }
    Ok(rows)
}
