//! Keeps what we cost the host within `--budget`, by lowering defaults. What a flag asked for is
//! kept. Most of the cost arises in other tasks' time in the kernel, so it is estimated.

use crate::cli::StatsMode;
use crate::kernel::clock::{MILLISECOND, SECOND};
use crate::sources::programs::Churn;
use crate::sources::samples::BpfSamples;
use crate::sources::stats::Measured;

/// What one sample's interrupt and stack walk cost, and what statistics add to one run.
/// `docs/production.md` says how these were measured.
const SAMPLE_COST_NS: f64 = 5000.0;
const RUN_COST_NS: f64 = 100.0;

/// Primes, so that sampling does not keep step with periodic work.
pub const FREQUENCIES: [u64; 4] = [997, 499, 251, 97];
/// A shorter window would measure little but its own edges.
const SHORTEST_WINDOW_NS: i64 = MILLISECOND;
/// The part of the budget that statistics may take of the CPU that runs programs most. A host's
/// budget spent on one CPU would slow that CPU's work many times more than the budget says.
const BUSIEST_PART: f64 = 0.3;
/// With fewer samples in BPF, which CPU has most of them is chance.
const TELLING_SAMPLES: u64 = 20;
/// With `--stats auto`, a load that starts is looked for this often.
pub const SURGE_POLL_NS: i64 = 50 * MILLISECOND;
/// How many intervals in a row it takes to change the frequency, or to warn.
const PATIENCE: i32 = 3;
/// What windows of statistics did not spend is saved up for this long.
const SAVING_NS: f64 = 3.0 * SECOND as f64;
/// Windows for bursts stop when it would take this long to pay for those so far.
const MOST_DEBT_NS: f64 = 10.0 * SECOND as f64;
/// Losing more than this part of the samples lowers the frequency, as being over the budget does.
const TOLERABLE_LOSS: f64 = 0.01;
/// From this many loads a second, following them is a cost to name.
const CHURN_PER_SECOND: f64 = 20.0;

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
    /// Whether flags asked for something costly.
    has_flags: bool,
    /// The position in `FREQUENCIES`; `None` when `-F` fixed the frequency.
    step: Option<usize>,
    step_changed: bool,
    /// Runs per nanosecond to plan for, which is no figure to show: it errs high after a surge, and
    /// falls slowly, so that a bursty load does not flip the statistics.
    run_rate: f64,
    /// The part of each interval with statistics on, and its value when last reported.
    stats_part: f64,
    reported_part: f64,
    /// The CPU time by which windows of statistics are ahead of what they may spend. While it is
    /// more than they could have saved, intervals go without a window.
    overspent_ns: f64,
    skips_window: bool,
    is_deep_in_debt: bool,
    has_named_churn: bool,
    /// The samples in BPF, within one interval, beyond which the programs may be running too often.
    surge_samples: u64,
    /// Intervals in a row with sampling over the budget or, negative, far under it.
    sampling_streak: i32,
    over_streak: i32,
}

fn busiest_share(in_bpf: BpfSamples) -> Option<f64> {
    (in_bpf.all >= TELLING_SAMPLES).then(|| in_bpf.on_busiest_cpu as f64 / in_bpf.all as f64)
}

fn surge_after(samples: u64) -> u64 {
    2 * samples + 8
}

impl Budget {
    pub fn new(share: f64, stats: StatsMode, fixed_frequency: bool, has_flags: bool) -> Self {
        let stats_part = if stats == StatsMode::Off { 0.0 } else { 1.0 };
        let step = (!fixed_frequency).then_some(0);
        Self {
            share,
            stats,
            has_flags,
            step,
            step_changed: false,
            run_rate: 0.0,
            stats_part,
            reported_part: stats_part,
            overspent_ns: 0.0,
            skips_window: false,
            is_deep_in_debt: false,
            has_named_churn: false,
            surge_samples: surge_after(0),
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

    pub fn new_file(&mut self) {
        self.has_named_churn = false;
    }

    /// For how much of the next interval statistics are on.
    pub fn stats_window_ns(&self, length_ns: i64) -> i64 {
        match self.stats_part {
            0.0 => 0,
            1.0 => length_ns,
            _ if self.skips_window => 0,
            part => ((part * length_ns as f64) as i64).max(SHORTEST_WINDOW_NS).min(length_ns / 2),
        }
    }

    /// Whether statistics are on all the time only because programs have run seldom so far.
    pub fn watches_for_surge(&self) -> bool {
        self.stats == StatsMode::Auto && self.stats_part == 1.0
    }

    /// Whether statistics are on only in windows, and one more may open for a burst. It is paid for
    /// by the planned ones that follow.
    pub fn allows_extra_window(&self) -> bool {
        self.stats == StatsMode::Auto && self.stats_part < 1.0 && !self.is_deep_in_debt
    }

    /// Whether this interval's samples make it worth reading every program's runs before it ends.
    pub fn suspects_surge(&self, in_bpf: BpfSamples) -> bool {
        self.watches_for_surge() && in_bpf.all > self.surge_samples
    }

    /// Whether the `runs` so far have used up what statistics may cost in a whole interval, which
    /// must then end.
    pub fn confirm_surge(
        &mut self,
        runs: u64,
        in_bpf: BpfSamples,
        cpus: usize,
        interval_ns: i64,
    ) -> bool {
        self.surge_samples = surge_after(in_bpf.all);
        let host = self.share * cpus as f64 / 2.0;
        let allowed = busiest_share(in_bpf).map_or(host, |share| host.min(self.for_busiest(share)));
        let is_spent = runs as f64 * RUN_COST_NS > allowed * interval_ns as f64;
        if is_spent {
            // The interval's own rate has the quiet time before the surge in it.
            self.run_rate = runs as f64 / SURGE_POLL_NS as f64;
        }
        is_spent
    }

    /// What statistics may cost in all, in CPUs, if this `share` of it falls on one.
    fn for_busiest(&self, share: f64) -> f64 {
        self.share * BUSIEST_PART / share
    }

    pub fn review(&mut self, usage: &Usage) -> Vec<Decision> {
        let length = usage.length_ns.max(1) as f64;
        // All of these are in CPUs.
        let allowed = self.share * usage.cpus as f64;
        let samples = (usage.samples + usage.lost_samples) as f64;
        let sampling = (usage.process_ns as f64 + samples * SAMPLE_COST_NS) / length;
        let total =
            sampling + (usage.stats.runs as f64 * RUN_COST_NS + usage.spans_ns as f64) / length;
        let for_stats = (allowed - sampling).clamp(allowed / 10.0, allowed / 2.0);
        let stats = self.plan_stats(usage.stats, for_stats, busiest_share(usage.in_bpf));
        self.surge_samples = surge_after(usage.in_bpf.all);
        self.pay_for_windows(usage);
        let loads_per_second = usage.churn.loads as f64 / length * SECOND as f64;
        let churn = (loads_per_second >= CHURN_PER_SECOND)
            .then(|| format!("programs were being loaded {loads_per_second:.0} times a second"));
        let is_losing = usage.lost_samples as f64 > samples * TOLERABLE_LOSS;
        let frequency = self.plan_frequency(sampling, allowed, is_losing, churn.as_deref());
        let programs = self.name_churn(usage.churn, churn.as_deref());
        let adjusted = stats.is_some() || self.sampling_streak > 0 || frequency.is_some();
        self.over_streak = match self.over_streak {
            PATIENCE.. => PATIENCE + 1,
            streak if total > allowed * 1.2 && !adjusted => streak + 1,
            _ => 0,
        };
        let cause = match (&churn, self.has_flags) {
            (Some(churn), true) => format!("{churn}, and what flags asked for is kept"),
            (Some(churn), false) => churn.clone(),
            (None, true) => "what flags asked for is kept".into(),
            (None, false) => "it has no setting left to lower".into(),
        };
        let exceeded = (self.over_streak == PATIENCE).then(|| Decision {
            setting: "budget",
            value: "exceeded".into(),
            reason: format!(
                "the recorder costs about {:.1}% of the host's CPU, over its budget of {}%; {cause}",
                total / usage.cpus as f64 * 100.0,
                (self.share * 1e6).round() / 1e4,
            ),
        });
        [stats, programs, frequency, exceeded].into_iter().flatten().collect()
    }

    /// A window cannot be shorter than it takes to switch statistics and read every program twice,
    /// which on a large host is longer than planned. Later intervals make up for that.
    fn pay_for_windows(&mut self, usage: &Usage) {
        let Measured { duration_ns, runs, windows_ns } = usage.stats;
        let spent_ns = runs as f64 / duration_ns.max(1) as f64 * windows_ns as f64 * RUN_COST_NS;
        let host = self.share * usage.cpus as f64 / 2.0;
        let allowed = busiest_share(usage.in_bpf).map_or(host, |part| host.min(self.share / part));
        self.overspent_ns =
            (self.overspent_ns + spent_ns - allowed * usage.length_ns as f64).max(0.0);
        self.skips_window = self.overspent_ns > allowed * SAVING_NS;
        self.is_deep_in_debt = self.overspent_ns > allowed * MOST_DEBT_NS;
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

    /// The plan for the first interval, from a glimpse taken before it.
    pub fn preview(&mut self, glimpse: Measured, cpus: usize) -> Option<Decision> {
        self.plan_stats(glimpse, self.share * cpus as f64 / 2.0, None)
    }

    fn plan_stats(
        &mut self,
        measured: Measured,
        for_host: f64,
        busiest_share: Option<f64>,
    ) -> Option<Decision> {
        if self.stats != StatsMode::Auto || measured.duration_ns <= 0 {
            return None;
        }
        self.run_rate =
            (measured.runs as f64 / measured.duration_ns as f64).max(self.run_rate / 2.0);
        let cost = self.run_rate * RUN_COST_NS;
        // Counts that are estimates anyway may as well be made as if one CPU had all the runs.
        let busiest_share = busiest_share.or((cost > for_host).then_some(1.0));
        let allowed = busiest_share.map_or(for_host, |share| for_host.min(self.for_busiest(share)));
        // Shares come from the time with statistics off, so there must be enough of it.
        self.stats_part = match allowed / cost {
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
            1.0 => "programs run seldom enough to count every run again",
            _ => {
                "programs run too often to count every run within the budget, so run counts are \
                 estimates; --stats always makes them exact"
            }
        };
        Some(Decision {
            setting: "stats",
            value: format!("{:.1}%", self.stats_part * 100.0),
            reason: reason.into(),
        })
    }

    fn plan_frequency(
        &mut self,
        sampling: f64,
        allowed: f64,
        is_losing: bool,
        churn: Option<&str>,
    ) -> Option<Decision> {
        let step = self.step?;
        self.sampling_streak = match self.sampling_streak {
            streak if (sampling > allowed || is_losing) && step + 1 < FREQUENCIES.len() => {
                streak.max(0) + 1
            }
            streak if sampling < allowed / 4.0 && !is_losing && step > 0 => streak.min(0) - 1,
            _ => 0,
        };
        let (step, reason) = match self.sampling_streak {
            PATIENCE => {
                let cause = match churn {
                    _ if sampling <= allowed => "samples were being lost".into(),
                    Some(churn) => format!("{churn}, which left too little of the budget"),
                    None => "sampling cost more than the budget".into(),
                };
                (step + 1, format!("{cause}, so the frequency was lowered; -F fixes it"))
            }
            streak if streak == -10 * PATIENCE => {
                (step - 1, "there is room in the budget to sample faster again".into())
            }
            _ => return None,
        };
        (self.step, self.step_changed, self.sampling_streak) = (Some(step), true, 0);
        Some(Decision { setting: "frequency", value: FREQUENCIES[step].to_string(), reason })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reviews some seconds of two CPUs, and returns the settings that changed.
    fn run(budget: &mut Budget, seconds: usize, runs_per_second: u64) -> Vec<&'static str> {
        run_on(budget, seconds, runs_per_second, 2, BpfSamples::default())
    }

    fn run_on(
        budget: &mut Budget,
        seconds: usize,
        runs_per_second: u64,
        cpus: usize,
        in_bpf: BpfSamples,
    ) -> Vec<&'static str> {
        let mut settings = Vec::new();
        for _ in 0..seconds {
            let duration_ns = budget.stats_window_ns(SECOND);
            let stats = Measured {
                duration_ns,
                runs: runs_per_second * duration_ns as u64 / SECOND as u64,
                windows_ns: 0,
            };
            let samples = cpus as u64 * budget.frequency_hz().unwrap_or(20_000);
            let usage =
                Usage { length_ns: SECOND, cpus, samples, in_bpf, stats, ..Usage::default() };
            settings.extend(budget.review(&usage).into_iter().map(|decision| decision.setting));
        }
        settings
    }

    #[test]
    fn statistics_keep_to_their_part_of_the_budget_and_come_back_when_the_load_ends() {
        let mut budget = Budget::new(0.01, StatsMode::Auto, false, false);
        assert!(run(&mut budget, 5, 50_000).is_empty());
        assert_eq!(budget.stats_window_ns(SECOND), SECOND);
        // Ten million runs at 100 ns are one CPU; 0.3% of that is 3 ms a second.
        assert_eq!(run(&mut budget, 5, 10_000_000), ["stats"]);
        assert!((budget.stats_window_ns(SECOND) - 3 * MILLISECOND).abs() < 1000);
        run(&mut budget, 10, 0);
        assert_eq!(budget.stats_window_ns(SECOND), SECOND);
    }

    #[test]
    fn one_cpu_does_not_pay_the_budget_of_a_large_host() {
        let window_ms = |on_busiest_cpu| {
            let mut budget = Budget::new(0.01, StatsMode::Auto, false, false);
            run_on(&mut budget, 3, 1_000_000, 64, BpfSamples { all: 640, on_busiest_cpu });
            (budget.stats_window_ns(SECOND) as f64 / MILLISECOND as f64).round()
        };
        // A million runs cost a tenth of a CPU.
        assert_eq!([640, 320, 10].map(window_ms), [30.0, 60.0, 1000.0]);
    }

    #[test]
    fn a_surge_ends_the_interval_only_once_it_has_spent_the_allowance() {
        let mut budget = Budget::new(0.01, StatsMode::Auto, false, false);
        let on_one = |all| BpfSamples { all, on_busiest_cpu: all };
        assert!(!budget.suspects_surge(on_one(5)) && budget.suspects_surge(on_one(40)));
        assert!(!budget.confirm_surge(20_000, on_one(40), 2, SECOND));
        assert!(!budget.suspects_surge(on_one(80)) && budget.suspects_surge(on_one(90)));
        assert!(budget.confirm_surge(45_000, on_one(90), 2, SECOND));
        assert!(!Budget::new(0.01, StatsMode::Always, false, false).suspects_surge(on_one(1000)));
    }

    #[test]
    fn the_default_frequency_falls_until_it_fits() {
        let mut budget = Budget::new(0.0015, StatsMode::Off, false, false);
        assert_eq!(run(&mut budget, 60, 0), ["frequency", "frequency"]);
        assert_eq!(budget.frequency_hz(), Some(251));
    }

    #[test]
    fn windows_with_long_edges_are_fewer() {
        // 256 CPUs spend a quarter of their time on what statistics add, and may spend 0.5%.
        let spent_pct = |edges_ns: i64| {
            let (mut budget, mut on_ns) = (Budget::new(0.01, StatsMode::Auto, true, false), 0);
            let rate = 256.0 * 0.25 / RUN_COST_NS;
            for second in 0..1000 {
                let duration_ns = budget.stats_window_ns(SECOND);
                let windows_ns =
                    if second == 0 || duration_ns == 0 { 0 } else { duration_ns + edges_ns };
                let stats =
                    Measured { duration_ns, runs: (rate * duration_ns as f64) as u64, windows_ns };
                let in_bpf = BpfSamples { all: 25_600, on_busiest_cpu: 100 };
                budget.review(&Usage {
                    length_ns: SECOND,
                    cpus: 256,
                    in_bpf,
                    stats,
                    ..Usage::default()
                });
                on_ns += windows_ns;
            }
            on_ns as f64 / (1000 * SECOND) as f64 * 25.0
        };
        // Without edges, the limit for each single CPU is the lower one.
        let spent = [0, 100 * MILLISECOND].map(spent_pct);
        assert_eq!(spent.map(|pct| (pct * 10.0).round()), [3.0, 5.0], "{spent:?}");
    }

    /// The reasons given in some seconds of two CPUs that are all like this.
    fn reasons(fixed_frequency: bool, usage: Usage) -> Vec<String> {
        let mut budget = Budget::new(0.01, StatsMode::Off, fixed_frequency, false);
        let usage = Usage { length_ns: SECOND, cpus: 2, ..usage };
        (0..4).flat_map(|_| budget.review(&usage)).map(|decision| decision.reason).collect()
    }

    #[test]
    fn lost_samples_cost_as_much_as_others_and_lower_the_frequency() {
        let usage = |samples, lost_samples| Usage { samples, lost_samples, ..Usage::default() };
        assert!(reasons(false, usage(2000, 0)).is_empty());
        assert!(reasons(false, usage(1500, 500))[0].starts_with("samples were being lost"));
        assert!(reasons(true, usage(2000, 18_000))[0].contains("about 5.0%"));
    }

    #[test]
    fn churn_is_named_and_flags_that_were_not_given_are_not() {
        let usage = |loads| Usage {
            process_ns: SECOND / 2,
            churn: Churn { loads, skipped: loads },
            ..Usage::default()
        };
        let said = [reasons(false, usage(200)), reasons(true, usage(200))].concat();
        assert_eq!(said.len(), 4);
        assert!(said.iter().all(|reason| reason.contains("loaded 200 times a second")), "{said:?}");
        assert!(reasons(true, usage(0))[0].ends_with("no setting left to lower"));
    }

    #[test]
    fn what_flags_asked_for_is_kept_with_one_warning() {
        let mut budget = Budget::new(0.01, StatsMode::Always, true, true);
        assert_eq!(run(&mut budget, 60, 10_000_000), ["budget"]);
        assert_eq!((budget.stats_window_ns(SECOND), budget.frequency_hz()), (SECOND, None));
    }
}
