//! Narrows a sample's map down by its registers, where the instructions leave several or none.
//!
//! A register can be left over from earlier work, so it counts only when it points at exactly one
//! of the maps that are possible.

use std::collections::BTreeMap;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{PointedMap, ProgramMap};
use rustc_hash::{FxHashMap, FxHashSet};

use super::sites::Site;
use crate::code::helpers::{ATOMIC, READ, WRITE};
use crate::model::Cost;

pub const REGISTERS: &str = "registers";
const INFERRED: &str = "inferred";

/// So many samples of a call must name one map, and nearly no other, to speak for the rest.
const FEWEST_WITNESSES: i64 = 10;
const AGREEMENT: f64 = 0.98;

#[derive(Default)]
pub struct Pointed {
    by_stack: FxHashMap<i64, Vec<PointedMap>>,
    /// The maps that programs name in their instructions, by program and map.
    named: FxHashSet<(i64, i64)>,
}

impl Pointed {
    pub fn new(recording: &Recording) -> Result<Self> {
        let mut pointed = Self::default();
        for row in recording.rows::<PointedMap>()? {
            pointed.by_stack.entry(row.stack_id).or_default().push(row);
        }
        let named = recording.rows::<ProgramMap>()?.into_iter();
        pointed.named.extend(named.map(|row| (row.prog_id, row.map_id)));
        Ok(pointed)
    }

    /// The one map that a stack's registers point at, of those that `fit`.
    pub fn only(&self, stack_id: i64, fit: impl Fn(&PointedMap) -> bool) -> Option<i64> {
        let mut fitting = self.by_stack.get(&stack_id)?.iter().filter(|row| fit(row));
        fitting.next().filter(|_| fitting.next().is_none()).map(|row| row.map_id)
    }

    /// Gives a site that has several possible maps the one that the registers show.
    pub fn narrow(&self, site: &mut Site, stack_id: i64, prog_id: Option<i64>) -> bool {
        let is_access = [READ, WRITE, ATOMIC].contains(&site.operation.as_str());
        let fits = |row: &PointedMap| {
            let is_candidate = site.map_ids.contains(&row.map_id);
            if is_access {
                // Where the pointer may be to other memory, no register can rule that out.
                return is_candidate && row.in_data && !site.open;
            }
            // A program keeps pointers to the values of its own maps across other calls.
            let is_left_over =
                || row.in_data && prog_id.is_none_or(|id| self.named.contains(&(id, row.map_id)));
            is_candidate
                || site.open && !site.outer_map_ids.contains(&row.map_id) && !is_left_over()
        };
        let found = site.map_id().is_none().then(|| self.only(stack_id, fits)).flatten();
        if let Some(map_id) = found {
            (site.map_ids, site.open) = ([map_id].into(), false);
        }
        found.is_some()
    }
}

/// No register points at the map while a key is hashed or copied. Those samples get the map of
/// their call, if its other samples agree on one. A call is a place in a program, or one command
/// of one process.
pub fn infer(costs: &mut [Cost]) {
    let call = |cost: &Cost| {
        let place = cost.function_id.zip(cost.byte_offset).filter(|_| !cost.in_program);
        let is_open = cost.resolution.is_some_and(|resolution| resolution != "one");
        (is_open && (place.is_some() || cost.pid.is_some()))
            .then(|| (place, cost.pid, cost.operation.clone()))
    };
    let mut witnesses = BTreeMap::<_, BTreeMap<_, i64>>::new();
    for cost in costs.iter() {
        if let Some((call, map_id)) = call(cost).zip(cost.map_id) {
            let maps = witnesses.entry(call).or_default();
            *maps.entry((map_id, cost.map.clone())).or_default() += cost.samples;
        }
    }
    for cost in costs.iter_mut().filter(|cost| cost.map_id.is_none()) {
        let Some(maps) = call(cost).and_then(|call| witnesses.get(&call)) else { continue };
        let least = (AGREEMENT * maps.values().sum::<i64>() as f64).max(FEWEST_WITNESSES as f64);
        if let Some(((map_id, name), _)) = maps.iter().find(|map| *map.1 as f64 >= least) {
            (cost.map_id, cost.map) = (Some(*map_id), name.clone());
            cost.resolution = Some(INFERRED);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Program 1 names the maps 8 and 9, and 9 holds others.
    fn narrowed(operation: &str, candidates: &[i64], registers: &[(i64, bool)]) -> Option<i64> {
        let row = |&(map_id, in_data)| PointedMap { stack_id: 0, map_id, in_data };
        let pointed = Pointed {
            by_stack: [(0, registers.iter().map(row).collect())].into_iter().collect(),
            named: [(1, 8), (1, 9)].into_iter().collect(),
        };
        let mut site = Site {
            operation: operation.into(),
            map_ids: candidates.iter().copied().collect(),
            open: candidates.is_empty(),
            outer_map_ids: [9].into(),
            ..Site::default()
        };
        pointed.narrow(&mut site, 0, Some(1));
        site.map_id()
    }

    #[test]
    fn a_register_counts_when_it_points_at_just_one_candidate() {
        assert_eq!(narrowed("lookup", &[2, 3], &[(3, false), (8, true)]), Some(3));
        assert_eq!(narrowed("lookup", &[2, 3], &[(2, true), (3, false)]), None);
        assert_eq!(narrowed("lookup", &[2], &[(3, false)]), Some(2));
        assert_eq!(narrowed("read", &[2, 3], &[(2, true), (3, false)]), Some(2));
    }

    #[test]
    fn an_unseen_inner_map_is_not_mistaken_for_the_program_s_own() {
        assert_eq!(narrowed("lookup", &[], &[(5, true), (8, true), (9, false)]), Some(5));
        assert_eq!(narrowed("lookup", &[], &[(8, true)]), None);
    }

    #[test]
    fn the_rest_of_a_call_follows_its_samples_only_when_they_agree() {
        let cost = |pid, map_id: Option<i64>, samples| Cost {
            pid: Some(pid),
            map_id,
            samples,
            resolution: Some(map_id.map_or("unknown", |_| REGISTERS)),
            ..Cost::default()
        };
        let witnesses = [(1, 5, 50), (2, 5, 50), (2, 6, 5), (3, 5, 3)];
        let mut costs = Vec::from([1, 2, 3].map(|pid| cost(pid, None, 100)));
        costs.extend(witnesses.map(|(pid, map_id, samples)| cost(pid, Some(map_id), samples)));
        infer(&mut costs);
        assert_eq!([0, 1, 2].map(|at| costs[at].map_id), [Some(5), None, None]);
    }
}
