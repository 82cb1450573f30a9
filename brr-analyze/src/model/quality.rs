//! How completely the samples cover the host.

use anyhow::Result;
use brr_format::tables::{CounterDelta, Health, LeafCount};
use rustc_hash::FxHashMap;

use super::tally::Sum;
use super::{Model, derived};

derived! {
    /// Each sampled event's samples, kept or not.
    event_totals: struct EventTotal from event_totals {
        /// The event.
        event_id: i64,
        /// Its name.
        name: String,
        /// Whether it is the one event that reports of time go by.
        times: bool,
        /// All samples delivered.
        samples: i64,
        /// Those in `samples`.
        kept_samples: i64,
        /// The CPU time that one stands for, on average. Null where the event gives no time.
        sample_ns: Option<f64>,
        /// The share of the CPUs' busy time that has no samples because the kernel paused sampling.
        /// It also pauses on idle CPUs, where nothing is missed.
        throttled_pct: Option<f64>,
    }
}

/// By interval and CPU, for the CPUs that were sampled.
pub type Busy = FxHashMap<(i64, i64), f64>;

/// What the kernel dropped, and for how long it paused sampling.
pub struct Losses {
    samples: f64,
    throttled_ns: f64,
}

impl Model {
    pub(super) fn read_losses(&self) -> Result<Losses> {
        let rows = self.rows::<Health>()?;
        let sum = |figure: fn(&Health) -> i64| rows.iter().map(|row| figure(row) as f64).sum();
        Ok(Losses {
            samples: sum(|row| row.lost_samples),
            throttled_ns: sum(|row| row.throttled_ns),
        })
    }

    pub(super) fn read_busy(&self) -> Result<Busy> {
        let cpus = &self.recording().manifest().options.cpus;
        let mut busy = Busy::default();
        for row in self.rows::<CounterDelta>()? {
            if row.event == "busy"
                && (cpus.is_empty() || cpus.iter().any(|&cpu| i64::from(cpu) == row.cpu))
            {
                *busy.entry((row.interval_id, row.cpu)).or_default() += row.value as f64;
            }
        }
        Ok(busy)
    }

    /// By interval, the periods of the idle loop's samples that were only counted.
    pub(super) fn counted_idle(&self, event_id: i64) -> Result<FxHashMap<i64, f64>> {
        let (stacks, mut idle) = (&self.attribution()?.stacks, FxHashMap::default());
        for row in self.rows::<LeafCount>()? {
            if row.event_id == event_id && stacks.is_idle(row.function_id) {
                *idle.entry(row.interval_id).or_default() += row.period as f64;
            }
        }
        Ok(idle)
    }

    /// The share of all samples that the kernel dropped.
    pub(super) fn lost_share(&self) -> Result<f64> {
        let lost = self.losses()?.samples;
        let delivered: f64 = self.tally()?.charges.iter().map(|entry| entry.1.samples as f64).sum();
        Ok(lost / (lost + delivered).max(1.0))
    }

    fn throttled_pct(&self, event_id: i64, all: Sum) -> Result<Option<f64>> {
        let throttled_ns = self.losses()?.throttled_ns;
        let busy_ns: f64 = self.busy()?.values().sum();
        if throttled_ns <= 0.0 || busy_ns <= 0.0 {
            return Ok(Some(100.0 * throttled_ns / self.time.duration_ns.max(1) as f64));
        }
        let mut missed_ns = throttled_ns;
        if self.timing_event().is_some_and(|event| event.measures == "time") {
            let stacks = &self.attribution()?.stacks;
            let kept_idle = self.ledger()?.timed().filter(|(charge, _)| {
                charge.stack_id.and_then(|id| stacks.get(id)).is_some_and(|stack| stack.is_idle())
            });
            let idle_ns = kept_idle.map(|entry| entry.1.period as f64).sum::<f64>()
                + self.counted_idle(event_id)?.values().sum::<f64>();
            // Busy time is rounded to steps of 10 ms, at each end and on each CPU.
            let rounding_ns = 20e6 * self.recording().manifest().host.cpus.len() as f64;
            missed_ns = missed_ns.min(busy_ns - rounding_ns - (all.period as f64 - idle_ns));
        }
        Ok(Some(100.0 * (missed_ns / busy_ns).clamp(0.0, 1.0)))
    }
}

fn event_totals(model: &Model) -> Result<Vec<EventTotal>> {
    let mut rows = Vec::new();
    for event in &model.recording().manifest().events {
        let (mut all, mut kept_samples) = (Sum::default(), 0i64);
        for (charge, sum) in
            model.tally()?.charges.iter().filter(|entry| entry.0.event_id == event.event_id)
        {
            all += *sum;
            kept_samples = kept_samples.saturating_add(charge.stack_id.map_or(0, |_| sum.samples));
        }
        let times = model.times(event.event_id);
        let sample_ns =
            if all.samples > 0 { all.cpu_ns / all.samples as f64 } else { model.time.tick_ns };
        rows.push(EventTotal {
            event_id: event.event_id,
            name: event.name.clone(),
            times,
            samples: all.samples,
            kept_samples,
            sample_ns: (times && model.is_timed()?).then_some(sample_ns),
            throttled_pct: if times { model.throttled_pct(event.event_id, all)? } else { None },
        });
    }
    Ok(rows)
}
