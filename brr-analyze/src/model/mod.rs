//! Decides, once, what each sample costs and who pays, and how often each program ran.
//!
//! Each step is worked out when something first needs it, and each uses only those before it:
//!
//! 1. `time` and `programs` apply the [`Selection`].
//! 2. `attribution` says whose each distinct stack is.
//! 3. `pricing` gives a sample its payer and its CPU time, with `cycles`, `shares` and `causes`.
//! 4. `tally` adds the samples up.
//! 5. `runs` estimates the runs that were not counted, and finds the time that samples missed.
//! 6. `ledger` holds all costs, and `costs`, `hook_costs`, `details` and `paths` spell them out.
//! 7. `agents` says whose the programs, maps and processes are, and adds their costs up.

mod agents;
mod attribution;
mod calls;
mod causes;
mod commands;
mod contention;
mod costs;
mod cycles;
mod details;
mod facts;
mod gather;
mod hook_costs;
mod ledger;
mod maps;
mod paths;
mod pods;
mod pricing;
mod processes;
mod programs;
mod quality;
mod runs;
mod samples;
mod selection;
mod shares;
mod source_text;
mod stored;
mod table;
mod tally;
mod time;

use anyhow::Result;
use brr_format::manifest::{Event, Unavailable};
use brr_format::tables::Sample;
use brr_format::{Recording, Row, Table};

use self::agents::Agents;
pub use self::agents::{CLASSIC_AGENT, identity};
use self::attribution::{Attribution, Hook};
pub use self::costs::Cost;
pub use self::details::SampleCost;
use self::ledger::Ledger;
use self::maps::StackMaps;
pub use self::paths::{Frame, FrameKind};
use self::pods::Pods;
use self::pricing::{Charge, Rates};
use self::processes::Threads;
use self::programs::Programs;
use self::quality::{Busy, Losses};
pub use self::runs::ProgramRun;
use self::runs::{Counts, Runs};
pub use self::selection::{Moment, ProgramPattern, Selection, parse_duration_ns};
use self::source_text::SourceText;
pub use self::stored::{Batches, Slice, Stored};
pub(crate) use self::table::derived;
pub use self::table::{Cell, Derived, batch_of};
use self::tally::Tally;
use self::time::Time;
use crate::parallel::{self, Once};

/// The tables that the docs show, whose names and columns stay.
pub const PUBLIC_TABLES: &[Derived] = &[
    Cost::TABLE,
    details::IntervalCost::TABLE,
    ProgramRun::TABLE,
    runs::IntervalRun::TABLE,
    paths::StackFrame::TABLE,
    maps::StackMap::TABLE,
    maps::Instruction::TABLE,
    facts::Facts::TABLE,
    facts::Event::TABLE,
    pods::PodName::TABLE,
    agents::AgentCost::TABLE,
    agents::AgentProgram::TABLE,
    agents::AgentMap::TABLE,
];

/// Those that only our own queries need.
pub const PRIVATE_TABLES: &[Derived] = &[
    costs::OF_ALL_EVENTS,
    hook_costs::HookCost::TABLE,
    hook_costs::IntervalHook::TABLE,
    contention::Contention::TABLE,
    maps::PageUse::TABLE,
    quality::EventTotal::TABLE,
    programs::ProgramName::TABLE,
    processes::ThreadName::TABLE,
    attribution::LinkName::TABLE,
    attribution::SourceLine::TABLE,
    facts::Remark::TABLE,
];

/// Below this size of a table, handing work to other threads costs more than it saves.
const PARALLEL_BYTES: usize = 1 << 20;

/// One recording, as one selection shows it.
pub struct Model {
    recording: Recording,
    selection: Selection,
    pub time: Time,
    pub programs: Programs,
    pub pods: Pods,
    /// The position of the event that measures time.
    timing: Option<usize>,
    known: Known,
}

#[derive(Default)]
struct Known {
    threads: Once<Threads>,
    agents: Once<Agents>,
    counts: Once<Counts>,
    busy: Once<Busy>,
    losses: Once<Losses>,
    source_text: Once<SourceText>,
    attribution: Once<Attribution>,
    stack_maps: Once<StackMaps>,
    rates: Once<Rates>,
    tally: Once<Tally>,
    runs: Once<Runs>,
    ledger: Once<Ledger>,
    program_runs: Once<Vec<ProgramRun>>,
    costs: Once<Vec<Cost>>,
}

impl Model {
    pub fn new(recording: Recording, selection: &Selection) -> Result<Self> {
        let events = &recording.manifest().events;
        let timing = events.iter().position(|event| matches!(&*event.measures, "time" | "cycles"));
        let time = Time::new(&recording, selection, timing.and_then(|at| events[at].frequency_hz))?;
        let pods = Pods::new(recording.rows()?);
        let programs = Programs::new(&recording, selection, &time, &pods)?;
        let mut model = Self {
            recording,
            selection: selection.clone(),
            time,
            programs,
            pods,
            timing,
            known: Known::default(),
        };
        if !selection.owners.is_empty() {
            let names = model.agents()?.names_by_program(&model.programs);
            model.programs.add_owners(names, selection);
        }
        Ok(model)
    }

    /// The whole recording, whatever the selection.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// A stored table, cut to the time analyzed.
    pub fn stored(&self, table: &Table) -> Stored {
        Stored::new(table, &self.recording, self.time.window.clone())
    }

    fn rows<R: Row + Send>(&self) -> Result<Vec<R>> {
        let parts = parallel::each(self.stored(R::TABLE).in_parts(), |part| {
            let mut rows = Vec::new();
            for batch in part.batches(Slice::WHOLE) {
                rows.extend(R::from_batch(&batch?)?);
            }
            Ok(rows)
        })?;
        let append = |mut rows: Vec<R>, more| {
            rows.extend(more);
            rows
        };
        Ok(parts.into_iter().reduce(append).unwrap_or_default())
    }

    /// How many threads are worth reading the samples with.
    pub fn readers(&self) -> usize {
        if self.is_small(Sample::TABLE) { 1 } else { parallel::cores() }
    }

    /// Whether a stored table is too small to be worth several threads.
    pub fn is_small(&self, table: &Table) -> bool {
        self.stored_bytes(table) < PARALLEL_BYTES
    }

    fn stored_bytes(&self, table: &Table) -> usize {
        self.recording.members(table).iter().map(|member| member.data.len()).sum()
    }

    /// A time of the recording, in nanoseconds since 1970.
    pub fn unix_ns(&self, time_ns: i64) -> i64 {
        let manifest = self.recording.manifest();
        manifest.start_unix_ns.saturating_add(time_ns.saturating_sub(manifest.start_ns))
    }

    fn timing_event(&self) -> Option<&Event> {
        Some(&self.recording.manifest().events[self.timing?])
    }

    /// Whether this is the one event that reports of time go by.
    fn times(&self, event_id: i64) -> bool {
        self.timing_event().is_some_and(|event| event.event_id == event_id)
    }

    /// Whether samples give CPU time. Cycles do so only with the CPUs' busy time.
    fn is_timed(&self) -> Result<bool> {
        Ok(self.timing.is_some() && self.rates()?.unit_ns(0, 0).is_some())
    }

    /// Run counts are always of the whole host, but `-p` and `-C` limit the samples.
    fn samples_whole_host(&self) -> bool {
        let options = &self.recording.manifest().options;
        options.pids.is_empty() && options.cpus.is_empty()
    }

    /// Whether the recorder left isolated CPUs unsampled, though the whole host was asked for.
    fn spares_cpus(&self) -> bool {
        let mut lacks = self.recording.manifest().unavailable.iter();
        lacks.any(|lack| lack.feature == Unavailable::ISOLATED_CPUS)
    }

    /// Whether the hook fires only with interrupts off, and the samples need them on.
    fn cannot_sample(&self, hook: &Hook) -> bool {
        self.timing_event().is_some_and(|event| !event.nmi)
            && hook.points.iter().all(|point| point.hides())
    }

    /// Whether the selection has one of the hook's programs.
    fn has_hook(&self, hook: &Hook) -> bool {
        hook.programs.iter().any(|&prog_id| self.programs.is_chosen(prog_id))
    }

    /// Whether the samples of a charge's stack were split between hooks.
    fn is_split(&self, charge: &Charge) -> Result<bool> {
        let (attribution, shares) = (self.attribution()?, &self.rates()?.shares);
        let set = charge.stack_id.and_then(|id| attribution.verdict(id)?.hook_set);
        Ok(charge.payer.hook.and(set).is_some_and(|set| shares.is_split(set)))
    }

    pub fn threads(&self) -> Result<&Threads> {
        self.known.threads.get(|| Ok(Threads::new(self.recording.rows()?, &self.pods)))
    }

    fn agents(&self) -> Result<&Agents> {
        let new = || Agents::new(&self.recording, &self.programs, self.threads()?, &self.pods);
        self.known.agents.get(new)
    }

    fn counts(&self) -> Result<&Counts> {
        self.known.counts.get(|| Counts::new(self))
    }

    fn busy(&self) -> Result<&Busy> {
        self.known.busy.get(|| self.read_busy())
    }

    fn losses(&self) -> Result<&Losses> {
        self.known.losses.get(|| self.read_losses())
    }

    pub fn source_text(&self) -> Result<&SourceText> {
        self.known.source_text.get(|| SourceText::new(self))
    }

    fn attribution(&self) -> Result<&Attribution> {
        self.known.attribution.get(|| Attribution::new(self))
    }

    fn stack_maps(&self) -> Result<&StackMaps> {
        self.known.stack_maps.get(|| StackMaps::new(self))
    }

    fn rates(&self) -> Result<&Rates> {
        self.known.rates.get(|| Rates::new(self))
    }

    fn tally(&self) -> Result<&Tally> {
        self.known.tally.get(|| Tally::new(self))
    }

    fn runs(&self) -> Result<&Runs> {
        self.known.runs.get(|| Runs::new(self))
    }

    fn ledger(&self) -> Result<&Ledger> {
        self.known.ledger.get(|| Ledger::new(self))
    }

    pub fn program_runs(&self) -> Result<&[ProgramRun]> {
        Ok(self.known.program_runs.get(|| ProgramRun::all(self))?)
    }

    /// The costs of all events. The position of each is its `cost_id`.
    pub fn costs(&self) -> Result<&[Cost]> {
        Ok(self.known.costs.get(|| {
            // Runs need the busy time, but only once the samples have been added up.
            let beside = || self.stack_maps().and_then(|_| self.busy());
            let (maps, ledger) = parallel::both(beside, || self.ledger())?;
            maps.and(ledger).and_then(|_| Cost::all(self))
        })?)
    }

    /// The costs that are time.
    pub fn timed_costs(&self) -> Result<impl Iterator<Item = &Cost>> {
        // In this order, the ledger is made side by side with what else the costs need.
        let (costs, ledger) = (self.costs()?, self.ledger()?);
        let paired = costs.iter().zip(&ledger.charges);
        Ok(paired.filter(|(_, entry)| ledger.is_time(&entry.0)).map(|(cost, _)| cost))
    }
}
