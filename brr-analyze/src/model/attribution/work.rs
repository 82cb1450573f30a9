//! The kinds of work that BPF causes outside its programs, and how a stack shows each.

use brr_format::kernel_roles::{DETOUR_HELPERS, Hook as Kind, Role};

use super::Stack;
use crate::code::helpers::is_named;

/// What the kernel does for a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Work {
    /// Getting from the hook to its programs, and back.
    Calling,
    /// Copying a packet into the one writable buffer that XDP needs.
    PacketCopy,
    /// Cutting large packets up, and moving each piece, because XDP turned the offload off.
    LostOffload,
    /// The detour that all system calls take while one of them is traced.
    SlowPath,
    /// Finding the next object for an iterator.
    Walk,
    /// Reading the clock for run statistics that another tool keeps on.
    Timing,
}

/// The uses of classic BPF, whose filters have no ids, names or statistics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Filter {
    Seccomp,
    Packet,
}

/// Work that has the same stack with BPF and without it. The process's other samples decide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Suspect {
    /// A veth's own receive loop, which GRO uses as XDP does.
    VethLoop,
    /// Cutting a large packet up for an interface that cannot take it.
    Segmenting,
    /// A packet's way through a veth and up the receiver's stack.
    Transit,
    /// The detour of a system call, which seccomp takes as audit and debuggers do.
    CallEntry,
}

#[rustfmt::skip]
const COPIES: &[&str] = &[
    "skb_pp_cow_data", "skb_cow_data_for_xdp", "netif_skb_check_for_xdp",
    "veth_convert_skb_to_xdp_buff", "pskb_expand_head", "__pskb_pull_tail", "skb_copy_bits",
    "skb_copy_header", "*alloc_pages*", "*build_skb*", "page_pool_alloc*",
];
/// Only the calls that are traced get as far as these.
const FOR_AN_EVENT: &[&str] =
    &["trace_call_bpf*", "perf_trace_*", "perf_call_bpf_*", "bpf_trace_run*", "__bpf_trace_*"];
const DETOURS: &[&str] =
    &["*syscall_trace_*", "syscall_exit_work", "*_syscall_enter", "*_syscall_exit"];

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Calling => "dispatch",
            Self::PacketCopy => "packet_copy",
            Self::LostOffload => "lost_offload",
            Self::SlowPath => "slow_path",
            Self::Walk => "walk",
            Self::Timing => "timing",
        }
    }

    /// That of a stack whose dispatch code ends before `end`.
    pub(super) fn of(stack: Stack, end: usize) -> Self {
        let has = |patterns| (0..end).any(|depth| is_named(&stack.function(depth).name, patterns));
        match stack.hook(end - 1) {
            Some(Kind::Xdp) if has(COPIES) => Self::PacketCopy,
            Some(Kind::Iterator) if !has(&["bpf_iter_run_prog"]) => Self::Walk,
            _ if (has(DETOURS) || has(DETOUR_HELPERS)) && !has(FOR_AN_EVENT) => Self::SlowPath,
            _ => Self::Calling,
        }
    }
}

impl Filter {
    pub fn name(self) -> &'static str {
        match self {
            Self::Seccomp => "seccomp",
            Self::Packet => "packet_filter",
        }
    }
}

/// Whether a stack is in a classic packet filter. The kernel gives such code
/// no symbol, and an unwinder may stop at it, so that a helper which it called stands alone.
pub fn is_packet_filter(stack: Stack) -> bool {
    let is_nameless = |&depth: &usize| stack.function(depth).kind == "unknown";
    let runs_filters = |depth| {
        matches!(
            stack.role(depth),
            Role::Filtering | Role::Dispatch(Kind::Tc | Kind::Socket | Kind::Reuseport)
        )
    };
    let frames = || 0..stack.context_len();
    let is_called = |depth| runs_filters(depth + 1) || runs_filters(depth + 2);
    (frames().find(is_nameless).is_some_and(is_called)
        || frames().any(|depth| stack.role(depth) == Role::FilterHelper))
        && frames().all(|depth| stack.function(depth).prog_id.is_none())
}

/// For a stack in a classic packet filter, the function of tc that ran it, if one did.
pub(super) fn filter_s_caller(stack: Stack) -> Option<i64> {
    let depth = (0..stack.context_len()).find(|&depth| stack.hook(depth) == Some(Kind::Tc))?;
    is_packet_filter(stack).then(|| stack.frames[depth].function_id)
}

impl Suspect {
    /// For a stack that nothing of BPF's is in.
    pub(super) fn of(stack: Stack) -> Option<Self> {
        let is = |depth: usize, patterns| {
            depth < stack.context_len() && is_named(&stack.function(depth).name, patterns)
        };
        if is(0, &["syscall_trace_enter"]) || is(0, DETOUR_HELPERS) && stack.hook(0).is_some() {
            return Some(Self::CallEntry);
        } else if is(0, &["veth_poll", "veth_xdp_rcv"]) {
            return Some(Self::VethLoop);
        }
        (0..stack.context_len()).find_map(|depth| match stack.role(depth) {
            // A queueing discipline or a tunnel has its own reasons to cut packets up.
            Role::Segmenting if is(depth + 1, &["validate_xmit_skb*"]) => Some(Self::Segmenting),
            Role::Veth => Some(Self::Transit),
            _ => None,
        })
    }
}

/// Whether a veth was receiving packets.
pub fn is_in_veth(stack: Stack) -> bool {
    (0..stack.context_len()).any(|depth| stack.role(depth) == Role::Veth)
}
