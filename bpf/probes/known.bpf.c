/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* The self-test's program: three quarters of its time are in one function, and the rest in another.
 */
#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define TURNS 250

/* Each step needs the one before, so a turn takes the same time wherever the code lies. */
static __always_inline __u64 spin(__u64 value, int turns)
{
#pragma nounroll
    for (int turn = 0; turn < turns; turn++) {
        value *= value | 3;
        value *= value | 5;
        value *= value | 7;
        value *= value | 9;
    }
    return value;
}

static __noinline __u64 brr_known_most(__u64 value)
{
    return spin(value, 3 * TURNS);
}

static __noinline __u64 brr_known_rest(__u64 value)
{
    return spin(value, TURNS);
}

SEC("?socket") int brr_known(void *packet)
{
    return brr_known_rest(brr_known_most(bpf_get_prandom_u32())) == 0;
}
