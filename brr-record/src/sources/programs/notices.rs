//! The kernel's notices of loads and unloads. They say where a program's functions are and what
//! they are called, which is enough to name samples, and reading them takes no system call.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::dump::{self, Dump, Subprogram};
use crate::kernel::perf_record::Body;
use crate::kernel::ring::{self, Ring};
use crate::kernel::waiter::Waiter;
use crate::kernel::{c_text, clock};

/// A load and its unload take about 300 bytes.
const MOST_RING_BYTES: usize = 64 << 10;
/// When nobody takes the changes, because the output is stalled, more than this are lost.
const MOST_CHANGES: usize = 50_000;

pub enum Change {
    Load {
        /// It has no details.
        outline: Box<Dump>,
        /// 0 for a process outside our pid namespace.
        pid: u32,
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

/// A record of a ring, owned, so that those of all CPUs can be put in order.
enum Notice {
    Function(Subprogram),
    Load { id: u32, tag: [u8; 8] },
    Ready(Change),
}

/// A thread's id and 0, or for a thread that has no id in our pid namespace, 0 and its ring.
type Loader = (u32, usize);

#[derive(Default)]
pub struct Notices {
    rings: Vec<Ring>,
    /// A program's functions are announced just before the program is.
    functions: FxHashMap<Loader, Vec<Subprogram>>,
    /// With their times, in no order.
    pub changes: Vec<(i64, Change)>,
    pub lost: u64,
}

impl Notices {
    /// `waiter` is woken for each notice.
    pub fn cover(&mut self, cpus: &[u32], waiter: &Waiter) -> Result<()> {
        self.rings.clear();
        let bytes = ring::side_band_bytes(cpus.len()).min(MOST_RING_BYTES);
        for &cpu in cpus {
            // `wakeup_events` counts only samples, so it takes a watermark to hear of each record.
            let ring = Ring::side_band(cpu, bytes, |event| {
                event.ksymbol(true).bpf_event(true).wakeup_watermark(1);
            });
            let ring =
                ring.with_context(|| format!("cannot watch for program loads on CPU {cpu}"))?;
            waiter.watch(ring.fd())?;
            self.rings.push(ring);
        }
        Ok(())
    }

    /// Brings the changes up to this moment. `on_load` hears of each program and its process.
    pub fn read(&mut self, mut on_load: impl FnMut(u32, u32)) {
        let (mut notices, now_ns, lost_before) = (Vec::new(), clock::now_ns(), self.lost);
        for (index, ring) in self.rings.iter_mut().enumerate() {
            // Later records wait, lest one be read before an earlier one on another CPU.
            ring.drain(now_ns, |record| {
                let loader = (record.tid, if record.tid == 0 { index } else { 0 });
                match record.body {
                    Body::Lost(count) => self.lost += count,
                    body => notices
                        .extend(notice(body).map(|n| (record.time_ns, record.pid, loader, n))),
                }
            });
        }
        notices.sort_by_key(|notice| notice.0);
        if self.changes.len() > MOST_CHANGES {
            self.lost += std::mem::take(&mut notices).len() as u64;
        }
        // Some of a program's functions may be among what was lost, or the load that they were for.
        if self.lost > lost_before {
            self.functions.clear();
        }
        for (time_ns, pid, loader, notice) in notices {
            let change = match notice {
                Notice::Function(function) => {
                    self.functions.entry(loader).or_default().push(function);
                    continue;
                }
                Notice::Load { id, tag } => {
                    let functions = self.functions.remove(&loader).unwrap_or_default();
                    on_load(id, pid);
                    let outline = Dump { load_ns: time_ns, ..outline(id, tag, functions) };
                    Change::Load { outline: outline.into(), pid }
                }
                Notice::Ready(change) => change,
            };
            self.changes.push((time_ns, change));
        }
    }
}

fn notice(body: Body<'_>) -> Option<Notice> {
    Some(match body {
        Body::Program { id, tag, loaded: true } => Notice::Load { id, tag },
        Body::Program { id, .. } => Notice::Ready(Change::Unload { id }),
        Body::Symbol { address, bytes, removed, name } => {
            let name = c_text(name);
            // A function is `bpf_prog_<tag>_<name>`, or `bpf_prog_<tag>` without a name. Some
            // kernels give no name at all to the entry of a program that has subprograms.
            match (name.strip_prefix("bpf_prog_").or(name.is_empty().then_some("")), removed) {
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
fn outline(id: u32, tag: [u8; 8], mut functions: Vec<Subprogram>) -> Dump {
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
