//! Whether several CPUs are under a map's locks at once.
//!
//! Time under a lock is no sign of contention: a timer sees the whole locked stretch as one, and
//! one thread alone spends most of an update in it. Two CPUs in it within one tick are such a sign.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::maps::class::{LOCK, LOCKED};
use super::samples::{Kind, Samples};
use super::{Model, derived};

/// Fewer samples under a map's locks say nothing, and are not worth another pass.
const FEWEST_SAMPLES: i64 = 30;
/// Of more than this many, stretches of time are skipped.
const MOST_SAMPLES: i64 = 200_000;
const STRETCH_TICKS: i64 = 64;

derived! {
    /// The maps under whose locks programs spent time.
    map_contention: struct Contention from contention {
        /// The map.
        map_id: i64,
        /// The samples under its locks that were looked at.
        samples: i64,
        /// Those that have another such sample, of another CPU, in the same tick.
        together_samples: i64,
    }
}

fn contention(model: &Model) -> Result<Vec<Contention>> {
    let (mut maps, mut totals) = (FxHashMap::default(), FxHashMap::<_, i64>::default());
    for cost in model.timed_costs()?.filter(|cost| matches!(cost.class, Some(LOCK | LOCKED))) {
        if let Some((stack_id, map_id)) = cost.stack_id.zip(cost.map_id) {
            maps.insert(stack_id, map_id);
            *totals.entry(map_id).or_default() += cost.samples;
        }
    }
    maps.retain(|_, map_id| totals[map_id] >= FEWEST_SAMPLES);
    if maps.is_empty() {
        return Ok(Vec::new());
    }
    let (every, tick_ns) =
        (totals.values().sum::<i64>() / MOST_SAMPLES + 1, model.tick_ns() as i64);
    let map_of = |kind: &Kind| maps.get(&kind.stack_id?).filter(|_| model.times(kind.event_id));
    let add = |seen: &mut Vec<_>, &Samples { kind, time_ns, .. }: &Samples| {
        let tick = time_ns / tick_ns.max(1);
        if let Some(&map_id) = map_of(&kind).filter(|_| tick / STRETCH_TICKS % every == 0) {
            seen.push((map_id, tick, kind.cpu));
        }
    };
    let mut seen = model.fold_samples(|kind| map_of(kind).is_some(), add)?.concat();
    seen.sort_unstable();
    let mut rows = BTreeMap::new();
    for tick in seen.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (map_id, count) = (tick[0].0, tick.len() as i64);
        let row = rows.entry(map_id).or_insert(Contention { map_id, ..Contention::default() });
        row.samples += count;
        row.together_samples +=
            if tick.iter().any(|sample| sample.2 != tick[0].2) { count } else { 0 };
    }
    Ok(rows.into_values().collect())
}
