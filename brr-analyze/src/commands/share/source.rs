//! Takes out source text and instructions, and stores what the reports would conclude from them.

use std::collections::HashSet;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Code, Function, Line, Program};

use super::rows;
use crate::code;

/// Only the programs that `keeps` names keep theirs.
pub fn leave_out(recording: &mut Recording, keeps: impl Fn(&Program) -> bool) -> Result<()> {
    let programs = recording.rows::<Program>()?.into_iter().filter(keeps);
    let programs: HashSet<_> = programs.map(|program| program.prog_id).collect();
    let functions = recording.rows::<Function>()?.into_iter();
    let functions = functions.filter(|f| f.prog_id.is_some_and(|id| programs.contains(&id)));
    let functions: HashSet<_> = functions.map(|function| function.function_id).collect();

    let accesses = code::accesses_of(recording, |id| !programs.contains(&id))?;
    let jumps = code::jumps(recording, |id| !functions.contains(&id))?;
    let lines = code::lines(recording, |id| !programs.contains(&id))?;
    recording.set(&accesses)?;
    recording.set(&jumps)?;
    let line = |line: Line| match functions.contains(&line.function_id) {
        true => line,
        false => Line { source: None, ..line },
    };
    recording.set(&lines.into_iter().map(line).collect::<Vec<_>>())?;
    rows::edit(recording, |code: &mut Code| {
        if !functions.contains(&code.function_id) {
            (code.translated, code.native) = (None, None);
        }
    })
}
