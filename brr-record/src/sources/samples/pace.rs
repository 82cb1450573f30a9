//! How often each event is sampled.
//!
//! While any event on the host is in the kernel's frequency mode, the scheduler's tick runs on every
//! CPU, even those set aside with `nohz_full`. So a frequency is turned into a fixed period wherever
//! the event's own rate is known.

use std::time::{Duration, Instant};

use perf_event::Builder;

use crate::events::Sampled;
use crate::kernel::clock::SECOND;
use crate::kernel::{cpus, procfs};

/// For a CPU whose speed could be neither read nor measured.
const USUAL_CYCLES_PER_SECOND: u64 = 3_000_000_000;
const MEASURING: Duration = Duration::from_millis(2);
/// A CPU that does little but miss the TLB takes about this many cycles for each miss.
const CYCLES_PER_TLB_MISS: u64 = 100;

/// How often an event occurs in a second on a CPU that is busy with it. `None` leaves it to the
/// kernel to find a period.
#[derive(Clone, Copy)]
pub struct Pace(Option<u64>);

impl Pace {
    pub fn of_each(events: &[Sampled]) -> Vec<Self> {
        let is_cycles = |sampled: &&Sampled| sampled.described.measures == "cycles";
        let measured = events.iter().find(is_cycles).and_then(measure_cycles);
        let cycles = measured.max(top_speed()).unwrap_or(USUAL_CYCLES_PER_SECOND);
        // Elsewhere the kernel does better at events whose rate depends on the work.
        let must_be_fixed = !cpus::tickless().is_empty();
        let rate = |sampled: &Sampled| match sampled.described.measures.as_str() {
            "time" => Some(SECOND as u64),
            "cycles" => Some(cycles),
            "tlb_misses" if must_be_fixed => Some(cycles / CYCLES_PER_TLB_MISS),
            _ => (must_be_fixed && sampled.event.is_hardware()).then_some(cycles),
        };
        events.iter().map(rate).map(Self).collect()
    }

    /// `asked` is the period that the user gave.
    pub fn apply(self, builder: &mut Builder, asked: Option<u64>, frequency_hz: u64) {
        match asked.or(self.0.map(|rate| (rate / frequency_hz).max(1))) {
            Some(period) => builder.sample_period(period),
            None => builder.sample_frequency(frequency_hz),
        };
    }
}

/// A CPU that was idle may still be slow when it is measured.
fn top_speed() -> Option<u64> {
    let kilohertz = procfs::text("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq")?;
    Some(kilohertz.parse::<u64>().ok()? * 1000)
}

/// Counts this thread's cycles while it spins.
fn measure_cycles(sampled: &Sampled) -> Option<u64> {
    let mut builder = sampled.event.on_cpu(rustix::thread::sched_getcpu() as u32)?;
    builder.observe_self().any_cpu().exclude_user(false).exclude_kernel(false).enabled(true);
    builder.attrs_mut().set_precise_ip(0);
    let (mut counter, began) = (builder.build().ok()?, Instant::now());
    while began.elapsed() < MEASURING {}
    let read = counter.read_count_and_time().ok()?;
    (read.count * SECOND as u64).checked_div(read.time_running).filter(|&rate| rate > 0)
}
