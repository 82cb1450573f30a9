// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// A program that reloaded_new replaces, under the same name.
#include "example.h"

SEC("tc")
int a_daemons_reloaded_program(struct __sk_buff *packet)
{
    __u64 state = packet->len;

    BURN(state, 1000); // the old line
    return state == 0;
}
