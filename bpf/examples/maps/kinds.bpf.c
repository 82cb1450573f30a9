// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// One program for each kind of map.
#include "repeat.h"

// Inserts an element, then reads and changes it through the pointer that a lookup gives.
#define COUNT_IN(map) \
    __u64 one = 1; \
    __u32 key = ctx->mark; \
    long sum = 0; \
\
    bpf_map_update_elem(&(map), &key, &one, BPF_ANY); \
    REPEAT \
    { \
        volatile __u64 *value = bpf_map_lookup_elem(&(map), &key); \
\
        if (!value) \
            return TC_ACT_SHOT; \
        sum += *value; \
        *value = round; \
        __sync_fetch_and_add(value, 1); \
    } \
    return sum ? TC_ACT_OK : TC_ACT_SHOT

#define KIND(name, kind) \
    MAP(name, kind, __u32, __u64, 1024); \
    SEC("tc") int in_##name(struct __sk_buff *ctx) \
    { \
        COUNT_IN(name); \
    }

KIND(hash, HASH)
KIND(lru, LRU_HASH)
KIND(array, ARRAY)
KIND(cpu_hash, PERCPU_HASH)
KIND(cpu_lru, LRU_PERCPU_HASH)
KIND(cpu_array, PERCPU_ARRAY)

struct prefix {
    __u32 bits;
    __u32 address;
};

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __type(key, struct prefix);
    __type(value, __u64);
    __uint(max_entries, 64);
    __uint(map_flags, BPF_F_NO_PREALLOC);
} trie SEC(".maps");

SEC("tc")
int in_trie(struct __sk_buff *ctx)
{
    struct prefix key = {.bits = 24, .address = 10};
    __u64 one = 1;

    REPEAT if (!bpf_map_lookup_elem(&trie, &key)) bpf_map_update_elem(&trie, &key, &one, BPF_ANY);
    return TC_ACT_OK;
}

__u64 global_count SEC(".data.count") = 1;

SEC("tc")
int in_global(struct __sk_buff *ctx)
{
    REPEAT __sync_fetch_and_add(&global_count, 1);
    return TC_ACT_OK;
}

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16);
} ring SEC(".maps");

// Nothing drains the ring, so it is soon full: reserving and output go on, and fail.
SEC("tc")
int in_ring(struct __sk_buff *ctx)
{
    __u64 one = 1;

    REPEAT
    {
        __u64 *record = bpf_ringbuf_reserve(&ring, sizeof(*record), 0);

        if (record) {
            *record = round;
            bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
        }
        bpf_ringbuf_output(&ring, &one, sizeof(one), BPF_RB_NO_WAKEUP);
    }
    return TC_ACT_OK;
}

MAP(perf_events, PERF_EVENT_ARRAY, __u32, __u32, 0);

SEC("tc")
int in_perf_events(struct __sk_buff *ctx)
{
    __u64 one = 1;

    REPEAT bpf_perf_event_output(ctx, &perf_events, BPF_F_CURRENT_CPU, &one, sizeof(one));
    return TC_ACT_OK;
}

struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __type(key, int);
    __type(value, __u64);
    __uint(map_flags, BPF_F_NO_PREALLOC);
} storage SEC(".maps");

// A test run gives the packet a socket.
SEC("tc")
int in_storage(struct __sk_buff *skb)
{
    struct bpf_sock *socket = skb->sk;

    socket = socket ? bpf_sk_fullsock(socket) : 0;
    if (!socket)
        return TC_ACT_SHOT;
    REPEAT
    {
        __u64 *value = bpf_sk_storage_get(&storage, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);

        if (value)
            __sync_fetch_and_add(value, 1);
    }
    return TC_ACT_OK;
}

MAP(devices, DEVMAP_HASH, __u32, __u32, 64);

SEC("xdp")
int in_devices(struct xdp_md *ctx)
{
    REPEAT bpf_redirect_map(&devices, round, XDP_PASS);
    return XDP_PASS;
}

struct guarded {
    struct bpf_spin_lock lock;
    __u32 count;
};

MAP(locked, ARRAY, __u32, struct guarded, 1);

SEC("tc")
int in_locked(struct __sk_buff *ctx)
{
    __u32 key = ctx->mark;
    struct guarded *value = bpf_map_lookup_elem(&locked, &key);

    if (!value)
        return TC_ACT_SHOT;
    REPEAT
    {
        bpf_spin_lock(&value->lock);
        value->count++;
        bpf_spin_unlock(&value->lock);
    }
    return TC_ACT_OK;
}

int in_jumps(struct __sk_buff *ctx);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __type(key, __u32);
    __uint(max_entries, 2);
    __array(values, int(struct __sk_buff *));
} jumps SEC(".maps") = {.values = {&in_jumps}};

MAP(no_jumps, PROG_ARRAY, __u32, __u32, 2);

// Calls itself until the kernel's limit. With a constant slot, x86-64 jumps directly.
SEC("tc")
int in_jumps(struct __sk_buff *ctx)
{
    bpf_tail_call(ctx, &no_jumps, 1);
    bpf_tail_call(ctx, &jumps, ctx->mark);
    return TC_ACT_OK;
}
