//! `manifest.json`: what is known when a recording starts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) const MEMBER: &str = "manifest.json";

/// The first member of a recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub tool_version: String,
    /// Random, and different for each file.
    pub recording_id: String,
    /// Random, and shared by the files that one recorder rotated through.
    pub run_id: String,
    /// The start, on `CLOCK_MONOTONIC`.
    pub start_ns: i64,
    /// The same moment, in nanoseconds since 1970 UTC.
    pub start_unix_ns: i64,
    /// The recorder's own process, so that what it causes is told apart.
    pub recorder_pid: Option<i64>,
    pub host: Host,
    /// The sampled events. The first one measures time, unless `-e` named none that does.
    pub events: Vec<Event>,
    pub options: Options,
    /// The user's `--note`.
    pub note: Option<String>,
    pub unavailable: Vec<Unavailable>,
    /// Set when any of the data was made up: says which.
    pub synthetic: Option<String>,
    /// Set in a copy made for sharing: what was removed or trimmed, a sentence each.
    #[serde(default)]
    pub redactions: Vec<String>,
}

/// The recorded machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub name: String,
    /// The kernel's release.
    pub kernel: String,
    /// `x86_64` or `aarch64`.
    pub arch: String,
    pub cpu_model: Option<String>,
    /// The CPUs online at the start.
    pub cpus: Vec<u32>,
    pub page_bytes: u64,
    /// How many base pages the largest data TLB holds.
    pub tlb_entries: Option<u64>,
    pub clock_source: Option<String>,
    /// The part of every run's time, by the run statistics, that is the cost of timing it. It is
    /// measured at the start.
    pub stats_floor_ns: Option<u64>,
    /// The kernel's word on each CPU vulnerability that affects the host.
    pub mitigations: BTreeMap<String, String>,
}

/// A sampled event.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub event_id: i64,
    pub name: String,
    /// What it measures: `time` (periods are nanoseconds), `cycles`, `tlb_misses`,
    /// `tlb_walk_cycles`, `instructions` or `other`.
    pub measures: String,
    /// The PMU and the encoding, in perf's `pmu/terms/` form.
    pub encoding: String,
    /// Samples per second and CPU at the start, unless a fixed period was asked for.
    pub frequency_hz: Option<u64>,
    /// perf's `precise_ip`. At 2 and above the innermost frame is the instruction that caused
    /// the event; below, it is a later one.
    pub precise: u8,
    /// Whether it can be sampled while interrupts are off.
    pub nmi: bool,
    /// What to know before trusting it, such as that it stands in for a better event.
    pub caveat: Option<String>,
}

/// How the recorder was run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Options {
    /// The recorder's own arguments.
    pub command_line: Vec<String>,
    pub keep_all: bool,
    /// `auto`, `always` or `off`.
    pub stats: String,
    pub flush_ns: i64,
    /// `--prog`; empty for all programs.
    pub programs: Vec<String>,
    /// `-p`; empty for all processes.
    pub pids: Vec<u32>,
    /// `-C`; empty for all CPUs.
    pub cpus: Vec<u32>,
}

/// Something that the recorder would have used, and why it could not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unavailable {
    pub feature: String,
    /// A sentence that names nothing of the host.
    pub reason: String,
}

impl Unavailable {
    /// The feature that says that the recorder, and not the user, left some CPUs unsampled.
    pub const ISOLATED_CPUS: &str = "isolated CPUs";
}
