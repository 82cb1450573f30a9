//! What each event counted on each CPU.
//!
//! The events are not pinned, so the kernel rotates them when the PMU has too few counters. Each
//! row has the time for which its event was counting, and scaling is left to the analyzer.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result, anyhow};
use brr_format::tables::{Adjustment, CounterDelta};
use perf_event::Counter;

use crate::events::Event;
use crate::kernel::clock;
use crate::sources::{Sink, Source};

/// A count, the nanoseconds enabled and the nanoseconds running.
type Reading = [u64; 3];

/// An index into `events`, and a CPU.
type Place = (usize, u32);

pub struct Deltas {
    events: Vec<Event>,
    open: Vec<Open>,
    /// What has been read in this interval. It outlives the counters, which hotplug replaces.
    unreported: BTreeMap<Place, Reading>,
    failures: Vec<Adjustment>,
}

struct Open {
    place: Place,
    counter: Counter,
    last: Reading,
}

impl Deltas {
    pub fn open(events: Vec<Event>, cpus: &[u32]) -> Result<Self> {
        let (open, unreported, failures) = Default::default();
        let mut deltas = Self { events, open, unreported, failures };
        deltas.open_on(cpus)?;
        Ok(deltas)
    }

    /// Opens all that can be opened, and then returns the first failure.
    fn open_on(&mut self, cpus: &[u32]) -> Result<()> {
        let mut outcome = Ok(());
        for (index, event) in self.events.iter().enumerate() {
            for &cpu in cpus {
                match event.on_cpu(cpu).map(|builder| builder.build()) {
                    Some(Ok(counter)) => {
                        self.open.push(Open { place: (index, cpu), counter, last: [0; 3] });
                    }
                    // ENODEV is a CPU that has just gone offline.
                    Some(Err(error)) if error.raw_os_error() != Some(libc::ENODEV) => {
                        outcome = outcome.and(Err(explain(event, cpu, &error)));
                    }
                    _ => {}
                }
            }
        }
        outcome
    }

    fn read(&mut self) -> Result<()> {
        for open in &mut self.open {
            let (index, cpu) = open.place;
            let now = open.counter.read_count_and_time();
            let now = now.map_err(|error| self.events[index].unreadable(cpu, &error))?;
            let now = [now.count, now.time_enabled, now.time_running];
            let sums = self.unreported.entry(open.place).or_default();
            for ((sum, now), last) in sums.iter_mut().zip(now).zip(open.last) {
                *sum += now.saturating_sub(last);
            }
            open.last = now;
        }
        Ok(())
    }
}

fn explain(event: &Event, cpu: u32, error: &io::Error) -> anyhow::Error {
    let advice = match error.raw_os_error() {
        Some(libc::EMFILE) => ". Each event takes a descriptor or two per CPU: raise `ulimit -n`",
        _ => "",
    };
    anyhow!("cannot count `{}` on CPU {cpu}: {error}{advice}", event.name)
}

impl Source for Deltas {
    fn start(&mut self) -> Result<()> {
        let mut counters = self.open.iter_mut();
        counters.try_for_each(|open| open.counter.enable()).context("cannot start the counters")?;
        self.read()
    }

    fn stop(&mut self) -> Result<()> {
        self.read()?;
        self.open.clear();
        Ok(())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        self.read()?;
        for ((index, cpu), reading) in std::mem::take(&mut self.unreported) {
            let [value, enabled_ns, running_ns] = reading.map(|part| part as i64);
            let event = &self.events[index];
            sink.rows.push(CounterDelta {
                interval_id: sink.interval_id,
                cpu: cpu.into(),
                event: event.name.clone(),
                mode: event.mode().name().into(),
                value,
                enabled_ns,
                running_ns,
            });
        }
        sink.rows.of().append(&mut self.failures);
        Ok(())
    }

    /// A counter that cannot be opened again is not worth the recording.
    fn cpus_changed(&mut self, cpus: &[u32]) -> Result<()> {
        self.stop()?;
        if let Err(error) = self.open_on(cpus) {
            self.failures.push(Adjustment {
                time_ns: clock::now_ns(),
                setting: "cpus".into(),
                value: "partly counted".into(),
                reason: format!("After the CPUs changed, the recorder {error}."),
            });
        }
        self.start()
    }
}
