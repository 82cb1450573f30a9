//! Which program can pass control to which, by a tail call or to an extension.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Link, MapSlot, ProgramMap};
use rustc_hash::{FxHashMap, FxHashSet};

pub const TAIL_CALL: &str = "tail_call";
pub const FREPLACE: &str = "freplace";

#[derive(Default)]
pub struct Calls {
    /// By callee, each caller and how it calls.
    callers: FxHashMap<i64, BTreeMap<i64, &'static str>>,
    /// How each caller calls.
    calling: FxHashMap<i64, &'static str>,
}

impl Calls {
    /// A program can tail-call any that a prog array of its own ever held.
    pub fn new(recording: &Recording) -> Result<Self> {
        let mut held = FxHashMap::<_, BTreeSet<_>>::default();
        for slot in recording.rows::<MapSlot>()? {
            held.entry(slot.map_id).or_default().extend(slot.prog_id);
        }
        let mut calls = Self::default();
        for link in recording.rows::<Link>()?.iter().filter(|link| link.hook_type == FREPLACE) {
            link.target_prog_id.inspect(|&caller| calls.add(caller, link.prog_id, FREPLACE));
        }
        for user in recording.rows::<ProgramMap>()? {
            for &callee in held.get(&user.map_id).into_iter().flatten() {
                calls.add(user.prog_id, callee, TAIL_CALL);
            }
        }
        Ok(calls)
    }

    fn add(&mut self, caller: i64, callee: i64, how: &'static str) {
        if caller != callee {
            self.callers.entry(callee).or_default().entry(caller).or_insert(how);
            self.calling.insert(caller, how);
        }
    }

    /// How the program can pass control to others.
    pub fn calls(&self, prog_id: i64) -> Option<&'static str> {
        self.calling.get(&prog_id).copied()
    }

    /// How others can pass control to it.
    pub fn called_by(&self, prog_id: i64) -> Option<&'static str> {
        self.callers.get(&prog_id)?.values().copied().min()
    }

    /// The program, and then all from which calls lead to it, the nearest first.
    pub fn leading_to(&self, prog_id: i64) -> Vec<i64> {
        let (mut found, mut known) = (vec![prog_id], FxHashSet::from_iter([prog_id]));
        let mut next = 0;
        while let Some(callee) = found.get(next) {
            let callers = self.callers.get(callee).into_iter().flat_map(BTreeMap::keys);
            found.extend(callers.filter(|&&caller| known.insert(caller)));
            next += 1;
        }
        found
    }
}
