//! Latency and counter deltas between a begin and an end.

use anyhow::Result;

use super::{Missing, Scope, Source};
use crate::events::Event;

#[derive(clap::Args)]
#[group(id = "spans")]
pub struct Args {}

impl Args {
    /// Whether any span was asked for.
    pub fn any(&self) -> bool {
        false
    }
}

/// `events` are those of `--count`.
pub fn arm(
    _args: &Args,
    _events: &[Event],
    _scope: &Scope,
    _missing: &mut Missing,
) -> Result<Vec<Box<dyn Source>>> {
    Ok(Vec::new())
}

/// For `brr-record check`: each feature of spans, with what is wrong and how to fix it.
pub fn check() -> Vec<(&'static str, Result<String>)> {
    Vec::new()
}
