//! Reads all samples of the time analyzed, kept or only counted, with equal ones taken together.

use std::convert::identity;
use std::ops::{Range, RangeInclusive};

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use brr_format::tables::{Frame, Sample, SampleCount};
use brr_format::{Row, Run, RunBatch};

use super::Model;
use super::gather::{Gatherer, Memo};
use super::stored::Slice;
use crate::parallel;

/// The columns of `samples` that seldom change, and those that do.
const IN_RUNS: [&str; 6] = ["interval_id", "cpu", "pid", "event_id", "bpf_command", "stats_on"];
const IN_ROWS: [&str; 2] = ["stack_id", "period"];
/// This column is half of a large file, and few readers need it.
const TIME: &str = "time_ns";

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

impl From<&Sample> for Samples {
    fn from(sample: &Sample) -> Self {
        let Sample { interval_id, cpu, pid, event_id, bpf_command, stats_on, .. } = *sample;
        let (stack_id, user_mode) = (Some(sample.stack_id), false);
        let kind =
            Kind { interval_id, cpu, pid, event_id, stack_id, bpf_command, stats_on, user_mode };
        Self { kind, count: 1, period: sample.period, time_ns: Some(sample.time_ns) }
    }
}

/// A batch of `samples`.
pub struct Columns<'a> {
    pub stacks: &'a [i64],
    pub periods: &'a [i64],
    times: Option<&'a [i64]>,
    /// In the order of [`IN_RUNS`].
    runs: [&'a [Run]; 6],
    /// The intervals whose samples count.
    window: RangeInclusive<i64>,
}

impl<'a> Columns<'a> {
    pub fn of(RunBatch { rows, runs }: &'a RunBatch, window: Option<RangeInclusive<i64>>) -> Self {
        let integers = |name: &str| &rows[name].as_primitive::<Int64Type>().values()[..];
        let [stacks, periods] = IN_ROWS.map(integers);
        let times = rows.column_by_name(TIME).map(|_| integers(TIME));
        let runs = std::array::from_fn(|at| &runs[at][..]);
        Self { stacks, periods, times, runs, window: window.unwrap_or(i64::MIN..=i64::MAX) }
    }

    /// Cuts the window's rows into runs whose kinds differ only in their stacks, and gives the rest of
    /// each kind.
    pub fn runs(&self) -> impl Iterator<Item = (Range<usize>, Kind)> {
        let (mut left, mut start) = (self.runs, 0);
        let all = std::iter::from_fn(move || {
            (start < self.stacks.len()).then(|| {
                let runs = left.map(|runs| runs[0]);
                let end = runs.iter().fold(usize::MAX, |end, run| end.min(run.end));
                left = left.map(|runs| &runs[usize::from(runs[0].end == end)..]);
                let [interval_id, cpu, pid, event_id, _, stats_on] =
                    runs.map(|run| run.cell.unwrap_or_default());
                let (bpf_command, stats_on) = (runs[4].cell, stats_on == 1);
                let kind = Kind {
                    interval_id,
                    cpu,
                    pid,
                    event_id,
                    bpf_command,
                    stats_on,
                    ..Kind::default()
                };
                (std::mem::replace(&mut start, end)..end, kind)
            })
        });
        all.filter(|(_, kind)| self.window.contains(&kind.interval_id))
    }

    /// The sample in a row of a run.
    pub fn sample(&self, row: usize, of_run: Kind) -> Samples {
        let kind = Kind { stack_id: Some(self.stacks[row]), ..of_run };
        let time_ns = self.times.map(|times| times[row]);
        Samples { kind, count: 1, period: self.periods[row], time_ns }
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
        self.fold_with_memos(is_single, |state, samples, _| add(state, samples), identity)
    }

    /// The same, for an `add` that has work to save. Each thread then goes on to `finish` its state.
    pub(super) fn fold_with_memos<T: Default, U: Send>(
        &self,
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples, &mut Memo) + Sync,
        finish: impl Fn(T) -> U + Sync,
    ) -> Result<Vec<U>> {
        self.fold(&IN_ROWS, is_single, add, finish)
    }

    /// As [`Model::fold_samples`], and each single sample has its time.
    pub(super) fn fold_timed_samples<T: Default + Send>(
        &self,
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples) + Sync,
    ) -> Result<Vec<T>> {
        let in_rows = [&IN_ROWS[..], &[TIME]].concat();
        self.fold(&in_rows, is_single, |state, samples, _| add(state, samples), identity)
    }

    fn fold<T: Default, U: Send>(
        &self,
        in_rows: &[&str],
        is_single: impl Fn(&Kind) -> bool + Sync,
        add: impl Fn(&mut T, &Samples, &mut Memo) + Sync,
        finish: impl Fn(T) -> U + Sync,
    ) -> Result<Vec<U>> {
        let (kept, of) = (self.stored(Sample::TABLE), self.readers());
        // The frames of a stack take ten or twenty bytes.
        let stacks = self.stored_bytes(Frame::TABLE) / 8;
        let mut states = parallel::each(0..of, |index| {
            let mut state = T::default();
            let pass_on = |samples: &Samples, memo: &mut Memo| add(&mut state, samples, memo);
            let mut gatherer = Gatherer::new(stacks, &is_single, pass_on);
            kept.visit_in_runs(in_rows, &IN_RUNS, Slice { index, of }, |batch| {
                gatherer.add(&Columns::of(batch, self.time.window.clone()));
            })?;
            gatherer.flush();
            Ok(finish(state))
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
        states.push(finish(state));
        Ok(states)
    }
}
