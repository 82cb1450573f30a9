// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Lets a cgroup's packets out.
#include "example.h"

SEC("cgroup_skb/egress")
int egress(struct __sk_buff *packet)
{
    return 1;
}
