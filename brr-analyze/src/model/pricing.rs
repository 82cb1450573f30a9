//! What a sample costs and who pays for it. Every figure of CPU time that rests on samples starts
//! here.

use anyhow::Result;

use super::attribution::{Attribution, Filter, Hook, Owner, Suspect, Work};
use super::causes::Causes;
use super::cycles::Speeds;
use super::samples::{Kind, Samples};
use super::shares::{Dealer, Shares};
use super::{Model, commands};

/// What time was spent on. Each part belongs to one category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Part {
    Program,
    /// A program's time that no sample shows, taken from the kernel's run statistics.
    Unsampled,
    Dispatch(Work),
    Classic(Filter),
    Syscall,
    StatsClock,
    /// The recorder's own programs, and their dispatch.
    Probes,
    /// The recorder's process.
    Process,
    /// The loop of `BPF_PROG_TEST_RUN`, which no real event pays for.
    TestRun,
    /// The samples that a timer took late, after a program that had interrupts off. Their time is
    /// that program's, so this part is negative.
    Displaced,
    Other,
}

/// Who pays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Payer {
    pub part: Part,
    pub prog_id: Option<i64>,
    pub hook: Option<usize>,
}

/// A row of `costs`: the samples that have the same payer and the same stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Charge {
    pub event_id: i64,
    pub stack_id: Option<i64>,
    pub payer: Payer,
    /// The process and its command, for `bpf()` calls. The process, for classic BPF.
    pub caller: Option<(i64, Option<i64>)>,
    pub user_mode: bool,
}

pub struct Price {
    pub charge: Charge,
    pub rate: Rate,
}

/// What a unit of a sample's period is worth.
#[derive(Clone, Copy)]
pub struct Rate {
    /// What the period is multiplied by.
    pub weight: f64,
    /// The CPU time of a unit of that product. `None` for an event that does not measure time.
    pub unit_ns: Option<f64>,
}

/// What takes a pass over the recording to know.
pub struct Rates {
    pub shares: Shares,
    causes: Causes,
    /// `None` when periods are nanoseconds.
    speeds: Option<Speeds>,
}

pub struct Pricer<'a> {
    model: &'a Model,
    attribution: &'a Attribution,
    rates: &'a Rates,
    /// Whether the recorder had statistics on at some times and off at others. Their clock reads are
    /// its cost while it has them on, and else the hook's.
    switches_stats: bool,
    has_stats: bool,
}

impl Part {
    pub fn category(self) -> &'static str {
        match self {
            Self::Program | Self::Unsampled => "program",
            Self::Dispatch(_) => "dispatch",
            Self::Classic(_) => "classic",
            Self::Syscall => "bpf_syscall",
            Self::StatsClock | Self::Probes | Self::Process => "recorder",
            Self::TestRun | Self::Displaced | Self::Other => "unattributed",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Unsampled => "unsampled",
            Self::Dispatch(work) => work.name(),
            Self::Classic(filter) => filter.name(),
            Self::Syscall => "syscall",
            Self::StatsClock => "stats_clock",
            Self::Probes => "probes",
            Self::Process => "process",
            Self::TestRun => "test_run",
            Self::Displaced => "displaced",
            Self::Other => "other",
        }
    }
}

impl Payer {
    pub fn only(part: Part) -> Self {
        Self { part, prog_id: None, hook: None }
    }
}

impl Rates {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let cycles = model.timing_event().filter(|event| event.measures == "cycles");
        let speeds = cycles.map(|event| Speeds::of(model, event.event_id)).transpose()?;
        Ok(Self { shares: Shares::new(model)?, causes: Causes::new(model)?, speeds })
    }

    /// The CPU time of one unit of the timing event's period.
    pub fn unit_ns(&self, interval_id: i64, cpu: i64) -> Option<f64> {
        self.speeds.as_ref().map_or(Some(1.0), |speeds| speeds.cycle_ns(interval_id, cpu))
    }
}

impl<'a> Pricer<'a> {
    pub(super) fn new(model: &'a Model) -> Result<Self> {
        let (attribution, rates) = (model.attribution()?, model.rates()?);
        let has_off = model.time.intervals.values().any(|period| period.off_ns > 0.0);
        let has_stats = model.time.has_stats();
        Ok(Self { model, attribution, rates, switches_stats: has_stats && has_off, has_stats })
    }

    /// Whether samples of this kind may have different payers, and so must be priced one by one.
    pub fn is_single(&self, kind: &Kind) -> bool {
        let Some(verdict) = kind.stack_id.and_then(|id| self.attribution.verdict(id)) else {
            return false;
        };
        verdict.hook_set.is_some_and(|set| self.attribution.hook_set(set).len() > 1)
            || self.switches_stats && matches!(verdict.owner, Owner::StatsClock)
            || matches!(verdict.owner, Owner::Suspect(suspect)
                if self.rates.causes.share(suspect, kind.pid).fract() != 0.0)
    }

    /// One dealer serves one slice of the samples, from its start.
    pub fn price(&self, samples: &Samples, dealer: &mut Dealer) -> Price {
        let charge = self.charge(samples.kind, dealer);
        Price { charge, rate: self.rate(samples.kind, charge.payer.part) }
    }

    /// Unless the kind is single, its interval, its CPU and `stats_on` make no difference.
    pub fn charge(&self, kind: Kind, dealer: &mut Dealer) -> Charge {
        let Kind { pid, event_id, stack_id, bpf_command, user_mode, .. } = kind;
        let payer = self.payer(kind, dealer);
        let caller =
            matches!(payer.part, Part::Syscall | Part::Classic(_)).then_some((pid, bpf_command));
        Charge { event_id, stack_id, payer, caller, user_mode }
    }

    pub fn rate(
        &self,
        Kind { interval_id, cpu, event_id, stats_on, .. }: Kind,
        part: Part,
    ) -> Rate {
        let weight = match part {
            // These happen mostly while statistics are on, and are not slowed by them.
            Part::StatsClock | Part::Process => 1.0,
            _ => self
                .model
                .time
                .intervals
                .get(&interval_id)
                .map_or(0.0, |period| period.weight(stats_on)),
        };
        let unit_ns = self.rates.unit_ns(interval_id, cpu).filter(|_| self.model.times(event_id));
        Rate { weight, unit_ns }
    }

    fn payer(&self, kind: Kind, dealer: &mut Dealer) -> Payer {
        let verdict = kind.stack_id.and_then(|id| self.attribution.verdict(id));
        let hook = verdict.and_then(|verdict| verdict.hook_set).and_then(|set| {
            match self.attribution.hook_set(set) {
                [only] => Some(*only),
                hooks => {
                    Some(hooks[dealer.deal(&self.rates.shares, set, kind.interval_id, kind.cpu)?])
                }
            }
        });
        let is_recorder = Some(kind.pid) == self.model.recording().manifest().recorder_pid;
        let owner = match verdict.map_or(Owner::Nobody, |verdict| verdict.owner) {
            Owner::Suspect(suspect) => self.judge(suspect, kind, dealer),
            Owner::StatsClock if !self.has_stats_on(kind) => Owner::Dispatch(Work::Timing),
            owner => owner,
        };
        let hooks = &self.attribution.hooks.all;
        let part = match owner {
            Owner::Program { prog_id, .. } => {
                let is_probe =
                    self.model.programs.get(prog_id).is_some_and(|known| known.row.recorder);
                let part = if is_probe { Part::Probes } else { Part::Program };
                return Payer { part, prog_id: Some(prog_id), hook };
            }
            Owner::StatsClock => Part::StatsClock,
            Owner::Dispatch(work) if hook.is_some() => {
                let is = |test: fn(&Hook) -> bool| hook.is_some_and(|hook| test(&hooks[hook]));
                let part = match work {
                    _ if is(|hook| hook.recorder) => Part::Probes,
                    // Where every call is an event, the detour is the way to the programs.
                    Work::SlowPath if !is(Hook::taxes_others) => Part::Dispatch(Work::Calling),
                    work => Part::Dispatch(work),
                };
                return Payer { part, prog_id: None, hook };
            }
            _ if is_recorder => Part::Process,
            Owner::Classic(filter) => Part::Classic(filter),
            Owner::TestRun => Part::TestRun,
            Owner::Syscall if kind.bpf_command == Some(commands::TEST_RUN) => Part::TestRun,
            Owner::Syscall => Part::Syscall,
            _ => Part::Other,
        };
        Payer::only(part)
    }

    fn has_stats_on(&self, kind: Kind) -> bool {
        if self.switches_stats { kind.stats_on } else { self.has_stats }
    }

    fn judge(&self, suspect: Suspect, kind: Kind, dealer: &mut Dealer) -> Owner {
        let share = self.rates.causes.share(suspect, kind.pid);
        match suspect {
            _ if !dealer.picker.picks(share, suspect, kind.cpu) => Owner::Nobody,
            Suspect::VethLoop => Owner::Dispatch(Work::Calling),
            Suspect::Segmenting | Suspect::Transit => Owner::Dispatch(Work::LostOffload),
            Suspect::CallEntry => Owner::Classic(Filter::Seccomp),
        }
    }
}
