//! What each event counted on each CPU.
//!
//! The events are not pinned, so the kernel rotates them when the PMU has too few counters. Each
//! row has the time for which its event was counting, and scaling is left to the analyzer.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result, anyhow};
use brr_format::tables::{Adjustment, CounterDelta};

use super::group::{Group, Reading};
use crate::events::Event;
use crate::kernel::clock;
use crate::sources::{Sink, Source};

/// An index into `events`, and a CPU.
type Place = (usize, u32);

pub struct Deltas {
    events: Vec<Event>,
    open: Vec<Group>,
    /// What has been read in this interval. It outlives the counters, which hotplug replaces.
    unreported: BTreeMap<Place, Reading>,
    failures: Vec<Adjustment>,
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
        for &cpu in cpus {
            let first = self.open.len();
            for index in 0..self.events.len() {
                let Some(builder) = self.events[index].on_cpu(cpu) else { continue };
                if !self.open[first..].iter_mut().any(|group| group.add(index, &builder)) {
                    outcome = outcome.and(self.open_alone(index, cpu));
                }
            }
        }
        outcome
    }

    fn open_alone(&mut self, index: usize, cpu: u32) -> Result<()> {
        let event = &self.events[index];
        match event.on_cpu(cpu).map(|builder| Group::open(index, cpu, builder)) {
            Some(Ok(group)) => self.open.push(group),
            // ENODEV is a CPU that has just gone offline.
            Some(Err(error)) if error.raw_os_error() != Some(libc::ENODEV) => {
                return Err(explain(event, cpu, &error));
            }
            _ => {}
        }
        Ok(())
    }

    /// Starts the groups from this one on.
    fn enable(&mut self, first: usize) -> Result<()> {
        self.open[first..]
            .iter_mut()
            .try_for_each(Group::enable)
            .context("cannot start the counters")
    }

    fn read(&mut self) -> Result<()> {
        let Self { events, open, unreported, .. } = self;
        open.iter_mut().try_for_each(|group| add_reading(group, events, unreported))
    }

    /// A group that has had to wait may never fit again, where its events, each alone, get their turns.
    fn split_crowded(&mut self) -> Result<()> {
        let crowded = Vec::from_iter(self.open.extract_if(.., |group| group.is_crowded_out()));
        for mut group in crowded {
            // It has gone on counting while the groups before it were replaced.
            add_reading(&mut group, &self.events, &mut self.unreported)?;
            let (first, cpu, events) = (self.open.len(), group.cpu, Vec::from_iter(group.events()));
            drop(group);
            for index in events {
                let opened = self.open_alone(index, cpu);
                self.note_failure("counters", "When the PMU's counters ran short", opened);
            }
            self.enable(first)?;
        }
        Ok(())
    }

    /// A counter that cannot be opened again is not worth the recording.
    fn note_failure(&mut self, setting: &str, when: &str, opened: Result<()>) {
        self.failures.extend(opened.err().map(|error| Adjustment {
            time_ns: clock::now_ns(),
            setting: setting.into(),
            value: "partly counted".into(),
            reason: format!("{when}, the recorder {error}."),
        }));
    }
}

fn add_reading(
    group: &mut Group,
    events: &[Event],
    unreported: &mut BTreeMap<Place, Reading>,
) -> Result<()> {
    let cpu = group.cpu;
    let read = group.read(|index, added| {
        let sums = unreported.entry((index, cpu)).or_default();
        sums.iter_mut().zip(added).for_each(|(sum, added)| *sum += added);
    });
    read.map_err(|error| events[group.leader()].unreadable(cpu, &error))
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
        self.enable(0)?;
        self.read()?;
        self.split_crowded()
    }

    fn stop(&mut self) -> Result<()> {
        self.read()?;
        self.open.clear();
        Ok(())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        self.read()?;
        self.split_crowded()?;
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

    fn cpus_changed(&mut self, cpus: &[u32]) -> Result<()> {
        self.stop()?;
        let opened = self.open_on(cpus);
        self.note_failure("cpus", "After the CPUs changed", opened);
        self.start()
    }
}
