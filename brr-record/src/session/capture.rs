//! All sources, read in the order that keeps their rows consistent: surveys, then loads and
//! unloads interleaved with samples, then whatever refers to those.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use brr_format::Rows;
use brr_format::tables::{Health, Interval};

use super::budget::{self, Budget, Decision, HIGHEST_HZ, Prices, Usage};
use crate::events::Event;
use crate::kernel::kallsyms::{Kallsyms, Lookup};
use crate::kernel::procfs::RATE_LIMIT;
use crate::kernel::waiter::Waiter;
use crate::kernel::{cgroups, clock, cpus, procfs};
use crate::sources::attachments::Attachments;
use crate::sources::maps::{Maps, Walks};
use crate::sources::pods::Pods;
use crate::sources::programs::{Programs, Watcher};
use crate::sources::rate_limit::RateLimit;
use crate::sources::samples::{Sampler, Stacks, Symbols, Tally};
use crate::sources::stats::Stats;
use crate::sources::stats::test_runs::{self, TestRuns};
use crate::sources::threads::Threads;
use crate::sources::{Missing, Scope, Sink, Source, counters, spans};
use crate::{cli, events};

/// Often enough to find most threads in `/proc` before they exit.
const POLL_NS: i64 = 500 * clock::MILLISECOND;
const SETTLING_STEP: Duration = Duration::from_millis(1);

pub struct Capture {
    pub sink: Sink,
    pub sampler: Sampler,
    pub programs: Programs,
    pub stats: Stats,
    pub prices: Prices,
    /// The CPU time that opening and closing a window of statistics have lately taken.
    edges_ns: [i64; 2],
    pub test_runs: TestRuns,
    attachments: Attachments,
    threads: Threads,
    pods: Pods,
    others: Vec<Box<dyn Source>>,
    online: Vec<u32>,
    /// The CPUs to cover, unless that is all of them.
    wanted_cpus: Option<Vec<u32>>,
    pub interval_start_ns: i64,
    /// Our CPU time and the samples taken, at the interval's start.
    process_ns: i64,
    samples: u64,
}

impl Capture {
    pub fn arm(
        args: &cli::Record,
        scope: &mut Scope,
        stats_floor_ns: Option<u64>,
        waiter: &Arc<Waiter>,
        missing: &mut Missing,
    ) -> Result<Self> {
        cgroups::see_paths_as_the_host_does();
        // First, since trying the events takes some interrupts too.
        let rate_limit = RateLimit::watch();
        let sampled = events::choose(&args.events, &scope.cpus, missing)?;
        scope.sampled = sampled.iter().map(|sampled| sampled.event.clone()).collect();
        let rate_limit = rate_limit.filter(|_| scope.sampled.iter().any(Event::is_hardware));
        let online = cpus::online()?;
        let budget_cpus = args.budget * online.len() as f64;
        let sample_ns = || events::sample_cost_ns(&sampled.first()?.event);
        let prices = Prices::measure(sample_ns, stats_floor_ns);
        let frequency_hz = match sampled.len() {
            0 => HIGHEST_HZ,
            events => {
                let share = budget_cpus / (scope.cpus.len() * events) as f64;
                frequency(args.frequency, budget::first_hz(share, prices.sample_ns), missing)?
            }
        };
        let counted = args.counters.events()?;
        let mut others = spans::arm(&args.spans, &counted, scope, missing)?;
        others.extend(rate_limit.map(|limit| Box::new(limit) as _));
        let maps = Maps::arm(missing);
        others.extend(maps.clone().map(|maps| Box::new(maps) as _));
        if maps.is_some() && args.events.must_estimate_tlb(&sampled) {
            others.push(Box::new(Walks::measure()?));
        }
        let lookup = Lookup::load().ok();
        let own = crate::sources::attachments::own_programs();

        // Notices come first, so that no program falls between them and the scan.
        let attachments = Attachments::start(budget_cpus, waiter.clone())?;
        let watcher = Watcher::start(&online, budget_cpus, waiter.clone(), attachments.on_load())?;
        let mut tally = Tally::new(
            Symbols::new(Kallsyms::new(lookup)?),
            Stacks::new(args.keep_all),
            &scope.pids,
            maps,
        );
        let mut programs = Programs::new(watcher, scope.programs.clone(), own);
        let (mut sink, mut threads) = (Sink::default(), Threads::start()?);
        programs.take_stock(&mut tally.symbols, &mut sink.rows)?;
        threads.cover(&online)?;
        let is_paced = sampled.first().is_some_and(|first| first.period.is_none());
        let mut sampler = Sampler::new(sampled, frequency_hz, tally, waiter.clone())?;
        sampler.cover(&scope.cpus, &mut sink)?;
        // Last, because its defaults make do with the descriptors that are left.
        others.extend(counters::arm(&counted, args.spans.any(), scope, missing)?);
        let mut capture = Self {
            sink,
            sampler,
            programs,
            stats: Stats::default(),
            prices,
            edges_ns: [0; 2],
            test_runs: TestRuns::new(is_paced && args.stats == cli::StatsMode::Auto),
            attachments,
            threads,
            pods: Pods::default(),
            others,
            online,
            wanted_cpus: scope.some_cpus.then(|| scope.cpus.clone()),
            interval_start_ns: 0,
            process_ns: 0,
            samples: 0,
        };
        capture.catch_up()?;
        Ok(capture)
    }

    pub fn cpu_count(&self) -> usize {
        self.online.len()
    }

    /// Starts the first interval.
    pub fn start(&mut self) -> Result<i64> {
        self.others.iter_mut().try_for_each(|source| source.start())?;
        self.interval_start_ns = self.catch_up()?;
        self.sampler.start(self.interval_start_ns, &mut self.sink);
        if self.stats.is_on() {
            self.stats.take_baseline(&self.programs);
        }
        Ok(self.interval_start_ns)
    }

    /// Takes in everything up to now, and returns that time.
    fn catch_up(&mut self) -> Result<i64> {
        self.attachments.listen();
        let now_ns = clock::now_ns();
        self.programs.listen()?;
        while let Some(time_ns) = self.programs.next_change(now_ns) {
            self.sampler.drain(time_ns, &mut self.sink);
            self.programs.apply_next_change(&mut self.sampler.tally.symbols, &mut self.sink.rows);
        }
        self.sampler.drain(now_ns, &mut self.sink);
        self.programs.apply_copies(&mut self.sampler.tally.symbols, &mut self.sink.rows);
        self.attachments.add_rows(&mut self.programs, &mut self.sink.rows);
        self.test_runs.poll(std::mem::take(&mut self.sampler.in_test_runs), now_ns);
        self.threads.poll(&mut self.sink);
        self.pods.poll(&mut self.sink.rows)?;
        Ok(now_ns)
    }

    /// Returns when it should be called again at the latest.
    pub fn poll(&mut self) -> Result<i64> {
        let now_ns = self.catch_up()?;
        self.others.iter_mut().try_for_each(|source| source.poll(&mut self.sink))?;
        if self.programs.has_copies() {
            return Ok(now_ns);
        }
        let periods =
            self.others.iter().filter_map(|source| source.poll_period()).map(clock::nanoseconds);
        let longest_ns = if self.test_runs.wants_polling() { test_runs::POLL_NS } else { POLL_NS };
        Ok(now_ns + periods.fold(longest_ns, i64::min))
    }

    /// Switching patches code on every CPU, which is our cost, so it falls inside the window.
    pub fn switch_stats_on(&mut self) -> Result<()> {
        self.programs.listen()?;
        let (time_ns, cpu_ns) = (clock::now_ns(), clock::thread_cpu_ns());
        self.stats.switch_on()?;
        self.sampler.stats_switched(time_ns, true);
        self.others.iter_mut().for_each(|source| source.stats_switched(true));
        self.stats.take_baseline(&self.programs);
        self.note_edge(0, cpu_ns);
        Ok(())
    }

    /// With `keep`, what was measured goes into the current interval.
    pub fn switch_stats_off(&mut self, keep: bool) -> Result<()> {
        let cpu_ns = clock::thread_cpu_ns();
        if keep {
            self.programs.listen()?;
            self.stats.close_window(&self.programs);
        }
        self.stats.switch_off();
        self.sampler.stats_switched(clock::now_ns(), false);
        self.others.iter_mut().for_each(|source| source.stats_switched(false));
        self.note_edge(1, cpu_ns);
        Ok(())
    }

    fn note_edge(&mut self, which: usize, began_cpu_ns: i64) {
        let (took_ns, usual_ns) =
            (clock::thread_cpu_ns() - began_cpu_ns, &mut self.edges_ns[which]);
        // One stall must not cost the next interval its windows.
        *usual_ns = if *usual_ns == 0 { took_ns } else { took_ns.min(*usual_ns * 5 / 4) };
    }

    /// What it costs to open and close a window of statistics.
    pub fn window_edges_ns(&self) -> i64 {
        self.edges_ns.iter().sum()
    }

    /// Ends an interval, whose windows closed `late_ns` late, and with `last` the measuring. Returns its
    /// health and its cost.
    pub fn close_interval(&mut self, last: bool, late_ns: i64) -> Result<(Health, Usage)> {
        if last {
            self.others.iter_mut().try_for_each(|source| source.stop())?;
        }
        let (start_ns, end_ns) = (self.interval_start_ns, self.catch_up()?);
        let length_ns = end_ns - start_ns;
        if self.stats.is_on() {
            self.stats.measure(&self.programs);
        }
        let mut stats = self.stats.take(&self.programs, Some(&mut self.sink));
        let throughout = self.stats.is_on_since(start_ns);
        stats.duration_ns = if throughout { length_ns } else { stats.duration_ns.min(length_ns) };
        self.others.iter_mut().try_for_each(|source| source.close_interval(&mut self.sink))?;
        self.test_runs.close_interval(end_ns, &mut self.sink);
        let in_bpf = self.sampler.tally.in_bpf();
        let losses = self.sampler.close_interval(end_ns, &mut self.sink);
        if last {
            self.stats.switch_off();
            self.sampler.stop()?;
        }
        self.programs.watcher.end_interval();
        self.threads.close_interval(start_ns, &mut self.sink);
        self.programs.forget_unloaded(end_ns, &mut self.sampler.tally.symbols);

        let (interval_id, process_ns, samples) =
            (self.sink.interval_id, clock::process_cpu_ns(), self.sampler.tally.samples);
        let health = Health {
            interval_id,
            lost_notices: std::mem::take(&mut self.programs.lost_notices) as i64,
            cpu_ns: process_ns - std::mem::replace(&mut self.process_ns, process_ns),
            rss_bytes: procfs::own_memory_bytes("VmRSS").unwrap_or(0),
            stats_added_ns: self.stats.take_added_ns(),
            ..losses
        };
        let usage = Usage {
            length_ns,
            cpus: self.online.len(),
            // Starting up is a cost that no adjustment would win back.
            process_ns: if interval_id == 0 { 0 } else { health.cpu_ns },
            samples: samples - std::mem::replace(&mut self.samples, samples),
            lost_samples: health.lost_samples as u64,
            churn: std::mem::take(&mut self.programs.churn),
            in_bpf,
            stats,
            late_ns,
            spans_ns: self.others.iter().map(|source| source.kernel_cost_ns()).sum(),
        };
        self.sink.rows.push(Interval {
            interval_id,
            start_ns,
            end_ns,
            stats_ns: stats.duration_ns,
        });
        self.sink.rows.push(health.clone());
        self.sink.interval_id += 1;
        self.interval_start_ns = end_ns;
        Ok((health, usage))
    }

    /// Readies the rows for a commit, just after an interval has ended. Other threads owe some of
    /// them, and are waited for unless that would lose samples. What comes late joins the next commit.
    pub fn settle(&mut self, patience_ns: i64) -> Result<()> {
        let deadline_ns = clock::now_ns() + patience_ns;
        loop {
            let (symbols, rows) = (&mut self.sampler.tally.symbols, &mut self.sink.rows);
            self.programs.listen()?;
            self.programs.apply_copies(symbols, rows);
            self.threads.add_rows(rows);
            self.pods.poll(rows)?;
            if self.programs.are_all_described()
                && self.threads.are_all_named()
                && self.pods.are_all_named()
                || clock::now_ns() >= deadline_ns
                || self.sampler.is_nearly_full()
            {
                break;
            }
            std::thread::sleep(SETTLING_STEP);
        }
        self.programs.declare_functions(&mut self.sampler.tally.symbols, &mut self.sink.rows);
        self.attachments.add_rows(&mut self.programs, &mut self.sink.rows);
        self.pods.poll(&mut self.sink.rows)
    }

    /// Empties the sink.
    pub fn take_rows(&mut self) -> Rows {
        self.pods.rows_taken();
        std::mem::take(&mut self.sink.rows)
    }

    /// Waits for the last survey.
    pub fn finish_survey(&mut self) {
        self.attachments.finish();
        self.attachments.add_rows(&mut self.programs, &mut self.sink.rows);
    }

    /// Adds what the file still lacks, as far as it is known.
    pub fn end_file(&mut self) {
        self.programs.describe_all(&mut self.sampler.tally.symbols, &mut self.sink.rows);
    }

    /// Opens the events again where CPUs came or went. Returns how many are online if so.
    pub fn follow_cpus(&mut self) -> Result<Option<usize>> {
        let online = cpus::online()?;
        if online == self.online && !self.sampler.stalled {
            return Ok(None);
        }
        self.online = online;
        let covered = self.covered_cpus();
        let mut reopen = || {
            self.programs.watcher.cover(&self.online)?;
            self.programs.scan()?;
            self.catch_up()?;
            self.threads.cover(&self.online)?;
            self.sampler.cover(&covered, &mut self.sink)?;
            self.others.iter_mut().try_for_each(|source| source.cpus_changed(&covered))
        };
        if let Err(error) = reopen() {
            // A CPU may have gone while we were at it; then the next interval tries again.
            self.sampler.stalled = true;
            let gone = |cause: &(dyn std::error::Error + 'static)| {
                cause.downcast_ref::<std::io::Error>().and_then(std::io::Error::raw_os_error)
                    == Some(libc::ENODEV)
            };
            ensure!(error.chain().any(gone), error);
        }
        Ok(Some(self.online.len()))
    }

    fn covered_cpus(&self) -> Vec<u32> {
        let wanted =
            |cpu: &u32| self.wanted_cpus.as_ref().is_none_or(|wanted| wanted.contains(cpu));
        self.online.iter().copied().filter(wanted).collect()
    }

    /// Samples as often as the budget now allows. Gives the reason, if that is windows of statistics.
    pub fn follow_frequency(&mut self, budget: &mut Budget) -> Result<Option<Decision>> {
        let (edges_ns, sampled) = (self.window_edges_ns(), self.sampler.open_events());
        let decision = budget.make_way_for_windows(edges_ns, self.cpu_count(), sampled);
        if let Some(frequency_hz) = budget.take_new_frequency() {
            self.catch_up()?;
            self.sampler.frequency_hz = frequency_hz;
            self.sampler.cover(&self.covered_cpus(), &mut self.sink)?;
        }
        Ok(decision)
    }

    /// Says again whatever the rows to come may refer to. The sink is empty.
    pub fn new_file(&mut self) {
        self.sampler.new_file();
        self.threads.new_file();
        self.pods.new_file();
        self.programs.new_file(&mut self.sampler.tally.symbols);
        self.attachments.new_file(self.interval_start_ns);
        self.attachments.add_rows(&mut self.programs, &mut self.sink.rows);
        self.others.iter_mut().for_each(|source| source.new_file());
    }
}

fn frequency(asked: Option<u64>, default_hz: u64, missing: &mut Missing) -> Result<u64> {
    let limit = procfs::sysctl(RATE_LIMIT).map_or(u64::MAX, |limit| limit as u64);
    if let Some(asked) = asked {
        ensure!(
            asked <= limit,
            "-F {asked} is above {RATE_LIMIT}, which is {limit}; lower the one or raise the other"
        );
        return Ok(asked);
    }
    if limit < default_hz {
        missing
            .add("default frequency", format!("{RATE_LIMIT} allows only {limit} samples a second"));
    }
    Ok(default_hz.min(limit))
}
