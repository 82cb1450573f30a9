//! What the time within a map operation goes to, by the kernel functions under it.

use crate::code::helpers::{ATOMIC, LOOKUP, READ, WRITE, is_named};

const HASHING: &str = "hashing";
pub const SEARCH: &str = "search";
const COPY: &str = "copy";
const ALLOCATION: &str = "allocation";
const EVICTION: &str = "eviction";
pub const LOCK: &str = "lock";
/// All that is done under a lock, taking and awaiting it too.
pub const LOCKED: &str = "locked";
pub const ACCESS: &str = "access";
const WAKEUP: &str = "wakeup";
const OTHER: &str = "other";

/// Refilling a CPU's list of free elements, which also ages the others, is not among these.
const EVICTS: &[&str] = &["__bpf_lru_list_shrink*", "htab_lru_map_delete_node"];
/// A buffer's reader is woken from an interrupt that the CPU sends to itself.
const WAKES: &[&str] = &["*irq_work_queue*", "*irq_work_raise", "perf_output_wakeup"];
const LOCKS: &[&str] =
    &["*spin_lock*", "*spin_unlock*", "*spin_trylock*", "htab_lock_bucket", "htab_unlock_bucket"];
#[rustfmt::skip]
const ALLOCATES: &[&str] = &[
    "*lru_pop_free*", "*lru_push_free*", "prealloc_lru_pop", "*pcpu_freelist_*", "free_htab_elem",
    "htab_elem_free", "bpf_mem_*", "bpf_map_kmalloc*", "bpf_map_kzalloc", "bpf_map_alloc_percpu",
    "bpf_selem_alloc", "bpf_selem_free", "bpf_local_storage_alloc", "lpm_trie_node_alloc",
    "*kmalloc*", "kfree*", "kvfree*", "kmem_cache_*", "*call_rcu*",
];

/// These do nearly all their own work under a bucket's lock, with interrupts off. A timer's
/// samples of that stretch land where it ends, which may be inlined in them.
const HOLDS_LOCK: &[&str] = &[
    "htab_map_update_elem*",
    "htab_percpu_map_update_elem",
    "__htab_percpu_map_update_elem",
    "htab_lru_map_update_elem",
    "htab_lru_percpu_map_update_elem",
    "__htab_lru_percpu_map_update_elem",
    "htab_map_delete_elem",
    "htab_lru_map_delete_elem",
    "trie_update_elem",
    "trie_delete_elem",
    "__bpf_ringbuf_reserve",
];

/// The first match wins.
#[rustfmt::skip]
const CLASSES: &[(&str, &[&str])] = &[
    (LOCK, LOCKS),
    (HASHING, &["*jhash*", "htab_map_hash", "rhtab_hashfn*"]),
    (COPY, &[
        "*memcpy*", "*memmove*", "*memset*", "copy_map_value*", "pcpu_copy_value", "pcpu_init_value",
        "perf_output_copy*", "*copy_to_user*", "*copy_from_user*", "copy_user_*", "rep_movs_*",
        "*memdup_*",
    ]),
    (ALLOCATION, &["alloc_htab_elem", "__bpf_ringbuf_reserve"]),
    (SEARCH, &[
        "lookup_elem_raw", "lookup_nulls_elem_raw", "memcmp", "__pi_memcmp", "bcmp",
        "*longest_prefix_match", "*_lookup_elem*", "*_get_next_key", "*_storage_lookup",
        "rhtab_key_cmp*", "*_storage_get*", "*_map_redirect",
    ]),
];

/// The class of a sample. `callees` are the kernel functions under the operation, innermost
/// first, and `nmi` says whether the event can be sampled while interrupts are off.
pub fn class(operation: &str, callees: &[&str], nmi: bool) -> &'static str {
    let under = |patterns| callees.iter().any(|name| is_named(name, patterns));
    let Some(leaf) = callees.first() else {
        return match operation {
            READ | WRITE | ATOMIC => ACCESS,
            LOOKUP => SEARCH,
            _ => OTHER,
        };
    };
    if under(EVICTS) {
        EVICTION
    } else if under(ALLOCATES) {
        ALLOCATION
    } else if under(WAKES) {
        WAKEUP
    } else if !nmi && (is_named(leaf, HOLDS_LOCK) || under(LOCKS)) {
        LOCKED
    } else {
        let class_of = |name: &&str| CLASSES.iter().find(|entry| is_named(name, entry.1));
        callees.iter().find_map(class_of).map_or(OTHER, |entry| entry.0)
    }
}

/// The class of a timer's sample in an LRU map that is full. A timer sees taking a free element
/// and evicting as one, and in such a map there is no free element without an eviction.
pub fn when_evicting(class: &'static str) -> &'static str {
    if class == ALLOCATION { EVICTION } else { class }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_timer_cannot_see_into_is_classed_by_where_it_ends() {
        let update = "htab_lru_map_update_elem";
        for (callees, by_timer, by_nmi) in [
            (&["jhash", "htab_map_hash.isra.0", update][..], HASHING, HASHING),
            (&["memcmp", "lookup_elem_raw", update], SEARCH, SEARCH),
            (&["native_queued_spin_lock_slowpath", "_raw_spin_lock", update], LOCKED, LOCK),
            (&[update], LOCKED, OTHER),
            (&["_raw_spin_unlock_irqrestore", update], LOCKED, LOCK),
            (&["_raw_spin_unlock_irqrestore", "bpf_lru_pop_free", update], ALLOCATION, ALLOCATION),
            (
                &["_raw_spin_lock", "htab_lru_map_delete_node", "bpf_lru_pop_free"],
                EVICTION,
                EVICTION,
            ),
            (&["_raw_spin_lock", "__pcpu_freelist_pop", "alloc_htab_elem"], ALLOCATION, ALLOCATION),
            (&["memcpy_orig", "alloc_htab_elem"], COPY, COPY),
        ] {
            assert_eq!([false, true].map(|nmi| class("update", callees, nmi)), [by_timer, by_nmi]);
        }
    }
}
