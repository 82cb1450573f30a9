//! Keeps what we cost the host within `--budget`, by lowering defaults. What a flag asked for is
//! kept. Most of the cost arises in other tasks' time in the kernel, so it is estimated.

use crate::cli::StatsMode;
use crate::kernel::clock::MILLISECOND;
use crate::sources::stats::Measured;

/// What one sample's interrupt and stack walk cost, and what statistics add to one run.
/// `docs/production.md` says how these were measured.
const SAMPLE_COST_NS: f64 = 5000.0;
const RUN_COST_NS: f64 = 100.0;

/// Primes, so that sampling does not keep step with periodic work.
pub const FREQUENCIES: [u64; 4] = [997, 499, 251, 97];
/// A shorter window would measure little but its own edges.
const SHORTEST_WINDOW_NS: i64 = MILLISECOND;
/// How many intervals in a row it takes to change the frequency, or to warn.
const PATIENCE: i32 = 3;

/// What one interval cost.
pub struct Usage {
    pub length_ns: i64,
    pub cpus: usize,
    pub process_ns: i64,
    pub samples: u64,
    pub stats: Measured,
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
    stats: StatsMode,
    /// The position in `FREQUENCIES`; `None` when `-F` fixed the frequency.
    step: Option<usize>,
    step_changed: bool,
    /// Runs per nanosecond. It falls slowly, so that a bursty load does not flip the statistics.
    run_rate: f64,
    /// The part of each interval with statistics on, and its value when last reported.
    stats_part: f64,
    reported_part: f64,
    /// Intervals in a row with sampling over the budget or, negative, far under it.
    sampling_streak: i32,
    over_streak: i32,
}

impl Budget {
    pub fn new(share: f64, stats: StatsMode, fixed_frequency: bool) -> Self {
        let stats_part = if stats == StatsMode::Off { 0.0 } else { 1.0 };
        let step = (!fixed_frequency).then_some(0);
        Self {
            share,
            stats,
            step,
            step_changed: false,
            run_rate: 0.0,
            stats_part,
            reported_part: stats_part,
            sampling_streak: 0,
            over_streak: 0,
        }
    }

    fn frequency_hz(&self) -> Option<u64> {
        self.step.map(|step| FREQUENCIES[step])
    }

    pub fn take_new_frequency(&mut self) -> Option<u64> {
        self.frequency_hz().filter(|_| std::mem::take(&mut self.step_changed))
    }

    /// For how much of the next interval statistics are on.
    pub fn stats_window_ns(&self, length_ns: i64) -> i64 {
        match self.stats_part {
            0.0 => 0,
            1.0 => length_ns,
            part => ((part * length_ns as f64) as i64).max(SHORTEST_WINDOW_NS).min(length_ns / 2),
        }
    }

    pub fn review(&mut self, usage: &Usage) -> Vec<Decision> {
        let length = usage.length_ns.max(1) as f64;
        // All of these are in CPUs.
        let allowed = self.share * usage.cpus as f64;
        let sampling = (usage.process_ns as f64 + usage.samples as f64 * SAMPLE_COST_NS) / length;
        let total =
            sampling + (usage.stats.runs as f64 * RUN_COST_NS + usage.spans_ns as f64) / length;
        let stats =
            self.plan_stats(usage.stats, (allowed - sampling).clamp(allowed / 10.0, allowed / 2.0));
        let frequency = self.plan_frequency(sampling, allowed);
        let adjusted = stats.is_some() || self.sampling_streak > 0 || frequency.is_some();
        self.over_streak = match self.over_streak {
            PATIENCE.. => PATIENCE + 1,
            streak if total > allowed * 1.2 && !adjusted => streak + 1,
            _ => 0,
        };
        let exceeded = (self.over_streak == PATIENCE).then(|| Decision {
            setting: "budget",
            value: "exceeded".into(),
            reason: format!(
                "the recorder costs about {:.1}% of the host's CPU, over its budget of {}%; what flags asked for is kept",
                total / usage.cpus as f64 * 100.0,
                (self.share * 1e6).round() / 1e4,
            ),
        });
        [stats, frequency, exceeded].into_iter().flatten().collect()
    }

    /// The plan for the first interval, from a glimpse taken before it.
    pub fn preview(&mut self, glimpse: Measured, cpus: usize) -> Option<Decision> {
        self.plan_stats(glimpse, self.share * cpus as f64 / 2.0)
    }

    fn plan_stats(&mut self, measured: Measured, allowed: f64) -> Option<Decision> {
        if self.stats != StatsMode::Auto || measured.duration_ns <= 0 {
            return None;
        }
        self.run_rate =
            (measured.runs as f64 / measured.duration_ns as f64).max(self.run_rate / 2.0);
        // Shares come from the time with statistics off, so there must be enough of it.
        self.stats_part = match allowed / (self.run_rate * RUN_COST_NS) {
            part if part >= 1.0 => 1.0,
            part => part.min(0.5),
        };
        let ratio = self.stats_part / self.reported_part;
        if (self.stats_part == 1.0) == (self.reported_part == 1.0) && (0.25..=4.0).contains(&ratio)
        {
            return None;
        }
        self.reported_part = self.stats_part;
        let reason = match self.stats_part {
            1.0 => "programs run seldom enough to count every run again".into(),
            _ => format!(
                "programs run about {:.0} times a second, too often to count every run within the budget, \
                 so run counts are estimates; --stats always makes them exact",
                self.run_rate * 1e9
            ),
        };
        Some(Decision {
            setting: "stats",
            value: format!("{:.1}%", self.stats_part * 100.0),
            reason,
        })
    }

    fn plan_frequency(&mut self, sampling: f64, allowed: f64) -> Option<Decision> {
        let step = self.step?;
        self.sampling_streak = match self.sampling_streak {
            streak if sampling > allowed && step + 1 < FREQUENCIES.len() => streak.max(0) + 1,
            streak if sampling < allowed / 4.0 && step > 0 => streak.min(0) - 1,
            _ => 0,
        };
        let (step, reason) = match self.sampling_streak {
            PATIENCE => (
                step + 1,
                "sampling cost more than the budget, so its frequency was lowered; -F fixes it",
            ),
            streak if streak == -10 * PATIENCE => {
                (step - 1, "there is room in the budget to sample faster again")
            }
            _ => return None,
        };
        (self.step, self.step_changed, self.sampling_streak) = (Some(step), true, 0);
        Some(Decision {
            setting: "frequency",
            value: FREQUENCIES[step].to_string(),
            reason: reason.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::clock::SECOND;

    /// Reviews some seconds of two CPUs, and returns the settings that changed.
    fn run(budget: &mut Budget, seconds: usize, runs_per_second: u64) -> Vec<&'static str> {
        let mut settings = Vec::new();
        for _ in 0..seconds {
            let duration_ns = budget.stats_window_ns(SECOND);
            let stats = Measured {
                duration_ns,
                runs: runs_per_second * duration_ns as u64 / SECOND as u64,
            };
            let samples = 2 * budget.frequency_hz().unwrap_or(20_000);
            let usage =
                Usage { length_ns: SECOND, cpus: 2, process_ns: 0, samples, stats, spans_ns: 0 };
            settings.extend(budget.review(&usage).into_iter().map(|decision| decision.setting));
        }
        settings
    }

    #[test]
    fn statistics_get_half_of_the_budget_and_come_back_when_the_load_ends() {
        let mut budget = Budget::new(0.01, StatsMode::Auto, false);
        assert!(run(&mut budget, 5, 50_000).is_empty());
        assert_eq!(budget.stats_window_ns(SECOND), SECOND);
        // Ten million runs at 100 ns are one CPU; half of 1% of two CPUs is a hundredth of that.
        assert_eq!(run(&mut budget, 5, 10_000_000), ["stats"]);
        assert!((budget.stats_window_ns(SECOND) - 10 * MILLISECOND).abs() < 1000);
        run(&mut budget, 10, 0);
        assert_eq!(budget.stats_window_ns(SECOND), SECOND);
    }

    #[test]
    fn the_default_frequency_falls_until_it_fits() {
        let mut budget = Budget::new(0.0015, StatsMode::Off, false);
        assert_eq!(run(&mut budget, 60, 0), ["frequency", "frequency"]);
        assert_eq!(budget.frequency_hz(), Some(251));
    }

    #[test]
    fn what_flags_asked_for_is_kept_with_one_warning() {
        let mut budget = Budget::new(0.01, StatsMode::Always, true);
        assert_eq!(run(&mut budget, 60, 10_000_000), ["budget"]);
        assert_eq!((budget.stats_window_ns(SECOND), budget.frequency_hz()), (SECOND, None));
    }
}
