//! Hears of loads and unloads at once, on a thread that does nothing else, and copies each new
//! program before it can go away.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::dump::{self, Dump, Subprogram};
use crate::kernel::btf::BtfCache;
use crate::kernel::perf_record::Body;
use crate::kernel::ring::Ring;
use crate::kernel::waiter::Waiter;
use crate::kernel::{c_text, clock, procfs};

const RING_BYTES: usize = 32 << 10;
/// When nobody takes the changes, because the output is stalled, more than this are lost.
const QUEUE_BYTES: usize = 16 << 20;

pub enum Change {
    Load {
        dump: Box<Dump>,
        loader: Option<(u32, Option<String>)>,
    },
    Unload {
        id: u32,
    },
    /// A trampoline or other generated code.
    Code {
        address: u64,
        bytes: u32,
        name: String,
    },
    CodeGone {
        address: u64,
    },
}

#[derive(Default)]
pub struct Changes {
    /// With their times, in no order.
    pub list: Vec<(i64, Change)>,
    pub lost: u64,
    bytes: usize,
}

/// A record of a ring, owned, so that those of all CPUs can be put in order.
enum Notice {
    Function(Subprogram),
    Load { id: u32, tag: [u8; 8] },
    Ready(Change),
}

#[derive(Default)]
struct State {
    rings: Vec<Ring>,
    /// By loading thread: a program's functions are announced just before the program is.
    functions: FxHashMap<u32, Vec<Subprogram>>,
    changes: Changes,
    stopped: bool,
}

struct Shared {
    state: Mutex<State>,
    waiter: Waiter,
    on_load: Box<dyn Fn(u32) + Send + Sync>,
}

pub struct Watcher(Arc<Shared>);

impl Watcher {
    /// `cpus` are all online CPUs, since a load can happen on any. `on_load` hears at once of each
    /// loading process, and `session` is woken to take the changes.
    pub fn start(
        cpus: &[u32],
        session: Arc<Waiter>,
        on_load: impl Fn(u32) + Send + Sync + 'static,
    ) -> Result<Self> {
        let shared =
            Shared { state: Mutex::default(), waiter: Waiter::new()?, on_load: Box::new(on_load) };
        let watcher = Self(Arc::new(shared));
        watcher.cover(cpus)?;
        let shared = watcher.0.clone();
        std::thread::Builder::new().name("brr-watch".into()).spawn(move || {
            // On a busy host, waiting for our turn could take longer than a program lives.
            let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), -15);
            loop {
                shared.waiter.wait_until(i64::MAX);
                if shared.read().stopped {
                    break;
                }
                session.wake();
            }
        })?;
        Ok(watcher)
    }

    pub fn cover(&self, cpus: &[u32]) -> Result<()> {
        let mut state = self.0.read();
        state.rings.clear();
        for &cpu in cpus {
            // `wakeup_events` counts only samples, so it takes a watermark to hear of each record.
            let ring = Ring::side_band(cpu, RING_BYTES, |event| {
                event.ksymbol(true).bpf_event(true).wakeup_watermark(1);
            });
            let ring =
                ring.with_context(|| format!("cannot watch for program loads on CPU {cpu}"))?;
            self.0.waiter.watch(ring.fd())?;
            state.rings.push(ring);
        }
        Ok(())
    }

    /// Every change up to this moment.
    pub fn take(&self) -> Changes {
        std::mem::take(&mut self.0.read().changes)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.read().stopped = true;
        self.0.waiter.wake();
    }
}

impl Shared {
    /// Locks the state and brings it up to date with the rings.
    fn read(&self) -> MutexGuard<'_, State> {
        let mut guard = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let state = &mut *guard;
        let (mut notices, now) = (Vec::new(), clock::now_ns());
        for ring in &mut state.rings {
            // Records after `now` wait, lest one be read before an earlier one on another CPU.
            ring.drain(now, |record| match record.body {
                Body::Lost(count) => state.changes.lost += count,
                body => notices
                    .extend(notice(body).map(|n| (record.time_ns, record.pid, record.tid, n))),
            });
        }
        notices.sort_by_key(|notice| notice.0);
        let mut btf = BtfCache::default();
        for (time_ns, pid, tid, notice) in notices {
            if state.changes.bytes > QUEUE_BYTES {
                state.changes.lost += 1;
                continue;
            }
            let (change, bytes) = match notice {
                Notice::Function(function) => {
                    state.functions.entry(tid).or_default().push(function);
                    continue;
                }
                Notice::Load { id, tag } => {
                    let functions = state.functions.remove(&tid).unwrap_or_default();
                    let dump =
                        Dump::read(id, &mut btf).unwrap_or_else(|_| gone(id, tag, functions));
                    let loader = (pid != 0).then(|| (pid, procfs::thread_name(pid)));
                    (self.on_load)(pid);
                    let bytes = dump.bytes();
                    (
                        Change::Load { dump: Box::new(Dump { load_ns: time_ns, ..dump }), loader },
                        bytes,
                    )
                }
                Notice::Ready(change) => (change, 128),
            };
            state.changes.bytes += bytes;
            state.changes.list.push((time_ns, change));
        }
        if state.changes.lost > 0 {
            state.functions.clear();
        }
        guard
    }
}

fn notice(body: Body<'_>) -> Option<Notice> {
    Some(match body {
        Body::Program { id, tag, loaded: true } => Notice::Load { id, tag },
        Body::Program { id, .. } => Notice::Ready(Change::Unload { id }),
        Body::Symbol { address, bytes, removed, name } => {
            let name = c_text(name);
            // A function is `bpf_prog_<tag>_<name>`, or `bpf_prog_<tag>` without a name.
            match (name.strip_prefix("bpf_prog_"), removed) {
                (Some(_), true) => return None,
                (Some(rest), false) => {
                    let name = rest.get(17..).unwrap_or_default().into();
                    Notice::Function(Subprogram { name, address, bytes })
                }
                (None, true) => Notice::Ready(Change::CodeGone { address }),
                (None, false) => Notice::Ready(Change::Code { address, bytes, name }),
            }
        }
        _ => return None,
    })
}

/// What the notices alone say of a program.
fn gone(id: u32, tag: [u8; 8], mut functions: Vec<Subprogram>) -> Dump {
    if functions.is_empty() {
        functions.push(Subprogram::default());
    }
    for (index, function) in functions.iter_mut().enumerate() {
        // The kernel's name for any subprogram without BTF.
        if function.name == "F" {
            function.name = dump::unnamed("", index);
        }
    }
    Dump { id, name: functions[0].name.clone(), tag, functions, ..Dump::default() }
}
