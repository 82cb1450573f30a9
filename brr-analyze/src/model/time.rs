//! The time analyzed, how often each of its intervals was sampled, and in which run statistics were on.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Adjustment, Interval};

use super::Selection;

/// With statistics on for more of an interval than this, the rest has too few samples to stand for
/// the whole.
const MOST_WINDOWED: f64 = 0.9;
/// The time between two samples of a CPU, where the recording gives no rate.
const USUAL_TICK_NS: f64 = 1e6;

pub struct Time {
    /// The ids of the intervals that `--from` and `--to` leave.
    pub window: Option<RangeInclusive<i64>>,
    pub intervals: BTreeMap<i64, Period>,
    pub from_ns: i64,
    pub to_ns: i64,
    /// Less than the difference where a damaged recording has gaps.
    pub duration_ns: i64,
    /// The intervals' `tick_ns`, averaged over their time.
    pub tick_ns: f64,
}

/// One interval.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub start_ns: i64,
    pub end_ns: i64,
    /// For how long statistics were on, and off.
    pub on_ns: f64,
    pub off_ns: f64,
    /// The time between two samples of a CPU.
    pub tick_ns: f64,
}

/// Gives the time between two samples of a CPU, at any time. The budget may have changed `first_hz`.
fn ticks(recording: &Recording, first_hz: Option<u64>) -> Result<impl Fn(i64) -> f64> {
    let change = |row: Adjustment| Some((row.time_ns, row.value.parse::<u64>().ok()?));
    let rows = recording.rows::<Adjustment>()?.into_iter();
    let changes =
        BTreeMap::from_iter(rows.filter(|row| row.setting == "frequency").filter_map(change));
    Ok(move |time_ns| {
        let changed = changes.range(..=time_ns).next_back().map(|(_, &hz)| hz);
        let hz = first_hz.map(|first_hz| changed.unwrap_or(first_hz)).filter(|&hz| hz > 0);
        hz.map_or(USUAL_TICK_NS, |hz| 1e9 / hz as f64)
    })
}

impl Time {
    /// `first_hz` is the manifest's rate of the event that measures time.
    pub fn new(
        recording: &Recording,
        selection: &Selection,
        first_hz: Option<u64>,
    ) -> Result<Self> {
        let tick_at = ticks(recording, first_hz)?;
        let (manifest, window) = (recording.manifest(), selection.window(recording)?);
        let mut rows: Vec<Interval> = recording.rows()?;
        rows.retain(|row| window.as_ref().is_none_or(|ids| ids.contains(&row.interval_id)));
        let length = |row: &Interval| row.end_ns.saturating_sub(row.start_ns).max(0);
        let period = |row: &Interval| {
            let is_whole = manifest.options.stats == "always" && row.stats_ns > 0;
            let on_ns = if is_whole { length(row) } else { row.stats_ns.clamp(0, length(row)) };
            let (on_ns, off_ns) = (on_ns as f64, (length(row) - on_ns) as f64);
            let (start_ns, end_ns, tick_ns) = (row.start_ns, row.end_ns, tick_at(row.start_ns));
            (row.interval_id, Period { start_ns, end_ns, on_ns, off_ns, tick_ns })
        };
        let duration_ns = rows.iter().map(length).fold(0, i64::saturating_add);
        let tick_part =
            |row: &Interval| tick_at(row.start_ns) * length(row) as f64 / duration_ns as f64;
        Ok(Self {
            window,
            intervals: rows.iter().map(period).collect(),
            from_ns: rows.iter().map(|row| row.start_ns).min().unwrap_or(manifest.start_ns),
            to_ns: rows.iter().map(|row| row.end_ns).max().unwrap_or(manifest.start_ns),
            duration_ns,
            tick_ns: match duration_ns {
                0 => tick_at(manifest.start_ns),
                _ => rows.iter().map(tick_part).sum(),
            },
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
