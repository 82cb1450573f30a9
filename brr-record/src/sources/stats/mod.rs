//! The kernel's run counts and times, read at the two ends of the time that we have them on.

pub mod loops;
pub mod test_runs;
mod timing;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use brr_format::tables::ProgramStats;
use rustc_hash::FxHashMap;

use self::timing::Gauge;
pub use self::timing::{floor_ns, is_gauge};
use super::Sink;
use super::programs::Programs;
use crate::kernel::{bpf, clock};

/// Runs, nanoseconds and recursion misses.
type Totals = [u64; 3];

#[derive(Default)]
pub struct Stats {
    /// Statistics stay on for as long as this is open, so they cannot outlive us.
    enabled: Option<OwnedFd>,
    /// The kernel's totals may predate us. A program that has no entry was loaded since.
    baseline: FxHashMap<u32, Totals>,
    baseline_ns: i64,
    /// How long it took to read the baseline.
    reading_ns: i64,
    enabled_ns: i64,
    counted: BTreeMap<u32, Totals>,
    measured: Measured,
    gauge: Gauge,
    /// Whether the gauge has run in this interval, with or without a result.
    has_gauged: bool,
    added_ns: Option<i64>,
}

/// For how long statistics were read, and how much ran meanwhile.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub duration_ns: i64,
    pub runs: u64,
    /// For how long they were on in windows that have closed. Switching them, and reading every
    /// program at both ends, make that longer than the time that was measured.
    pub windows_ns: i64,
}

/// Also of the programs that `--prog` leaves out: dispatch that hooks share is split by their runs.
fn read(programs: &Programs) -> impl Iterator<Item = (u32, Totals)> {
    programs.loaded().filter_map(|id| {
        let (_, info) = bpf::program(id).ok()?;
        Some((id, [info.run_cnt, info.run_time_ns, info.recursion_misses]))
    })
}

impl Stats {
    pub fn is_on(&self) -> bool {
        self.enabled.is_some()
    }

    pub fn is_on_since(&self, time_ns: i64) -> bool {
        self.is_on() && self.enabled_ns <= time_ns
    }

    pub fn switch_on(&mut self) -> Result<()> {
        if self.enabled.is_none() {
            self.enabled =
                Some(bpf::enable_stats().context("cannot switch run-time statistics on")?);
            self.enabled_ns = clock::now_ns();
        }
        Ok(())
    }

    pub fn switch_off(&mut self) {
        self.enabled = None;
    }

    /// Counts from now on.
    pub fn take_baseline(&mut self, programs: &Programs) {
        self.baseline_ns = clock::now_ns();
        self.baseline = read(programs).collect();
    }

    /// Adds what was counted since the baseline to the interval, and takes a new baseline.
    pub fn measure(&mut self, programs: &Programs) {
        let now_ns = clock::now_ns();
        self.measured.duration_ns += now_ns - std::mem::replace(&mut self.baseline_ns, now_ns);
        let mut earlier = std::mem::take(&mut self.baseline);
        for (id, totals) in read(programs) {
            self.baseline.insert(id, totals);
            let before = earlier.remove(&id).unwrap_or_default();
            let delta = [0, 1, 2].map(|i| totals[i].saturating_sub(before[i]));
            self.measured.runs += delta[0];
            let sums = self.counted.entry(id).or_default();
            *sums = [0, 1, 2].map(|i| sums[i] + delta[i]);
        }
        // A program may have been passed over only because we were out of descriptors.
        self.baseline.extend(earlier.into_iter().filter(|&(id, _)| programs.is_known(id.into())));
        self.reading_ns = clock::now_ns() - now_ns;
    }

    /// Measures, and switches statistics off again.
    pub fn close_window(&mut self, programs: &Programs) {
        self.measure(programs);
        // The gauge runs after this window's measure and before the next one's baseline, so it is in neither.
        let is_due = !std::mem::replace(&mut self.has_gauged, true);
        let on_ns = is_due.then(|| self.gauge.run_ns(true)).flatten();
        self.switch_off();
        self.measured.windows_ns += clock::now_ns() - self.enabled_ns;
        if let Some(on_ns) = on_ns {
            self.added_ns = self.gauge.run_ns(false).map(|off_ns| (on_ns - off_ns).round() as i64);
        }
    }

    /// What statistics add to a run, if that was measured since this was last called.
    pub fn take_added_ns(&mut self) -> Option<i64> {
        self.has_gauged = false;
        self.added_ns.take()
    }

    /// Whether measuring now, and as often from now on, would take a negligible part of one CPU.
    pub fn is_read_affordable(&self) -> bool {
        clock::now_ns() - self.baseline_ns > (1000 * self.reading_ns).max(10 * clock::MILLISECOND)
    }

    /// The runs that [`Stats::take`] would give now.
    pub fn runs(&self) -> u64 {
        self.measured.runs
    }

    /// What was measured since this was last called. Its rows go to `sink`, if there is one; those
    /// of a program that was loaded after the interval's end wait for the next.
    pub fn take(&mut self, programs: &Programs, sink: Option<&mut Sink>) -> Measured {
        let counted = std::mem::take(&mut self.counted).into_iter();
        if let Some(Sink { interval_id, rows, .. }) = sink {
            let (counted, early): (BTreeMap<_, _>, _) =
                counted.partition(|&(id, _)| programs.is_known(id.into()));
            self.counted = early;
            self.counted.retain(|id, _| self.baseline.contains_key(id));
            rows.of().extend(counted.into_iter().map(|(id, sums)| {
                let [runs, run_ns, recursion_misses] = sums.map(|sum| sum as i64);
                ProgramStats {
                    interval_id: *interval_id,
                    prog_id: id.into(),
                    runs,
                    run_ns,
                    recursion_misses: bpf::counts_recursion_misses().then_some(recursion_misses),
                }
            }));
        }
        std::mem::take(&mut self.measured)
    }
}
