//! Busy time and counter deltas, per interval and CPU.

use anyhow::Result;

use super::{Missing, Scope, Source};
use crate::events::Event;

#[derive(clap::Args)]
#[group(id = "counters")]
pub struct Args {}

impl Args {
    /// The events of `--count`.
    pub fn events(&self) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }
}

/// `for_spans` says that spans count `events` too, and so need the PMU's counters.
pub fn arm(
    _events: &[Event],
    _for_spans: bool,
    _scope: &Scope,
    _missing: &mut Missing,
) -> Result<Vec<Box<dyn Source>>> {
    Ok(Vec::new())
}
