// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// The next version of reloaded_old, whose hot code is at other offsets and on another line.
#include "example.h"

SEC("tc")
int a_daemons_reloaded_program(struct __sk_buff *packet)
{
    __u64 state = packet->len;

    BURN(state, 2);
    BURN(state, 1000); // the new line
    return state == 0;
}
