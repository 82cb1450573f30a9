//! Counts the runs in loops of `BPF_PROG_TEST_RUN`, from the kernel's tracepoint at the end of each.
//!
//! Such a loop does little but run its program, so statistics can slow it several times over, and no
//! estimate from their windows is close. The probe is loaded only once samples show a loop.

use std::os::unix::fs::MetadataExt;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use brr_bpf::test_runs::ended_loop;
use libbpf_rs::{Link, MapCore, Object, RingBuffer, RingBufferBuilder};

use super::loops::{Loop, Loops, Sighting};
use crate::kernel::clock;
use crate::kernel::object::{self, Plain};
use crate::sources::Sink;
use crate::sources::spans::support;

/// The ring fills within this time where loops are so short that the probe would slow them.
pub const POLL_NS: i64 = 50 * clock::MILLISECOND;
/// The kernel's header of each record in the ring.
const HEADER_BYTES: usize = 8;

// SAFETY: it is a struct of integers, and the skeleton makes padding a field.
unsafe impl Plain for ended_loop {}

pub struct TestRuns {
    state: State,
    loops: Loops,
}

enum State {
    Unneeded,
    Loading(JoinHandle<Result<Probe>>),
    Counting(Probe),
    /// It is not wanted, the kernel refused the probe, or that could not keep up.
    Over,
}

struct Probe {
    ring: RingBuffer<'static>,
    ended: Receiver<ended_loop>,
    /// With so many unread, the ring may have turned one away.
    most_loops: usize,
    _held: (Link, Object),
}

impl Probe {
    fn load() -> Result<Self> {
        let mut open = object::open(brr_bpf::TEST_RUNS)?;
        if let Some(inode) = support::pid_namespace() {
            let device = std::fs::metadata("/proc/self/ns/pid")?.dev();
            let mut constants = open.maps_mut().find(|map| map.name() == "brr.rodata");
            let constants = constants.as_mut().context("no constants")?;
            constants.set_initial_value(bytemuck::cast_slice(&[device, inode]))?;
        }
        let loaded = object::load(open)?;
        let map = loaded.maps().find(|map| map.name() == "brr_loops").context("no ring")?;
        let ((outbox, ended), mut builder) = (mpsc::channel(), RingBufferBuilder::new());
        let pass_on = move |bytes: &[u8]| outbox.send(Plain::from_bytes(bytes)).map_or(-1, |()| 0);
        builder.add(&map, pass_on)?;
        let ring = builder.build()?;
        let most_loops = map.max_entries() as usize / (HEADER_BYTES + size_of::<ended_loop>()) - 1;
        let program = object::program(&loaded, "brr_test_runs")?;
        let link = object::logged(|| program.attach())?;
        Ok(Self { ring, ended, most_loops, _held: (link, loaded) })
    }

    /// The loops that ended since the last time, or an error if that may not be all.
    fn take(&self) -> Result<impl Iterator<Item = Loop>> {
        let count = self.ring.consume_raw_n(self.most_loops);
        ensure!((0..self.most_loops as i32).contains(&count), "the ring was full");
        // Our main thread's loops only gauge what statistics cost.
        let unwanted = [0, std::process::id()];
        let known =
            self.ended.try_iter().filter(move |it| !unwanted.contains(&it.tid) && it.prog_id != 0);
        Ok(known.map(|ended_loop { end_ns, tid, prog_id, runs, run_ns }| Loop {
            end_ns: end_ns as i64,
            tid,
            prog_id,
            runs: runs.into(),
            run_ns: run_ns.into(),
        }))
    }
}

impl TestRuns {
    pub fn new(is_wanted: bool) -> Self {
        Self {
            state: if is_wanted { State::Unneeded } else { State::Over },
            loops: Loops::default(),
        }
    }

    /// Begins counting if a loop was sampled lately, unless that was tried before.
    pub fn begin(&mut self) {
        if matches!(self.state, State::Unneeded) && !self.loops.is_empty() {
            let loader = thread::Builder::new().name("brr-test-runs".into()).spawn(Probe::load);
            self.state = loader.map_or(State::Over, State::Loading);
        }
    }

    pub fn wants_polling(&self) -> bool {
        matches!(self.state, State::Loading(_) | State::Counting(_))
    }

    /// `sightings` are all up to `until_ns`.
    pub fn poll(&mut self, sightings: Vec<Sighting>, until_ns: i64) {
        self.state = match std::mem::replace(&mut self.state, State::Over) {
            State::Loading(loader) if loader.is_finished() => {
                loader.join().ok().and_then(Result::ok).map_or(State::Over, State::Counting)
            }
            state => state,
        };
        if let State::Counting(probe) = &self.state
            && probe.take().map(|ended| self.loops.extend(ended)).is_err()
        {
            self.state = State::Over;
        }
        match self.state {
            State::Over => self.loops = Loops::default(),
            _ => self.loops.advance(sightings, until_ns),
        }
    }

    pub fn close_interval(&mut self, end_ns: i64, sink: &mut Sink) {
        let rows = self.loops.close_interval(sink.interval_id, end_ns);
        if self.wants_polling() {
            sink.rows.of().extend(rows);
        }
    }
}
