//! Loads the programs of one probe, and attaches them.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use brr_bpf::spans::{config, site};
use libbpf_rs::{
    Link, MapCore, MapFlags, Object, OpenObject, Program, ProgramAttachType, ProgramMut,
};
use perf_event::events::Tracepoint;
use perf_event::{Builder, Counter};

use super::{Engine, uprobes};
use crate::kernel::object::{self, Plain};
use crate::kernel::{bpf, cpus};
use crate::sources::spans::plan::Hook;
use crate::sources::spans::support;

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
        let mut map = open.maps_mut().find(|map| map.name() == "brr_sites").context("no map")?;
        map.set_max_entries(sites(placements).max(1))?;
        let load = if support::locked_down() { object::load_with_user_reads } else { object::load };
        Ok(Self { object: load(open)?, sites: 0 })
    }

    /// Makes room to attach again what was attached last, and has been dropped since.
    pub fn forget(&mut self, placements: &[Placement]) {
        self.sites -= sites(placements);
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
                    let links = uprobes::attach(&program, uprobes, first.into(), pids)?;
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

/// How many uprobes these have.
pub fn sites(placements: &[Placement]) -> u32 {
    let count = |(_, hook): &Placement| if let Hook::User(all) = hook { all.len() } else { 0 };
    placements.iter().map(count).sum::<usize>() as u32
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
        Hook::User(_) => {
            support::uprobes()?;
            if uprobes::has_uprobe_multi() {
                program.set_attach_type(ProgramAttachType::TraceUprobeMulti);
            }
        }
        Hook::Kprobe { .. } => support::kprobes()?,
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
