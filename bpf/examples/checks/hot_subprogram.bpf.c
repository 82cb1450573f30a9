// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Nearly all of its time is on one line of a subprogram.
#include "example.h"

static __noinline __u64 a_subprogram_with_a_long_name(__u64 state)
{
    BURN(state, 1000); // the hot line of the subprogram
    return state;
}

SEC("tc")
int hot_subprogram(struct __sk_buff *packet)
{
    return a_subprogram_with_a_long_name(packet->len) == 0;
}
