// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Map accesses around instructions that the verifier or the JIT turns into many.
#include "repeat.h"

MAP(before, HASH, __u32, __u64, 64);
MAP(after, HASH, __u32, __u64, 64);

// On x86-64 a division saves rax and rdx, in a way that depends on the registers that it is given.
// On older kernels, so does a multiplication.
#define COMPUTE(dst, op, src, value) \
    asm volatile(dst " = %0; r4 = %0; r4 |= 1; " src " = r4; " dst " " op " " src "; %0 += " dst \
                 : "+r"(value)::"r0", "r1", "r2", "r3", "r4")

SEC("tc")
int divided(struct __sk_buff *ctx)
{
    __u32 key = ctx->mark;
    __u64 *found = bpf_map_lookup_elem(&before, &key);

    if (!found)
        return TC_ACT_SHOT;

    __u64 value = *found;

    // These two come right under the null check. The verifier adds a branch to the others.
    COMPUTE("r1", "*=", "r2", value);
    value %= 1000003;
    value /= ctx->len | 1;
    COMPUTE("r0", "/=", "r3", value);
    COMPUTE("r3", "/=", "r0", value);
    COMPUTE("r1", "/=", "r2", value);
    key = value << (ctx->len & 7);
    found = bpf_map_lookup_elem(&after, &key);
    if (found)
        __sync_fetch_and_add(found, 1);
    return TC_ACT_OK;
}

MAP(first, HASH, __u32, __u64, 64);
MAP(second, ARRAY, __u32, __u64, 64);
MAP(last, HASH, __u32, __u64, 64);

struct errand {
    void *map;
    __u64 *counter;
};

static long search(__u32 index, struct errand *errand)
{
    bpf_map_lookup_elem(errand->map, &index);
    return 0;
}

static long count(__u32 index, struct errand *errand)
{
    __sync_fetch_and_add(errand->counter, 1);
    return 0;
}

// The verifier inlines both loops, which leaves a callback's address in a register across the
// call between them.
SEC("tc")
int looped(struct __sk_buff *ctx)
{
    struct errand errand;
    void *volatile spilled = &last;
    __u32 key = 0;

    errand.map = &first;
    errand.counter = bpf_map_lookup_elem(&second, &key);
    if (!errand.counter)
        return TC_ACT_SHOT;
    bpf_loop(ROUNDS, search, &errand, 0);
    key = bpf_get_prandom_u32();
    bpf_loop(ROUNDS, count, &errand, 0);
    bpf_map_delete_elem(spilled, &key);
    return TC_ACT_OK;
}
