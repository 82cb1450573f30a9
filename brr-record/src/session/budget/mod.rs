//! Keeps what we cost the host within `--budget`, by lowering defaults. What a flag asked for is
//! kept. Most of the cost arises in other tasks' time in the kernel, so it is worked out from counts
//! and from prices that were measured at the start.

mod frequency;
mod statistics;
#[cfg(test)]
mod tests;

use self::frequency::Frequency;
pub use self::frequency::{HIGHEST_HZ, first_hz};
pub use self::statistics::{SURGE_POLL_NS, Statistics};
use crate::cli::StatsMode;
use crate::kernel::clock::SECOND;
use crate::sources::programs::Churn;
use crate::sources::samples::BpfSamples;
use crate::sources::stats::Measured;

/// How many intervals in a row it takes to lower the frequency, or to warn.
const PATIENCE: i32 = 3;
/// From this many loads a second, following them is a cost to name.
const CHURN_PER_SECOND: f64 = 20.0;
/// The part of the budget that is kept for what has no price, once the frequency cannot fall: switching
/// statistics interrupts every CPU, waking us disturbs the work on one, and rare samples find the caches cold.
const UNPRICED: f64 = 0.2;
/// The intervals of one flush, at the defaults.
const RECENT: usize = 5;

/// What the kernel's part of recording costs on this host.
#[derive(Clone, Copy)]
pub struct Prices {
    /// One sample's interrupt and stack walk.
    pub sample_ns: f64,
    /// What statistics add to one run.
    pub run_ns: f64,
}

impl Prices {
    /// Those of a 2.6 GHz Xeon (Ice Lake) under Firecracker, for what cannot be measured.
    const USUAL: Self = Self { sample_ns: 5000.0, run_ns: 100.0 };
    /// With these, the default budget has room for one event at the highest frequency beside windows.
    const ASSUMED: Self = Self { sample_ns: 1000.0, ..Self::USUAL };
    /// A run is timed by two clock reads, of which the floor holds one. Amid other work they also wait
    /// for what that has left unfinished, which can take nearly as long again.
    const FLOORS_PER_RUN: f64 = 3.5;

    /// Tests set `BRR_ASSUME_COSTS`, so that they get as many samples under an emulator as elsewhere.
    pub fn measure(sample_ns: impl FnOnce() -> Option<i64>, floor_ns: Option<u64>) -> Self {
        if std::env::var_os("BRR_ASSUME_COSTS").is_some() {
            return Self::ASSUMED;
        }
        Self {
            sample_ns: sample_ns().map_or(Self::USUAL.sample_ns, |ns| ns as f64),
            run_ns: floor_ns.map_or(Self::USUAL.run_ns, |ns| ns as f64 * Self::FLOORS_PER_RUN),
        }
    }
}

/// What one interval cost.
#[derive(Default)]
pub struct Usage {
    pub length_ns: i64,
    pub cpus: usize,
    pub process_ns: i64,
    pub samples: u64,
    /// They cost the host as much as the others.
    pub lost_samples: u64,
    pub churn: Churn,
    pub in_bpf: BpfSamples,
    pub stats: Measured,
    /// By how much its windows of statistics closed late, in all.
    pub late_ns: i64,
    pub spans_ns: u64,
}

/// A change, for the `adjustments` table.
#[derive(Debug, PartialEq)]
pub struct Decision {
    pub setting: &'static str,
    pub value: String,
    pub reason: String,
}

pub struct Budget {
    /// Of all CPUs together.
    share: f64,
    prices: Prices,
    pub statistics: Statistics,
    /// `None` when it is not ours to change.
    frequency: Option<Frequency>,
    /// Whether flags asked for something costly.
    has_flags: bool,
    has_named_churn: bool,
    over_streak: i32,
    /// Those that have ended.
    intervals: i32,
    /// What our process took in the latest intervals, in CPUs.
    recent_process: [f64; RECENT],
}

impl Budget {
    /// `frequency_hz` is the one to begin with, if the budget may change it.
    pub fn new(
        share: f64,
        prices: Prices,
        stats: StatsMode,
        frequency_hz: Option<u64>,
        has_flags: bool,
    ) -> Self {
        Self {
            share,
            prices,
            statistics: Statistics::new(share, prices.run_ns, stats),
            frequency: frequency_hz.and_then(Frequency::at),
            has_flags,
            has_named_churn: false,
            over_streak: 0,
            intervals: 0,
            recent_process: [0.0; RECENT],
        }
    }

    /// Says why sampling begins more slowly than it would on other hosts, if it does.
    pub fn explain_first_frequency(&self) -> Option<Decision> {
        self.frequency.as_ref()?.explain_first(self.prices.sample_ns, self.statistics.has_windows())
    }

    /// Lowers the frequency for windows of statistics that begin in the first intervals. Later on, those
    /// that had room pay for the few that it takes the frequency to fall. `sampled` is the number of
    /// sampled events on all CPUs together, and `edges_ns` what opening and closing a window take.
    pub fn make_way_for_windows(
        &mut self,
        edges_ns: i64,
        cpus: usize,
        sampled: usize,
    ) -> Option<Decision> {
        if self.intervals >= PATIENCE || !self.statistics.has_windows() {
            return None;
        }
        let left = self.share * cpus as f64 - self.statistics.first_windows_cost(edges_ns, cpus);
        self.frequency.as_mut()?.make_way(left / sampled as f64, self.prices.sample_ns)
    }

    pub fn take_new_frequency(&mut self) -> Option<u64> {
        self.frequency.as_mut()?.take_new()
    }

    pub fn new_file(&mut self) {
        self.has_named_churn = false;
        self.statistics.new_file();
    }

    pub fn review(&mut self, usage: &Usage) -> Vec<Decision> {
        self.intervals = self.intervals.saturating_add(1);
        let length = usage.length_ns.max(1) as f64;
        // All of these are in CPUs.
        let allowed = self.share * usage.cpus as f64;
        let samples = (usage.samples + usage.lost_samples) as f64;
        let sampling = samples * self.prices.sample_ns / length;
        let loads_per_second = usage.churn.loads as f64 / length * SECOND as f64;
        let churn = (loads_per_second >= CHURN_PER_SECOND)
            .then(|| format!("programs were being loaded {loads_per_second:.0} times a second"));
        let process = self.process_cost(usage.process_ns as f64 / length, allowed, churn.is_some());
        let counting = usage.stats.runs as f64 * self.prices.run_ns / length;
        let total = sampling + process + counting + usage.spans_ns as f64 / length;

        // Samples make way for statistics where they can, since there are few windows to spare.
        let can_make_way = self.frequency.as_ref().is_some_and(Frequency::can_fall);
        let left =
            if can_make_way { allowed } else { (1.0 - UNPRICED) * allowed - sampling - process };
        let least = allowed / 10.0;
        let stats = self.statistics.review(usage, left.clamp(least, allowed / 2.0));
        // Beside what -F or spans cost, fewer windows would save little, and only make the counts worse.
        self.statistics.thin(left < least && !self.has_flags);

        let planned =
            if self.statistics.is_automatic() { counting.min(allowed / 2.0) } else { 0.0 };
        let load = frequency::Load {
            sampling,
            others: process + planned,
            allowed,
            lost_share: usage.lost_samples as f64 / samples.max(1.0),
        };
        let frequency = self.frequency.as_mut().and_then(|f| f.review(load, churn.as_deref()));
        let programs = self.name_churn(usage.churn, churn.as_deref());

        let will_fall = self.frequency.as_ref().is_some_and(Frequency::is_about_to_fall);
        let adjusted = stats.is_some() || will_fall || frequency.is_some();
        self.over_streak = match self.over_streak {
            PATIENCE.. => PATIENCE + 1,
            streak if total > allowed * 1.2 && !adjusted => streak + 1,
            _ => 0,
        };
        let exceeded = (self.over_streak == PATIENCE)
            .then(|| self.exceeded(total / usage.cpus as f64, churn.as_deref()));
        [stats, programs, frequency, exceeded].into_iter().flatten().collect()
    }

    /// Much of what loads cost is paid when their rows are written, in one interval of several. The
    /// others would look as if they had room. One freak interval must not fill them, though.
    fn process_cost(&mut self, latest: f64, allowed: f64, has_churn: bool) -> f64 {
        self.recent_process.rotate_left(1);
        self.recent_process[RECENT - 1] = latest.min(2.0 * allowed);
        let mean = self.recent_process.iter().sum::<f64>() / RECENT as f64;
        if has_churn { latest.max(mean) } else { latest }
    }

    fn exceeded(&self, share: f64, churn: Option<&str>) -> Decision {
        let cause = match (churn, self.has_flags) {
            (Some(churn), true) => format!("{churn}, and what flags asked for is kept"),
            (Some(churn), false) => churn.into(),
            (None, true) => "what flags asked for is kept".into(),
            (None, false) => "it has no setting left to lower".into(),
        };
        Decision {
            setting: "budget",
            value: "exceeded".into(),
            reason: format!(
                "the recorder may cost about {:.1}% of the host's CPU, over its budget of {}%; \
                 {cause}",
                share * 100.0,
                (self.share * 1e6).round() / 1e4,
            ),
        }
    }

    fn name_churn(&mut self, churn: Churn, rate: Option<&str>) -> Option<Decision> {
        (churn.skipped > 0 && !std::mem::replace(&mut self.has_named_churn, true)).then(|| Decision {
            setting: "programs",
            value: "names only".into(),
            reason: format!(
                "{}, which is too often to copy each within the budget, so brief ones keep their \
                 names and samples but have no code, lines or maps; a higher --budget copies more",
                rate.unwrap_or("programs were being loaded without a pause")
            ),
        })
    }
}
