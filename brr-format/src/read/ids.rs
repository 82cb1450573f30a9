//! The ids that a member defines and those that it refers to.
//!
//! An id defined twice would double what is joined to it, and one never defined would drop it:
//! either way a wrong total that looks right.

use arrow_array::{Array, RecordBatch};
use rustc_hash::{FxHashMap, FxHashSet};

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

const DEPTH: &str = "depth";

/// A column's name and a value of it.
pub(super) type Id = (&'static str, i64);

/// The ids that are defined, by column. A large recording refers to them millions of times.
#[derive(Default)]
pub(super) struct Defined(FxHashMap<&'static str, FxHashSet<i64>>);

impl Defined {
    pub fn contains(&self, (column, id): Id) -> bool {
        self.0.get(column).is_some_and(|ids| ids.contains(&id))
    }

    pub fn insert(&mut self, (column, id): Id) {
        self.0.entry(column).or_default().insert(id);
    }

    pub fn retain(&mut self, keep: impl Fn(Id) -> bool) {
        self.0.iter_mut().for_each(|(&column, ids)| ids.retain(|&id| keep((column, id))));
    }

    /// Those that a member refers to, and that are not here.
    pub fn lacking(&self, member: &MemberIds) -> impl Iterator<Item = Id> {
        member.required.iter().flat_map(|required| {
            let known = self.0.get(required.column);
            required.ids().filter(move |(_, id)| known.is_none_or(|known| !known.contains(id)))
        })
    }
}

pub(super) struct MemberIds {
    key: Option<&'static str>,
    pub defined: Vec<Id>,
    required: Vec<Distinct>,
    /// The stack and depth of the last frame.
    frame: Option<(i64, i64)>,
}

impl MemberIds {
    pub fn new(table: &Table) -> Self {
        let key = DEFINED.iter().find(|(name, _)| *name == table.name).map(|(_, key)| *key);
        let required = REQUIRED.into_iter().filter(|&name| Some(name) != key).map(Distinct::new);
        Self { key, defined: Vec::new(), required: required.collect(), frame: None }
    }

    /// Whether `add` must see this column's rows.
    pub fn defines(&self, column: &str) -> bool {
        self.key.is_some_and(|key| column == key || column == DEPTH)
    }

    /// Whether each of this column's values must be defined.
    pub fn requires(&self, column: &str) -> bool {
        self.required.iter().any(|required| required.column == column)
    }

    /// Notes the values of a column that no batch will have.
    pub fn refer(&mut self, column: &str, values: impl Iterator<Item = i64>) {
        if let Some(required) = self.required.iter_mut().find(|it| it.column == column) {
            required.values.extend(values);
        }
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), Fault> {
        self.required.iter_mut().for_each(|column| column.add(batch));
        let Some((key, ids)) = self.key.and_then(|key| Some((key, integers(batch, key)?))) else {
            return Ok(());
        };
        let Some(depths) = integers(batch, DEPTH) else {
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

    /// Frees what only `add` needs.
    pub fn finish(mut self) -> Self {
        for column in &mut self.required {
            column.recent = Vec::new();
            column.values.shrink_to_fit();
        }
        self
    }

    pub fn intervals(&self) -> Option<std::ops::RangeInclusive<i64>> {
        let defined = self.defined.iter().copied().take_while(|id| id.0 == INTERVAL_ID);
        let required = self.required.iter().filter(|it| it.column == INTERVAL_ID);
        let ids = defined.chain(required.flat_map(Distinct::ids));
        Some(ids.clone().min()?.1..=ids.max()?.1)
    }
}

/// The values of one column. Samples repeat some thousands of ids millions of times, and hashing
/// each would cost more than decoding all of their columns.
pub(super) struct Distinct {
    column: &'static str,
    /// The last value seen with each pattern of low bits.
    recent: Vec<i64>,
    /// Has each value at least once.
    values: Vec<i64>,
}

impl Distinct {
    pub fn new(column: &'static str) -> Self {
        Self { column, recent: Vec::new(), values: Vec::new() }
    }

    /// A batch without the column adds nothing.
    pub fn add(&mut self, batch: &RecordBatch) {
        let Some(values) = integers(batch, self.column) else { return };
        if self.recent.is_empty() {
            // A slot starts with a value that cannot belong in it.
            self.recent.extend(1..=(8 * values.len().max(1)).next_power_of_two() as i64);
        }
        if self.values.len() + values.len() > self.values.capacity() {
            self.values.sort_unstable();
            self.values.dedup();
            self.values.reserve(self.values.len() + values.len());
        }
        let (mask, recent) = (self.recent.len() - 1, &mut self.recent[..]);
        let mut note = |id: i64| {
            let slot = &mut recent[id as usize & mask];
            if *slot != id {
                *slot = id;
                self.values.push(id);
            }
        };
        match values.null_count() {
            0 => values.values().iter().copied().for_each(note),
            _ => values.iter().flatten().for_each(&mut note),
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> + Clone {
        self.values.iter().map(|&id| (self.column, id))
    }
}
