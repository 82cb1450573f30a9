//! The places at which programs are attached, and their names.

use std::collections::BTreeSet;

use anyhow::Result;
use brr_format::kernel_roles::Hook as Kind;
use brr_format::tables::Link;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::helpers::is_named;
use crate::model::calls::FREPLACE;
use crate::model::{Model, derived};

derived! {
    /// The name of each row of `links`.
    link_names: struct LinkName from link_names {
        /// The attachment.
        attachment_id: i64,
        /// Its attach point, named like a hook.
        name: String,
    }
}

pub const TEST_RUN: &str = "test_run";
pub const UNKNOWN: &str = "unknown";

/// The events and functions that the kernel reaches only with interrupts off.
#[rustfmt::skip]
const WITH_INTERRUPTS_OFF: &[&str] = &[
    "sched_switch", "sched_wak*", "sched_migrate_task", "sched_stat_*", "finish_task_switch*",
    "ttwu_do_*", "hrtimer_start", "hrtimer_cancel", "irq_handler_*", "local_timer_*",
    "reschedule_e*", "call_function_*", "softirq_raise", "workqueue_queue_work", "cpu_idle",
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub name: String,
    pub hook_type: String,
    pub target: Option<String>,
    pub kinds: &'static [Kind],
}

impl Point {
    /// For a program that runs though no attachment of it is known.
    pub fn unlinked(hook_type: &str, kind: &str) -> Self {
        let name = if hook_type == kind { kind.into() } else { format!("{hook_type}:{kind}") };
        Self { name, hook_type: hook_type.into(), target: None, kinds: kinds(kind) }
    }

    /// Where the kernel calls a program's timer or workqueue callbacks.
    pub fn callback(kind: Kind, program: &str) -> Self {
        let hook_type = if kind == Kind::Timer { "timer" } else { "workqueue" };
        Self { name: format!("{hook_type}:{program}"), ..Self::unlinked(hook_type, hook_type) }
    }

    /// The target without its group, as `sched_switch` for `sched:sched_switch`.
    pub fn event(&self) -> Option<&str> {
        self.target.as_deref()?.rsplit([':', '/']).next()
    }

    /// Whether its programs can run with interrupts off, where a timer takes no samples.
    pub fn may_hide(&self) -> bool {
        use Kind::{Kprobe, PerfEvent, RawTracepoint, Tracepoint, Trampoline};
        let is_probe =
            |kind: &Kind| [Tracepoint, RawTracepoint, Kprobe, Trampoline, PerfEvent].contains(kind);
        self.kinds.iter().any(is_probe) && self.hook_type != "lsm" && !self.is_of_syscalls()
    }

    /// Whether it lies where the CPU enters or leaves the kernel, and so finishes its earlier work anyway.
    pub fn is_at_kernel_s_edge(&self) -> bool {
        matches!(self.kinds, [Kind::Uprobe | Kind::PerfEvent]) || self.is_of_syscalls()
    }

    /// Whether it is the entry or the exit of system calls.
    fn is_of_syscalls(&self) -> bool {
        self.event().is_some_and(|event| event.starts_with("sys_e"))
    }

    /// Whether it is the tracepoint of a single system call. All others pass through its dispatch.
    pub fn is_one_syscall(&self) -> bool {
        self.kinds == [Kind::Tracepoint]
            && self.event().is_some_and(|event| is_named(event, &["sys_enter_*", "sys_exit_*"]))
    }

    /// Whether its programs always run with interrupts off.
    pub fn hides(&self) -> bool {
        self.kinds == [Kind::PerfEvent]
            || self.may_hide()
                && self.event().is_some_and(|event| is_named(event, WITH_INTERRUPTS_OFF))
    }
}

/// The dispatch code behind a type of link or of program.
fn kinds(name: &str) -> &'static [Kind] {
    match name {
        "tracepoint" => &[Kind::Tracepoint],
        "raw_tracepoint" | "raw_tracepoint_writable" => &[Kind::RawTracepoint],
        "kprobe" | "kretprobe" | "kprobe_multi" => &[Kind::Kprobe],
        "uprobe" | "uretprobe" | "uprobe_multi" => &[Kind::Uprobe],
        "fentry" | "fexit" | "fmod_ret" | "lsm" | "struct_ops" => &[Kind::Trampoline],
        "tracing" => &[Kind::Trampoline, Kind::RawTracepoint, Kind::Iterator],
        "perf_event" => &[Kind::PerfEvent],
        "xdp" => &[Kind::Xdp],
        "tc" | "tcx" | "netkit" | "sched_cls" | "sched_act" => &[Kind::Tc],
        "socket_filter" => &[Kind::Socket, Kind::Reuseport],
        "sk_reuseport" => &[Kind::Reuseport, Kind::Socket],
        "netfilter" => &[Kind::Netfilter],
        "sockmap" | "sk_skb" | "sk_msg" => &[Kind::Sockmap],
        "iter" => &[Kind::Iterator],
        "sock_ops" => &[Kind::Cgroup],
        "timer" => &[Kind::Timer],
        "workqueue" => &[Kind::Workqueue],
        TEST_RUN => &[Kind::TestRun],
        name if name.starts_with("lwt") => &[Kind::Tunnel],
        name if name.starts_with("cgroup") => &[Kind::Cgroup],
        _ => &[],
    }
}

/// By program. One whose link is of a type that we don't know is reached as its own type is.
pub fn attach_points<'a>(
    links: &[Link],
    prog_type: impl Fn(i64) -> Option<&'a str>,
) -> FxHashMap<i64, BTreeSet<Point>> {
    let mut namespaces = FxHashMap::<_, FxHashSet<_>>::default();
    for link in links {
        namespaces.entry(&link.interface).or_default().extend(link.netns);
    }
    let mut points = FxHashMap::<_, BTreeSet<_>>::default();
    for link in links.iter().filter(|link| link.hook_type != FREPLACE) {
        let known = Some(kinds(&link.hook_type)).filter(|kinds| !kinds.is_empty());
        points.entry(link.prog_id).or_default().insert(Point {
            name: point_name(link, namespaces[&link.interface].len() > 1),
            hook_type: link.hook_type.clone(),
            target: link.target.clone(),
            kinds: known.or_else(|| prog_type(link.prog_id).map(kinds)).unwrap_or_default(),
        });
    }
    points
}

/// In the manner of bpftrace's probes: `tc:eth0:ingress`, `uprobe:/bin/bash:readline`.
fn point_name(link: &Link, with_namespace: bool) -> String {
    let interface = link.interface.clone().or_else(|| Some(format!("if{}", link.ifindex?)));
    let place = [
        link.netns.filter(|_| with_namespace).map(|netns| format!("netns{netns}")),
        interface,
        link.cgroup.clone(),
        link.binary_path.clone(),
        link.symbol.clone().or_else(|| Some(format!("{:#x}", link.file_offset?))),
        link.target.clone(),
    ];
    let mut place: Vec<_> = place.into_iter().flatten().collect();
    // Two attachments are one point only where the recording shows that they are. A socket's
    // protocol, or a member of a structure, does not say which socket or which structure.
    let is_vague = ["socket_filter", "sk_reuseport", "sockmap", "struct_ops", "iter", "perf_event"];
    if place.is_empty() || is_vague.contains(&link.hook_type.as_str()) {
        place.push(
            link.link_id.map_or_else(|| format!("prog{}", link.prog_id), |id| format!("link{id}")),
        );
    }
    format!("{}:{}", link.hook_type, place.join(":"))
}

fn link_names(model: &Model) -> Result<Vec<LinkName>> {
    let name =
        |link: &Link| LinkName { attachment_id: link.attachment_id, name: point_name(link, false) };
    Ok(model.pods.in_links(model.recording().rows()?).iter().map(name).collect())
}
