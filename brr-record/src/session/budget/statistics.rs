//! For how much of each interval the kernel's run statistics are on, and in how many windows.

use super::{Decision, Usage};
use crate::cli::StatsMode;
use crate::kernel::clock::{MILLISECOND, SECOND};
use crate::sources::samples::BpfSamples;
use crate::sources::stats::Measured;

/// A shorter window would measure little but its own edges.
const SHORTEST_WINDOW_NS: i64 = MILLISECOND / 2;
/// On a busy host we wait for a CPU before we can close a window. Later ones are asked to be shorter by
/// as much, down to this part of the plan.
const LEAST_ASKED: f64 = 0.4;
/// The time of a run wanders, so many short windows tell it better than a few long ones. A load
/// gets up to so many a second at first. Later it gets fewer, since a long stretch has enough in all.
const WINDOWS_PER_SECOND: f64 = 10.0;
const FULL_RATE_NS: f64 = 10.0 * SECOND as f64;
/// Each window patches the kernel's code twice, and reads every program twice. That may take this
/// part of the budget, and this much of one CPU.
const EDGES_PART: f64 = 0.25;
const MOST_FOR_EDGES: f64 = 0.005;
/// While the budget is short, each interval keeps the first of these parts of the windows, until only the
/// second is left. Even so many can leave the runs of ten seconds off by 5%.
const THINNING: f64 = 0.8;
const LEAST_KEPT: f64 = 0.5;
/// The part of the budget that statistics may take of the CPU that runs programs most. A host's
/// budget spent on one CPU would slow that CPU's work many times more than the budget says.
const BUSIEST_PART: f64 = 0.3;
/// With fewer samples in BPF, which CPU has most of them is chance.
const TELLING_SAMPLES: u64 = 20;
/// With `--stats auto`, a load that starts is looked for this often.
pub const SURGE_POLL_NS: i64 = 50 * MILLISECOND;
/// What windows did not spend is saved up for this long.
const SAVING_NS: f64 = 3.0 * SECOND as f64;
/// Windows for bursts stop when it would take this long to pay for those so far.
const MOST_DEBT_NS: f64 = 10.0 * SECOND as f64;

pub struct Statistics {
    /// The whole budget, of all CPUs together.
    share: f64,
    /// What statistics add to one run.
    run_ns: f64,
    mode: StatsMode,
    /// Runs per nanosecond to plan for, which is no figure to show: it errs high after a surge, and
    /// falls slowly, so that a bursty load does not flip the statistics.
    run_rate: f64,
    /// The part of each interval with statistics on, and its value when last reported.
    part: f64,
    reported_part: f64,
    /// The part of their planned length that windows must be asked to have, to get all of it.
    asked: f64,
    /// The part of the usual number of windows that the budget has room for.
    kept: f64,
    /// For how long the current file has had windows without a break.
    windowed_ns: f64,
    /// The CPU time by which windows are ahead of what they may spend. While it is more than they
    /// could have saved, intervals go without a window.
    overspent_ns: f64,
    skips_window: bool,
    is_deep_in_debt: bool,
    /// The samples in BPF, within one interval, beyond which the programs may be running too often.
    surge_samples: u64,
}

fn busiest_share(in_bpf: BpfSamples) -> Option<f64> {
    (in_bpf.all >= TELLING_SAMPLES).then(|| in_bpf.on_busiest_cpu as f64 / in_bpf.all as f64)
}

fn surge_after(samples: u64) -> u64 {
    2 * samples + 8
}

impl Statistics {
    pub fn new(share: f64, run_ns: f64, mode: StatsMode) -> Self {
        let part = if mode == StatsMode::Off { 0.0 } else { 1.0 };
        Self {
            share,
            run_ns,
            mode,
            run_rate: 0.0,
            part,
            reported_part: part,
            asked: 1.0,
            kept: 1.0,
            windowed_ns: 0.0,
            overspent_ns: 0.0,
            skips_window: false,
            is_deep_in_debt: false,
            surge_samples: surge_after(0),
        }
    }

    pub fn is_automatic(&self) -> bool {
        self.mode == StatsMode::Auto
    }

    pub fn new_file(&mut self) {
        self.windowed_ns = 0.0;
    }

    /// For how much of the next interval statistics are to be on.
    pub fn on_ns(&self, length_ns: i64) -> i64 {
        match self.part {
            0.0 => 0,
            1.0 => length_ns,
            _ if self.skips_window => 0,
            part => ((part * length_ns as f64) as i64).max(SHORTEST_WINDOW_NS).min(length_ns / 2),
        }
    }

    /// What to ask of windows that are to take `on_ns` in all.
    pub fn asked_ns(&self, on_ns: i64) -> i64 {
        (self.asked * on_ns as f64) as i64
    }

    /// Into how many windows that time is cut, if opening and closing one takes `edges_ns`.
    pub fn windows(&self, length_ns: i64, edges_ns: i64, cpus: usize) -> i64 {
        let wanted = WINDOWS_PER_SECOND * FULL_RATE_NS / self.windowed_ns.max(FULL_RATE_NS);
        let affordable = self.for_edges(cpus) * SECOND as f64 / edges_ns.max(1) as f64;
        let per_second = (self.kept * wanted).min(affordable);
        let count = (per_second * length_ns as f64 / SECOND as f64).round() as i64;
        count.min(self.on_ns(length_ns) / edges_ns.max(SHORTEST_WINDOW_NS)).max(1)
    }

    /// What opening and closing windows may cost, in CPUs.
    fn for_edges(&self, cpus: usize) -> f64 {
        (self.share * cpus as f64 * EDGES_PART).min(MOST_FOR_EDGES)
    }

    /// What a new load's windows are planned to cost, in CPUs. The process takes about as much
    /// again as their edges do, since it looks for bursts between them.
    pub fn first_windows_cost(&self, edges_ns: i64, cpus: usize) -> f64 {
        let edges = WINDOWS_PER_SECOND * edges_ns as f64 / SECOND as f64;
        self.part * self.run_rate * self.run_ns + 2.0 * edges.min(self.for_edges(cpus))
    }

    /// Whether statistics are on all the time only because programs have run seldom so far.
    pub fn watches_for_surge(&self) -> bool {
        self.is_automatic() && self.part == 1.0
    }

    pub fn has_windows(&self) -> bool {
        self.is_automatic() && self.part < 1.0
    }

    /// Whether statistics are on only in windows, and one more may open for a burst. It is paid for
    /// by the planned ones that follow.
    pub fn allows_extra_window(&self) -> bool {
        self.has_windows() && !self.is_deep_in_debt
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
        let is_spent = runs as f64 * self.run_ns > allowed * interval_ns as f64;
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

    /// The plan for the first interval, from a glimpse taken before it.
    pub fn preview(&mut self, glimpse: Measured, cpus: usize) -> Option<Decision> {
        self.plan(glimpse, self.share * cpus as f64 / 2.0, None)
    }

    /// Plans the next interval, in which statistics may take `for_host` CPUs.
    pub fn review(&mut self, usage: &Usage, for_host: f64) -> Option<Decision> {
        self.windowed_ns =
            if self.part == 1.0 { 0.0 } else { self.windowed_ns + usage.length_ns as f64 };
        self.allow_for_lateness(usage);
        let decision = self.plan(usage.stats, for_host, busiest_share(usage.in_bpf));
        self.surge_samples = surge_after(usage.in_bpf.all);
        self.pay_for_windows(usage);
        decision
    }

    /// Makes windows fewer while the budget `is_short`, and more again when it is not.
    pub fn thin(&mut self, is_short: bool) {
        let factor = if is_short && self.has_windows() { THINNING } else { THINNING.recip() };
        self.kept = (self.kept * factor).clamp(LEAST_KEPT, 1.0);
    }

    fn allow_for_lateness(&mut self, usage: &Usage) {
        let on_ns = self.on_ns(usage.length_ns);
        if self.has_windows() && on_ns > 0 {
            let asked = 1.0 - usage.late_ns as f64 / on_ns as f64;
            self.asked = self.asked.midpoint(asked.max(LEAST_ASKED));
        }
    }

    /// A window cannot be shorter than it takes to switch statistics and read every program twice,
    /// which on a large host is longer than planned. Later intervals make up for that.
    fn pay_for_windows(&mut self, usage: &Usage) {
        let Measured { duration_ns, runs, windows_ns } = usage.stats;
        let spent_ns = runs as f64 / duration_ns.max(1) as f64 * windows_ns as f64 * self.run_ns;
        let host = self.share * usage.cpus as f64 / 2.0;
        let allowed = busiest_share(usage.in_bpf).map_or(host, |part| host.min(self.share / part));
        self.overspent_ns =
            (self.overspent_ns + spent_ns - allowed * usage.length_ns as f64).max(0.0);
        self.skips_window = self.overspent_ns > allowed * SAVING_NS;
        self.is_deep_in_debt = self.overspent_ns > allowed * MOST_DEBT_NS;
    }

    fn plan(
        &mut self,
        measured: Measured,
        for_host: f64,
        busiest_share: Option<f64>,
    ) -> Option<Decision> {
        if !self.is_automatic() || measured.duration_ns <= 0 {
            return None;
        }
        self.run_rate =
            (measured.runs as f64 / measured.duration_ns as f64).max(self.run_rate / 2.0);
        let cost = self.run_rate * self.run_ns;
        // Counts that are estimates anyway may as well be made as if one CPU had all the runs.
        let busiest_share = busiest_share.or((cost > for_host).then_some(1.0));
        let allowed = busiest_share.map_or(for_host, |share| for_host.min(self.for_busiest(share)));
        // Shares come from the time with statistics off, so there must be enough of it.
        self.part = match allowed / cost {
            part if part >= 1.0 => 1.0,
            part => part.min(0.5),
        };
        let ratio = self.part / self.reported_part;
        if (self.part == 1.0) == (self.reported_part == 1.0) && (0.25..=4.0).contains(&ratio) {
            return None;
        }
        self.reported_part = self.part;
        let reason = match self.part {
            1.0 => "programs run seldom enough to count every run again",
            _ => {
                "programs run too often to count every run within the budget, so run counts are \
                 estimates; --stats always makes them exact"
            }
        };
        Some(Decision {
            setting: "stats",
            value: format!("{:.1}%", self.part * 100.0),
            reason: reason.into(),
        })
    }
}
