// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// With `regressed` set, each run does four times the work.
#include "example.h"

const volatile __u32 regressed = 0;

SEC("tc")
int tunable(struct __sk_buff *packet)
{
    __u64 state = packet->len;

    BURN(state, 500);
    if (regressed)
        BURN(state, 1500); // the regression
    return state == 0;
}
