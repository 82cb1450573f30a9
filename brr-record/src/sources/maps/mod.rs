//! The inside of the host's maps: how full they are.

mod allowance;
pub mod iterator;
mod occupancy;

use std::time::Duration;

use anyhow::Result;

use self::allowance::Allowance;
use self::iterator::{MapIterator, Pass};
use self::occupancy::Occupancy;
use super::{Missing, Sink, Source};
use crate::kernel::clock::{self, MILLISECOND};
use crate::kernel::kallsyms;

/// How often a busy ring buffer is looked at.
const GLANCE: Duration = Duration::from_millis(100);
/// Samples wait in their rings while we read, so a longer pass is done in slices of this much.
const SLICE_NS: i64 = 10 * MILLISECOND;
/// The most that the last pass may delay the recorder's exit.
const LAST_PASS_NS: i64 = 100 * MILLISECOND;

pub struct Maps {
    iterator: MapIterator,
    allowance: Allowance,
    /// A pass that was too long for one interval's end, and becomes the rows of the next.
    long_pass: Option<Pass>,
    /// When the latest pass began, and what it cost.
    read_ns: i64,
    cost_ns: i64,
    occupancy: Occupancy,
    stopped: bool,
}

/// `None` where the kernel refuses the iterator.
pub fn arm(missing: &mut Missing) -> Option<Box<dyn Source>> {
    let explain = |error| {
        let reason = format!(
            "How full the maps are is unknown, because the kernel refused the BPF iterator that \
             reads them. It needs the kernel's BTF and no lockdown: {error:#}."
        );
        missing.add("map occupancy", reason);
    };
    Some(Box::new(Maps::new().map_err(explain).ok()?))
}

impl Maps {
    fn new() -> Result<Self> {
        Ok(Self {
            iterator: MapIterator::load(kallsyms::addresses_visible()?)?,
            allowance: Allowance::default(),
            long_pass: None,
            read_ns: 0,
            cost_ns: 0,
            occupancy: Occupancy::new(libbpf_rs::num_possible_cpus()? as u64),
            stopped: false,
        })
    }

    /// A new pass, advanced by at most so much CPU time.
    fn pass(&self, most_ns: i64) -> Result<Pass> {
        let mut pass = self.iterator.begin()?;
        pass.advance(most_ns)?;
        Ok(pass)
    }

    fn pay_for(&mut self, pass: &Pass) {
        (self.read_ns, self.cost_ns) = (pass.began_ns, pass.cost_ns);
        self.allowance.spend(pass.cost_ns, pass.began_ns);
    }

    /// Whether a pass between two intervals' ends is affordable.
    fn may_glance(&self) -> bool {
        self.long_pass.is_none()
            && self.cost_ns < SLICE_NS
            && self.allowance.covers_extra(clock::now_ns())
    }
}

impl Source for Maps {
    fn start(&mut self) -> Result<()> {
        let pass = self.pass(i64::MAX)?;
        (self.read_ns, self.cost_ns) = (pass.began_ns, pass.cost_ns);
        self.occupancy.start(&pass.readings(), pass.began_ns);
        Ok(())
    }

    fn poll_period(&self) -> Option<Duration> {
        if self.long_pass.as_ref().is_some_and(|pass| !pass.is_done) {
            return Some(Duration::ZERO);
        }
        (self.occupancy.has_busy_ring && self.may_glance()).then_some(GLANCE)
    }

    fn poll(&mut self, _sink: &mut Sink) -> Result<()> {
        if let Some(pass) = &mut self.long_pass {
            return pass.advance(SLICE_NS);
        }
        let is_due = |period| clock::now_ns() - self.read_ns >= clock::nanoseconds(period) * 3 / 4;
        if self.poll_period().is_some_and(is_due) {
            let pass = self.pass(SLICE_NS)?;
            self.pay_for(&pass);
            self.occupancy.glance(&pass.readings());
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.stopped = true;
        Ok(())
    }

    fn close_interval(&mut self, sink: &mut Sink) -> Result<()> {
        let pass = match self.long_pass.take() {
            _ if self.stopped && self.cost_ns < LAST_PASS_NS => self.pass(LAST_PASS_NS)?,
            Some(pass) => pass,
            None if self.allowance.covers_interval(clock::now_ns()) => self.pass(SLICE_NS)?,
            None => return Ok(()),
        };
        if pass.is_done {
            self.pay_for(&pass);
            let rows = sink.rows.of();
            self.occupancy.add_rows(&pass.readings(), sink.interval_id, pass.began_ns, rows);
        } else {
            self.long_pass = Some(pass);
        }
        Ok(())
    }
}
