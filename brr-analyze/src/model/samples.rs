//! Reads all samples of the time analyzed, kept or only counted, with equal ones taken together.

use std::ops::Range;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, BooleanArray, Int64Array, RecordBatch};
use brr_format::Row;
use brr_format::tables::{Frame, Sample, SampleCount};

use super::Model;
use super::gather::{Gatherer, Memo};
use super::stored::Slice;
use crate::parallel;

/// What [`Columns`] needs of `samples`.
pub const COLUMNS: [&str; 8] =
    ["interval_id", "cpu", "pid", "event_id", "stack_id", "period", "bpf_command", "stats_on"];
/// This column is half of a large file, and few readers need it.
pub const TIME: &str = "time_ns";

/// What samples must share to be taken together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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
    /// When a single one was taken, if times were read.
    pub time_ns: Option<i64>,
}

/// A batch of `samples`.
pub struct Columns<'a> {
    pub stacks: &'a [i64],
    pub periods: &'a [i64],
    /// The interval, the CPU, the process and the event.
    places: [&'a [i64]; 4],
    commands: &'a Int64Array,
    stats_on: &'a BooleanArray,
    times: Option<&'a [i64]>,
}

impl<'a> Columns<'a> {
    /// The batch must have [`COLUMNS`].
    pub fn of(batch: &'a RecordBatch) -> Self {
        let column = |name| batch.column_by_name(name).expect("the column was asked for");
        let integers = |name| &column(name).as_primitive::<Int64Type>().values()[..];
        Self {
            stacks: integers("stack_id"),
            periods: integers("period"),
            places: ["interval_id", "cpu", "pid", "event_id"].map(integers),
            commands: column("bpf_command").as_primitive(),
            stats_on: column("stats_on").as_boolean(),
            times: batch.column_by_name(TIME).map(|_| integers(TIME)),
        }
    }

    pub fn kind(&self, row: usize) -> Kind {
        let [interval_id, cpu, pid, event_id] = self.places.map(|values| values[row]);
        Kind {
            interval_id,
            cpu,
            pid,
            event_id,
            stack_id: Some(self.stacks[row]),
            bpf_command: self.command(row),
            stats_on: self.stats_on.value(row),
            user_mode: false,
        }
    }

    pub fn sample(&self, row: usize) -> Samples {
        let time_ns = self.times.map(|times| times[row]);
        Samples { kind: self.kind(row), count: 1, period: self.periods[row], time_ns }
    }

    fn command(&self, row: usize) -> Option<i64> {
        self.commands.is_valid(row).then(|| self.commands.value(row))
    }

    /// Cuts the rows into runs whose kinds differ only in their stacks.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let rows = self.stacks.len();
        let mut cuts = vec![0, rows];
        self.places.into_iter().for_each(|values| add_changes(values, 0..rows, &mut cuts));
        cuts.extend(self.stats_on.values().set_slices().flat_map(|(start, end)| [start, end]));
        let with_command = match self.commands.nulls() {
            Some(nulls) => Vec::from_iter(nulls.valid_slices()),
            None => vec![(0, rows)],
        };
        for (start, end) in with_command {
            add_changes(self.commands.values(), start..end, &mut cuts);
            cuts.extend([start, end]);
        }
        cuts.sort();
        cuts.dedup();
        cuts.windows(2).map(|ends| ends[0]..ends[1]).collect()
    }
}

/// Adds those of the rows whose value differs from that of the row before.
fn add_changes(values: &[i64], rows: Range<usize>, cuts: &mut Vec<usize>) {
    /// Slices are compared many bytes at a time, and most have no change.
    const BLOCK: usize = 64;
    let has_change =
        |rows: &Range<usize>| values[rows.clone()] != values[rows.start - 1..rows.end - 1];
    let later = rows.start + 1..rows.end;
    if later.is_empty() || !has_change(&later) {
        return;
    }
    let blocks = later.step_by(BLOCK).map(|first| first..rows.end.min(first + BLOCK));
    for block in blocks.filter(has_change) {
        let pairs = values[block.start - 1..block.end].windows(2).zip(block);
        cuts.extend(pairs.filter(|(pair, _)| pair[0] != pair[1]).map(|(_, row)| row));
    }
}

impl Model {
    /// Folds all samples into one state for each thread. Those of a kind that `is_single` come one
    /// by one, in their stored order.
    pub(super) fn fold_samples<T: Default + Send>(
        &self,
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples) + Sync,
    ) -> Result<Vec<T>> {
        self.fold_with_memos(is_single, |state, samples, _| add(state, samples))
    }

    /// The same, for an `add` that has work to save.
    pub(super) fn fold_with_memos<T: Default + Send>(
        &self,
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples, &mut Memo) + Sync,
    ) -> Result<Vec<T>> {
        self.fold(&COLUMNS, is_single, add)
    }

    /// As [`Model::fold_samples`], and each single sample has its time.
    pub(super) fn fold_timed_samples<T: Default + Send>(
        &self,
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples) + Sync,
    ) -> Result<Vec<T>> {
        self.fold(&[&COLUMNS[..], &[TIME]].concat(), is_single, |state, samples, _| {
            add(state, samples)
        })
    }

    fn fold<T: Default + Send>(
        &self,
        columns: &[&str],
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples, &mut Memo) + Sync,
    ) -> Result<Vec<T>> {
        let (kept, of) = (self.stored(Sample::TABLE).with_columns(columns)?, self.readers());
        // The frames of a stack take ten or twenty bytes.
        let stacks = self.stored_bytes(Frame::TABLE) / 8;
        let mut states = parallel::each(0..of, |index| {
            let mut state = T::default();
            let pass_on = |samples: &Samples, memo: &mut Memo| add(&mut state, samples, memo);
            let mut gatherer = Gatherer::new(stacks, &is_single, pass_on);
            for batch in kept.batches(Slice { index, of }) {
                gatherer.add(&Columns::of(&batch?));
            }
            gatherer.flush();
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
                    &Samples { kind, count: row.samples, period: row.period, time_ns: None },
                    &mut None,
                );
            }
        }
        states.push(state);
        Ok(states)
    }
}
