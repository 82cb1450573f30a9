//! Which map, and which operation on it, is behind each stack.
//!
//! `code` says which instructions use which maps. Here that meets the stacks: `sites` picks the
//! maps by a stack's callers, `class` reads its kernel frames, and `places` finds the source.

mod btf_lines;
mod class;
mod instructions;
mod object;
mod places;
mod sites;
mod skipped;
mod stacks;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use crate::attribution::Owner;
use crate::session::{Derived, Session};

/// The flags that every report takes for this module.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {
    /// A program's object file, whose DWARF gives the exact calls that led to inlined map code
    #[arg(long = "object", value_name = "FILE.o")]
    pub objects: Vec<PathBuf>,
}

pub const TABLES: &[Derived] = &[stacks::StackMap::TABLE, instructions::Instruction::TABLE];

/// The programs that own a stack. The code of the others need not be analyzed.
fn sampled_programs(session: &Session) -> Result<HashSet<i64>> {
    let programs = session.attribution()?.owners().filter_map(|(stack, owner)| match owner {
        Owner::Program { depth } => stack.function(depth).prog_id,
        Owner::Callee { prog_id } => Some(prog_id),
        _ => None,
    });
    Ok(programs.collect())
}
