// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Three programs, and two maps, whose names agree in the 15 characters that the kernel keeps. The
// programs' costs are as 1 to 2 to 4.
#include "example.h"

MAP(a_shared_prefix_first_map, ARRAY, __u32, __u64, 1);
MAP(a_shared_prefix_second_map, ARRAY, __u32, __u64, 2);

static __always_inline int work(struct __sk_buff *packet, void *map, int steps)
{
    __u64 state = packet->len;
    __u32 first = 0;

    BURN(state, steps);
    return bpf_map_update_elem(map, &first, &state, BPF_ANY) != 0;
}

SEC("tc")
int a_shared_prefix_light(struct __sk_buff *packet)
{
    return work(packet, &a_shared_prefix_first_map, 500);
}

SEC("tc")
int a_shared_prefix_medium(struct __sk_buff *packet)
{
    return work(packet, &a_shared_prefix_first_map, 1000);
}

SEC("tc")
int a_shared_prefix_heavy(struct __sk_buff *packet)
{
    return work(packet, &a_shared_prefix_second_map, 2000);
}
