//! The names and cgroups of the threads that rows mention. Reading `/proc` can wait for any of the
//! kernel's locks, so a thread of its own does it.

mod registry;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};

use anyhow::{Context, Result};
use brr_format::Rows;
use brr_format::tables::Thread;
use rustc_hash::{FxHashMap, FxHashSet};

use self::registry::Registry;
use super::Sink;
use crate::kernel::clock;
use crate::kernel::ring::{self, Ring};
use crate::kernel::waiter::Waiter;

const MOST_RING_BYTES: usize = 32 << 10;
/// Waking the thread costs as much as a few hundred samples, so it hears of the same threads again
/// only after this long.
const REMINDER_NS: i64 = 250 * clock::MILLISECOND;

#[derive(Clone, Default)]
struct Mention {
    threads: FxHashSet<(u32, u32)>,
    cgroups: FxHashMap<u32, u64>,
}

enum Request {
    Cover(Vec<Ring>),
    Mention(Mention),
    CloseInterval { start_ns: i64 },
    NewFile,
    Stop,
}

pub struct Threads {
    requests: Sender<Request>,
    waiter: Arc<Waiter>,
    /// One answer comes for each interval.
    answers: Receiver<Vec<Thread>>,
    unanswered: usize,
    /// What it last heard of, and when.
    told: Mention,
    told_ns: i64,
}

impl Threads {
    pub fn start() -> Result<Self> {
        let ((requests, inbox), (outbox, answers)) = (mpsc::channel(), mpsc::channel());
        let waiter = Arc::new(Waiter::new()?);
        let theirs = waiter.clone();
        let work = move || serve(&inbox, &outbox, &theirs);
        std::thread::Builder::new().name("brr-names".into()).spawn(work)?;
        Ok(Self { requests, waiter, answers, unanswered: 0, told: Mention::default(), told_ns: 0 })
    }

    pub fn cover(&mut self, cpus: &[u32]) -> Result<()> {
        let bytes = ring::side_band_bytes(cpus.len()).min(MOST_RING_BYTES);
        let open = |&cpu: &u32| {
            let ring = Ring::side_band(cpu, bytes, |event| _ = event.comm(true).task(true));
            let ring =
                ring.with_context(|| format!("cannot watch for new threads on CPU {cpu}"))?;
            self.waiter.watch(ring.fd())?;
            Ok(ring)
        };
        self.send(Request::Cover(cpus.iter().map(open).collect::<Result<_>>()?));
        Ok(())
    }

    /// Has the threads that were mentioned so far looked up, and adds the rows that are ready.
    pub fn poll(&mut self, sink: &mut Sink) {
        let is_old = sink.threads.is_subset(&self.told.threads)
            && sink.cgroups.iter().all(|(tid, id)| self.told.cgroups.get(tid) == Some(id));
        if !is_old || clock::now_ns() - self.told_ns >= REMINDER_NS {
            self.mention(sink);
        }
        self.add_rows(&mut sink.rows);
    }

    fn mention(&mut self, sink: &mut Sink) {
        if !sink.threads.is_empty() || !sink.cgroups.is_empty() {
            let (threads, cgroups) =
                (std::mem::take(&mut sink.threads), std::mem::take(&mut sink.cgroups));
            (self.told, self.told_ns) = (Mention { threads, cgroups }, clock::now_ns());
            self.send(Request::Mention(self.told.clone()));
        }
    }

    pub fn add_rows(&mut self, rows: &mut Rows) {
        for answer in self.answers.try_iter() {
            self.unanswered -= 1;
            rows.of().extend(answer);
        }
    }

    /// The interval's rows come a moment later.
    pub fn close_interval(&mut self, start_ns: i64, sink: &mut Sink) {
        self.mention(sink);
        self.add_rows(&mut sink.rows);
        self.unanswered += 1;
        self.send(Request::CloseInterval { start_ns });
    }

    /// Whether the rows of every interval closed so far were added.
    pub fn are_all_named(&self) -> bool {
        self.unanswered == 0
    }

    pub fn new_file(&self) {
        self.send(Request::NewFile);
    }

    fn send(&self, request: Request) {
        // The thread ends only when it is told to.
        let _ = self.requests.send(request);
        self.waiter.wake();
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.send(Request::Stop);
    }
}

fn serve(inbox: &Receiver<Request>, outbox: &Sender<Vec<Thread>>, waiter: &Waiter) {
    let mut registry = Registry::new();
    loop {
        let request = inbox.try_recv();
        registry.follow();
        match request {
            Ok(Request::Cover(rings)) => registry.rings = rings,
            Ok(Request::Mention(it)) => registry.mention(it.threads, it.cgroups),
            Ok(Request::CloseInterval { start_ns }) => {
                let _ = outbox.send(registry.close_interval(start_ns));
            }
            Ok(Request::NewFile) => registry.new_file(),
            Ok(Request::Stop) | Err(TryRecvError::Disconnected) => return,
            Err(TryRecvError::Empty) => waiter.wait_until(i64::MAX),
        }
    }
}
