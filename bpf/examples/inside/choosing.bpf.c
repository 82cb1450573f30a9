// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Programs whose instructions do not show which map they use.
#include "example.h"

// Long, so that most of a run is in the lookup.
struct key {
    __u32 word[32];
};

struct inner {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1024);
    __type(key, struct key);
    __type(value, __u64);
} first SEC(".maps"), second SEC(".maps"), third SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 3);
    __type(key, __u32);
    __array(values, struct inner);
} outer SEC(".maps") = {.values = {&first, &second, &third}};

__u32 runs;

// Uses `second` in three runs of four, and `third` in the fourth.
SEC("xdp") int by_slot(struct xdp_md *ctx)
{
    __u32 slot = runs++ & 3 ? 1 : 2;
    void *map = bpf_map_lookup_elem(&outer, &slot);
    struct key key = {{runs & 1023}};

    return map && bpf_map_lookup_elem(map, &key) ? XDP_PASS : XDP_DROP;
}

// Uses `first` in every run, though it could be `third`.
SEC("xdp") int by_branch(struct xdp_md *ctx)
{
    void *map = ++runs == 0 ? (void *)&third : (void *)&first;
    struct key key = {{runs & 1023}};

    asm volatile("" : "+r"(map));
    return bpf_map_lookup_elem(map, &key) ? XDP_PASS : XDP_DROP;
}
