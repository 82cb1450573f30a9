//! Attachments, owners, maps and slots. The kernel announces none of them, and finding them can
//! take long on a large host, so a thread of its own surveys them.

mod binaries;
mod holders;
mod ledger;
mod links;
mod maps;
mod pace;
mod places;
mod survey;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use anyhow::Result;
use brr_format::Rows;
use brr_format::tables::{Link, Map, MapSlot, Owner};
use rustc_hash::FxHashSet;

use self::ledger::Ledger;
use self::pace::Pace;
use self::survey::Survey;
use super::programs::Programs;
use crate::kernel::clock;
use crate::kernel::waiter::Waiter;

/// A row of `links` in the making.
#[derive(Clone)]
struct Attachment {
    row: Link,
    cgroup_id: u64,
}

impl Attachment {
    fn new(prog_id: u32, hook_type: &str) -> Self {
        let row = Link { prog_id: prog_id.into(), hook_type: hook_type.into(), ..Link::default() };
        Self { row, cgroup_id: 0 }
    }

    /// Whether this link, by itself, says less than its attach point would.
    fn is_vague(&self) -> bool {
        matches!(self.row.hook_type.as_str(), "perf_event" | "xdp" | "tc" | "cgroup")
    }

    /// Whether this link can be what was `found` at an attach point of the same program.
    fn may_be(&self, found: &Self) -> bool {
        let (link, place) = (&self.row, &found.row);
        link.hook_type == "perf_event"
            || (&link.hook_type, &link.target, link.ifindex, link.file_offset, self.cgroup_id)
                == (
                    &place.hook_type,
                    &place.target,
                    place.ifindex,
                    place.file_offset,
                    found.cgroup_id,
                )
    }
}

/// What one survey found.
#[derive(Clone, Default, PartialEq)]
pub struct Snapshot {
    links: Vec<Link>,
    owners: Vec<Owner>,
    /// By id.
    maps: Vec<Map>,
    slots: Vec<MapSlot>,
}

enum Request {
    Loaded { pid: u32 },
    Finish,
}

pub struct Attachments {
    requests: SyncSender<Request>,
    snapshots: Receiver<(i64, Arc<Snapshot>)>,
    /// Received, and waiting for their programs to be described.
    pending: Vec<(i64, Arc<Snapshot>)>,
    latest: Arc<Snapshot>,
    ledger: Ledger,
}

impl Attachments {
    /// `session` is woken for each snapshot that differs from the last.
    pub fn start(session: Arc<Waiter>) -> Result<Self> {
        let (requests, inbox) = mpsc::sync_channel(1024);
        let (outbox, snapshots) = mpsc::sync_channel(4);
        let work = move || keep_surveying(&inbox, &outbox, &session);
        std::thread::Builder::new().name("brr-survey".into()).spawn(work)?;
        Ok(Self {
            requests,
            snapshots,
            pending: Vec::new(),
            latest: Arc::default(),
            ledger: Ledger::default(),
        })
    }

    /// To be called with each process that loads a program.
    pub fn on_load(&self) -> impl Fn(u32) + Send + Sync + use<> {
        let requests = self.requests.clone();
        move |pid| _ = requests.try_send(Request::Loaded { pid })
    }

    /// Takes in the surveys done so far. Every program that they name was loaded before now.
    pub fn listen(&mut self) {
        self.pending.extend(self.snapshots.try_iter());
    }

    /// Waits for one last survey.
    pub fn finish(&mut self) {
        while let Err(mpsc::TrySendError::Full(_)) = self.requests.try_send(Request::Finish) {
            self.pending.extend(self.snapshots.recv_timeout(Duration::from_millis(10)));
        }
        self.pending.extend(self.snapshots.iter());
    }

    /// `programs` must have caught up with the last [`Attachments::listen`].
    pub fn add_rows(&mut self, programs: &mut Programs, rows: &mut Rows) {
        for map in programs.maps.drain(..) {
            self.ledger.add_map(&map, clock::now_ns(), rows);
        }
        for (time_ns, snapshot) in self.pending.drain(..) {
            self.ledger.apply(&snapshot, time_ns, |id| programs.is_known(id), rows);
            self.latest = snapshot;
        }
    }

    pub fn new_file(&mut self, now_ns: i64) {
        self.ledger = Ledger::default();
        self.pending.insert(0, (now_ns, self.latest.clone()));
    }
}

/// The programs that our own process holds. Call it before anything opens others' programs.
pub fn own_programs() -> FxHashSet<u32> {
    holders::of_process(std::process::id())
        .owners
        .iter()
        .map(|owner| owner.prog_id as u32)
        .collect()
}

fn keep_surveying(
    inbox: &Receiver<Request>,
    outbox: &SyncSender<(i64, Arc<Snapshot>)>,
    session: &Waiter,
) {
    let (mut survey, mut pace) = (Survey::default(), Pace::new(clock::now_ns()));
    let (mut loaders, mut last, mut finishing) = (Vec::new(), None, false);
    while !finishing {
        let pause_ns = (pace.due_ns() - clock::now_ns()).clamp(0, clock::SECOND);
        let first = inbox.recv_timeout(Duration::from_nanos(pause_ns as u64));
        finishing = matches!(first, Err(mpsc::RecvTimeoutError::Disconnected));
        if first.is_err() && pause_ns == clock::SECOND && survey.links_changed() {
            pace.news(clock::now_ns());
        }
        for request in first.into_iter().chain(inbox.try_iter()) {
            match request {
                Request::Finish => finishing = true,
                Request::Loaded { pid } => {
                    loaders.push(pid);
                    pace.news(clock::now_ns());
                }
            }
        }
        let (began_ns, cpu_ns) = (clock::now_ns(), clock::thread_cpu_ns());
        if began_ns < pace.due_ns() && !finishing {
            continue;
        }
        let thorough = pace.is_thorough(began_ns);
        let snapshot = Arc::new(survey.run(thorough, &std::mem::take(&mut loaders)));
        pace.surveyed(thorough, clock::thread_cpu_ns() - cpu_ns, clock::now_ns());
        if last.replace(snapshot.clone()).is_none_or(|last| last != snapshot) {
            finishing |= outbox.send((began_ns, snapshot)).is_err();
            session.wake();
        }
    }
}
