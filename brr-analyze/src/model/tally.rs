//! The one pass over the samples that most reports need.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::AddAssign;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Model;
use super::pricing::{Charge, Part, Payer, Price, Pricer};
use super::samples::Samples;
use super::shares::Dealer;

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub samples: i64,
    pub period: i64,
    pub weighted_period: f64,
    /// 0 where the event gives no time.
    pub cpu_ns: f64,
}

#[derive(Default)]
pub struct Tally {
    pub charges: BTreeMap<Charge, Sum>,
    /// The timing event's samples, by interval and payer.
    pub payers: BTreeMap<(i64, Payer), Sum>,
    /// In the intervals whose runs must be estimated: each process's CPU time, by interval and
    /// process, and the samples of programs, by program and process.
    pub processes: BTreeMap<(i64, i64), f64>,
    pub carriers: BTreeMap<(i64, i64), i64>,
}

/// What one thread has added up.
#[derive(Default)]
struct Partial {
    dealer: Dealer,
    charges: FxHashMap<Charge, Sum>,
    payers: FxHashMap<(i64, Payer), Sum>,
    processes: FxHashMap<(i64, i64), f64>,
    carriers: FxHashMap<(i64, i64), i64>,
}

impl Sum {
    pub fn of(samples: &Samples, price: &Price) -> Self {
        let (weighted_period, cpu_ns) = (price.weighted_period, price.cpu_ns.unwrap_or(0.0));
        Self { samples: samples.count, period: samples.period, weighted_period, cpu_ns }
    }
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
        self.weighted_period += other.weighted_period;
        self.cpu_ns += other.cpu_ns;
    }
}

/// Adds one thread's sums to those of all.
pub fn merge<K: Ord + Hash, V: AddAssign + Default>(
    all: &mut BTreeMap<K, V>,
    part: FxHashMap<K, V>,
) {
    part.into_iter().for_each(|(key, value)| *all.entry(key).or_default() += value);
}

impl Tally {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let pricer = Pricer::new(model)?;
        let has_stats = model.time.has_stats();
        let add = |partial: &mut Partial, samples: &Samples| {
            let (kind, price) = (samples.kind, pricer.price(samples, &mut partial.dealer));
            let (sum, payer) = (Sum::of(samples, &price), price.charge.payer);
            *partial.charges.entry(price.charge).or_default() += sum;
            if !model.times(kind.event_id) {
                return;
            }
            *partial.payers.entry((kind.interval_id, payer)).or_default() += sum;
            if has_stats
                && model.time.intervals.get(&kind.interval_id).is_some_and(|p| p.off_ns > 0.0)
            {
                *partial.processes.entry((kind.interval_id, kind.pid)).or_default() += sum.cpu_ns;
                if let (Part::Program | Part::Probes, Some(prog_id)) = (payer.part, payer.prog_id) {
                    *partial.carriers.entry((prog_id, kind.pid)).or_default() += sum.samples;
                }
            }
        };
        let mut tally = Self::default();
        for partial in model.fold_samples(|kind| pricer.is_single(kind), add)? {
            merge(&mut tally.charges, partial.charges);
            merge(&mut tally.payers, partial.payers);
            merge(&mut tally.processes, partial.processes);
            merge(&mut tally.carriers, partial.carriers);
        }
        Ok(tally)
    }
}
