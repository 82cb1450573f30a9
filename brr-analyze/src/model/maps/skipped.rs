//! The map of a sample whose stack lacks the frame that made the call.
//!
//! An unwinder that follows frame pointers, as on arm64, skips the caller of a function that has no
//! frame yet. The call is then one of those that the program makes to that function.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Call, Link};

use super::sites::{Caller, Site, Sites};
use crate::model::attribution::Stacks;

pub struct Skipped {
    /// Functions and their instructions, by program, whether they are its entry, and target.
    calls: HashMap<(i64, bool, String), Vec<(i64, i64)>>,
    /// The programs in which another program can take a subprogram's place.
    replaceable: HashSet<i64>,
}

impl Skipped {
    pub fn new(recording: &Recording, stacks: &Stacks) -> Result<Self> {
        let links = recording.rows::<Link>()?.into_iter();
        let replaceable = links.filter_map(|link| link.target_prog_id).collect();
        let mut skipped = Self { calls: HashMap::new(), replaceable };
        for call in recording.rows::<Call>()? {
            let function = stacks.function(call.function_id);
            let Some((prog_id, instruction)) = function.prog_id.zip(call.instruction) else {
                continue;
            };
            let is_entry = function.subprogram == Some(0);
            if !is_entry && call.target == "bpf_tail_call" {
                skipped.replaceable.insert(prog_id);
            }
            let calls = skipped.calls.entry((prog_id, is_entry, call.target)).or_default();
            calls.push((call.function_id, instruction));
        }
        Ok(skipped)
    }

    /// `callers` are the program's frames that the stack does have: none, if its entry was skipped.
    pub fn site(
        &self,
        sites: &Sites,
        prog_id: i64,
        leaf: &str,
        callers: &[Caller],
    ) -> Option<Site> {
        if !callers.is_empty() && self.replaceable.contains(&prog_id) {
            return None;
        }
        sites.among(self.calls.get(&(prog_id, callers.is_empty(), leaf.into()))?, callers)
    }
}
