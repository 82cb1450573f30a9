// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Two programs that send an event on each run, to a ring with room for all. Only one asks for its
// reader to be woken.
#include "example.h"

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 25);
} events SEC(".maps");

static __always_inline int send(__u64 flags)
{
    __u64 event = 0;

    bpf_ringbuf_output(&events, &event, sizeof(event), flags);
    return XDP_PASS;
}

SEC("xdp") int waking(struct xdp_md *ctx)
{
    return send(BPF_RB_FORCE_WAKEUP);
}

SEC("xdp") int quiet(struct xdp_md *ctx)
{
    return send(BPF_RB_NO_WAKEUP);
}
