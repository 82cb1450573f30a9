// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// The ways in which a map, or a pointer into one, can reach the instruction that uses it.
#include "repeat.h"

// Loops ignore the result: branching on it would give older verifiers too many paths.
static __always_inline void *find(void *map, __u32 key)
{
    return bpf_map_lookup_elem(map, &key);
}

MAP(line_a, HASH, __u32, __u64, 64);
MAP(line_b, HASH, __u32, __u64, 64);

SEC("tc")
int one_line(struct __sk_buff *ctx)
{
    __u32 key = ctx->mark;

    REPEAT bpf_map_lookup_elem(&line_a, &key), bpf_map_lookup_elem(&line_b, &key);
    return TC_ACT_OK;
}

MAP(wrapped_a, HASH, __u32, __u64, 64);
MAP(wrapped_b, HASH, __u32, __u64, 64);

static __always_inline void find_twice(void *map, __u32 key)
{
    find(map, key), find(map, key + 1);
}

SEC("tc")
int wrapped(struct __sk_buff *ctx)
{
    REPEAT
    {
        find(&wrapped_a, ctx->mark);
        find_twice(&wrapped_b, ctx->priority);
    }
    return TC_ACT_OK;
}

MAP(passed_often, HASH, __u32, __u64, 64);
MAP(passed_seldom, HASH, __u32, __u64, 64);

static __noinline long search(void *map, __u32 key)
{
    REPEAT find(map, key);
    return key;
}

static __noinline long relay(__u32 key, void *map)
{
    return search(map, key) + 1;
}

// Three searches to one, all through the same two call instructions.
SEC("tc")
int passed(struct __sk_buff *ctx)
{
    relay(0, &passed_seldom);
    relay(0, &passed_often);
    relay(0, &passed_often);
    return relay(ctx->mark, &passed_often) == 1 ? TC_ACT_OK : TC_ACT_SHOT;
}

MAP(spilled_a, HASH, __u32, __u64, 64);
MAP(spilled_b, HASH, __u32, __u64, 64);

// One stack slot holds first one map and then another.
SEC("tc")
int spilled(struct __sk_buff *ctx)
{
    void *volatile slot;
    __u64 one = 1;
    __u32 key = 0;

    REPEAT
    {
        slot = &spilled_a;
        bpf_map_delete_elem(slot, &key);
        slot = &spilled_b;
        bpf_map_update_elem(slot, &key, &one, BPF_ANY);
    }
    return TC_ACT_OK;
}

MAP(either_a, HASH, __u32, __u64, 64);
MAP(either_b, HASH, __u32, __u64, 64);

// Only the run decides which map this is.
SEC("tc")
int either(struct __sk_buff *ctx)
{
    void *volatile map = bpf_get_prandom_u32() & 1 ? (void *)&either_a : (void *)&either_b;

    REPEAT find(map, 0);
    return TC_ACT_OK;
}

struct inner {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u32);
    __type(value, __u64);
    __uint(max_entries, 64);
} inner_0 SEC(".maps"), inner_1 SEC(".maps"), inner_only SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __type(key, __u32);
    __uint(max_entries, 2);
    __array(values, struct inner);
} outer_array SEC(".maps") = {.values = {&inner_0, &inner_1}};

struct {
    __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
    __type(key, __u32);
    __uint(max_entries, 2);
    __array(values, struct inner);
} outer_hash SEC(".maps") = {.values = {&inner_only}};

static __always_inline int search_inner(void *outer, __u32 slot)
{
    void *inner = bpf_map_lookup_elem(outer, &slot);

    if (!inner)
        return TC_ACT_SHOT;
    REPEAT find(inner, 0);
    return TC_ACT_OK;
}

SEC("tc")
int nested_fixed(struct __sk_buff *ctx)
{
    return search_inner(&outer_array, 1);
}

SEC("tc")
int nested_any(struct __sk_buff *ctx)
{
    return search_inner(&outer_array, bpf_get_prandom_u32() & 1);
}

SEC("tc")
int nested_hash(struct __sk_buff *ctx)
{
    return search_inner(&outer_hash, 0);
}

MAP(walked, ARRAY, __u32, __u64, 64);
MAP(carried, HASH, __u32, __u64, 64);

struct errand {
    void *map;
};

static long visit(void *map, __u32 *key, __u64 *value, struct errand *errand)
{
    __sync_fetch_and_add(value, 1);
    find(errand->map, *key);
    return 0;
}

static long step(__u32 index, struct errand *errand)
{
    __u32 key = index;

    bpf_map_delete_elem(errand->map, &key);
    return 0;
}

// The callbacks find their map in their caller's stack.
SEC("tc")
int called_back(struct __sk_buff *ctx)
{
    struct errand errand;

    errand.map = &carried;
    bpf_for_each_map_elem(&walked, visit, &errand, 0);
    bpf_loop(ROUNDS, step, &errand, 0);
    return TC_ACT_OK;
}

MAP(returned, ARRAY, __u32, __u64, 1);

static __noinline __u64 *counter(__u32 key)
{
    return bpf_map_lookup_elem(&returned, &key);
}

// The value is looked up in one function and written in another.
SEC("tc")
int handed_back(struct __sk_buff *ctx)
{
    __u64 *value = counter(ctx->mark);

    if (!value)
        return TC_ACT_SHOT;
    REPEAT __sync_fetch_and_add(value, 1);
    return TC_ACT_OK;
}
