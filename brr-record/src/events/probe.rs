//! Finds out what the PMU can do by trying it.
//!
//! That an event opens proves little: hypervisors and emulators accept events that they never
//! count. So the events that reports rest on must also be seen to count work that causes them.

use std::time::{Duration, Instant};
use std::{fmt, hint, io};

use perf_event::Builder;

use super::machine::Machine;
use super::{Encoding, Event, Measure, Mode};

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    Count,
    Sample,
}

/// Why an event cannot be used.
#[derive(Debug)]
pub enum Refusal {
    NoPmu,
    Unsupported,
    CannotSample,
    Imprecise,
    ReadsZero,
    Denied,
    Failed(io::Error),
}

pub trait Probe {
    fn works(&self, event: &Event, usage: Usage) -> Result<(), Refusal>;

    /// Whether each of these pinned events gets a counter while the others hold theirs.
    fn fit(&self, events: &[Event]) -> bool;
}

/// The running kernel.
pub struct Kernel<'a>(pub &'a Machine);

impl Probe for Kernel<'_> {
    fn works(&self, event: &Event, usage: Usage) -> Result<(), Refusal> {
        if let Err(error) = opens(event, usage) {
            let mut imprecise = event.clone();
            imprecise.modifiers.precise = 0;
            let no_pmu = event.is_hardware() && self.0.cores().next().is_none();
            return Err(match error.raw_os_error() {
                Some(libc::EACCES | libc::EPERM) => Refusal::Denied,
                Some(libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL | libc::ENODEV) => {
                    if opens(&imprecise, usage).is_ok() {
                        Refusal::Imprecise
                    } else if opens(&imprecise, Usage::Count).is_ok() {
                        Refusal::CannotSample
                    } else if no_pmu && error.raw_os_error() != Some(libc::EINVAL) {
                        Refusal::NoPmu
                    } else {
                        Refusal::Unsupported
                    }
                }
                _ => Refusal::Failed(error),
            });
        }
        if matches!(event.measure, Measure::Time | Measure::Other) {
            return Ok(());
        }
        // A trial that cannot be set up shows nothing against the event.
        let mut trials = event.encodings.iter().map(|encoding| exercise(event, encoding, usage));
        trials.find_map(|trial| trial.ok().flatten()).map_or(Ok(()), Err)
    }

    fn fit(&self, events: &[Event]) -> bool {
        let mut cpus: Vec<_> = events.iter().flat_map(|e| &e.encodings).map(a_cpu_of).collect();
        cpus.sort_unstable();
        cpus.dedup();
        cpus.into_iter().all(|cpu| {
            let builders = events.iter().filter_map(|event| event.on_cpu(cpu));
            let mut counters: Vec<_> =
                builders.filter_map(|mut builder| builder.enabled(true).build().ok()).collect();
            // A pinned event that found no counter reads as the end of a file.
            counters.iter_mut().all(|counter| counter.read().is_ok())
        })
    }
}

/// Opens the event, disabled, on one CPU of each PMU.
pub fn opens(event: &Event, usage: Usage) -> io::Result<()> {
    event.encodings.iter().try_for_each(|encoding| {
        let mut builder = event.builder(encoding);
        builder.any_pid().one_cpu(a_cpu_of(encoding) as usize);
        if usage == Usage::Sample {
            builder.sample_period(1_000_000);
        }
        builder.build().map(drop)
    })
}

fn a_cpu_of(encoding: &Encoding) -> u32 {
    let listed = encoding.cpus.as_ref().and_then(|cpus| cpus.first().copied());
    listed.unwrap_or_else(|| rustix::thread::sched_getcpu() as u32)
}

/// Counts this thread while it causes cycles, instructions and TLB misses.
fn exercise(event: &Event, encoding: &Encoding, usage: Usage) -> io::Result<Option<Refusal>> {
    const CYCLES_PER_SAMPLE: u64 = 100_000;
    const PATIENCE: Duration = Duration::from_millis(50);

    let mut builder: Builder = event.in_mode(Mode::All).builder(encoding);
    builder.exclude_host(false).enabled(true);
    let wants_sample = usage == Usage::Sample && event.measure == Measure::Cycles;
    builder.sample_period(if wants_sample { CYCLES_PER_SAMPLE } else { 0 });
    builder.attrs_mut().set_precise_ip(0);
    let mut counter = builder.build()?.sampled(1)?;
    let start = Instant::now();
    loop {
        miss_the_tlb()?;
        let read = counter.read_count_and_time()?;
        if read.count > 0 && (!wants_sample || counter.next_record().is_some()) {
            return Ok(None);
        }
        if start.elapsed() > PATIENCE {
            // The thread may have waited, or run on a core of another type.
            let ran = Duration::from_nanos(read.time_running) > PATIENCE / 10;
            let refusal = if read.count == 0 { Refusal::ReadsZero } else { Refusal::CannotSample };
            return Ok(ran.then_some(refusal));
        }
    }
}

/// No TLB can hold a page that was mapped only now.
fn miss_the_tlb() -> io::Result<()> {
    let page_bytes = rustix::param::page_size();
    let pages = memmap2::MmapMut::map_anon(64 * page_bytes)?;
    for page in pages.chunks(page_bytes) {
        hint::black_box(hint::black_box(page)[0]);
    }
    Ok(())
}

impl Refusal {
    /// The reason, and then what the user can do.
    pub fn with_advice(&self) -> String {
        let advice = match self {
            Self::NoPmu => {
                "What still works: time per program, line and map (record without -e and --tlb; \
                 `brr-analyze maps` estimates each map's footprint against the TLB), latency, and \
                 software events such as context-switches and page-faults. For hardware events, \
                 use bare metal or a VM with a virtual PMU"
            }
            Self::Denied => "Run as root",
            Self::Imprecise => "Use fewer `p` modifiers, or `P` for the best there is",
            _ => "`brr-record events` lists what works here",
        };
        format!("{self}. {advice}")
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NoPmu => "this host has no hardware PMU, as is usual in virtual machines",
            Self::Unsupported => "this host's PMU does not support it",
            Self::CannotSample => "this host's PMU can count it but not sample it",
            Self::Imprecise => "this host's PMU cannot sample it that precisely",
            Self::ReadsZero => "this host's PMU accepts it but counts nothing",
            Self::Denied => "host-wide events need CAP_PERFMON or CAP_SYS_ADMIN",
            Self::Failed(error) => return write!(f, "perf_event_open failed: {error}"),
        })
    }
}
