// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Nearly all of its time is on one line.
#include "example.h"

SEC("tc")
int hot_line(struct __sk_buff *packet)
{
    __u64 state = packet->len;

    BURN(state, 4);
    BURN(state, 1000); // the hot line
    BURN(state, 4);
    return state == 0;
}
