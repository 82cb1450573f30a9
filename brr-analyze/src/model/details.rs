//! The costs at a finer grain, which takes a further pass over the samples.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::RecordBatch;
use brr_format::Row;
use brr_format::tables::Sample;
use rustc_hash::FxHashMap;

use super::pricing::{Part, Pricer};
use super::samples::Samples;
use super::shares::Dealer;
use super::stored::{Batches, Slice};
use super::tally::{Sum, summed};
use super::{Model, derived};

derived! {
    /// The rows of `costs`, split by interval, CPU and process. Join the two by `cost_id`.
    interval_costs: struct IntervalCost from interval_costs {
        /// The row of `costs`. Events that do not measure time have none.
        cost_id: i64,
        /// The interval.
        interval_id: i64,
        /// The CPU. Null for time that has no samples.
        cpu: Option<i64>,
        /// The process that was running. Null likewise.
        pid: Option<i64>,
        /// How many samples.
        samples: i64,
        /// The sum of their periods.
        period: i64,
        /// The CPU time.
        cpu_ns: Option<f64>,
    }

    /// Each sample kept, with its row of `event_costs`.
    sample_costs: struct SampleCost from streamed {
        /// The row.
        cost_id: Option<i64>,
        /// As in `samples`.
        time_ns: i64,
        /// As in `samples`.
        interval_id: i64,
        /// As in `samples`.
        cpu: i64,
        /// As in `samples`.
        pid: i64,
        /// As in `samples`.
        tid: i64,
        /// As in `samples`.
        period: i64,
        /// As in `samples`.
        bpf_command: Option<i64>,
        /// The CPU time that it stands for.
        cpu_ns: Option<f64>,
        /// The same as if no window of statistics had been left out.
        unscaled_ns: Option<f64>,
    }
}

fn interval_costs(model: &Model) -> Result<Vec<IntervalCost>> {
    let (pricer, ledger, costs) = (Pricer::new(model)?, model.ledger()?, model.costs()?);
    let add = |(sums, dealer): &mut (FxHashMap<_, Sum>, Dealer), samples: &Samples| {
        let (kind, price) = (samples.kind, pricer.price(samples, dealer));
        let key = (kind.interval_id, ledger.cost_id(&price.charge), Some((kind.cpu, kind.pid)));
        *sums.entry(key).or_default() += Sum::of(samples, price.rate);
    };
    let parts = model.fold_samples(|kind| pricer.is_single(kind), add)?;
    let payers = ledger.payers.iter();
    let unsampled = payers.filter(|it| matches!(it.0.1.part, Part::Unsampled | Part::Displaced));
    let unsampled = unsampled.map(|(&(interval_id, payer), &sum)| {
        ((interval_id, ledger.cost_id(&ledger.without_samples(payer)), None), sum)
    });
    let sums = summed(parts.into_iter().flat_map(|part| part.0).chain(unsampled));
    let rows = sums.into_iter().filter_map(|((interval_id, cost_id, place), sum)| {
        let cost = &costs[cost_id? as usize];
        let ((cpu, pid), cpu_ns) = (place.unzip(), cost.cpu_ns.map(|_| sum.cpu_ns));
        let Sum { samples, period, .. } = sum;
        Some(IntervalCost { cost_id: cost.cost_id, interval_id, cpu, pid, samples, period, cpu_ns })
    });
    Ok(rows.collect())
}

/// There may be too many to hold, so this gives only the columns. [`SampleCost::batches`] gives rows.
fn streamed(_: &Model) -> Result<Vec<SampleCost>> {
    Ok(Vec::new())
}

impl SampleCost {
    /// The table must be read in as many slices as the model has readers.
    pub fn batches(model: Arc<Model>, slice: Slice) -> Result<Batches> {
        let samples = model.stored(Sample::TABLE);
        let mut dealer = Dealer::default();
        Ok(Box::new(
            samples
                .batches(slice)
                .map(move |batch| Self::batch(&Self::of(&model, &batch?, &mut dealer)?)),
        ))
    }

    fn of(model: &Model, batch: &RecordBatch, dealer: &mut Dealer) -> Result<Vec<Self>> {
        let (pricer, ledger) = (Pricer::new(model)?, model.ledger()?);
        let mut rows = Vec::with_capacity(batch.num_rows());
        for row in Sample::from_batch(batch)? {
            let (sample, Sample { tid, time_ns, .. }) = (Samples::from(&row), row);
            let (Samples { kind, period, .. }, price) = (sample, pricer.price(&sample, dealer));
            let unit_ns = price.rate.unit_ns;
            rows.push(Self {
                cost_id: ledger.cost_id(&price.charge),
                time_ns,
                interval_id: kind.interval_id,
                cpu: kind.cpu,
                pid: kind.pid,
                tid,
                period,
                bpf_command: kind.bpf_command,
                cpu_ns: unit_ns.map(|_| Sum::of(&sample, price.rate).cpu_ns),
                unscaled_ns: unit_ns.map(|unit_ns| unit_ns * period as f64),
            });
        }
        Ok(rows)
    }
}
