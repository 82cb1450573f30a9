//! The reports as the terminal UI and the HTML page both show them.

use anyhow::Result;

use super::Report;
use crate::sql::{Column, Row, Rows, Session, Value};

/// A report's rows, and its warnings and notes.
pub fn report(session: &Session, name: &str) -> Result<(Rows, Vec<String>)> {
    let report = Report::named(name)?;
    Ok((report.rows(session)?, [report.warnings(session)?, report.notes(session)?].concat()))
}

/// The time that a session's selection leaves, in nanoseconds from the start of its recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub from_ns: i64,
    pub to_ns: i64,
    /// Less than the difference where a damaged recording has gaps.
    pub duration_ns: i64,
}

impl Extent {
    pub fn of(session: &Session) -> Self {
        let (time, start_ns) = (&session.model().time, session.recording().manifest().start_ns);
        let [from_ns, to_ns] = [time.from_ns, time.to_ns].map(|ns| ns.saturating_sub(start_ns));
        Self { from_ns, to_ns, duration_ns: time.duration_ns }
    }
}

/// The report `top`, with the column `runs_per_second`.
pub fn programs(session: &Session, extent: Extent) -> Result<(Rows, Vec<String>)> {
    let (mut rows, notes) = report(session, "top")?;
    let rate = |row: Row| Some(row.get("runs").as_f64()? * 1e9 / extent.duration_ns as f64);
    let rates: Vec<_> = rows.iter().map(|row| Value::from(rate(row))).collect();
    rows.columns.push(Column::named("runs_per_second"));
    rows.values.iter_mut().zip(rates).for_each(|(row, rate)| row.push(rate));
    Ok((rows, notes))
}
