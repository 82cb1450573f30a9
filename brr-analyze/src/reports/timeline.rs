//! Each program's CPU time, step by step.

use std::collections::HashMap;

use anyhow::Result;

use super::Report;
use super::overview::Extent;
use crate::sql::Rows;
use crate::sql::Session;

pub struct Timeline {
    /// The rows of `timeline --by total`.
    pub steps: Rows,
    /// By `prog_id`, the `cpu_pct` in each step.
    pub programs: HashMap<i64, Vec<f64>>,
}

impl Timeline {
    /// Steps are whole seconds, and there are at most `most` of them.
    pub fn new(session: &Session, extent: Extent, most: i64) -> Result<Self> {
        const SECOND: i64 = 1_000_000_000;
        // The range need not start at the edge of a step, which takes one more.
        let length_ns = extent.to_ns.saturating_sub(extent.from_ns);
        let step_ns = (length_ns / (most - 1) / SECOND + 1) * SECOND;
        let report = Report::named("timeline")?.with("step", step_ns);
        let steps = report.clone().with("by", "total").rows(session)?;
        let mut programs = HashMap::new();
        for row in report.rows(session)?.iter() {
            let step = steps.iter().position(|step| step.get("time_ns") == row.get("time_ns"));
            if let Some((id, step)) = row.get("prog_id").as_i64().zip(step) {
                programs.entry(id).or_insert_with(|| vec![0.0; steps.values.len()])[step] =
                    row.number("cpu_pct");
            }
        }
        Ok(Self { steps, programs })
    }
}
