//! Which map, and which operation on it, is behind each stack.

use anyhow::Result;

use crate::session::{Derived, Session, derived};

/// The flags that every report takes for this module.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub struct Options {}

pub const TABLES: &[Derived] = &[StackMap::TABLE];

derived! {
    /// The map operation behind a stack: at most one row for each row of `attribution`.
    stack_maps: struct StackMap from stack_maps {
        /// The stack.
        stack_id: i64,
        /// The sampled event.
        event_id: i64,
        /// The map's name.
        map: Option<String>,
        /// Its id.
        map_id: Option<i64>,
        /// What was done with it.
        operation: Option<String>,
    }
}

fn stack_maps(_: &Session) -> Result<Vec<StackMap>> {
    Ok(Vec::new())
}
