//! Busy time and counter deltas, per interval and CPU.

mod busy;
mod deltas;
mod group;

use anyhow::{Result, ensure};
use rustix::process::{Resource, getrlimit};

use self::busy::Busy;
use self::deltas::Deltas;
use super::{Missing, Scope, Source};
use crate::events::{self, Event};

#[derive(clap::Args)]
#[group(id = "counters")]
pub struct Args {
    /// Count these events, named as for -e: per span if any is asked for, else per interval and
    /// CPU. Events take turns when there are more than counters
    #[arg(long, value_name = "EVENTS")]
    count: Vec<String>,
}

impl Args {
    /// The events of `--count`.
    pub fn events(&self) -> Result<Vec<Event>> {
        events::to_count(&self.count)
    }
}

/// `for_spans` says that spans count `events` too, and so need the PMU's counters.
pub fn arm(
    events: &[Event],
    for_spans: bool,
    scope: &Scope,
    missing: &mut Missing,
) -> Result<Vec<Box<dyn Source>>> {
    let cpus = &scope.cpus;
    let mut counted = Vec::new();
    for event in events.iter().filter(|event| !(for_spans && event.is_hardware())) {
        let somewhere = cpus.iter().any(|&cpu| event.on_cpu(cpu).is_some());
        ensure!(somewhere, "cannot count `{}`: none of the recorded CPUs has its PMU", event.name);
        counted.extend(event.by_mode());
    }

    // The defaults must not take counters from the events that were asked for.
    let mut defaults = events::counted_by_default(!events.iter().any(Event::is_hardware), missing);
    defaults.retain(|default| !events.iter().any(|event| event.name == default.name));
    let room = spare_events(free_descriptors(), cpus.len()).saturating_sub(counted.len());
    if defaults.len() > room {
        let dropped: Vec<_> = defaults.drain(room..).map(|event| event.name).collect();
        let reason = format!(
            "Not counting {}: the limit on open files is too low. Raise it with `ulimit -n`.",
            dropped.join(", ")
        );
        missing.add("counters", reason);
    }
    counted.extend(defaults);
    Ok(vec![Box::new(Busy::open(cpus)?), Box::new(Deltas::open(counted, cpus)?)])
}

fn free_descriptors() -> usize {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    limit.saturating_sub(std::fs::read_dir("/proc/self/fd").map_or(0, Iterator::count))
}

/// How many events can be opened on every CPU and still leave the rest of the recorder its rings,
/// its probes and the programs that it inspects.
fn spare_events(free_descriptors: usize, cpus: usize) -> usize {
    const RESERVED: usize = 48;
    const RESERVED_PER_CPU: usize = 4;
    (free_descriptors.saturating_sub(RESERVED) / cpus.max(1)).saturating_sub(RESERVED_PER_CPU)
}
