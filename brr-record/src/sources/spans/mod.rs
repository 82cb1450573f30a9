//! Latency and counter deltas between a begin and an end.
//!
//! `plan` turns flags into places to probe, and `engine` runs the probes of brr-bpf there.
//! `sections` drives the code that `brr.h` puts into users' programs. Both are calibrated alike,
//! read the same `counters`, and yield a `Tally` per interval, which becomes rows.

mod calibrate;
mod counters;
mod engine;
mod keys;
mod plan;
mod probes;
mod sample_times;
mod sections;
pub mod support;
mod tally;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brr_format::tables::Adjustment;

use self::counters::Counters;
use self::probes::Probes;
pub use self::sample_times::SampleTimes;
use self::sections::Sections;
use self::tally::Ledger;
use super::{Missing, Scope, Sink, Source};
use crate::events::Event;
use crate::kernel::clock;

/// How long each turn of the counters lasts, and how soon new sections are found.
const POLL_PERIOD: Duration = Duration::from_millis(50);
/// The flags that need the recorder's own probes.
const PROBES: &str = "--pair, --func, --kernel-func or --time-prog";

#[derive(clap::Args)]
#[group(id = "spans")]
pub struct Args {
    /// Time from one event to another on the same thread. An event is a tracepoint (CATEGORY:NAME
    /// or NAME), raw:NAME, a kernel FUNCTION[%return], BINARY:FUNCTION[%return] or
    /// usdt:BINARY:PROVIDER:NAME. Append @FIELD or @FIELD+FIELD to pair by a key instead
    #[arg(long, value_name = "BEGIN,END")]
    pair: Vec<String>,

    /// Time each call of a C, C++, Rust or Go function; `brr-record functions` lists them
    #[arg(long, value_name = "BINARY:FUNCTION")]
    func: Vec<String>,

    /// Time each call of a kernel function, with fentry or else kprobes
    #[arg(long, value_name = "NAME")]
    kernel_func: Vec<String>,

    /// Time each run of a loaded BPF program. Needs fentry
    #[arg(long, value_name = "NAME|ID")]
    time_prog: Vec<String>,

    /// Switch on the sections that programs mark with brr.h: all, or those that match these globs
    #[arg(long, value_name = "NAMES", num_args = 0..=1, default_missing_value = "*")]
    #[arg(value_delimiter = ',')]
    sections: Vec<String>,

    /// Also keep the figures of each key, for `latency --by key`: of the key that pairs the events,
    /// or of FIELD, an integer field of either event such as id, dev, arg0 or retval
    #[arg(long, value_name = "FIELD", num_args = 0..=1)]
    by_key: Option<Option<String>>,

    /// Measure one span in N, at random. All are still counted [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 30))]
    every: Option<u32>,

    /// Count spans shorter than this, but leave them out of all other figures
    #[arg(long, value_name = "TIME", value_parser = crate::cli::latency)]
    min_latency: Option<Duration>,

    /// Cover only spans that begin in this cgroup (version 2) or below it
    #[arg(long, value_name = "PATH")]
    cgroup: Option<PathBuf>,

    /// Keep at most this many single spans a second for each probe, the slowest first
    /// [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=100_000))]
    max_spans: Option<u32>,
}

impl Args {
    /// Whether any span was asked for.
    pub fn any(&self) -> bool {
        self.any_probe() || !self.sections.is_empty()
    }

    fn any_probe(&self) -> bool {
        [&self.pair, &self.func, &self.kernel_func, &self.time_prog].iter().any(|v| !v.is_empty())
    }

    fn every(&self) -> u32 {
        self.every.unwrap_or(1)
    }

    /// Refuses the flags that would have no effect.
    fn check(&self) -> Result<()> {
        ensure!(self.any() || self.every.is_none(), "--every needs --sections, {PROBES}");
        let for_probes = [
            ("--min-latency", self.min_latency.is_some()),
            ("--by-key", self.by_key.is_some()),
            ("--cgroup", self.cgroup.is_some()),
            ("--max-spans", self.max_spans.is_some()),
        ];
        for (flag, given) in for_probes {
            ensure!(self.any_probe() || !given, "{flag} needs {PROBES}");
        }
        Ok(())
    }
}

/// `events` are those of `--count`.
pub fn arm(
    args: &Args,
    events: &[Event],
    scope: &Scope,
    missing: &mut Missing,
) -> Result<Vec<Box<dyn Source>>> {
    args.check()?;
    if !args.any() {
        return Ok(Vec::new());
    }
    if args.any_probe() {
        support::probes().with_context(|| format!("cannot use {PROBES}"))?;
    }
    let plans = plan::all(args, scope)?;
    let mut counters = Counters::open(events, &scope.sampled)?;
    let mut ledger = Ledger::new(events);
    let mut groups: Vec<Box<dyn Group>> = Vec::new();
    // Sections come first: probes that are in place would disturb their calibration.
    if !args.sections.is_empty() {
        groups.push(Box::new(Sections::arm(args, scope, &mut counters, &mut ledger, missing)?));
    }
    if !plans.is_empty() {
        groups.push(Box::new(Probes::arm(
            plans,
            args,
            scope,
            &mut counters,
            &mut ledger,
            missing,
        )?));
    }
    Ok(vec![Box::new(Spans { groups, counters, ledger, polled: Instant::now() })])
}

/// For `brr-record check`: each feature of spans, with what is wrong and how to fix it.
pub fn check() -> Vec<(&'static str, Result<String>)> {
    if let Err(error) = support::probes() {
        return vec![("spans", Err(error))];
    }
    let mut features = plan::check();
    let usage = "for --time-prog, --kernel-func and the counters of sections";
    features.push(("fentry", probes::try_fentry().map(|()| usage.into())));
    features
}

fn adjust(sink: &mut Sink, value: &str, reason: &str) {
    let (setting, value, reason) = ("spans".into(), value.into(), reason.into());
    sink.rows.push(Adjustment { time_ns: clock::now_ns(), setting, value, reason });
}

/// Spans that are switched and read together.
trait Group {
    fn start(&mut self) -> Result<()>;

    fn poll(&mut self, _: &Counters, _: &mut Ledger, _: &mut Sink) -> Result<()> {
        Ok(())
    }

    /// Once this returns, nothing is added any more.
    fn stop(&mut self) -> Result<()>;

    /// Hands what the interval gathered to the ledger.
    fn close_interval(&mut self, ledger: &mut Ledger, sink: &mut Sink) -> Result<()>;

    /// Other events count now.
    fn turn_changed(&mut self, counters: &Counters) -> Result<()>;

    /// The counters were opened anew, for these CPUs.
    fn cpus_changed(&mut self, counters: &Counters, cpus: &[u32]) -> Result<()>;

    /// The probes cost more while the kernel keeps run-time statistics.
    fn stats_switched(&mut self, on: bool);
}

struct Spans {
    groups: Vec<Box<dyn Group>>,
    counters: Counters,
    ledger: Ledger,
    polled: Instant,
}

impl Source for Spans {
    fn start(&mut self) -> Result<()> {
        for group in &mut self.groups {
            group.turn_changed(&self.counters)?;
            group.start()?;
        }
        Ok(())
    }

    fn poll_period(&self) -> Option<Duration> {
        Some(POLL_PERIOD)
    }

    fn poll(&mut self, sink: &mut Sink) -> Result<()> {
        let Self { groups, counters, ledger, polled } = self;
        // The session also polls whenever something else wakes it.
        if polled.elapsed() < POLL_PERIOD / 2 {
            return Ok(());
        }
        *polled = Instant::now();
        counters
            .next_turn(|now| groups.iter_mut().try_for_each(|group| group.turn_changed(now)))?;
        groups.iter_mut().try_for_each(|group| group.poll(counters, ledger, sink))
    }

    fn stop(&mut self) -> Result<()> {
        self.groups.iter_mut().try_for_each(|group| group.stop())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        self.ledger.open_interval(sink);
        self.groups.iter_mut().try_for_each(|group| group.close_interval(&mut self.ledger, sink))
    }

    fn new_file(&mut self) {
        self.ledger.new_file();
    }

    fn cpus_changed(&mut self, cpus: &[u32]) -> Result<()> {
        self.counters.reopen()?;
        self.groups.iter_mut().try_for_each(|group| group.cpus_changed(&self.counters, cpus))
    }

    fn stats_switched(&mut self, on: bool) {
        self.ledger.stats_switched(on);
        self.groups.iter_mut().for_each(|group| group.stats_switched(on));
    }

    fn kernel_cost_ns(&self) -> u64 {
        self.ledger.cost_ns()
    }
}
