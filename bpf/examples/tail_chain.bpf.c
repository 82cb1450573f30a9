// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// A datapath in stages, joined by tail calls: parse, filter, account. The kernel's run-time
// statistics charge all of it to the first.
// fill: blocked
#include "packet.h"

enum stage { FILTER, ACCOUNT, STAGES };

int chain_filter(struct xdp_md *context);
int chain_account(struct xdp_md *context);

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, STAGES);
    __uint(key_size, sizeof(__u32));
    __array(values, int(struct xdp_md *));
} stages SEC(".maps") = {.values = {[FILTER] = chain_filter, [ACCOUNT] = chain_account}};

MAP(current_flow, PERCPU_ARRAY, __u32, struct flow, 1);
MAP(blocked, HASH, __u32, __u32, 4096);
MAP(flow_bytes, LRU_HASH, struct flow, __u64, 1 << 17);

static __always_inline struct flow *flow_in_hand(void)
{
    __u32 only = 0;

    return bpf_map_lookup_elem(&current_flow, &only);
}

SEC("xdp")
int tail_chain(struct xdp_md *context)
{
    struct headers *packet = parse(context);
    struct flow *flow = flow_in_hand();

    if (!packet || !flow)
        return XDP_PASS;
    *flow = flow_of(packet);
    bpf_tail_call(context, &stages, FILTER);
    return XDP_ABORTED;
}

SEC("xdp")
int chain_filter(struct xdp_md *context)
{
    struct flow *flow = flow_in_hand();

    if (!flow)
        return XDP_ABORTED;

    __u32 source = bpf_ntohl(flow->source);

    if (bpf_map_lookup_elem(&blocked, &source))
        return XDP_DROP;
    bpf_tail_call(context, &stages, ACCOUNT);
    return XDP_ABORTED;
}

SEC("xdp")
int chain_account(struct xdp_md *context)
{
    struct flow *flow = flow_in_hand();
    __u64 length = context->data_end - context->data;

    if (!flow)
        return XDP_ABORTED;

    __u64 *bytes = bpf_map_lookup_elem(&flow_bytes, flow);

    if (bytes)
        __sync_fetch_and_add(bytes, length);
    else
        bpf_map_update_elem(&flow_bytes, flow, &length, BPF_NOEXIST);
    return XDP_PASS;
}
