//! Loads the programs of one probe, and attaches them.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use brr_bpf::spans::{config, site};
use libbpf_rs::{
    Link, MapCore, MapFlags, Object, OpenObject, Program, ProgramAttachType, ProgramMut,
    UprobeMultiOpts, UprobeOpts,
};
use perf_event::events::Tracepoint;
use perf_event::{Builder, Counter};

use super::Engine;
use crate::kernel::{bpf, cpus};
use crate::sources::spans::object::{self, Plain};
use crate::sources::spans::plan::{Hook, Uprobe};

/// Holds a program in place until it is dropped.
pub enum Attachment {
    Link { _link: Link },
    Tracepoint { _event: Counter },
}

/// A program of the object, and where it goes.
pub type Placement = (String, Hook);

/// A loaded copy of the object.
pub struct Probe {
    object: Object,
    /// How many entries of `brr_sites` are taken.
    sites: u32,
}

impl Probe {
    /// The programs for a begin and an end. The end comes first, so that where both are one event
    /// it ends a span before it begins the next.
    pub fn place(begin: &Hook, end: &Hook, stand_in: bool) -> Vec<Placement> {
        let place = |hook: &Hook, side: &str| {
            let kind = match hook {
                Hook::Tracepoint(_) => "tp",
                Hook::Raw(_) => "raw",
                Hook::Kprobe { .. } => "kp",
                Hook::Fentry { .. } => "fn",
                Hook::User(_) => return ("brr_user".into(), hook.clone()),
            };
            (format!("brr_{}{kind}_{side}", if stand_in { "idle_" } else { "" }), hook.clone())
        };
        let mut placements = vec![place(end, "end"), place(begin, "begin")];
        // All but tracepoints run the latest program first.
        if matches!(end, Hook::User(_) | Hook::Fentry { .. } | Hook::Kprobe { .. }) {
            placements.reverse();
        }
        placements
    }

    /// `placements` are all that [`Probe::attach`] will be given.
    pub fn load(engine: &Engine, config: config, placements: &[Placement]) -> Result<Self> {
        let mut open = engine.open_copy(config)?;
        let targets = placements.iter().map(|placement| prepare(&mut open, placement));
        let _targets = targets.collect::<Result<Vec<_>>>()?;
        let count = |(_, hook): &Placement| if let Hook::User(all) = hook { all.len() } else { 0 };
        let sites = placements.iter().map(count).sum::<usize>().max(1);
        let mut map = open.maps_mut().find(|map| map.name() == "brr_sites").context("no map")?;
        map.set_max_entries(sites as u32)?;
        Ok(Self { object: object::load(open)?, sites: 0 })
    }

    /// Uprobes trap only in `pids`, or in every process if there are none.
    pub fn attach(&mut self, placements: &[Placement], pids: &[u32]) -> Result<Vec<Attachment>> {
        let mut attachments = Vec::new();
        for (name, hook) in placements {
            let program = object::program(&self.object, name)?;
            let link = match hook {
                Hook::Raw(name) => object::logged(|| program.attach_raw_tracepoint(name)),
                Hook::Fentry { .. } => object::logged(|| program.attach_trace()),
                Hook::Kprobe { function, at_return } => {
                    object::logged(|| program.attach_kprobe(*at_return, function))
                }
                Hook::Tracepoint(id) => {
                    attachments.push(attach_tracepoint(&program, *id)?);
                    continue;
                }
                Hook::User(uprobes) => {
                    let first = self.sites;
                    self.sites += uprobes.len() as u32;
                    for (cookie, uprobe) in (first..).zip(uprobes) {
                        set_site(&self.object, cookie, &uprobe.site)?;
                    }
                    let links = attach_uprobes(&program, uprobes, first.into(), pids)?;
                    attachments.extend(links.into_iter().map(|_link| Attachment::Link { _link }));
                    continue;
                }
            };
            attachments.push(Attachment::Link { _link: link? });
        }
        Ok(attachments)
    }

    /// How many begins the kernel has skipped because a program was already running on the CPU.
    pub fn skipped_begins(&self) -> u64 {
        let is_begin = |program: &Program| {
            program.autoload() && program.name().as_encoded_bytes().ends_with(b"_begin")
        };
        let skipped = |program: Program| {
            let (_, info) = bpf::program(Program::id_from_fd(program.as_fd()).ok()?).ok()?;
            Some(info.recursion_misses)
        };
        self.object.progs().filter(is_begin).filter_map(skipped).sum()
    }
}

/// Returns the program that has to stay open until the load.
fn prepare(open: &mut OpenObject, (name, hook): &Placement) -> Result<Option<bpf::Object>> {
    let mut program = object::choose(open, name)?;
    match hook {
        Hook::Fentry { function, program: id, at_return } => {
            use ProgramAttachType::{TraceFentry, TraceFexit};
            program.set_attach_type(if *at_return { TraceFexit } else { TraceFentry });
            let target = id.map(bpf::program).transpose().context("the program is gone")?;
            let fd = target.as_ref().map_or(0, |(target, _)| target.as_fd().as_raw_fd());
            object::logged(|| program.set_attach_target(fd, Some(function.clone())))
                .context("BTF does not describe the function")?;
            return Ok(target.map(|(target, _)| target));
        }
        Hook::User(_) if has_uprobe_multi() => {
            program.set_attach_type(ProgramAttachType::TraceUprobeMulti);
        }
        Hook::Kprobe { .. } => {
            let exists = Path::new("/sys/bus/event_source/devices/kprobe").exists();
            ensure!(exists, "the kernel was built without CONFIG_KPROBE_EVENTS");
        }
        _ => {}
    }
    Ok(None)
}

/// The program runs on every CPU though the event is disabled, which spares it its own records.
fn attach_tracepoint(program: &ProgramMut, id: u64) -> Result<Attachment> {
    let cpu = cpus::online()?.first().copied().unwrap_or(0);
    let mut builder = Builder::new(Tracepoint::with_id(id));
    let mut event = builder.include_kernel().any_pid().one_cpu(cpu as usize).build()?;
    event.set_bpf(program.as_fd().as_raw_fd())?;
    Ok(Attachment::Tracepoint { _event: event })
}

fn set_site(object: &Object, cookie: u32, site: &site) -> Result<()> {
    let map = object.maps().find(|map| map.name() == "brr_sites").context("no map")?;
    Ok(map.update(&cookie.to_ne_bytes(), site.bytes(), MapFlags::ANY)?)
}

fn attach_uprobes(
    program: &ProgramMut,
    uprobes: &[Uprobe],
    first_cookie: u64,
    pids: &[u32],
) -> Result<Vec<Link>> {
    let mut files: BTreeMap<&Path, UprobeMultiOpts> = BTreeMap::new();
    for (cookie, uprobe) in (first_cookie..).zip(uprobes) {
        let file = files.entry(&uprobe.path).or_default();
        file.offsets.push(uprobe.offset as usize);
        file.ref_ctr_offsets.push(uprobe.semaphore_offset as usize);
        file.cookies.push(cookie);
    }
    let pids = if pids.is_empty() { vec![-1] } else { pids.iter().map(|&p| p as i32).collect() };
    let mut links = Vec::new();
    for (path, all) in files {
        // libbpf looks for a name without a slash in the search path.
        let path = Path::new(".").join(path);
        let failed = || format!("cannot put a uprobe into {}", path.display());
        for &pid in &pids {
            if has_uprobe_multi() {
                let attach = || program.attach_uprobe_multi_with_opts(pid, &path, "", all.clone());
                links.push(object::logged(attach).with_context(failed)?);
                continue;
            }
            for (index, &offset) in all.offsets.iter().enumerate() {
                let (ref_ctr_offset, cookie) = (all.ref_ctr_offsets[index], all.cookies[index]);
                let options = UprobeOpts { ref_ctr_offset, cookie, ..Default::default() };
                let attach = || program.attach_uprobe_with_opts(pid, &path, offset, options);
                links.push(object::logged(attach).with_context(failed)?);
            }
        }
    }
    Ok(links)
}

/// One link for many uprobes is quicker to run and much quicker to close. In its first versions a
/// pid meant a thread; the fix for that also made a negative pid invalid.
fn has_uprobe_multi() -> bool {
    use libbpf_rs::libbpf_sys as sys;
    static WORKS: OnceLock<bool> = OnceLock::new();
    let probe = || -> Result<bool> {
        let mut open = object::open(brr_bpf::IDLE)?;
        object::choose(&mut open, "brr_idle_user")?;
        let loaded = object::load(open)?;
        let program = object::program(&loaded, "brr_idle_user")?.as_fd().as_raw_fd();
        let offset = 0;
        let refusal = |pid: u32| {
            let mut options = sys::bpf_link_create_opts::default();
            options.sz = size_of_val(&options) as _;
            options.__bindgen_anon_1.uprobe_multi.path = c"/".as_ptr();
            options.__bindgen_anon_1.uprobe_multi.offsets = &raw const offset;
            options.__bindgen_anon_1.uprobe_multi.cnt = 1;
            options.__bindgen_anon_1.uprobe_multi.pid = pid;
            // SAFETY: the pointers outlive the call. It makes no link, as `/` is no file.
            -unsafe { sys::bpf_link_create(program, 0, sys::BPF_TRACE_UPROBE_MULTI, &options) }
        };
        Ok(refusal(0) == libc::EBADF && refusal(u32::MAX) == libc::EINVAL)
    };
    *WORKS.get_or_init(|| probe().unwrap_or(false))
}
