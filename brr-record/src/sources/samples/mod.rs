//! Samples, from per-CPU rings.

mod cache;
mod call_sites;
mod kept;
mod modules;
mod pace;
mod resumes;
mod rings;
mod stacks;
mod symbols;
mod tally;
mod unmeasured;

use std::sync::Arc;

use anyhow::Result;
use brr_format::manifest;
use brr_format::tables::Health;

pub use self::kept::KeptSample;
use self::modules::Modules;
use self::pace::Pace;
use self::rings::{CpuRing, NoRoom};
pub use self::stacks::Stacks;
pub use self::symbols::Symbols;
use self::tally::Origin;
pub use self::tally::{BpfSamples, Tally};
use self::unmeasured::Unmeasured;
use super::Sink;
use super::programs::prog_id_of;
use super::stats::loops::Sighting;
use crate::events::Sampled;
use crate::kernel::clock::SECOND;
use crate::kernel::kallsyms::Kallsyms;
use crate::kernel::perf_record::Body;
use crate::kernel::waiter::Waiter;

/// A program is busy now if it was sampled within this many periods.
const RECENT_PERIODS: i64 = 5;

pub struct Sampler {
    pub tally: Tally,
    pub frequency_hz: u64,
    /// Whether some CPU's events have stopped, and need opening again.
    pub stalled: bool,
    /// The samples in loops of `BPF_PROG_TEST_RUN` since this was last taken.
    pub in_test_runs: Vec<Sighting>,
    events: Vec<Sampled>,
    paces: Vec<Pace>,
    rings: Vec<CpuRing>,
    session: Arc<Waiter>,
    /// The start of the interval; `None` before the recording's.
    interval_start_ns: Option<i64>,
    /// The losses of the interval so far.
    health: Health,
    /// When statistics were switched, and whether on, in order. The first predates the interval.
    stats_switches: Vec<(i64, bool)>,
    unmeasured: Unmeasured,
    modules: Modules,
}

impl Sampler {
    pub fn new(
        events: Vec<Sampled>,
        frequency_hz: u64,
        tally: Tally,
        session: Arc<Waiter>,
    ) -> Result<Self> {
        Ok(Self {
            tally,
            frequency_hz,
            stalled: false,
            in_test_runs: Vec::new(),
            paces: Pace::of_each(&events),
            events,
            rings: Vec::new(),
            session,
            interval_start_ns: None,
            health: Health::default(),
            stats_switches: Vec::new(),
            unmeasured: Unmeasured::default(),
            modules: Modules::follow()?,
        })
    }

    pub fn samples_anything(&self) -> bool {
        !self.events.is_empty()
    }

    /// How many events are sampled, on all CPUs together.
    pub fn open_events(&self) -> usize {
        self.rings.iter().map(|ring| ring.events.len()).sum()
    }

    /// Whether samples will soon be lost unless they are drained.
    pub fn is_nearly_full(&self) -> bool {
        self.rings.iter().any(|ring| ring.ring.is_nearly_full())
    }

    /// Whether a program that statistics have missed so far was still busy at `drained_ns`.
    pub fn asks_for_window(&mut self, drained_ns: i64) -> bool {
        self.unmeasured
            .ask_for_window(drained_ns - RECENT_PERIODS * SECOND / self.frequency_hz as i64)
    }

    /// Samples are flagged by their own times, whenever they are drained.
    pub fn stats_switched(&mut self, time_ns: i64, on: bool) {
        self.stats_switches.push((time_ns, on));
    }

    pub fn described_events(&self) -> Vec<manifest::Event> {
        let describe = |(sampled, event_id): (&Sampled, i64)| manifest::Event {
            event_id,
            frequency_hz: sampled.period.is_none().then_some(self.frequency_hz),
            ..sampled.described.clone()
        };
        self.events.iter().zip(0..).map(describe).collect()
    }

    /// Samples these CPUs from now on, in place of any others. The old rings are drained first.
    pub fn cover(&mut self, cpus: &[u32], sink: &mut Sink) -> Result<()> {
        self.stop()?;
        self.drain(i64::MAX, sink);
        let mut bytes =
            rings::bytes_for(self.frequency_hz as usize * self.events.len(), cpus.len());
        // Where locked memory is short, all CPUs make do with less, not only the last ones.
        while !self.open_rings(cpus, bytes)? {
            bytes /= 2;
        }
        for ring in &mut self.rings {
            self.session.watch(ring.ring.fd())?;
            ring.enable(&self.events)?;
        }
        self.stalled = false;
        Ok(())
    }

    /// Returns whether each CPU got a ring of this size.
    fn open_rings(&mut self, cpus: &[u32], bytes: usize) -> Result<bool> {
        self.rings.clear();
        for &cpu in cpus {
            let opened = CpuRing::open(cpu, &self.events, &self.paces, self.frequency_hz, bytes);
            let is_short = match &opened {
                Ok(ring) => ring.as_ref().is_some_and(|ring| ring.ring.capacity() < bytes),
                Err(error) => error.is::<NoRoom>() && bytes > rustix::param::page_size(),
            };
            if is_short {
                return Ok(false);
            }
            self.rings.extend(opened?);
        }
        Ok(true)
    }

    /// Discards what came before.
    pub fn start(&mut self, start_ns: i64, sink: &mut Sink) {
        self.drain(start_ns, sink);
        for ring in &mut self.rings {
            ring.take_losses();
        }
        self.health = Health::default();
        self.interval_start_ns = Some(start_ns);
    }

    pub fn stop(&mut self) -> Result<()> {
        Ok(self
            .rings
            .iter_mut()
            .flat_map(CpuRing::counters)
            .try_for_each(|counter| counter.disable())?)
    }

    /// Takes in the samples from before `until_ns`.
    pub fn drain(&mut self, until_ns: i64, sink: &mut Sink) {
        for CpuRing { cpu, ring, events, lost_by_records, .. } in &mut self.rings {
            ring.drain(until_ns, |record| {
                let Some(event) = events.iter_mut().find(|event| event.kernel_id == record.event)
                else {
                    return;
                };
                // A record stamped just before an interval's end may reach the ring after it.
                let time_ns = record.time_ns.max(self.interval_start_ns.unwrap_or(0));
                match record.body {
                    Body::Sample(sample) if self.interval_start_ns.is_some() => {
                        let (pid, tid) = (record.pid, record.tid);
                        let origin = Origin { time_ns, cpu: *cpu, pid, tid, event: event.index };
                        let switch = self.stats_switches.iter().rfind(|switch| switch.0 <= time_ns);
                        self.tally.stats_on = switch.is_some_and(|switch| switch.1);
                        let stack =
                            self.tally.add(origin, &sample, &self.events[event.index], sink);
                        if let Some(function_id) = stack.bpf_function_id() {
                            self.unmeasured.note(function_id, time_ns, self.tally.stats_on);
                        }
                        // Our own lookups of symbols are test runs too.
                        if stack.in_test_run && event.index == 0 && pid != self.tally.own_pid {
                            self.in_test_runs.push(Sighting {
                                time_ns,
                                tid,
                                prog_id: stack.bpf_function_id().map(prog_id_of),
                                worth_ns: SECOND / self.frequency_hz as i64,
                                stats_on: self.tally.stats_on,
                            });
                        }
                    }
                    Body::Lost(count) => *lost_by_records += count,
                    Body::Dropped(count) => self.health.lost_samples += count as i64,
                    Body::Throttle => {
                        self.health.throttles += 1;
                        event.throttled_since = Some(time_ns);
                    }
                    Body::Unthrottle => {
                        let since = event.throttled_since.take().unwrap_or(time_ns);
                        self.health.throttled_ns += (time_ns - since).max(0);
                    }
                    _ => {}
                }
            });
        }
    }

    /// Adds the interval's counts, and returns its losses.
    pub fn close_interval(&mut self, end_ns: i64, sink: &mut Sink) -> Health {
        self.tally.close_interval(sink);
        for ring in &mut self.rings {
            let (lost, stalled) = ring.take_losses();
            self.health.lost_samples += lost as i64;
            self.stalled |= stalled;
            for since in ring.events.iter_mut().filter_map(|event| event.throttled_since.as_mut()) {
                self.health.throttled_ns += (end_ns - std::mem::replace(since, end_ns)).max(0);
            }
        }
        self.interval_start_ns = Some(end_ns);
        let past = self.stats_switches.partition_point(|switch| switch.0 <= end_ns);
        self.stats_switches.drain(..past.saturating_sub(1));
        if let Some(listing) = self.modules.new_symbols() {
            self.tally.symbols.replace_kallsyms(Kallsyms::Listed(listing));
        }
        std::mem::take(&mut self.health)
    }

    pub fn new_file(&mut self) {
        self.unmeasured = Unmeasured::default();
        self.tally.symbols.new_file();
        self.tally.stacks.forget();
    }
}
