//! Whether several CPUs are under a map's locks at once.
//!
//! Time under a lock is no sign of contention: a timer sees the whole locked stretch as one, and
//! one thread alone spends most of an update in it. Two CPUs in it within one tick are such a sign,
//! if the sampled registers also show them at the same buckets.

use std::collections::BTreeMap;

use anyhow::Result;
use brr_format::tables::PageSample;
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
        /// How many other CPUs want the cache line of the bucket that one CPU locks, if all are
        /// updating the map. Null where the recording does not show the buckets.
        rivals: Option<f64>,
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
    let every = totals.values().sum::<i64>() / MOST_SAMPLES + 1;
    let map_of = |kind: &Kind| maps.get(&kind.stack_id?).filter(|_| model.times(kind.event_id));
    let add = |seen: &mut Vec<_>, &Samples { kind, time_ns, .. }: &Samples| {
        let Some(period) = model.time.intervals.get(&kind.interval_id) else { return };
        let tick_ns = (period.tick_ns as i64).max(1);
        let Some(tick) = time_ns.map(|time_ns| time_ns / tick_ns) else { return };
        if let Some(&map_id) = map_of(&kind).filter(|_| tick / STRETCH_TICKS % every == 0) {
            seen.push((map_id, tick * tick_ns, kind.cpu));
        }
    };
    let mut seen = model.fold_timed_samples(|kind| map_of(kind).is_some(), add)?.concat();
    seen.sort_unstable();
    let mut rows = BTreeMap::new();
    for tick in seen.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let (map_id, count) = (tick[0].0, tick.len() as i64);
        let row = rows.entry(map_id).or_insert(Contention { map_id, ..Contention::default() });
        row.samples += count;
        row.together_samples +=
            if tick.iter().any(|sample| sample.2 != tick[0].2) { count } else { 0 };
    }
    let mut buckets = FxHashMap::<_, Vec<_>>::default();
    for row in model.rows::<PageSample>()?.iter().filter(|row| row.part == "index") {
        if let Some((map_id, cpu)) = row.map_id.zip(row.cpu)
            && maps.get(&row.stack_id) == Some(&map_id)
        {
            buckets.entry(map_id).or_default().push(((row.page, row.line), cpu));
        }
    }
    for (map_id, row) in &mut rows {
        row.rivals = buckets.get(map_id).and_then(|seen| rivals(seen));
    }
    Ok(rows.into_values().collect())
}

/// A bucket's page and cache line, and the CPU that was at it.
type Sighting = ((i64, i64), i64);

/// The pairs of sightings from different CPUs that have the same line, for each pair from one CPU.
fn rivals(seen: &[Sighting]) -> Option<f64> {
    let pairs = |key: fn(&Sighting) -> Sighting| {
        let mut counts = FxHashMap::<_, f64>::default();
        seen.iter().for_each(|sighting| *counts.entry(key(sighting)).or_default() += 1.0);
        counts.values().map(|count| count * count).sum::<f64>()
    };
    let of_one_cpu = pairs(|&(_, cpu)| ((0, 0), cpu));
    let shared = pairs(|&(line, _)| (line, 0)) - pairs(|&sighting| sighting);
    (seen.len() as i64 >= FEWEST_SAMPLES).then(|| shared / of_one_cpu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_are_rivals_only_at_the_same_bucket() {
        let of = |cpus: i64, line: fn(i64, i64) -> i64| {
            let sighting = |n| ((0, line(n % cpus, n / cpus)), n % cpus);
            rivals(&Vec::from_iter((0..120).map(sighting)))
        };
        assert_eq!(of(4, |_, _| 7), Some(3.0));
        assert_eq!(of(2, |_, n| n % 10), Some(0.1));
        assert_eq!([of(4, |cpu, _| cpu), of(1, |_, _| 7)], [Some(0.0); 2]);
        assert_eq!(rivals(&[((0, 0), 0), ((0, 0), 1)]), None);
    }
}
