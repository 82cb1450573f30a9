//! The clocks. All times are the host's `CLOCK_MONOTONIC`, which perf and BPF also use.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub const SECOND: i64 = 1_000_000_000;
pub const MILLISECOND: i64 = 1_000_000;

/// A time namespace shifts our clock, but not the kernel's timestamps.
static NAMESPACE_OFFSET: LazyLock<i64> = LazyLock::new(|| {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let fields = line.split_whitespace().filter_map(|field| field.parse::<i64>().ok());
    fields.zip([SECOND, 1]).map(|(field, unit)| field * unit).sum()
});

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND + time.tv_nsec
}

pub fn now_ns() -> i64 {
    read(ClockId::Monotonic) - *NAMESPACE_OFFSET
}

pub fn unix_ns(monotonic_ns: i64) -> i64 {
    monotonic_ns + (read(ClockId::Realtime) - now_ns())
}

/// Exact for a time since the last suspend, and too early for one before it.
pub fn from_boot_time(boot_ns: i64) -> i64 {
    let suspended = read(ClockId::Boottime) - read(ClockId::Monotonic);
    boot_ns - suspended.max(0)
}

pub fn process_cpu_ns() -> i64 {
    read(ClockId::ProcessCPUTime)
}

pub fn thread_cpu_ns() -> i64 {
    read(ClockId::ThreadCPUTime)
}

/// Capped at about 70 years, so that it can be added to any time.
pub fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos().min(1 << 61) as i64
}
