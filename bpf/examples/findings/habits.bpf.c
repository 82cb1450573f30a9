// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Programs that a finding must name, and near misses that it must not. Those for maps have their
// faulty twins in maps/trouble.
#include "maps/repeat.h"

MAP(tallies, HASH, __u32, __u64, 64);

// Shares one element between all CPUs, but takes no lock once it exists.
SEC("tc")
int adding(struct __sk_buff *ctx)
{
    __u64 one = 1;
    __u32 key = 0;

    REPEAT
    {
        __u64 *tally = bpf_map_lookup_elem(&tallies, &key);

        if (tally)
            __sync_fetch_and_add(tally, 1);
        else
            bpf_map_update_elem(&tallies, &key, &one, BPF_ANY);
    }
    return TC_ACT_OK;
}

MAP(apart, HASH, __u32, __u64, 65536);

// Every CPU updates the same map, but an element of its own.
SEC("tc")
int spreading(struct __sk_buff *ctx)
{
    __u64 one = 1;
    __u32 key = bpf_get_smp_processor_id();

    REPEAT bpf_map_update_elem(&apart, &key, &one, BPF_ANY);
    return TC_ACT_OK;
}

MAP(roomy, LRU_HASH, __u64, __u64, 65536);

// Does nothing but update an LRU map, which never fills.
SEC("tc")
int refreshing(struct __sk_buff *ctx)
{
    REPEAT
    {
        __u64 key = round;

        bpf_map_update_elem(&roomy, &key, &key, BPF_ANY);
    }
    return TC_ACT_OK;
}

MAP(nearby, ARRAY, __u32, __u64, 512);

// Spends its time in a map of one page.
SEC("tc")
int counting(struct __sk_buff *ctx)
{
    REPEAT
    {
        __u32 key = round;
        __u64 *value = bpf_map_lookup_elem(&nearby, &key);

        if (value)
            __sync_fetch_and_add(value, 1);
    }
    return TC_ACT_OK;
}

SEC("tc")
int clocking(struct __sk_buff *ctx)
{
    REPEAT bpf_ktime_get_ns();
    return TC_ACT_OK;
}

SEC("tc")
int glancing(struct __sk_buff *ctx)
{
    __u64 state = bpf_ktime_get_ns();

    BURN(state, 1000);
    return state == 1;
}

SEC("tc")
int printing(struct __sk_buff *ctx)
{
    REPEAT bpf_printk("round %d of a packet of %u bytes", round, ctx->len);
    return TC_ACT_OK;
}

SEC("tc")
int muttering(struct __sk_buff *ctx)
{
    __u64 state = bpf_get_prandom_u32();

    if (state % 256 == 0)
        bpf_printk("a packet of %u bytes", ctx->len);
    BURN(state, 1000);
    return state == 1;
}

SEC("uprobe//proc/self/exe:brr_workload_target")
int light_probe(void *ctx)
{
    return 0;
}

SEC("uprobe//proc/self/exe:brr_workload_target")
int heavy_probe(void *ctx)
{
    __u64 state = bpf_get_prandom_u32();

    BURN(state, 8000);
    return state == 1;
}
