// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Counts its own runs.
#include "example.h"

__u64 seen = 0;

SEC("tc")
int counted(struct __sk_buff *packet)
{
    __sync_fetch_and_add(&seen, 1);
    return 0;
}
