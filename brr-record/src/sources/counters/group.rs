//! Counters of one CPU that are read together.
//!
//! Reading a counter interrupts its CPU. The kernel reads a group with one interrupt, and so at one
//! moment, but a group counts only while the PMU has room for all of it.

use std::io;

use perf_event::{Builder, Counter, ReadFormat};

/// A count, the nanoseconds enabled and the nanoseconds running.
pub type Reading = [u64; 3];

pub struct Group {
    pub cpu: u32,
    /// The type of event that may join, or `None` if none may.
    kind: Option<u32>,
    /// The first one leads.
    members: Vec<Member>,
}

struct Member {
    event: usize,
    counter: Counter,
    last: Reading,
}

/// A pinned event would pin those that join it.
fn kind(builder: &Builder) -> Option<u32> {
    (builder.attrs().pinned() == 0).then_some(builder.attrs().type_)
}

impl Group {
    /// A group of one, disabled. `event` is the caller's number for the event.
    pub fn open(event: usize, cpu: u32, mut builder: Builder) -> io::Result<Self> {
        let times = ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
        let counter = builder.read_format(times | ReadFormat::GROUP | ReadFormat::ID).build()?;
        let members = vec![Member { event, counter, last: [0; 3] }];
        Ok(Self { cpu, kind: kind(&builder), members })
    }

    /// Returns whether it joined. Some kernels refuse a group that could never fit on the PMU, and on
    /// others it is [crowded out](Self::is_crowded_out) from the start.
    pub fn add(&mut self, event: usize, builder: &Builder) -> bool {
        if self.kind.is_none() || self.kind != kind(builder) {
            return false;
        }
        let joined = builder.clone().enabled(true).build_with_group(&mut self.members[0].counter);
        joined.map(|counter| self.members.push(Member { event, counter, last: [0; 3] })).is_ok()
    }

    pub fn events(&self) -> impl Iterator<Item = usize> {
        self.members.iter().map(|member| member.event)
    }

    pub fn leader(&self) -> usize {
        self.members[0].event
    }

    pub fn enable(&mut self) -> io::Result<()> {
        self.members[0].counter.enable()
    }

    /// Whether it has several events, and has had to wait for the PMU.
    pub fn is_crowded_out(&self) -> bool {
        let [_, enabled_ns, running_ns] = self.members[0].last;
        self.members.len() > 1 && running_ns < enabled_ns
    }

    /// Gives each event with what has been added since the last reading.
    pub fn read(&mut self, mut each: impl FnMut(usize, Reading)) -> io::Result<()> {
        let all = self.members[0].counter.read_group()?;
        let times = [all.time_enabled(), all.time_running()];
        let [enabled_ns, running_ns] = times.map(|time| time.unwrap_or_default().as_nanos() as u64);
        for Member { event, counter, last } in &mut self.members {
            let now = match all.get(counter) {
                Some(entry) => [entry.value(), enabled_ns, running_ns],
                // The kernel breaks a group up when its CPU goes offline.
                None => {
                    let own = counter.read_count_and_time()?;
                    [own.count, own.time_enabled, own.time_running]
                }
            };
            each(*event, std::array::from_fn(|part| now[part].saturating_sub(last[part])));
            *last = now;
        }
        Ok(())
    }
}

/// The leader is closed last. After a CPU has gone offline, some kernels leave the other members pointing
/// at it, and would read it after it is freed.
impl Drop for Group {
    fn drop(&mut self) {
        while self.members.pop().is_some() {}
    }
}
