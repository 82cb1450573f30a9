//! Counts the runs in loops of `BPF_PROG_TEST_RUN`, from the kernel's tracepoint at the end of each.
//!
//! Such a loop does little but run its program, so statistics can slow it several times over, and no
//! estimate from their windows is close. The probe is loaded only once samples show a loop.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use brr_bpf::test_runs::ended_loop as Loop;
use brr_format::tables::TestRun;
use libbpf_rs::{Link, MapCore, Object, RingBuffer, RingBufferBuilder};
use rustc_hash::FxHashMap;

use crate::kernel::clock;
use crate::kernel::object::{self, Plain};
use crate::sources::Sink;

/// The ring fills within this time where loops are so short that the probe would slow them.
pub const POLL_NS: i64 = 50 * clock::MILLISECOND;
/// The kernel's header of each record in the ring.
const HEADER_BYTES: usize = 8;

// SAFETY: it is a struct of integers, and the skeleton makes padding a field.
unsafe impl Plain for Loop {}

/// By program, the times of its first and last sample within a loop in this interval.
pub type Sightings = FxHashMap<u32, (i64, i64)>;

#[derive(Default)]
pub struct TestRuns {
    state: State,
    /// By program, and by whether their loops began before this interval.
    rows: BTreeMap<(u32, bool), TestRun>,
    /// Those from while the probe was being loaded.
    early: Sightings,
}

#[derive(Default)]
enum State {
    #[default]
    Unneeded,
    Loading(JoinHandle<Result<Probe>>),
    Counting(Probe),
    /// The kernel refused the probe, or it could not keep up.
    Over,
}

struct Probe {
    ring: RingBuffer<'static>,
    loops: Receiver<Loop>,
    /// With so many unread, the ring may have turned one away.
    most_loops: usize,
    attached_ns: i64,
    _held: (Link, Object),
}

impl Probe {
    fn load() -> Result<Self> {
        let loaded = object::load(object::open(brr_bpf::TEST_RUNS)?)?;
        let map = loaded.maps().find(|map| map.name() == "brr_loops").context("no ring")?;
        let ((outbox, loops), mut builder) = (mpsc::channel(), RingBufferBuilder::new());
        builder.add(&map, move |bytes| outbox.send(Loop::from_bytes(bytes)).map_or(-1, |()| 0))?;
        let ring = builder.build()?;
        let most_loops = map.max_entries() as usize / (HEADER_BYTES + size_of::<Loop>()) - 1;
        let program = object::program(&loaded, "brr_test_runs")?;
        let link = object::logged(|| program.attach())?;
        Ok(Self { ring, loops, most_loops, attached_ns: clock::now_ns(), _held: (link, loaded) })
    }

    /// The loops that ended since the last time, or an error if that may not be all.
    fn take(&self) -> Result<Vec<Loop>> {
        let count = self.ring.consume_raw_n(self.most_loops);
        ensure!((0..self.most_loops as i32).contains(&count), "the ring was full");
        let loops = Vec::from_iter(self.loops.try_iter());
        ensure!(loops.iter().all(|ended| ended.prog_id != 0), "a call could not be read");
        Ok(loops)
    }
}

impl TestRuns {
    /// Begins counting, unless that was tried before.
    pub fn begin(&mut self) {
        if let State::Unneeded = self.state {
            let loader = thread::Builder::new().name("brr-test-runs".into()).spawn(Probe::load);
            self.state = loader.map_or(State::Over, State::Loading);
        }
    }

    pub fn wants_polling(&self) -> bool {
        matches!(self.state, State::Loading(_) | State::Counting(_))
    }

    pub fn poll(&mut self, interval_start_ns: i64, sightings: &Sightings) {
        self.state = match std::mem::take(&mut self.state) {
            State::Loading(loader) => {
                for (&prog_id, &seen) in sightings {
                    self.early.entry(prog_id).or_insert(seen).1 = seen.1;
                }
                match loader.is_finished() {
                    true => {
                        loader.join().ok().and_then(Result::ok).map_or(State::Over, State::Counting)
                    }
                    false => State::Loading(loader),
                }
            }
            state => state,
        };
        let State::Counting(probe) = &self.state else { return };
        let Ok(loops) = probe.take() else {
            *self = Self { state: State::Over, ..Self::default() };
            return;
        };
        for Loop { end_ns, duration_ns, prog_id, runs } in loops {
            let (start_ns, end_ns) = (end_ns.saturating_sub(duration_ns) as i64, end_ns as i64);
            let (first_ns, last_ns) = self.early.remove(&prog_id).unwrap_or_default();
            let row = self.rows.entry((prog_id, start_ns < interval_start_ns)).or_insert(TestRun {
                prog_id: prog_id.into(),
                start_ns,
                missed_before_ns: (last_ns.min(start_ns).min(probe.attached_ns) - first_ns).max(0),
                ..TestRun::default()
            });
            (row.start_ns, row.end_ns) = (row.start_ns.min(start_ns), row.end_ns.max(end_ns));
            row.runs += i64::from(runs);
        }
    }

    pub fn close_interval(&mut self, sightings: &Sightings, sink: &mut Sink) {
        let rows = std::mem::take(&mut self.rows).into_iter().map(|((prog_id, _), row)| {
            let seen_ns = sightings.get(&prog_id).map_or(0, |seen| seen.1);
            let seen_after_ns = (seen_ns - row.end_ns).max(0);
            TestRun { interval_id: sink.interval_id, seen_after_ns, ..row }
        });
        sink.rows.of().extend(rows);
    }
}
