//! The instructions of recorded programs, translated and native.
//!
//! `flow` finds the maps of each translated instruction, `align` finds that instruction in the
//! native code, and `place` joins the two. `lines` mends the kernel's line information. Any bytes
//! may come in: time and memory are bounded by their number. The fuzzer includes this module alone,
//! so it uses nothing else of the crate.

#![allow(unexpected_cfgs, reason = "only the fuzzer's build sets `fuzzing`")]

mod align;
mod blinding;
mod bpf;
#[cfg(any(test, fuzzing))]
mod exercise;
mod flow;
pub mod helpers;
mod jumps;
mod lines;
mod listing;
mod native;
mod place;
mod program;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use brr_format::tables::{Access, Code, Jump, Line};
use brr_format::{Error, Recording};

pub use align::embed;
#[cfg(any(test, fuzzing))]
pub use exercise::exercise;
pub use listing::listing;
pub use program::Tables;

/// The accesses of the wanted programs, and those stored for functions whose code was left out.
pub fn accesses_of(
    recording: &Recording,
    wanted: impl Fn(i64) -> bool,
) -> Result<Vec<Access>, Error> {
    let programs = Tables::read(recording)?.programs(wanted);
    let functions = programs.iter().flat_map(|program| &program.functions);
    let with_code: HashSet<_> =
        functions.filter(|f| !f.native.is_empty()).map(|f| f.function_id).collect();
    let mut rows = recording.rows::<Access>()?;
    rows.retain(|row| !with_code.contains(&row.function_id));
    rows.extend(programs.iter().flat_map(place::accesses));
    Ok(rows)
}

/// The jumps that samples are charged to in the wanted functions, and those stored for functions
/// whose code was left out.
pub fn jumps(recording: &Recording, wanted: impl Fn(i64) -> bool) -> Result<Vec<Jump>, Error> {
    let mut rows = recording.rows::<Jump>()?;
    let Some(arch) = native::Arch::named(&recording.manifest().host.arch) else { return Ok(rows) };
    for Code { function_id, native, .. } in recording.rows::<Code>()? {
        let Some(native) = native.filter(|_| wanted(function_id)) else { continue };
        rows.extend(jumps::arrivals(&arch.decode(&native)).into_iter().map(|(to, from)| Jump {
            function_id,
            target_offset: to as i64,
            byte_offset: from as i64,
        }));
    }
    Ok(rows)
}

/// The recording's line information, in which that of the wanted programs is at its true places.
pub fn lines(recording: &Recording, wanted: impl Fn(i64) -> bool) -> Result<Vec<Line>, Error> {
    Ok(Tables::read(recording)?.lines(wanted))
}
