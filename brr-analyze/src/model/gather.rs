//! Takes equal samples together, so that what is done with them is done a fraction as often.
//!
//! A CPU's samples are stored side by side, and long runs of them differ only in their stacks and
//! periods. So the other columns are compared a column at a time, and a sample costs one look at
//! the slot of its stack.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::samples::{Columns, Kind, Samples};

/// Stack ids are dense, so their low bits serve in place of a hash.
const MOST_SLOTS: usize = 1 << 15;
const MOST_SETTINGS: usize = 1 << 12;

/// Where the receiver can keep what it has worked out for a stack and a source. It may be lost.
pub type Memo = Option<NonZeroU32>;

/// A process, an event and a command of `bpf()`.
type Source = (i64, i64, Option<i64>);

/// Samples that are yet to be passed on, and what holds for all of their stack and source.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    stack_id: i64,
    count: u32,
    period: i64,
    /// The number of their setting, from 1. An empty slot has 0.
    setting: u16,
    /// The number of their source, from 1.
    source: u32,
    memo: Memo,
    /// Whether such samples are passed on one by one, and none waits here.
    is_single: bool,
}

pub struct Gatherer<S, F> {
    is_single: S,
    pass_on: F,
    slots: Vec<Slot>,
    /// The slots that are not empty.
    used: Vec<usize>,
    /// The samples since all slots were last empty, which a slot's count must be able to hold.
    added: usize,
    /// A setting is all of a kind but its stack. These are the latest, and each has the number of its
    /// source.
    settings: Vec<(Kind, u32)>,
    numbers: FxHashMap<Kind, u16>,
    sources: FxHashMap<Source, u32>,
}

impl<S: Fn(&Kind) -> bool, F: FnMut(&Samples, &mut Memo)> Gatherer<S, F> {
    /// `stacks` is about how many there may be. `is_single` must go by the stack and the source alone.
    pub fn new(stacks: usize, is_single: S, pass_on: F) -> Self {
        let slots = vec![Slot::default(); stacks.min(MOST_SLOTS).next_power_of_two()];
        let (used, added, settings, numbers, sources) = Default::default();
        Self { is_single, pass_on, slots, used, added, settings, numbers, sources }
    }

    pub fn add(&mut self, columns: &Columns) {
        if self.added + columns.stacks.len() > u32::MAX as usize {
            self.flush();
        }
        let mask = self.slots.len() - 1;
        for run in columns.runs() {
            let kind = Kind { stack_id: None, ..columns.kind(run.start) };
            let setting = self.number(kind);
            self.added += run.len();
            let (stacks, periods) = (&columns.stacks[run.clone()], &columns.periods[run.clone()]);
            for ((&stack_id, &period), row) in stacks.iter().zip(periods).zip(run) {
                let at = stack_id as usize & mask;
                if (self.slots[at].stack_id, self.slots[at].setting) != (stack_id, setting) {
                    self.take_slot(at, stack_id, setting);
                }
                let slot = &mut self.slots[at];
                if slot.is_single {
                    (self.pass_on)(&columns.sample(row), &mut slot.memo);
                } else {
                    slot.count += 1;
                    slot.period = slot.period.saturating_add(period);
                }
            }
        }
    }

    /// Passes on all that waits.
    pub fn flush(&mut self) {
        for index in 0..self.used.len() {
            self.empty(self.used[index]);
        }
        self.used.clear();
        self.added = 0;
        self.settings.clear();
        self.numbers.clear();
    }

    fn number(&mut self, kind: Kind) -> u16 {
        let is_over = |(last, _): &(Kind, u32)| last.interval_id < kind.interval_id;
        if self.settings.last().is_some_and(is_over) || self.settings.len() == MOST_SETTINGS {
            self.flush();
        }
        *self.numbers.entry(kind).or_insert_with(|| {
            let next = self.sources.len() as u32 + 1;
            let source = self.sources.entry((kind.pid, kind.event_id, kind.bpf_command));
            self.settings.push((kind, *source.or_insert(next)));
            self.settings.len() as u16
        })
    }

    fn take_slot(&mut self, at: usize, stack_id: i64, setting: u16) {
        match self.slots[at].setting {
            0 => self.used.push(at),
            _ => self.empty(at),
        }
        let (slot, (kind, source)) = (&mut self.slots[at], &self.settings[setting as usize - 1]);
        if (slot.stack_id, slot.source) != (stack_id, *source) {
            let is_single = (self.is_single)(&Kind { stack_id: Some(stack_id), ..*kind });
            *slot = Slot { stack_id, source: *source, is_single, ..Slot::default() };
        }
        slot.setting = setting;
    }

    fn empty(&mut self, at: usize) {
        let slot = &mut self.slots[at];
        let Slot { stack_id, count, period, setting, .. } = *slot;
        (slot.count, slot.period, slot.setting) = (0, 0, 0);
        if count > 0 {
            let kind = Kind { stack_id: Some(stack_id), ..self.settings[setting as usize - 1].0 };
            (self.pass_on)(
                &Samples { kind, count: count.into(), period, time_ns: None },
                &mut slot.memo,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use brr_format::Row;
    use brr_format::tables::Sample;

    use super::*;

    /// What is passed on, where stack 7 is single and there are 8 slots.
    fn gathered(samples: &[Sample]) -> Vec<Samples> {
        let mut seen = Vec::new();
        let is_single = |kind: &Kind| kind.stack_id == Some(7);
        let mut numbers = FxHashMap::default();
        let pass_on = |samples: &Samples, memo: &mut Memo| {
            let (it, next) = (samples.kind, NonZeroU32::new(numbers.len() as u32 + 1));
            let key = (it.stack_id, it.pid, it.event_id, it.bpf_command);
            let own = *numbers.entry(key).or_insert(next);
            assert!(std::mem::replace(memo, own).is_none_or(|kept| Some(kept) == own));
            seen.push(*samples);
        };
        let mut gatherer = Gatherer::new(8, is_single, pass_on);
        for rows in samples.chunks(100) {
            gatherer.add(&Columns::of(&Sample::to_batch(rows)));
        }
        gatherer.flush();
        seen
    }

    #[test]
    fn every_kind_keeps_its_own_sums_and_singles_stay_in_order() {
        let sample = |n: i64| Sample {
            time_ns: n,
            interval_id: n / 500,
            cpu: n / 250 % 2,
            pid: n / 7 % 3,
            event_id: n / 31 % 2,
            stats_on: n % 200 > 190,
            bpf_command: (n % 300 > 280).then_some(n / 3 % 2),
            stack_id: n * n / 5 % 19 - 2,
            period: n,
            ..Sample::default()
        };
        let samples = Vec::from_iter((0..2000).map(sample));
        let (seen, mut left) = (gathered(&samples), FxHashMap::<_, (i64, i64)>::default());
        for it in &samples {
            let key = (it.interval_id, it.cpu, it.pid, it.event_id, it.stats_on, it.bpf_command);
            let sums = left.entry((key, it.stack_id)).or_default();
            *sums = (sums.0 + 1, sums.1 + it.period);
        }
        for Samples { kind: it, count, period, .. } in &seen {
            let key = (it.interval_id, it.cpu, it.pid, it.event_id, it.stats_on, it.bpf_command);
            let sums = left.get_mut(&(key, it.stack_id.unwrap())).unwrap();
            *sums = (sums.0 - count, sums.1 - period);
        }
        assert!(left.values().all(|&sums| sums == (0, 0)));
        let singles =
            Vec::from_iter(samples.iter().filter(|it| it.stack_id == 7).map(|it| it.time_ns));
        assert!(singles.len() > 20);
        assert_eq!(Vec::from_iter(seen.iter().filter_map(|it| it.time_ns)), singles);
    }

    #[test]
    fn cpus_that_take_turns_in_the_file_are_passed_on_once_each() {
        let sample = |n: i64| Sample { cpu: n / 10 % 2, stack_id: n / 10 % 2, ..Sample::default() };
        let seen = gathered(&Vec::from_iter((0..1000).map(sample)));
        assert_eq!(Vec::from_iter(seen.iter().map(|it| it.count)), [500; 2]);
    }

    #[test]
    fn processes_that_take_turns_are_passed_on_once_each() {
        let sample = |n: i64| Sample { pid: n % 2, stack_id: n % 4, ..Sample::default() };
        let seen = gathered(&Vec::from_iter((0..1000).map(sample)));
        assert_eq!(Vec::from_iter(seen.iter().map(|it| it.count)), [250; 4]);
    }
}
