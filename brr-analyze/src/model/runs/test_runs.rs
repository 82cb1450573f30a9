//! The runs of programs that only `BPF_PROG_TEST_RUN` runs. Each loop that ends gives its count, and
//! the time that samples saw in the other loops is taken to have the same rate.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use brr_format::tables::TestRun;
use rustc_hash::FxHashMap;

use super::estimate::Measure;
use crate::model::Model;

/// How much that rate differs between loops.
const RATE_SPREAD: f64 = 0.1;
/// The doubt about the time of the other loops, in samples.
const EDGE_SAMPLES: f64 = 2.0;

/// One program's, by interval.
#[derive(Default)]
pub struct Loops(BTreeMap<i64, Sums>);

/// The times are with statistics off, and on.
#[derive(Clone, Copy, Default)]
struct Sums {
    runs: f64,
    sampled_ns: [f64; 2],
    counted_ns: [f64; 2],
}

/// By program. A loop that has not ended is known only by the program that its samples were in, which
/// may be one that the loop's own had called.
pub fn loops(model: &Model) -> Result<FxHashMap<i64, Loops>> {
    let (hooks, mut loops) = (&model.attribution()?.hooks, FxHashMap::<_, Loops>::default());
    let is_looped = |id: i64| hooks.own(id).is_some_and(|hook| hooks.all[hook].is_test_run());
    let mut callers = model.programs.calls.leading_where(is_looped);
    for row in model.rows::<TestRun>()? {
        let entries = match is_looped(row.prog_id) {
            true => vec![row.prog_id],
            false if row.runs == 0 => callers(row.prog_id),
            false => Vec::new(),
        };
        for &entry in &entries {
            loops.entry(entry).or_default().add(&row, 1.0 / entries.len() as f64);
        }
    }
    Ok(loops)
}

impl Sums {
    fn add(&mut self, other: Self) {
        self.runs += other.runs;
        for stats in 0..2 {
            self.sampled_ns[stats] += other.sampled_ns[stats];
            self.counted_ns[stats] += other.counted_ns[stats];
        }
    }
}

impl Loops {
    fn add(&mut self, row: &TestRun, share: f64) {
        let split = |all_ns: i64, stats_ns: i64| {
            [all_ns.saturating_sub(stats_ns), stats_ns].map(|ns| share * ns.max(0) as f64)
        };
        self.0.entry(row.interval_id).or_default().add(Sums {
            runs: row.runs.max(0) as f64,
            sampled_ns: split(row.sampled_ns, row.sampled_stats_ns),
            counted_ns: split(row.counted_ns, row.counted_stats_ns),
        });
    }

    /// From the first that has a loop of the program to the last.
    pub fn intervals(&self) -> Option<RangeInclusive<i64>> {
        Some(*self.0.first_key_value()?.0..=*self.0.last_key_value()?.0)
    }

    /// Its runs in those while statistics were off, given the runs that statistics counted.
    pub fn off_runs(&self, on_runs: f64, tick_ns: f64) -> Option<Measure> {
        // Loops that began before the first interval have more time counted than sampled.
        let (mut all, mut before_ns) = (Sums::default(), 0.0f64);
        for &sums in self.0.values() {
            all.add(sums);
            before_ns = before_ns.max(all.counted_ns[0] - all.sampled_ns[0]);
        }
        let scale =
            |stats: usize| (all.sampled_ns[stats] + tick_ns) / (all.counted_ns[stats] + tick_ns);
        let counted = Some(all.runs - on_runs / scale(1)).filter(|&runs| runs > 0.0)?;
        let uncounted_ns = all.sampled_ns[0] - all.counted_ns[0] + 2.0 * before_ns;
        let doubt_ns = (RATE_SPREAD * uncounted_ns).hypot(EDGE_SAMPLES * tick_ns);
        let of_stats = RATE_SPREAD * on_runs * (1.0 - 1.0 / scale(1));
        let sigma = (counted * doubt_ns / (all.counted_ns[0] + tick_ns)).hypot(of_stats);
        (all.runs > 0.0).then_some(Measure { value: counted * scale(0), sigma })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each interval has its runs, and its sampled and counted time. A tenth of that has statistics on.
    fn off_runs(intervals: &[[i64; 3]], on_runs: f64) -> Option<(f64, f64)> {
        let mut loops = Loops::default();
        for (&[runs, sampled_ns, counted_ns], interval_id) in intervals.iter().zip(0..) {
            let (sampled_stats_ns, counted_stats_ns) = (sampled_ns / 10, counted_ns / 10);
            let times = TestRun { sampled_stats_ns, counted_stats_ns, ..TestRun::default() };
            loops.add(&TestRun { interval_id, runs, sampled_ns, counted_ns, ..times }, 1.0);
        }
        loops.off_runs(on_runs, 1e-3).map(|runs| (runs.value.round(), runs.sigma.round()))
    }

    #[test]
    fn loops_that_all_ended_give_their_count_however_long_they_are() {
        let long = [[0, 1000, 0], [0, 1000, 0], [5000, 500, 2500]];
        assert_eq!(off_runs(&long, 100.0), Some((4900.0, 0.0)));
        assert_eq!(off_runs(&long[..2], 100.0), None);
    }

    #[test]
    fn loops_that_reach_past_either_end_are_shared_out_by_time() {
        assert_eq!(off_runs(&[[1000, 1000, 1000], [0, 500, 0]], 0.0), Some((1500.0, 50.0)));
        assert_eq!(off_runs(&[[2000, 1000, 2000]], 0.0), Some((1000.0, 100.0)));
        assert_eq!(off_runs(&[[1000, 500, 1000], [0, 500, 0]], 0.0), Some((1000.0, 100.0)));
    }
}
