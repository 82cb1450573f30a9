//! The ids that a member defines and those that it refers to.
//!
//! An id defined twice would double what is joined to it, and one never defined would drop it:
//! either way a wrong total that looks right.

use std::collections::HashSet;

use arrow_array::RecordBatch;

use super::check::Fault;
use super::limits::STACK_DEPTH;
use super::member::{INTERVAL_ID, integers};
use crate::{Error, Table};

/// The tables that define ids, and the column of each.
const DEFINED: [(&str, &str); 5] = [
    ("intervals", INTERVAL_ID),
    ("stacks", "stack_id"),
    ("functions", "function_id"),
    ("programs", "prog_id"),
    ("maps", "map_id"),
];

/// The columns whose every value must be defined. A program or a map can be gone before the
/// recorder reads it, so references to those may dangle.
const REQUIRED: [&str; 3] = [INTERVAL_ID, "stack_id", "function_id"];

/// A column's name and a value of it.
pub(super) type Id = (&'static str, i64);

pub(super) struct MemberIds {
    key: Option<&'static str>,
    pub defined: Vec<Id>,
    pub required: HashSet<Id>,
    /// The stack and depth of the last frame.
    frame: Option<(i64, i64)>,
}

impl MemberIds {
    pub fn new(table: &Table) -> Self {
        let key = DEFINED.iter().find(|(name, _)| *name == table.name).map(|(_, key)| *key);
        Self { key, defined: Vec::new(), required: HashSet::new(), frame: None }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), Fault> {
        for name in REQUIRED.into_iter().filter(|&name| Some(name) != self.key) {
            collect(batch, name, &mut self.required);
        }
        let Some((key, ids)) = self.key.and_then(|key| Some((key, integers(batch, key)?))) else {
            return Ok(());
        };
        let Some(depths) = integers(batch, "depth") else {
            self.defined.extend(ids.values().iter().map(|&id| (key, id)));
            return Ok(());
        };
        for (&stack, &depth) in ids.values().iter().zip(depths.values()) {
            if depth == 0 {
                self.defined.push((key, stack));
            } else if self.frame != Some((stack, depth.wrapping_sub(1))) {
                return Err(Fault::Damage(format!("has the frames of stack {stack} out of order")));
            } else if depth >= STACK_DEPTH {
                return Err(Error::Limit(format!("a stack has over {STACK_DEPTH} frames")).into());
            }
            self.frame = Some((stack, depth));
        }
        Ok(())
    }

    pub fn intervals(&self) -> Option<std::ops::RangeInclusive<i64>> {
        let ids = self.defined.iter().chain(&self.required).filter(|id| id.0 == INTERVAL_ID);
        Some(ids.clone().min()?.1..=ids.max()?.1)
    }
}

/// Adds the values of a column, if the batch has it.
pub(super) fn collect(batch: &RecordBatch, column: &'static str, ids: &mut HashSet<Id>) {
    let Some(values) = integers(batch, column) else { return };
    // Samples repeat a few ids millions of times, which this keeps from the hash set.
    let mut recent = [None; 1024];
    for id in values.iter().flatten() {
        if recent[id as usize % recent.len()].replace(id) != Some(id) {
            ids.insert((column, id));
        }
    }
}
