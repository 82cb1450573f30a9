// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Replaces the slot of checks/dispatcher with real work.
#include "example.h"

SEC("freplace/dispatcher_slot")
int extension(struct __sk_buff *packet)
{
    __u64 state = packet->len;

    BURN(state, 1000); // the extension's line
    return state == 0;
}
