//! Takes equal samples together, so that what is done with them is done a fraction as often.
//!
//! A CPU's samples are stored side by side, and long runs of them differ only in their stacks and
//! periods. So the other columns are looked at once for each run, and a sample costs one look at
//! the slot of its stack.

use std::num::NonZeroU32;

use rustc_hash::FxHashMap;

use super::samples::{Columns, Kind, Samples};

/// Stack ids are dense, so their low bits serve in place of a hash.
const MOST_SLOTS: usize = 1 << 15;
const MOST_SETTINGS: usize = 1 << 12;
/// So many sums may wait to be passed on.
const MOST_WAITING: usize = 2 * MOST_SLOTS;

/// Where the receiver can keep what it has worked out for a stack and a source. It may be lost.
pub type Memo = Option<NonZeroU32>;

/// A process, an event and a command of `bpf()`.
type Source = (i64, i64, Option<i64>);

/// Samples of one stack and one setting.
#[derive(Clone, Copy, Default)]
struct Gathered {
    stack_id: i64,
    period: i64,
    count: u32,
    /// The number of their setting, from 1. It is 0 where there are none.
    setting: u16,
    /// Whether such samples are passed on one by one, so that there are never any here.
    is_single: bool,
}

/// The latest samples of a stack, and what holds for all of that stack and source.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Slot {
    gathered: Gathered,
    /// The number of the source, from 1.
    source: u32,
    memo: Memo,
}

/// All of a kind but its stack.
struct Setting {
    kind: Kind,
    source: u32,
}

pub struct Gatherer<S, F> {
    is_single: S,
    pass_on: F,
    slots: Vec<Slot>,
    /// The slots that have had samples since the last flush.
    used: Vec<usize>,
    /// The samples that have had to make way in their slots.
    waiting: Vec<Gathered>,
    /// The samples since the last flush, which a count must be able to hold.
    added: usize,
    /// Those since the last flush.
    settings: Vec<Setting>,
    numbers: FxHashMap<Kind, u16>,
    sources: FxHashMap<Source, u32>,
}

/// Adds samples to their slots, up to the first whose slot is not ready for it. Gives how many.
fn add_to_slots(slots: &mut [Slot], setting: u16, stacks: &[i64], periods: &[i64]) -> usize {
    let mask = slots.len() - 1;
    let slots = &mut slots[..=mask];
    let is_refused = |(&stack_id, &period): (&i64, &i64)| {
        let slot = &mut slots[stack_id as usize & mask].gathered;
        let sum = slot.period.checked_add(period);
        let sum = sum.filter(|_| slot.stack_id == stack_id && slot.setting == setting);
        sum.map(|sum| (slot.period, slot.count) = (sum, slot.count + 1)).is_none()
    };
    stacks.iter().zip(periods).position(is_refused).unwrap_or(stacks.len())
}

impl<S: Fn(&Kind) -> bool, F: FnMut(&Samples, &mut Memo)> Gatherer<S, F> {
    /// `stacks` is about how many there may be. `is_single` must go by the stack and the source alone.
    pub fn new(stacks: usize, is_single: S, pass_on: F) -> Self {
        let slots = vec![Slot::default(); stacks.min(MOST_SLOTS).next_power_of_two()];
        let (used, waiting, added, settings, numbers, sources) = Default::default();
        Self { is_single, pass_on, slots, used, waiting, added, settings, numbers, sources }
    }

    pub fn add(&mut self, columns: &Columns) {
        let Columns { stacks, periods, .. } = columns;
        let waiting = self.waiting.len() + self.used.len();
        if self.added + stacks.len() > u32::MAX as usize || waiting > MOST_WAITING {
            self.flush();
        }
        for (mut run, kind) in columns.runs() {
            let setting = self.number(kind);
            self.added += run.len();
            loop {
                let (stacks, periods) = (&stacks[run.clone()], &periods[run.clone()]);
                let added = add_to_slots(&mut self.slots, setting, stacks, periods);
                let Some(row) = run.nth(added) else { break };
                self.take_slot(columns, row, setting);
            }
        }
    }

    /// Passes on all that waits, a setting at a time, which saves the receiver work.
    pub fn flush(&mut self) {
        for at in self.used.drain(..) {
            let gathered = &mut self.slots[at].gathered;
            self.waiting.extend((gathered.setting > 0).then_some(*gathered));
            gathered.setting = 0;
        }
        let mask = self.slots.len() - 1;
        for it in by_setting(&self.waiting, self.settings.len()) {
            let Setting { kind, source } = self.settings[usize::from(it.setting) - 1];
            let (kind, count) = (Kind { stack_id: Some(it.stack_id), ..kind }, it.count.into());
            let slot = &mut self.slots[it.stack_id as usize & mask];
            let is_own = (slot.gathered.stack_id, slot.source) == (it.stack_id, source);
            let memo = if is_own { &mut slot.memo } else { &mut None };
            (self.pass_on)(&Samples { kind, count, period: it.period, time_ns: None }, memo);
        }
        self.waiting.clear();
        self.added = 0;
        self.settings.clear();
        self.numbers.clear();
    }

    fn number(&mut self, kind: Kind) -> u16 {
        let is_over = |last: &Setting| last.kind.interval_id < kind.interval_id;
        if self.settings.last().is_some_and(is_over) || self.settings.len() == MOST_SETTINGS {
            self.flush();
        }
        *self.numbers.entry(kind).or_insert_with(|| {
            let next = self.sources.len() as u32 + 1;
            let source = self.sources.entry((kind.pid, kind.event_id, kind.bpf_command));
            self.settings.push(Setting { kind, source: *source.or_insert(next) });
            self.settings.len() as u16
        })
    }

    fn take_slot(&mut self, columns: &Columns, row: usize, setting: u16) {
        let (stack_id, period) = (columns.stacks[row], columns.periods[row]);
        let at = stack_id as usize & (self.slots.len() - 1);
        let slot = &mut self.slots[at];
        let Setting { kind, source } = &self.settings[usize::from(setting) - 1];
        let was_used = slot.gathered.setting > 0;
        if was_used {
            self.waiting.push(slot.gathered);
        }
        if (slot.gathered.stack_id, slot.source) != (stack_id, *source) {
            let is_single = (self.is_single)(&Kind { stack_id: Some(stack_id), ..*kind });
            let gathered = Gathered { stack_id, is_single, ..Gathered::default() };
            *slot = Slot { gathered, source: *source, memo: None };
        }
        if slot.gathered.is_single {
            return (self.pass_on)(&columns.sample(row, *kind), &mut slot.memo);
        }
        slot.gathered = Gathered { period, count: 1, setting, ..slot.gathered };
        if !was_used {
            self.used.push(at);
        }
    }
}

/// A counting sort.
fn by_setting(all: &[Gathered], settings: usize) -> Vec<Gathered> {
    let mut starts = vec![0; settings + 2];
    all.iter().for_each(|it| starts[usize::from(it.setting) + 1] += 1);
    (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
    let mut sorted = all.to_vec();
    for it in all {
        let next = &mut starts[usize::from(it.setting)];
        sorted[*next] = *it;
        *next += 1;
    }
    sorted
}

#[cfg(test)]
mod tests {
    use brr_format::tables::Sample;
    use brr_format::{Row, Run, RunBatch};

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
            let runs = |cell: fn(&Sample) -> Option<i64>| {
                let changes =
                    (1..rows.len()).filter(|&row| cell(&rows[row]) != cell(&rows[row - 1]));
                let run = |end: usize| Run { end, cell: cell(&rows[end - 1]) };
                Vec::from_iter(changes.chain([rows.len()]).map(run))
            };
            let runs = vec![
                runs(|it| Some(it.interval_id)),
                runs(|it| Some(it.cpu)),
                runs(|it| Some(it.pid)),
                runs(|it| Some(it.event_id)),
                runs(|it| it.bpf_command),
                runs(|it| Some(it.stats_on.into())),
            ];
            gatherer.add(&Columns::of(&RunBatch { rows: Sample::to_batch(rows), runs }, None));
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
    fn the_samples_of_one_setting_are_passed_on_together() {
        let sample = |n: i64| Sample { pid: n / 3 % 4, stack_id: n % 5, ..Sample::default() };
        let seen = gathered(&Vec::from_iter((0..1000).map(sample)));
        assert_eq!(seen.chunk_by(|a, b| a.kind.pid == b.kind.pid).count(), 4);
        assert_eq!(seen.iter().map(|it| it.count).sum::<i64>(), 1000);
    }

    #[test]
    fn periods_whose_sum_would_overflow_stay_apart() {
        let seen = gathered(&vec![Sample { period: i64::MAX / 2, ..Sample::default() }; 3]);
        let sums = Vec::from_iter(seen.iter().map(|it| (it.count, it.period)));
        assert_eq!(sums, [(2, i64::MAX - 1), (1, i64::MAX / 2)]);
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
