//! Who each thread is. A thread may be gone by the time we look in `/proc`, so forks and renames
//! are followed too.

use brr_format::tables::Thread;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernel::cgroups::Hierarchy;
use crate::kernel::perf_record::Body;
use crate::kernel::ring::Ring;
use crate::kernel::{c_text, clock, procfs};

/// Past this many threads known, or rows written, we start afresh: exits can be lost.
const MOST_THREADS: usize = 50_000;

#[derive(Clone, Default, PartialEq)]
struct Identity {
    name: Option<String>,
    cgroup: Option<String>,
}

#[derive(Default)]
struct Known {
    identity: Identity,
    /// Whether `/proc` was asked since the last fork, rename or move.
    checked: bool,
    cgroup_id: Option<u64>,
    written: Option<Identity>,
}

enum Change {
    Fork { parent: u32 },
    Rename(String),
    Exit,
}

#[derive(Default)]
pub struct Registry {
    pub rings: Vec<Ring>,
    /// The interval's `(pid, tid)` pairs so far, and the cgroup of each thread's latest sample.
    mentioned: FxHashSet<(u32, u32)>,
    cgroups: FxHashMap<u32, u64>,
    hierarchy: Option<Hierarchy>,
    known: FxHashMap<u32, Known>,
    /// The threads that exited in this interval and in the last; their rows may be yet to come.
    exited: [FxHashSet<u32>; 2],
    rows_written: usize,
}

impl Registry {
    pub fn new() -> Self {
        Self { hierarchy: Hierarchy::find(), ..Self::default() }
    }

    /// Follows the changes up to this moment.
    pub fn follow(&mut self) {
        let (mut changes, mut lost, until_ns) = (Vec::new(), false, clock::now_ns());
        for ring in &mut self.rings {
            ring.drain(until_ns, |record| {
                let (tid, change) = match record.body {
                    Body::Fork { tid, parent_tid } => (tid, Change::Fork { parent: parent_tid }),
                    Body::Name { tid, name } => (tid, Change::Rename(c_text(name))),
                    Body::Exit { tid } => (tid, Change::Exit),
                    body => return lost |= matches!(body, Body::Lost(_)),
                };
                changes.push((record.time_ns, tid, change));
            });
        }
        if lost {
            self.known.values_mut().for_each(|known| known.checked = false);
        }
        changes.sort_by_key(|change| change.0);
        for (_, tid, change) in changes.into_iter().filter(|change| change.1 != 0) {
            self.apply(tid, change);
        }
    }

    /// Looks up these threads, and those mentioned before that have changed.
    pub fn mention(&mut self, threads: FxHashSet<(u32, u32)>, cgroups: FxHashMap<u32, u64>) {
        self.mentioned.extend(threads);
        self.cgroups.extend(cgroups);
        let mentioned = std::mem::take(&mut self.mentioned);
        for tid in mentioned.iter().flat_map(|&(pid, tid)| [pid, tid]) {
            let known = self.known.entry(tid).or_default();
            if let Some(&id) = self.cgroups.get(&tid) {
                known.checked &= known.cgroup_id.replace(id) == Some(id);
            }
            self.check(tid);
        }
        self.mentioned = mentioned;
    }

    fn apply(&mut self, tid: u32, change: Change) {
        match change {
            Change::Fork { parent } => {
                // `/proc` has the parent as it is now, which is not always as it was at the fork.
                let name = self.known.get(&parent).map(|known| known.identity.name.clone());
                let name = name.unwrap_or_else(|| self.check(parent).identity.name.clone());
                // The cgroup is not taken over: a container's process leaves its parent's at once.
                let identity = Identity { name, cgroup: None };
                self.exited.iter_mut().for_each(|exited| _ = exited.remove(&tid));
                self.known.insert(tid, Known { identity, ..Known::default() });
            }
            Change::Rename(name) => {
                let known = self.known.entry(tid).or_default();
                (known.identity.name, known.checked) = (Some(name), false);
            }
            Change::Exit => _ = self.exited[0].insert(tid),
        }
    }

    fn check(&mut self, tid: u32) -> &mut Known {
        let known = self.known.entry(tid).or_default();
        if !std::mem::replace(&mut known.checked, true) {
            let Identity { name, cgroup } = &mut known.identity;
            *name = procfs::thread_name(tid).or(name.take());
            // A zombie is in the root cgroup, wherever it lived.
            let gone = self.exited.iter().any(|exited| exited.contains(&tid));
            let by_id = || self.hierarchy.as_ref()?.path(known.cgroup_id?);
            *cgroup = procfs::cgroup(tid).filter(|path| !gone || path != "/").or_else(by_id);
        }
        known
    }

    pub fn close_interval(&mut self, start_ns: i64) -> Vec<Thread> {
        let (mentioned, mut rows) = (std::mem::take(&mut self.mentioned), Vec::new());
        for (pid, tid) in mentioned.into_iter().flat_map(|(pid, tid)| [(pid, pid), (pid, tid)]) {
            let known = self.check(tid);
            if known.written.as_ref() != Some(&known.identity) {
                let Identity { name, cgroup } =
                    known.written.insert(known.identity.clone()).clone();
                let [pid, tid] = [pid, tid].map(|id| i64::from(id as i32));
                rows.push(Thread { time_ns: start_ns, pid, tid, name, cgroup });
                self.rows_written += 1;
            }
        }
        self.cgroups.clear();
        for tid in self.exited[1].drain() {
            self.known.remove(&tid);
        }
        self.exited.swap(0, 1);
        if self.known.len() > MOST_THREADS {
            self.known.clear();
        }
        if self.rows_written > MOST_THREADS {
            self.new_file();
        }
        rows
    }

    pub fn new_file(&mut self) {
        self.known.values_mut().for_each(|known| known.written = None);
        self.rows_written = 0;
    }
}
