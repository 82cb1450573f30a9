//! What a kernel function has to do with BPF, by its name.
//!
//! The recorder keeps a sample when a frame's role [involves BPF](Role::involves_bpf) or
//! [may be its doing](Role::may_be_caused), and the analyzer attributes it by the same roles. Names
//! vary by kernel, so each role lists those of all supported kernels. A name that ends in `*` is a
//! prefix.

/// The kinds of hook that have dispatch code of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Hook {
    Tracepoint,
    RawTracepoint,
    /// Code that both kinds of tracepoint pass through.
    AnyTracepoint,
    Kprobe,
    Uprobe,
    /// fentry, fexit, LSM and struct_ops.
    Trampoline,
    PerfEvent,
    Xdp,
    Tc,
    Cgroup,
    Socket,
    Reuseport,
    Sockmap,
    Netfilter,
    /// Lightweight tunnels.
    Tunnel,
    /// The walk of an iterator.
    Iterator,
    /// The callback of a `bpf_timer`.
    Timer,
    /// The callback of a `bpf_wq`, or of task work.
    Workqueue,
    /// The loop of `BPF_PROG_TEST_RUN`.
    TestRun,
    /// Code that tracepoints, kprobes and uprobes pass through.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Runs only because something is attached to a hook, though not always a BPF program.
    Dispatch(Hook),
    /// The `bpf()` system call.
    Syscall,
    /// The entry of an interrupt or of softirq work: what runs inside it is not the doing of the
    /// frames outside it.
    Interrupt,
    /// The clock that run-time statistics read.
    StatsClock,
    /// Work under dispatch code that is not the cost of reaching a program: that for audit,
    /// a debugger or ftrace, and sending a packet where the program said that it should go.
    NotDispatch,
    /// Runs a process's seccomp filters.
    Seccomp,
    /// Runs a packet filter, if there is one, which may be classic BPF.
    Filtering,
    /// Reads a packet for a filter.
    FilterHelper,
    /// Cuts a large packet into segments.
    Segmenting,
    /// A veth sends a packet, or receives it in the way that XDP and GRO need.
    Veth,
    /// The idle loop.
    Idle,
    Other,
}

/// Which events a dispatch function serves, as far as its name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traced<'a> {
    /// The tracepoint of this name.
    Event(&'a str),
    /// The tracepoints of this class. One that is alone in its class has its name.
    Class(&'a str),
    /// The tracepoint `sys_enter` or `sys_exit`, and those of single calls that start so.
    Syscalls(&'static str),
    /// Only those of single calls.
    SingleCalls(&'static str),
    /// The same as `Syscalls`, and failing those the other side's: either sends calls through both.
    Detour(&'static str),
    /// A member of a struct_ops, as `STRUCT_MEMBER`.
    Member(&'a str),
    /// The programs attached to functions, and not to the members of a struct_ops.
    Functions,
    /// The probes on a function's entry.
    Entries,
    /// The probes on its return.
    Returns,
}

impl Hook {
    /// Whether hooks of the `other` kind pass through code of this kind.
    pub fn covers(self, other: Self) -> bool {
        use Hook::{Any, AnyTracepoint, Kprobe, RawTracepoint, Tracepoint, Uprobe};
        self == other
            || matches!(
                (self, other),
                (Any, Tracepoint | AnyTracepoint | Kprobe | Uprobe)
                    | (AnyTracepoint, Tracepoint | RawTracepoint)
            )
    }
}

impl Role {
    /// Whether a sample with such a frame may be BPF's. Only the analyzer can tell if it is.
    pub fn involves_bpf(self) -> bool {
        matches!(self, Self::Dispatch(_) | Self::Syscall | Self::StatsClock)
    }

    /// Whether such a sample may be in classic BPF, or in work that a program only causes.
    pub fn may_be_caused(self) -> bool {
        use Role::{FilterHelper, Filtering, Seccomp, Segmenting, Veth};
        matches!(self, Seccomp | Filtering | FilterHelper | Segmenting | Veth)
    }
}

/// The first match wins.
#[rustfmt::skip]
const ROLES: &[(Role, &[&str])] = &[
    (Role::Syscall, &[
        "__sys_bpf", "__x64_sys_bpf", "__ia32_sys_bpf", "__arm64_sys_bpf", "__se_sys_bpf",
        "__do_sys_bpf",
    ]),
    // Setting a tracepoint up is not dispatch, though the names are alike.
    (Role::Other, &[
        "perf_trace_init", "perf_trace_destroy", "perf_trace_event_*", "perf_trace_add",
        "perf_trace_del",
    ]),
    (Role::Dispatch(Hook::Any), &[
        "trace_call_bpf*", "perf_trace_buf_*", "perf_trace_run_bpf_submit",
    ]),
    (Role::Dispatch(Hook::Tracepoint), &[
        "perf_trace_*", "do_perf_trace_*", "perf_syscall_enter", "perf_syscall_exit",
        "perf_call_bpf_*",
    ]),
    (Role::Dispatch(Hook::RawTracepoint), &["__bpf_trace_*", "bpf_trace_run*"]),
    (Role::Dispatch(Hook::AnyTracepoint), &[
        "__traceiter_*", "syscall_trace_enter", "syscall_trace_exit", "syscall_exit_work",
        "trace_syscall_enter", "trace_syscall_exit",
    ]),
    (Role::Dispatch(Hook::Kprobe), &[
        "kprobe_dispatcher", "kprobe_perf_func", "kprobe_ftrace_handler", "kprobe_int3_handler",
        "kprobe_breakpoint_*", "kprobe_multi_link_*", "kretprobe_dispatcher", "kretprobe_perf_func",
        "kretprobe_trampoline*", "__kretprobe_trampoline*", "kretprobe_rethook_handler",
        "pre_handler_kretprobe", "arch_rethook_trampoline*", "rethook_trampoline_handler",
        "optimized_callback", "opt_pre_handler", "aggr_pre_handler", "fprobe_handler",
        "fprobe_exit_handler", "fprobe_entry", "fprobe_return", "fprobe_fgraph_entry",
        "fprobe_ftrace_entry", "kprobe_brk_handler", "kprobe_ss_brk_handler",
        "kretprobe_brk_handler", "el1_brk64", "el1_dbg",
    ]),
    (Role::Dispatch(Hook::Uprobe), &[
        "asm_exc_int3", "exc_int3", "asm_exc_debug", "exc_debug_user", "noist_exc_debug", "el0_dbg",
        "uprobe_notify_resume", "uprobe_pre_sstep_notifier", "uprobe_post_sstep_notifier",
        "uprobe_handle_trampoline", "uprobe_dispatcher", "uretprobe_dispatcher", "uprobe_perf_func",
        "__uprobe_perf_func", "uprobe_multi_link_handler", "uprobe_multi_link_ret_handler",
        "uprobe_prog_run", "bpf_prog_run_uprobe", "handle_swbp", "handle_syscall_uprobe",
        "__x64_sys_uprobe", "__x64_sys_uretprobe", "__do_sys_uprobe", "__do_sys_uretprobe",
        "__ia32_sys_uprobe", "__ia32_sys_uretprobe", "__se_sys_uprobe", "__se_sys_uretprobe",
        "el0_brk64", "el0_softstp", "uprobe_brk_handler", "uprobe_single_step_handler", "[uprobes]",
    ]),
    (Role::Dispatch(Hook::Trampoline), &[
        "bpf_trampoline_0*", "bpf_trampoline_1*", "bpf_trampoline_2*", "bpf_trampoline_3*",
        "bpf_trampoline_4*", "bpf_trampoline_5*", "bpf_trampoline_6*", "bpf_trampoline_7*",
        "bpf_trampoline_8*", "bpf_trampoline_9*", "__bpf_prog_enter*", "__bpf_prog_exit*",
        "__bpf_tramp_enter", "__bpf_tramp_exit", "bpf__*",
    ]),
    (Role::Dispatch(Hook::PerfEvent), &["bpf_overflow_handler"]),
    (Role::Dispatch(Hook::TestRun), &[
        "bpf_test_run*", "bpf_test_timer_*", "bpf_prog_test_run_*", "__bpf_prog_test_run_*",
        "xdp_test_run_*",
    ]),
    (Role::Dispatch(Hook::Xdp), &[
        "bpf_dispatcher_xdp*", "netif_receive_generic_xdp", "bpf_prog_run_generic_xdp",
        "do_xdp_generic", "veth_xdp_rcv_one", "veth_xdp_rcv_skb", "netif_skb_check_for_xdp",
        "veth_convert_skb_to_xdp_buff", "skb_cow_data_for_xdp", "skb_pp_cow_data",
    ]),
    (Role::Dispatch(Hook::Tc), &["cls_bpf_classify", "tcf_bpf_act", "tcx_run"]),
    (Role::Dispatch(Hook::Cgroup), &["__cgroup_bpf_run_*", "__cgroup_bpf_check_dev_permission"]),
    (Role::Dispatch(Hook::Socket), &["__bpf_prog_run_save_cb", "bpf_prog_run_clear_cb"]),
    (Role::Dispatch(Hook::Reuseport), &["bpf_run_sk_reuseport", "run_bpf_filter"]),
    (Role::Dispatch(Hook::Sockmap), &[
        "sk_psock_msg_verdict", "sk_psock_verdict_recv", "sk_psock_verdict_data_ready",
        "sk_psock_strp_read", "sk_psock_strp_parse", "sk_psock_strp_data_ready",
        "sk_psock_tls_strp_read",
    ]),
    (Role::Dispatch(Hook::Netfilter), &["nf_hook_run_bpf"]),
    (Role::Dispatch(Hook::Tunnel), &["run_lwt_bpf"]),
    (Role::Dispatch(Hook::Iterator), &["bpf_seq_read", "bpf_iter_run_prog"]),
    (Role::Dispatch(Hook::Timer), &["bpf_timer_cb"]),
    (Role::Dispatch(Hook::Workqueue), &["bpf_wq_work", "bpf_task_work_callback"]),
    (Role::Interrupt, &[
        "asm_sysvec_*", "asm_common_interrupt", "asm_spurious_interrupt", "asm_exc_nmi",
        "fred_extint", "el1h_64_irq*", "el1h_64_fiq*", "el0t_64_irq*", "el1_interrupt",
        "__do_softirq", "handle_softirqs", "do_softirq*",
    ]),
    (Role::Idle, &[
        "arch_cpu_idle*", "cpu_do_idle", "do_idle", "default_idle*", "poll_idle", "mwait_idle*",
        "intel_idle*", "io_idle", "cpu_idle_poll", "cpuidle_enter_state", "acpi_idle_do_entry",
        "pv_native_safe_halt", "native_safe_halt", "acpi_safe_halt",
    ]),
    (Role::NotDispatch, &[
        "generic_xdp_tx", "xdp_do_generic_redirect*", "xdp_do_redirect*", "veth_xdp_tx",
        "dev_hard_start_xmit", "__dev_queue_xmit", "netdev_core_pick_tx",
        "skb_do_redirect", "sk_psock_verdict_apply", "sk_psock_tls_verdict_apply",
        "sk_psock_skb_redirect", "sk_psock_skb_ingress*",
        "__audit_syscall_*", "ptrace_notify",
        "ptrace_report_syscall*", "ptrace_stop", "send_sigtrap", "do_trap", "get_signal",
        "arch_do_signal_or_restart", "trace_event_raw_event_*", "ftrace_syscall_enter",
        "ftrace_syscall_exit", "kprobe_trace_func", "uprobe_trace_func",
    ]),
    (Role::Seccomp, &[
        "__secure_computing", "__seccomp_filter", "seccomp_run_filters", "__seccomp_permit_syscall",
    ]),
    (Role::Dispatch(Hook::AnyTracepoint), DETOUR_HELPERS),
    (Role::Filtering, &[
        "packet_rcv", "tpacket_rcv", "packet_rcv_fanout", "run_filter", "sk_filter_trim_cap",
        "bpf_mt",
    ]),
    (Role::FilterHelper, &["bpf_skb_load_helper_*"]),
    (Role::Segmenting, &["__skb_gso_segment"]),
    (Role::Veth, &["veth_xmit", "veth_poll"]),
    (Role::StatsClock, &[
        "sched_clock", "sched_clock_noinstr", "native_sched_clock", "kvm_sched_clock_read",
    ]),
];

/// The role of a kernel function. Suffixes that compilers add, such as `.isra.0`, are ignored.
pub fn role(name: &str) -> Role {
    let name = without_suffix(name);
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == *pattern,
    };
    ROLES.iter().find(|(_, names)| names.iter().any(matches)).map_or(Role::Other, |entry| entry.0)
}

/// Where the slow path of system calls is inlined into their entry, these functions are all that
/// shows of it. Other code calls them too.
pub const DETOUR_HELPERS: &[&str] =
    &["audit_context", "audit_syscall_exit", "syscall_get_nr", "syscall_get_return_value"];

/// What the name of a dispatch function says of the events that it serves.
pub fn traced(name: &str) -> Option<Traced<'_>> {
    let name = without_suffix(name);
    let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let class =
        ["do_perf_trace_", "perf_trace_", "__bpf_trace_"].iter().find_map(|p| name.strip_prefix(p));
    Some(if !matches!(role(name), Role::Dispatch(hook) if hook != Hook::Any) {
        return None;
    } else if has(&["perf_syscall_enter", "bpf_enter"]) {
        Traced::SingleCalls("sys_enter")
    } else if has(&["perf_syscall_exit", "bpf_exit"]) {
        Traced::SingleCalls("sys_exit")
    } else if has(&["syscall_enter", "syscall_trace_enter", "audit_context", "syscall_get_nr"]) {
        Traced::Detour("sys_enter")
    } else if has(&["syscall_exit", "syscall_trace_exit", "syscall_get_return_value"]) {
        Traced::Detour("sys_exit")
    } else if has(&["iter_sys_enter"]) {
        Traced::Syscalls("sys_enter")
    } else if has(&["iter_sys_exit"]) {
        Traced::Syscalls("sys_exit")
    } else if let Some(event) = name.strip_prefix("__traceiter_") {
        Traced::Event(event)
    } else if let Some(member) = name.strip_prefix("bpf__") {
        Traced::Member(member)
    } else if name.starts_with("bpf_trampoline_") {
        Traced::Functions
    } else if let Some(class) = class {
        Traced::Class(class)
    } else if has(&["retprobe", "rethook", "handle_trampoline", "_ret_handler", "fprobe_return"]) {
        Traced::Returns
    } else if has(&["exc_debug", "sstep", "softstp", "uprobe_dispatcher", "kprobe_dispatcher"]) {
        Traced::Entries
    } else {
        return None;
    })
}

/// Whether this dispatch code is also on the stack while the probed function itself runs, as a
/// trampoline that calls it or a return address put in place of its own. Only its own
/// instructions are dispatch, then.
pub fn wraps_its_target(name: &str) -> bool {
    name.starts_with("bpf_trampoline_")
        || name.ends_with("_trampoline") && !name.starts_with("uprobe")
}

/// Whether this is code through which an indirect call or a return passes, against speculation.
pub fn is_call_stub(name: &str) -> bool {
    name.contains("_thunk") || name.contains("_safe_ret")
}

/// A function's name without what compilers add, such as `.isra.0`.
pub fn without_suffix(name: &str) -> &str {
    &name[..name.bytes().position(|byte| byte == b'.').unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dispatch_is_told_from_set_up_code_of_a_like_name() {
        assert_eq!(role("perf_trace_sys_enter"), Role::Dispatch(Hook::Tracepoint));
        assert_eq!(role("syscall_trace_enter.constprop.0"), Role::Dispatch(Hook::AnyTracepoint));
        assert_eq!(role("bpf_trampoline_6442460000"), Role::Dispatch(Hook::Trampoline));
        assert_eq!(role("perf_trace_event_init"), Role::Other);
        assert_eq!(role("bpf_trampoline_update"), Role::Other);
    }
}
