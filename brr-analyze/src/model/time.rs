//! The time analyzed, and in which of its intervals run statistics were on.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::Interval;

use super::Selection;

/// With statistics on for more of an interval than this, the rest has too few samples to stand for
/// the whole.
const MOST_WINDOWED: f64 = 0.9;

pub struct Time {
    /// The ids of the intervals that `--from` and `--to` leave.
    pub window: Option<RangeInclusive<i64>>,
    pub intervals: BTreeMap<i64, Period>,
    pub from_ns: i64,
    pub to_ns: i64,
    /// Less than the difference where a damaged recording has gaps.
    pub duration_ns: i64,
}

/// One interval.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub start_ns: i64,
    pub end_ns: i64,
    /// For how long statistics were on, and off.
    pub on_ns: f64,
    pub off_ns: f64,
}

impl Time {
    pub fn new(recording: &Recording, selection: &Selection) -> Result<Self> {
        let (manifest, window) = (recording.manifest(), selection.window(recording)?);
        let mut rows: Vec<Interval> = recording.rows()?;
        rows.retain(|row| window.as_ref().is_none_or(|ids| ids.contains(&row.interval_id)));
        let length = |row: &Interval| row.end_ns.saturating_sub(row.start_ns).max(0);
        let period = |row: &Interval| {
            let is_whole = manifest.options.stats == "always" && row.stats_ns > 0;
            let on_ns = if is_whole { length(row) } else { row.stats_ns.clamp(0, length(row)) };
            let (on_ns, off_ns) = (on_ns as f64, (length(row) - on_ns) as f64);
            (row.interval_id, Period { start_ns: row.start_ns, end_ns: row.end_ns, on_ns, off_ns })
        };
        Ok(Self {
            window,
            intervals: rows.iter().map(period).collect(),
            from_ns: rows.iter().map(|row| row.start_ns).min().unwrap_or(manifest.start_ns),
            to_ns: rows.iter().map(|row| row.end_ns).max().unwrap_or(manifest.start_ns),
            duration_ns: rows.iter().map(length).fold(0, i64::saturating_add),
        })
    }

    /// Whether the recorder read run statistics at any time.
    pub fn has_stats(&self) -> bool {
        self.intervals.values().any(|period| period.on_ns > 0.0)
    }

    /// CPU time as a percentage of one CPU.
    pub fn percent(&self, cpu_ns: Option<f64>) -> Option<f64> {
        cpu_ns.filter(|_| self.duration_ns > 0).map(|ns| 100.0 * ns / self.duration_ns as f64)
    }
}

impl Period {
    pub fn length_ns(self) -> f64 {
        self.on_ns + self.off_ns
    }

    /// Whether statistics were on for short windows of it. They slow programs down, so its costs
    /// then come from the samples outside the windows, scaled up.
    pub fn is_windowed(self) -> bool {
        self.on_ns > 0.0 && self.on_ns <= MOST_WINDOWED * self.length_ns()
    }

    /// What a sample's period is multiplied by.
    pub fn weight(self, stats_on: bool) -> f64 {
        match (self.is_windowed(), stats_on) {
            (false, _) => 1.0,
            (true, true) => 0.0,
            (true, false) => self.length_ns() / self.off_ns,
        }
    }
}
