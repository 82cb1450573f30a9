//! When the maps are read: at each interval's end, and in between for a busy ring or a new map.

use std::time::Duration;

use anyhow::Result;

use super::allowance::Allowance;
use super::directory::Directory;
use super::iterator::{MapIterator, Pass, Reading};
use super::occupancy::Occupancy;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::clock::{self, MILLISECOND};
use crate::kernel::kallsyms;
use crate::sources::Sink;

/// How often a busy ring buffer is looked at.
const GLANCE: Duration = Duration::from_millis(100);
/// Samples wait in their rings while we read, so a longer pass is done in slices of this much.
const SLICE_NS: i64 = 10 * MILLISECOND;
/// The most that the last pass may delay the recorder's exit.
const LAST_PASS_NS: i64 = 100 * MILLISECOND;

pub struct Survey {
    iterator: MapIterator,
    allowance: Allowance,
    /// A pass that was too long for one interval's end, and becomes the rows of the next.
    long_pass: Option<Pass>,
    /// When the latest pass began, and what it cost.
    read_ns: i64,
    cost_ns: i64,
    occupancy: Occupancy,
    directory: Directory,
    /// The directory had every map at this time.
    complete_ns: i64,
    /// Whether a map has been made since.
    is_outdated: bool,
    pub stopped: bool,
}

impl Survey {
    pub fn new() -> Result<Self> {
        Ok(Self {
            iterator: MapIterator::load(kallsyms::addresses_visible()?)?,
            allowance: Allowance::default(),
            long_pass: None,
            read_ns: 0,
            cost_ns: 0,
            occupancy: Occupancy::new(libbpf_rs::num_possible_cpus()? as u64),
            directory: Directory::default(),
            complete_ns: 0,
            is_outdated: false,
            stopped: false,
        })
    }

    /// The first pass is not paid for, so that even the largest host has rows for an interval.
    pub fn start(&mut self) -> Result<()> {
        let pass = self.pass(i64::MAX)?;
        let readings = self.learn_from(&pass);
        self.occupancy.start(&readings, pass.began_ns);
        Ok(())
    }

    /// The directory for a sample of this time, unless a map that it lacks may have taken the
    /// place of one that it has. Samples come in batches, and each batch costs one system call.
    pub fn directory_at(&mut self, time_ns: i64) -> Option<&Directory> {
        if time_ns > self.complete_ns && !self.is_outdated {
            let now_ns = clock::now_ns();
            if bpf::ids_after(Kind::Map, self.directory.highest_id).is_ok_and(|new| new.is_empty())
            {
                self.complete_ns = now_ns;
            } else {
                self.is_outdated = true;
                // The pass at the interval's end reports an error that lasts.
                let _ = self.glance();
            }
        }
        (time_ns <= self.complete_ns).then_some(&self.directory)
    }

    pub fn poll_period(&self) -> Option<Duration> {
        if self.long_pass.as_ref().is_some_and(|pass| !pass.is_done) {
            return Some(Duration::ZERO);
        }
        (self.occupancy.has_busy_ring && self.may_glance()).then_some(GLANCE)
    }

    pub fn poll(&mut self) -> Result<()> {
        if let Some(pass) = &mut self.long_pass {
            return pass.advance(SLICE_NS);
        }
        let is_due = clock::now_ns() - self.read_ns >= clock::nanoseconds(GLANCE) * 3 / 4;
        if self.occupancy.has_busy_ring && is_due { self.glance() } else { Ok(()) }
    }

    pub fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        let pass = match self.long_pass.take() {
            _ if self.stopped && self.cost_ns < LAST_PASS_NS => self.pass(LAST_PASS_NS)?,
            Some(pass) => pass,
            None if self.allowance.covers_interval(clock::now_ns()) => self.pass(SLICE_NS)?,
            None => return Ok(()),
        };
        if pass.is_done {
            self.allowance.spend(pass.cost_ns, pass.began_ns);
            let readings = self.learn_from(&pass);
            self.occupancy.add_rows(&readings, sink.interval_id, pass.began_ns, sink.rows.of());
        } else {
            self.long_pass = Some(pass);
        }
        Ok(())
    }

    fn may_glance(&self) -> bool {
        self.long_pass.is_none()
            && self.cost_ns < SLICE_NS
            && self.allowance.covers_extra(clock::now_ns())
    }

    /// A pass between two intervals' ends, if one is affordable.
    fn glance(&mut self) -> Result<()> {
        if self.may_glance() {
            let pass = self.pass(SLICE_NS)?;
            self.allowance.spend(pass.cost_ns, pass.began_ns);
            self.cost_ns = pass.cost_ns;
            if pass.is_done {
                let readings = self.learn_from(&pass);
                self.occupancy.glance(&readings);
            }
        }
        Ok(())
    }

    /// A new pass, advanced by at most so much CPU time.
    fn pass(&self, most_ns: i64) -> Result<Pass> {
        let mut pass = self.iterator.begin()?;
        pass.advance(most_ns)?;
        Ok(pass)
    }

    fn learn_from(&mut self, pass: &Pass) -> Vec<Reading> {
        let readings = pass.readings();
        self.directory.update(&readings, pass.began_ns);
        (self.read_ns, self.cost_ns) = (pass.began_ns, pass.cost_ns);
        (self.complete_ns, self.is_outdated) = (self.complete_ns.max(pass.began_ns), false);
        readings
    }
}
