//! The kernel's run statistics, as they were read.

use anyhow::Result;
use brr_format::tables::ProgramStats;
use rustc_hash::FxHashMap;

use crate::model::Model;

/// By program, in order of interval.
pub struct Counts(FxHashMap<i64, Vec<ProgramStats>>);

impl Counts {
    pub fn new(model: &Model) -> Result<Self> {
        let mut counts = FxHashMap::<_, Vec<_>>::default();
        for row in model.rows::<ProgramStats>()? {
            if model.time.intervals.get(&row.interval_id).is_some_and(|period| period.on_ns > 0.0) {
                counts.entry(row.prog_id).or_default().push(row);
            }
        }
        counts.values_mut().for_each(|rows| rows.sort_by_key(|row| row.interval_id));
        Ok(Self(counts))
    }

    pub fn of(&self, prog_id: i64) -> &[ProgramStats] {
        self.0.get(&prog_id).map_or(&[], Vec::as_slice)
    }

    /// The sum of one of a program's figures.
    pub fn total(&self, prog_id: i64, figure: impl Fn(&ProgramStats) -> i64) -> i64 {
        self.of(prog_id).iter().map(figure).fold(0, i64::saturating_add)
    }
}
