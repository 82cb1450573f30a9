// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Does next to nothing itself, and arms a timer whose callback works.
#include "example.h"

#define CLOCK_MONOTONIC 1
#define RINGS 3000
#define PAUSE_NS 200000

struct alarm {
    struct bpf_timer timer;
};

MAP(alarms, ARRAY, __u32, struct alarm, 1);

__u32 rings = 0;

static int ring(void *map, __u32 *key, struct alarm *alarm)
{
    __u64 state = rings;

    BURN(state, 8000);
    if (++rings < RINGS)
        bpf_timer_start(&alarm->timer, PAUSE_NS, 0);
    return 0;
}

SEC("tc")
int alarm(struct __sk_buff *context)
{
    __u32 key = 0;
    struct alarm *alarm = bpf_map_lookup_elem(&alarms, &key);

    if (alarm) {
        bpf_timer_init(&alarm->timer, &alarms, CLOCK_MONOTONIC);
        bpf_timer_set_callback(&alarm->timer, ring);
        bpf_timer_start(&alarm->timer, PAUSE_NS, 0);
    }
    return 0;
}
