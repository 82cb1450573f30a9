//! The kernel's run counts and times, read at the two ends of the time that we have them on.

use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use brr_format::tables::ProgramStats;
use rustc_hash::FxHashMap;

use super::Sink;
use super::programs::Programs;
use crate::kernel::{bpf, clock};

/// Runs, nanoseconds and recursion misses.
type Totals = [u64; 3];

#[derive(Default)]
pub struct Stats {
    /// Statistics stay on for as long as this is open, so they cannot outlive us.
    enabled: Option<OwnedFd>,
    /// The kernel's totals may predate us. A program that has no entry was loaded since.
    baseline: FxHashMap<u32, Totals>,
    baseline_ns: i64,
    enabled_ns: i64,
}

/// What was measured between two readings.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub duration_ns: i64,
    /// Of all programs, selected or not: they all pay for it.
    pub runs: u64,
}

fn read(programs: &Programs) -> impl Iterator<Item = (u32, bool, Totals)> {
    programs.loaded().filter_map(|(id, selected)| {
        let (_, info) = bpf::program(id).ok()?;
        Some((id, selected, [info.run_cnt, info.run_time_ns, info.recursion_misses]))
    })
}

impl Stats {
    pub fn is_on(&self) -> bool {
        self.enabled.is_some()
    }

    pub fn is_on_since(&self, time_ns: i64) -> bool {
        self.is_on() && self.enabled_ns <= time_ns
    }

    pub fn switch_on(&mut self) -> Result<()> {
        if self.enabled.is_none() {
            self.enabled =
                Some(bpf::enable_stats().context("cannot switch run-time statistics on")?);
            self.enabled_ns = clock::now_ns();
        }
        Ok(())
    }

    pub fn switch_off(&mut self) {
        self.enabled = None;
    }

    /// Counts from now on.
    pub fn take_baseline(&mut self, programs: &Programs) {
        self.baseline_ns = clock::now_ns();
        self.baseline = read(programs).map(|(id, _, totals)| (id, totals)).collect();
    }

    /// Adds what was counted since the baseline to `sink`, if given, and takes a new baseline.
    pub fn measure(&mut self, programs: &Programs, mut sink: Option<&mut Sink>) -> Measured {
        let (before, since_ns) = (std::mem::take(&mut self.baseline), self.baseline_ns);
        self.baseline_ns = clock::now_ns();
        let mut measured = Measured { duration_ns: self.baseline_ns - since_ns, runs: 0 };
        for (id, selected, totals) in read(programs) {
            self.baseline.insert(id, totals);
            let before = before.get(&id).copied().unwrap_or_default();
            let [runs, run_ns, recursion_misses] =
                [0, 1, 2].map(|i| totals[i].saturating_sub(before[i]) as i64);
            measured.runs += runs as u64;
            if let Some(sink) = sink.as_mut().filter(|_| selected) {
                let interval_id = sink.interval_id;
                sink.rows.push(ProgramStats {
                    interval_id,
                    prog_id: id.into(),
                    runs,
                    run_ns,
                    recursion_misses,
                });
            }
        }
        // A program that is loaded but could not be read this time must not start again from 0.
        let unread = programs.loaded().filter_map(|(id, _)| Some((id, *before.get(&id)?)));
        for (id, totals) in unread {
            self.baseline.entry(id).or_insert(totals);
        }
        measured
    }
}
