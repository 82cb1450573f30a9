//! Reads all samples of the time analyzed, kept or only counted, with equal ones taken together.

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use brr_format::Row;
use brr_format::tables::{Sample, SampleCount};

use super::Model;
use super::stored::Slice;
use crate::parallel;

/// What [`each_sample`] needs of `samples`.
pub const COLUMNS: [&str; 9] = [
    "interval_id",
    "cpu",
    "pid",
    "event_id",
    "stack_id",
    "period",
    "time_ns",
    "bpf_command",
    "stats_on",
];
const SLOTS: usize = 1 << 12;

/// What samples must share to be taken together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind {
    pub interval_id: i64,
    pub cpu: i64,
    pub pid: i64,
    pub event_id: i64,
    /// `None` for samples that were only counted.
    pub stack_id: Option<i64>,
    pub bpf_command: Option<i64>,
    pub stats_on: bool,
    /// For samples that were only counted. The stack says it for the others.
    pub user_mode: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Samples {
    pub kind: Kind,
    pub count: i64,
    pub period: i64,
    /// When the first was taken.
    pub time_ns: i64,
}

/// Calls `visit` for each row of a batch that starts with [`COLUMNS`].
pub fn each_sample(batch: &RecordBatch, mut visit: impl FnMut(Samples)) {
    let integers = |nth| batch.column(nth).as_primitive::<Int64Type>();
    let [intervals, cpus, pids, events, stacks, periods, times] =
        [0, 1, 2, 3, 4, 5, 6].map(|nth| &integers(nth).values()[..batch.num_rows()]);
    let (commands, stats_on) = (integers(7), batch.column(8).as_boolean().values());
    for row in 0..batch.num_rows() {
        let kind = Kind {
            interval_id: intervals[row],
            cpu: cpus[row],
            pid: pids[row],
            event_id: events[row],
            stack_id: Some(stacks[row]),
            bpf_command: commands.is_valid(row).then(|| commands.value(row)),
            stats_on: stats_on.value(row),
            user_mode: false,
        };
        visit(Samples { kind, count: 1, period: periods[row], time_ns: times[row] });
    }
}

/// Gathers equal samples. Stack ids are dense, so their low bits serve in place of a hash.
struct Gatherer<F> {
    /// Each has samples that are yet to be passed on, and whether more may join them.
    slots: Vec<(Samples, bool)>,
    pass_on: F,
}

impl<F: FnMut(&Samples)> Gatherer<F> {
    fn new(pass_on: F) -> Self {
        Self { slots: vec![Default::default(); SLOTS], pass_on }
    }

    fn add(&mut self, sample: Samples, is_single: impl Fn(&Kind) -> bool) {
        let Kind { stack_id, event_id, .. } = sample.kind;
        let slot = stack_id.unwrap_or(0).wrapping_add(event_id.wrapping_mul(1021)) as usize % SLOTS;
        let (waiting, is_open) = &mut self.slots[slot];
        if waiting.kind != sample.kind {
            if waiting.count > 0 {
                (self.pass_on)(waiting);
            }
            (*waiting, *is_open) =
                (Samples { count: 0, period: 0, ..sample }, !is_single(&sample.kind));
        }
        if *is_open {
            waiting.count += 1;
            waiting.period = waiting.period.saturating_add(sample.period);
        } else {
            (self.pass_on)(&sample);
        }
    }

    fn finish(mut self) {
        self.slots.iter().filter(|slot| slot.0.count > 0).for_each(|slot| (self.pass_on)(&slot.0));
    }
}

impl Model {
    /// Folds all samples into one state for each thread. Those of a kind that `is_single` come one
    /// by one, in their stored order, each with its own time.
    pub(super) fn fold_samples<T: Default + Send>(
        &self,
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples) + Sync,
    ) -> Result<Vec<T>> {
        let (kept, of) = (self.stored(Sample::TABLE).with_columns(&COLUMNS)?, self.readers());
        let mut states = parallel::each(0..of, |index| {
            let mut state = T::default();
            let mut gatherer = Gatherer::new(|samples: &Samples| add(&mut state, samples));
            for batch in kept.batches(Slice { index, of }) {
                each_sample(&batch?, |sample| gatherer.add(sample, &is_single));
            }
            gatherer.finish();
            Ok(state)
        })?;
        let mut state = T::default();
        for batch in self.stored(SampleCount::TABLE).batches(Slice::WHOLE) {
            for row in SampleCount::from_batch(&batch?)? {
                let SampleCount { interval_id, cpu, pid, event_id, user_mode, stats_on, .. } = row;
                let kind = Kind {
                    interval_id,
                    cpu,
                    pid,
                    event_id,
                    stats_on,
                    user_mode,
                    ..Kind::default()
                };
                add(
                    &mut state,
                    &Samples { kind, count: row.samples, period: row.period, time_ns: 0 },
                );
            }
        }
        states.push(state);
        Ok(states)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_that_share_a_slot_keep_their_own_sums_and_singles_stay_single() {
        let (other, single) = (SLOTS as i64, 7);
        let mut seen = Vec::new();
        let mut gatherer = Gatherer::new(|samples: &Samples| {
            seen.push((samples.kind.stack_id.unwrap(), samples.count, samples.period));
        });
        for (stack_id, period) in [(0, 1), (0, 2), (other, 10), (0, 4), (single, 5), (single, 6)] {
            let kind = Kind { stack_id: Some(stack_id), ..Kind::default() };
            let sample = Samples { kind, count: 1, period, time_ns: 0 };
            gatherer.add(sample, |kind| kind.stack_id == Some(single));
        }
        gatherer.finish();
        seen.sort_unstable();
        assert_eq!(seen, [(0, 1, 4), (0, 2, 3), (single, 1, 5), (single, 1, 6), (other, 1, 10)]);
    }
}
