//! Has the PMU measure this thread for a moment, to see what an event really does.

use std::time::{Duration, Instant};
use std::{hint, io};

use perf_event::{Builder, SampleFlag, Sampler};
use perf_event_open_sys::bindings as sys;

use super::probe::Refusal;
use super::{Encoding, Event, Measure, Mode};

/// Gives what is wrong with one encoding of an event, if anything is.
pub type Trial = fn(&Event, &Encoding) -> io::Result<Option<Refusal>>;

const PATIENCE: Duration = Duration::from_millis(50);
/// The kernel averages the length of interrupts over 128, so this few do not move its limits.
const SAMPLES: usize = 3;

fn builder(event: &Event, encoding: &Encoding) -> Builder<'static> {
    let mut builder = event.in_mode(Mode::All).builder(encoding);
    builder.exclude_host(false).enabled(true);
    builder
}

fn sampler(event: &Event, encoding: &Encoding, contents: SampleFlag) -> io::Result<Sampler> {
    // In cycles, or in nanoseconds.
    const PERIOD: u64 = 500_000;
    let mut builder = builder(event, encoding);
    builder.sample(contents).exclude_callchain_user(true).sample_period(PERIOD).build()?.sampled(1)
}

/// The thread may have waited, or run on a core of another type.
fn had_its_chance(running_ns: u64) -> bool {
    Duration::from_nanos(running_ns) > PATIENCE / 10
}

/// Causes cycles, instructions and TLB misses, and expects a count.
pub fn counts(event: &Event, encoding: &Encoding) -> io::Result<Option<Refusal>> {
    let mut builder = builder(event, encoding);
    builder.attrs_mut().set_precise_ip(0);
    let (mut counter, start) = (builder.build()?, Instant::now());
    loop {
        miss_the_tlb()?;
        let read = counter.read_count_and_time()?;
        if read.count > 0 {
            return Ok(None);
        }
        if start.elapsed() > PATIENCE {
            return Ok(had_its_chance(read.time_running).then_some(Refusal::ReadsZero));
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

/// Spends cycles, and expects a sample: from a precision of 2, one that the kernel marks as exact.
pub fn samples(cycles: &Event, encoding: &Encoding) -> io::Result<Option<Refusal>> {
    let precise = cycles.modifiers.precise;
    let (mut sampler, start, mut inexact) =
        (sampler(cycles, encoding, SampleFlag::empty())?, Instant::now(), 0);
    loop {
        let running_ns = sampler.read_count_and_time()?.time_running;
        let sample = sampler.next_record().filter(|record| record.ty() == sys::PERF_RECORD_SAMPLE);
        match sample.map(|sample| u32::from(sample.misc()) & sys::PERF_RECORD_MISC_EXACT_IP) {
            Some(0) if precise >= 2 => inexact += 1,
            Some(_) => return Ok(None),
            None => {}
        }
        if inexact == SAMPLES || start.elapsed() > PATIENCE {
            let refusal = if precise > 0 { Refusal::Imprecise } else { Refusal::CannotSample };
            return Ok((inexact > 0 || had_its_chance(running_ns)).then_some(refusal));
        }
    }
}

/// For how long each of up to `count` samples holds this thread up, the shortest first. In between, it
/// does one `step` of work after another.
fn pauses_ns(
    mut sampler: Sampler,
    count: usize,
    step: fn(&mut Sampler) -> io::Result<()>,
) -> io::Result<Vec<i64>> {
    let (start, mut pauses, mut undisturbed) = (Instant::now(), Vec::new(), Duration::MAX);
    // A sample came after the last look that found none, and so after the time read before that.
    let (mut before_last_look, mut before_look) = (start, start);
    while pauses.len() < count && before_look - start < PATIENCE {
        step(&mut sampler)?;
        let sampled = sampler.next_record().is_some();
        let now = Instant::now();
        if sampled {
            pauses.push(now - before_last_look);
        } else if before_last_look > start {
            undisturbed = undisturbed.min(now - before_last_look);
        }
        (before_last_look, before_look) = (before_look, now);
    }
    pauses.sort_unstable();
    // Where samples leave no time for anything else, the work is not worth taking off.
    let own = |pause: &Duration| pause.checked_sub(undisturbed).unwrap_or(*pause).as_nanos() as i64;
    Ok(pauses.iter().map(own).collect())
}

/// Whether each of a few samples holds this thread up for longer than `most_ns`.
pub fn interrupts_exceed(cycles: &Event, encoding: &Encoding, most_ns: i64) -> io::Result<bool> {
    let pauses = pauses_ns(sampler(cycles, encoding, SampleFlag::empty())?, SAMPLES, |_| Ok(()))?;
    Ok(pauses.len() == SAMPLES && pauses[0] > most_ns)
}

/// What one sample costs the task that it interrupts, on the slowest kind of core. It is the
/// median of a few, since another interrupt can fall into any one.
pub fn sample_cost_ns(event: &Event) -> Option<i64> {
    const COUNT: usize = 7;
    if !matches!(event.measure, Measure::Time | Measure::Cycles) {
        return None;
    }
    let median = |encoding| {
        // Walking the kernel's stack is a large part of it, so the thread must be in the kernel.
        let enter_kernel = |sampler: &mut Sampler| sampler.read().map(drop);
        let sampler = sampler(event, encoding, SampleFlag::CALLCHAIN).ok()?;
        let pauses = pauses_ns(sampler, COUNT, enter_kernel).ok()?;
        (pauses.len() >= SAMPLES).then(|| pauses[pauses.len() / 2])
    };
    event.encodings.iter().filter_map(median).max()
}
