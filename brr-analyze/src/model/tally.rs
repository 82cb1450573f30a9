//! The one pass over the samples that most reports need.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::AddAssign;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Model;
use super::gather::Memo;
use super::pricing::{Charge, Part, Payer, Pricer, Rate};
use super::samples::{Kind, Samples};
use super::shares::Dealer;

/// A thread forgets which charge each stack and process have once it knows so many.
const MOST_KNOWN: usize = 1 << 18;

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
    /// In order.
    pub charges: Vec<(Charge, Sum)>,
    /// The timing event's samples, by interval and payer.
    pub payers: BTreeMap<(i64, Payer), Sum>,
    /// In the intervals whose runs must be estimated: each process's CPU time, by interval and
    /// process, and the time that the samples of programs stand for, by program and process.
    pub processes: BTreeMap<(i64, i64), f64>,
    pub carriers: BTreeMap<(i64, i64), f64>,
}

/// What one thread has added up. Working out a charge or a rate takes many times as long as adding,
/// so each is remembered.
#[derive(Default)]
struct Partial {
    dealer: Dealer,
    /// The positions in `sums` and `charges`: of each charge, and by the stack, process, event and
    /// command of its samples.
    positions: FxHashMap<Charge, usize>,
    known: FxHashMap<([i64; 3], Option<i64>), usize>,
    /// Each has the position of its payer's account.
    sums: Vec<(Sum, usize)>,
    charges: Vec<Charge>,
    accounts: Vec<Account>,
    account_positions: FxHashMap<Payer, usize>,
    payers: FxHashMap<(i64, Payer), Sum>,
    processes: FxHashMap<(i64, i64), f64>,
    carriers: FxHashMap<(i64, i64), f64>,
}

/// A payer's latest samples, which differ only in their stacks.
#[derive(Clone, Copy)]
struct Account {
    payer: Payer,
    kind: Kind,
    rate: Rate,
    /// `None` until there are any.
    sum: Option<Sum>,
}

impl Sum {
    pub fn of(samples: &Samples, rate: Rate) -> Self {
        let weighted_period = samples.period as f64 * rate.weight;
        let cpu_ns = rate.unit_ns.map_or(0.0, |unit_ns| unit_ns * weighted_period);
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

/// One sum for each key, in order.
pub fn summed<K: Ord, V: AddAssign + Copy>(
    entries: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, V)> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|later, first| {
        let is_same = later.0 == first.0;
        if is_same {
            first.1 += later.1;
        }
        is_same
    });
    entries
}

/// One thread's entries in order, which [`summed`] then only has to merge with the others'.
fn sorted<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> Vec<(K, V)> {
    let mut entries = Vec::from_iter(entries);
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries
}

/// Building the tree from sorted entries is several times quicker than inserting.
fn tree<K: Ord + Clone, V: AddAssign + Copy>(parts: Vec<Vec<(K, V)>>) -> BTreeMap<K, V> {
    summed(parts.concat()).into_iter().collect()
}

impl Partial {
    fn add(&mut self, model: &Model, pricer: &Pricer, samples: &Samples, memo: &mut Memo) {
        let kind = samples.kind;
        let charge = match memo {
            Some(number) => number.get() as usize - 1,
            None => self.charge(pricer, kind, memo),
        };
        debug_assert!(
            memo.is_none()
                || self.positions[&pricer.charge(kind, &mut Dealer::default())] == charge
        );
        let (at, kind) = (self.sums[charge].1, Kind { stack_id: None, ..kind });
        if self.accounts[at].kind != kind {
            let payer = self.accounts[at].payer;
            self.settle(model, self.accounts[at]);
            self.accounts[at] = Account::new(pricer, payer, kind);
        }
        let sum = Sum::of(samples, self.accounts[at].rate);
        *self.accounts[at].sum.get_or_insert_default() += sum;
        self.sums[charge].0 += sum;
    }

    /// The position of the charge. The memo gets it too, counted from 1, if it holds for later samples.
    fn charge(&mut self, pricer: &Pricer, kind: Kind, memo: &mut Memo) -> usize {
        let numbered = |position: usize| u32::try_from(position + 1).ok().and_then(NonZeroU32::new);
        let key = kind.stack_id.map(|id| ([id, kind.pid, kind.event_id], kind.bpf_command));
        if let Some(&known) = key.and_then(|key| self.known.get(&key)) {
            *memo = numbered(known);
            return known;
        }
        let charge = pricer.charge(kind, &mut self.dealer);
        let position = *self.positions.entry(charge).or_insert_with(|| {
            let account = self.account_positions.entry(charge.payer).or_insert_with(|| {
                self.accounts.push(Account::new(pricer, charge.payer, kind));
                self.accounts.len() - 1
            });
            self.sums.push((Sum::default(), *account));
            self.charges.push(charge);
            self.charges.len() - 1
        });
        if self.known.len() == MOST_KNOWN {
            self.known.clear();
        }
        if let Some(key) = key.filter(|_| !pricer.is_single(&kind)) {
            self.known.insert(key, position);
            *memo = numbered(position);
        }
        position
    }

    fn settle(&mut self, model: &Model, Account { payer, kind, sum, .. }: Account) {
        let Some(sum) = sum.filter(|_| model.times(kind.event_id)) else { return };
        *self.payers.entry((kind.interval_id, payer)).or_default() += sum;
        if let Some(period) = model.time.intervals.get(&kind.interval_id)
            && period.off_ns > 0.0
        {
            *self.processes.entry((kind.interval_id, kind.pid)).or_default() += sum.cpu_ns;
            if let (Part::Program | Part::Probes, Some(prog_id)) = (payer.part, payer.prog_id) {
                *self.carriers.entry((prog_id, kind.pid)).or_default() +=
                    sum.samples as f64 * period.tick_ns;
            }
        }
    }
}

impl Account {
    fn new(pricer: &Pricer, payer: Payer, kind: Kind) -> Self {
        let kind = Kind { stack_id: None, ..kind };
        Self { payer, kind, rate: pricer.rate(kind, payer.part), sum: None }
    }
}

impl Tally {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let pricer = Pricer::new(model)?;
        let add = |partial: &mut Partial, samples: &Samples, memo: &mut Memo| {
            partial.add(model, &pricer, samples, memo)
        };
        let in_order = |mut partial: Partial| {
            for account in std::mem::take(&mut partial.accounts) {
                partial.settle(model, account);
            }
            let sums = partial.sums.into_iter().map(|sum| sum.0);
            let charges = sorted(partial.charges.into_iter().zip(sums));
            (charges, sorted(partial.payers), sorted(partial.processes), sorted(partial.carriers))
        };
        let (charges, payers, processes, carriers): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = model
            .fold_with_memos(|kind| pricer.is_single(kind), add, in_order)?
            .into_iter()
            .collect();
        let mut tally =
            Self { charges: summed(charges.concat()), payers: tree(payers), ..Self::default() };
        if model.time.has_stats() {
            (tally.processes, tally.carriers) = (tree(processes), tree(carriers));
        }
        Ok(tally)
    }
}
