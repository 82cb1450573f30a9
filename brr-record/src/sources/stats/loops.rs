//! Matches the samples in loops of `BPF_PROG_TEST_RUN` with the counts that those give when they end.
//!
//! A loop gives none if it began too early, is interrupted, or is still going. The time that samples
//! saw in all loops, against that in the ones which were counted, tells how much those add.

use std::collections::{BTreeMap, VecDeque};

use brr_format::tables::TestRun;
use rustc_hash::FxHashMap;

use crate::kernel::clock::SECOND;

/// By chance, samples may show a loop as so many of them longer than it was.
const SLACK_SAMPLES: i64 = 3;
/// A thread that has not been sampled for this long has left its loop.
const GONE_NS: i64 = 2 * SECOND;

/// A sample within a loop.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub time_ns: i64,
    pub tid: u32,
    /// `None` in the loop's own code.
    pub prog_id: Option<u32>,
    /// The time that it stands for.
    pub worth_ns: i64,
    pub stats_on: bool,
}

/// A loop that has ended.
#[derive(Clone, Copy)]
pub struct Loop {
    pub end_ns: i64,
    pub tid: u32,
    pub prog_id: u32,
    pub runs: i64,
    /// Rounded down, and without the time for which the loop gave way to other tasks.
    pub run_ns: i64,
}

/// Sampled time, and the part of it with statistics on.
type Time = [i64; 2];

/// A thread's samples since its last loop that was counted.
#[derive(Default)]
struct Pending {
    first_ns: i64,
    latest: Option<Sighting>,
    prog_id: Option<u32>,
    all: Time,
    in_interval: Time,
}

#[derive(Default)]
pub struct Loops {
    /// Those whose samples may be yet to come.
    ended: VecDeque<Loop>,
    threads: FxHashMap<u32, Pending>,
    rows: BTreeMap<u32, TestRun>,
}

impl Loops {
    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn extend(&mut self, ended: impl IntoIterator<Item = Loop>) {
        self.ended.extend(ended);
    }

    /// `sightings` are all up to `until_ns`.
    pub fn advance(&mut self, mut sightings: Vec<Sighting>, until_ns: i64) {
        sightings.sort_by_key(|sighting| sighting.time_ns);
        for sighting in sightings {
            self.count_until(sighting.time_ns);
            let first = || Pending { first_ns: sighting.time_ns, ..Pending::default() };
            let thread = self.threads.entry(sighting.tid).or_insert_with(first);
            (thread.latest, thread.prog_id) = (Some(sighting), sighting.prog_id.or(thread.prog_id));
            for time in [&mut thread.all, &mut thread.in_interval] {
                time[0] += sighting.worth_ns;
                time[1] += sighting.worth_ns * i64::from(sighting.stats_on);
            }
        }
        self.count_until(until_ns);
    }

    fn count_until(&mut self, time_ns: i64) {
        while let Some(ended) = self.ended.pop_front_if(|ended| ended.end_ns < time_ns) {
            let thread = self.threads.remove(&ended.tid).unwrap_or_default();
            let [own_ns, own_stats_ns] = thread.part_in(&ended);
            let row = self.add_sampled(ended.prog_id, thread.in_interval);
            row.runs += ended.runs;
            row.counted_ns += own_ns;
            row.counted_stats_ns += own_stats_ns;
        }
    }

    fn add_sampled(&mut self, prog_id: u32, [all_ns, stats_ns]: Time) -> &mut TestRun {
        let row = self.rows.entry(prog_id).or_default();
        row.sampled_ns += all_ns;
        row.sampled_stats_ns += stats_ns;
        row
    }

    pub fn close_interval(&mut self, interval_id: i64, end_ns: i64) -> Vec<TestRun> {
        let mut threads = std::mem::take(&mut self.threads);
        for thread in threads.values_mut().filter(|thread| thread.in_interval[0] > 0) {
            if let Some(prog_id) = thread.prog_id {
                self.add_sampled(prog_id, std::mem::take(&mut thread.in_interval));
            }
        }
        threads.retain(|_, it| it.latest.is_some_and(|latest| end_ns - latest.time_ns < GONE_NS));
        self.threads = threads;
        let rows = std::mem::take(&mut self.rows).into_iter();
        rows.map(|(prog_id, row)| TestRun { interval_id, prog_id: prog_id.into(), ..row }).collect()
    }
}

impl Pending {
    /// The part of these samples that are of the loop, and not of earlier ones without a count. Those
    /// must show both as too much time and as too early a start.
    fn part_in(&self, ended: &Loop) -> Time {
        let Some(latest) = self.latest else { return self.all };
        let longest_ns = ended.runs.saturating_mul(ended.run_ns + 1);
        let excess_ns = self.all[0].min(ended.end_ns - self.first_ns) - longest_ns;
        if excess_ns <= SLACK_SAMPLES * latest.worth_ns {
            return self.all;
        }
        // Statistics are on throughout when a load begins, so that time is the earliest.
        let own_ns = longest_ns - ended.runs / 2;
        [own_ns, (self.all[1] - (self.all[0] - own_ns)).max(0)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Thread 7 is sampled once a millisecond at these times, and its loop ends at 100 ms. Gives the
    /// milliseconds that were sampled and counted.
    fn matched(times_ms: impl Iterator<Item = i64>, runs: i64, run_ns: i64) -> (i64, i64) {
        const MS: i64 = 1_000_000;
        let sighting = |ms| Sighting {
            time_ns: ms * MS,
            tid: 7,
            prog_id: Some(3),
            worth_ns: MS,
            stats_on: false,
        };
        let (early, late): (Vec<_>, _) =
            times_ms.map(sighting).partition(|it| it.time_ns < 50 * MS);
        let mut loops = Loops::default();
        loops.extend([Loop { end_ns: 100 * MS, tid: 7, prog_id: 3, runs, run_ns }]);
        loops.advance(early, 50 * MS);
        let mut rows = loops.close_interval(0, 50 * MS);
        loops.advance(late, 200 * MS);
        rows.extend(loops.close_interval(1, 200 * MS));
        assert_eq!(rows.iter().map(|row| row.runs).sum::<i64>(), runs);
        let sum = |time: fn(&TestRun) -> i64| (rows.iter().map(time).sum::<i64>() + MS / 2) / MS;
        (sum(|row| row.sampled_ns), sum(|row| row.counted_ns))
    }

    #[test]
    fn a_loop_has_all_of_its_samples_though_it_shared_its_cpu_or_its_time_was_rounded() {
        assert_eq!(matched((0..100).step_by(2), 50_000, 1000), (50, 50));
        assert_eq!(matched(0..100, 20_400_000, 4), (100, 100));
    }

    #[test]
    fn a_loop_that_was_interrupted_or_goes_on_is_sampled_and_not_counted() {
        assert_eq!(matched(0..100, 60_000, 1000), (100, 60));
        assert_eq!(matched((0..100).chain(170..200), 100_000, 1000), (130, 100));
    }
}
