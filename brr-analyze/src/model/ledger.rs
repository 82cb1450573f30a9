//! All costs: those that samples show, and those that only the kernel's statistics do.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Model;
use super::pricing::{Charge, Part, Payer};
use super::tally::{Sum, summed};

/// Stands for the timing event in a recording that has none.
const NO_EVENT: i64 = -1;

pub struct Ledger {
    /// In order. The position of each is its `cost_id`.
    pub charges: Vec<(Charge, Sum)>,
    /// Time, by interval and payer.
    pub payers: BTreeMap<(i64, Payer), Sum>,
    timing_id: i64,
}

impl Ledger {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let (tally, runs, hooks) = (model.tally()?, model.runs()?, &model.attribution()?.hooks);
        let timing_id = model.timing_event().map_or(NO_EVENT, |event| event.event_id);
        let mut ledger = Self { charges: Vec::new(), payers: tally.payers.clone(), timing_id };
        let mut unsampled = Vec::new();
        let mut add = |ledger: &mut Self, interval_id, payer, cpu_ns| {
            let sum = Sum { cpu_ns, weighted_period: cpu_ns, ..Sum::default() };
            *ledger.payers.entry((interval_id, payer)).or_default() += sum;
            unsampled.push((ledger.without_samples(payer), sum));
        };
        let mut displaced = BTreeMap::<_, f64>::new();
        for prog_id in model.programs.iter().filter(|p| !p.row.recorder).map(|p| p.row.prog_id) {
            let payer =
                Payer { part: Part::Unsampled, prog_id: Some(prog_id), hook: hooks.own(prog_id) };
            for (interval_id, step) in
                runs.steps(prog_id).filter(|entry| entry.1.unsampled_ns > 0.0)
            {
                add(&mut ledger, interval_id, payer, step.unsampled_ns);
                *displaced.entry(interval_id).or_default() += step.unsampled_ns;
            }
        }
        // Time on a CPU that was not sampled takes nothing from those that were.
        for (interval_id, cpu_ns) in displaced.into_iter().filter(|_| !model.spares_cpus()) {
            let other = tally.payers.get(&(interval_id, Payer::only(Part::Other)));
            if let Some(other) = other.filter(|other| other.cpu_ns > 0.0) {
                add(
                    &mut ledger,
                    interval_id,
                    Payer::only(Part::Displaced),
                    -cpu_ns.min(other.cpu_ns),
                );
            }
        }
        ledger.charges = summed(tally.charges.iter().copied().chain(unsampled));
        Ok(ledger)
    }

    /// The charge for a payer's time that has no samples.
    pub fn without_samples(&self, payer: Payer) -> Charge {
        Charge { event_id: self.timing_id, stack_id: None, payer, caller: None, user_mode: false }
    }

    pub fn is_time(&self, charge: &Charge) -> bool {
        charge.event_id == self.timing_id
    }

    /// The charges of time, and not those of other events.
    pub fn timed(&self) -> impl Iterator<Item = &(Charge, Sum)> {
        self.charges.iter().filter(|entry| self.is_time(&entry.0))
    }

    pub fn cost_id(&self, charge: &Charge) -> Option<i64> {
        self.charges.binary_search_by(|entry| entry.0.cmp(charge)).ok().map(|index| index as i64)
    }
}
