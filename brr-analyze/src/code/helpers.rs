//! The helpers that work on maps, by the name of the kernel function that the verifier chose.
//!
//! The verifier replaces the generic helpers with each map type's own function, and kernels add
//! variants of those, so most names are matched by a part.

use brr_format::kernel_roles::without_suffix;

/// How a helper is told its map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The register holds the map.
    Map(u8),
    /// The first argument points into a map.
    Value,
    /// The first argument points into a map, or at other memory.
    Memory,
    /// The first argument is a dynptr on the stack that points into a map.
    Dynptr,
}

/// What a helper leaves behind that leads to its map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Nothing,
    /// It returns a pointer to a value or, from a map of maps, a map.
    Value,
    /// It returns an element, and instructions that the verifier added find the value in that.
    Element,
    /// It fills the dynptr that its fourth argument points at.
    Dynptr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapHelper {
    pub operation: &'static str,
    pub subject: Subject,
    pub outcome: Outcome,
}

pub const LOOKUP: &str = "lookup";
pub const TAIL_CALL: &str = "tail_call";
pub const FOR_EACH: &str = "for_each";
pub const READ: &str = "read";
pub const WRITE: &str = "write";
pub const ATOMIC: &str = "atomic";
pub const UNKNOWN: &str = "unknown";

const FIRST: Subject = Subject::Map(1);
const SECOND: Subject = Subject::Map(2);

/// Patterns for [`is_named`]. The first match wins.
#[rustfmt::skip]
const HELPERS: &[(&str, Subject, Outcome, &[&str])] = &[
    (LOOKUP, FIRST, Outcome::Element, &["__htab_map_lookup_elem*", "rhtab_lookup_elem"]),
    (LOOKUP, FIRST, Outcome::Value, &[
        "*map_lookup_elem*", "*map_lookup_percpu_elem", "trie_lookup_elem", "*_hash_lookup_elem",
        "cgroup_storage_lookup_elem", "reuseport_array_lookup_elem", "bpf_get_local_storage",
        "bpf_sk_storage_get*", "bpf_task_storage_get*", "bpf_inode_storage_get*",
        "bpf_cgrp_storage_get*",
    ]),
    (LOOKUP, FIRST, Outcome::Nothing, &["bpf_current_task_under_cgroup", "sock_map_lookup", "sock_hash_lookup"]),
    (LOOKUP, SECOND, Outcome::Nothing, &["bpf_skb_under_cgroup"]),
    ("update", FIRST, Outcome::Nothing, &["*map_update_elem*", "trie_update_elem"]),
    ("update", SECOND, Outcome::Nothing, &["bpf_sock_map_update", "bpf_sock_hash_update"]),
    ("delete", FIRST, Outcome::Nothing, &[
        "*map_delete_elem*", "trie_delete_elem", "sock_hash_delete_elem", "bpf_sk_storage_delete*",
        "bpf_task_storage_delete*", "bpf_inode_storage_delete*", "bpf_cgrp_storage_delete*",
    ]),
    ("push", FIRST, Outcome::Nothing, &["*map_push_elem"]),
    ("pop", FIRST, Outcome::Nothing, &["*map_pop_elem"]),
    ("peek", FIRST, Outcome::Nothing, &["*map_peek_elem"]),
    (FOR_EACH, FIRST, Outcome::Nothing, &[
        "bpf_for_each_map_elem", "bpf_for_each_array_elem", "bpf_for_each_hash_elem",
        "bpf_each_rhash_elem",
    ]),
    ("reserve", FIRST, Outcome::Value, &["bpf_ringbuf_reserve"]),
    ("reserve", FIRST, Outcome::Dynptr, &["bpf_ringbuf_reserve_dynptr"]),
    ("submit", Subject::Value, Outcome::Nothing, &["bpf_ringbuf_submit"]),
    ("submit", Subject::Dynptr, Outcome::Nothing, &["bpf_ringbuf_submit_dynptr"]),
    ("discard", Subject::Value, Outcome::Nothing, &["bpf_ringbuf_discard"]),
    ("discard", Subject::Dynptr, Outcome::Nothing, &["bpf_ringbuf_discard_dynptr"]),
    ("query", FIRST, Outcome::Nothing, &["bpf_ringbuf_query"]),
    ("drain", FIRST, Outcome::Nothing, &["bpf_user_ringbuf_drain"]),
    ("output", FIRST, Outcome::Nothing, &["bpf_ringbuf_output"]),
    ("output", SECOND, Outcome::Nothing, &[
        "bpf_perf_event_output*", "bpf_skb_event_output", "bpf_xdp_event_output",
        "bpf_event_output_data",
    ]),
    ("read_counter", FIRST, Outcome::Nothing, &["bpf_perf_event_read", "bpf_perf_event_read_value"]),
    ("stack_id", SECOND, Outcome::Nothing, &["bpf_get_stackid*"]),
    ("redirect", FIRST, Outcome::Nothing, &["*_map_redirect", "bpf_xdp_redirect_map"]),
    ("redirect", SECOND, Outcome::Nothing, &[
        "bpf_sk_redirect_map", "bpf_sk_redirect_hash", "bpf_msg_redirect_map",
        "bpf_msg_redirect_hash", "sk_select_reuseport",
    ]),
    ("allocate", FIRST, Outcome::Nothing, &["bpf_arena_alloc_pages*"]),
    ("free", FIRST, Outcome::Nothing, &["bpf_arena_free_pages*"]),
    (TAIL_CALL, SECOND, Outcome::Nothing, &["bpf_tail_call"]),
    ("spin_lock", Subject::Memory, Outcome::Nothing, &["bpf_spin_lock", "bpf_res_spin_lock*"]),
    ("spin_unlock", Subject::Memory, Outcome::Nothing, &["bpf_spin_unlock", "bpf_res_spin_unlock*"]),
    ("timer", Subject::Value, Outcome::Nothing, &[
        "bpf_timer_init", "bpf_timer_set_callback", "bpf_timer_start", "bpf_timer_cancel",
        "bpf_timer_cancel_async",
    ]),
];

/// Whether a kernel function matches one of the patterns, which may start or end with `*`.
/// Suffixes that compilers add, such as `.isra.0`, are ignored.
pub fn is_named(name: &str, patterns: &[&str]) -> bool {
    matches(without_suffix(name), patterns)
}

fn matches(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| match pattern.as_bytes() {
        [b'*', .., b'*'] => name.contains(&pattern[1..pattern.len() - 1]),
        [b'*', end @ ..] => name.as_bytes().ends_with(end),
        [start @ .., b'*'] => name.as_bytes().starts_with(start),
        whole => name.as_bytes() == whole,
    })
}

pub fn map_helper(name: &str) -> Option<MapHelper> {
    let name = without_suffix(name);
    let &(operation, subject, outcome, _) = HELPERS.iter().find(|entry| matches(name, entry.3))?;
    Some(MapHelper { operation, subject, outcome })
}

/// Helpers that a JIT may replace with instructions. The caller's registers may survive them.
pub fn jit_may_inline(name: &str) -> bool {
    is_named(name, &["bpf_get_smp_processor_id", "bpf_get_current_task*"])
}
