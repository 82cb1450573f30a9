// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Does next to nothing itself, and has a slot for checks/extension to replace.
#include "example.h"

__noinline int dispatcher_slot(struct __sk_buff *packet)
{
    volatile int verdict = packet->len == 0;

    return verdict;
}

SEC("tc")
int dispatcher(struct __sk_buff *packet)
{
    return dispatcher_slot(packet) != 0;
}
