//! The report `occupancy` as the terminal UI and the HTML page both show it.

use std::collections::HashMap;

use anyhow::Result;

use crate::reports::Report;
use crate::reports::overview::{self, Extent};
use crate::sql::{Column, Row, Rows, Session};

const STEPS: i64 = 16;
const SECOND: i64 = 1_000_000_000;
/// From empty to full. A step without a reading is blank.
const HEIGHTS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];

#[rustfmt::skip]
pub const COLUMNS: &[&str] = &[
    "map", "type", "entries", "full_pct", "peak_full_pct", "trend", "entries_change", "bytes",
    "bytes_per_s", "wakeup_pct", "max_entries", "map_id",
];

/// The report, with the column `trend`: how full each map that changed was, step by step.
pub fn report(session: &Session, extent: Extent) -> Result<(Rows, Vec<String>)> {
    let (mut rows, notes) = overview::report(session, "occupancy")?;
    let step_ns = (extent.to_ns.saturating_sub(extent.from_ns) / STEPS / SECOND + 1) * SECOND;
    let timeline = Report::named("timeline")?.with("by", "map").with("step", step_ns);
    let mut trends = HashMap::<_, Vec<char>>::new();
    for row in timeline.rows(session)?.iter() {
        let full = row.get("full_pct").as_f64().or(row.get("peak_full_pct").as_f64());
        let Some(full) = full else { continue };
        let since_ns = row.number("elapsed_ns") - extent.from_ns as f64;
        let step = ((since_ns / step_ns as f64).round() as usize).min(STEPS as usize);
        let trend = trends.entry(row.get("map_id").as_i64()).or_default();
        trend.resize(trend.len().max(step), ' ');
        trend.push(HEIGHTS[((full * 6.0 / 100.0).round() as usize).min(6)]);
    }
    let trend = |row: Row| trends.get(&row.get("map_id").as_i64()).map(String::from_iter);
    let trends: Vec<_> = rows.iter().map(trend).collect();
    rows.columns.push(Column::named("trend"));
    rows.values.iter_mut().zip(trends).for_each(|(row, trend)| row.push(trend.into()));
    Ok((rows, notes))
}
