//! From a place in native code to its source line.

use std::collections::BTreeSet;

use anyhow::Result;
use brr_format::tables::Line;

use crate::model::{Model, derived};

derived! {
    /// The source lines that have code, of the chosen programs that have samples or that the
    /// selection names.
    source_lines: struct SourceLine from source_lines {
        /// The program.
        prog_id: i64,
        /// The function of the program: its entry or a subprogram.
        function: String,
        /// The source file.
        file: String,
        /// The line.
        line: i64,
        /// Its text, with its indentation.
        source: Option<String>,
    }
}

/// By function and native offset.
#[derive(Default)]
pub struct Lines(Vec<Line>);

impl Lines {
    pub(super) fn new(mut lines: Vec<Line>) -> Self {
        lines.sort_by_key(|line| (line.function_id, line.byte_offset, line.instruction));
        Self(lines)
    }

    pub fn rows(&self) -> &[Line] {
        &self.0
    }

    /// The entry that covers the byte. Its line may be 0, where the compiler gave none.
    pub fn at(&self, function_id: i64, byte_offset: i64) -> Option<&Line> {
        let place = (function_id, Some(byte_offset));
        let after = self.0.partition_point(|line| (line.function_id, line.byte_offset) <= place);
        // The prologue may come before the first entry.
        let mut around = self.0.iter().skip(after.saturating_sub(1)).take(2);
        around.find(|line| line.function_id == function_id && line.byte_offset.is_some())
    }
}

fn source_lines(model: &Model) -> Result<Vec<SourceLine>> {
    let attribution = model.attribution()?;
    let sampled: BTreeSet<_> = model
        .timed_costs()?
        .filter(|cost| cost.category == "program")
        .filter_map(|cost| cost.prog_id)
        .collect();
    let is_shown = |&prog_id: &i64| {
        model.programs.is_chosen(prog_id)
            && (sampled.contains(&prog_id) || model.selection().is_narrow())
    };
    let row = |line: &Line| {
        let function = attribution.stacks.function(line.function_id);
        let (prog_id, function) = (function.prog_id.filter(is_shown)?, function.name.clone());
        Some(SourceLine {
            prog_id,
            function,
            file: line.file.clone(),
            line: line.line,
            source: line.source.clone(),
        })
    };
    Ok(attribution.lines.0.iter().filter(|line| line.line > 0).filter_map(row).collect())
}
