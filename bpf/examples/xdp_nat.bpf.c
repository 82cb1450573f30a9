// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Source NAT: gives each UDP flow a public address and port, and remembers the way back.
#include "packet.h"

#include "brr.h"

#define PUBLIC_NETWORK 0xc6336400 // 198.51.100.0/24

struct binding {
    __be32 address;
    __be16 port;
    __u16 unused;
    __u64 packets;
};

MAP(nat_outbound, LRU_HASH, struct flow, struct binding, 1 << 17);
MAP(nat_inbound, LRU_HASH, struct flow, struct flow, 1 << 17);

__u32 bindings_made = 0;

static __noinline struct binding *bind_flow(const struct flow *flow)
{
    __u32 number = __sync_fetch_and_add(&bindings_made, 1);
    struct binding binding = {
        .address = bpf_htonl(PUBLIC_NETWORK + (number >> 15 & 0xff)),
        .port = bpf_htons(32768 + (number & 0x7fff)),
    };
    struct flow reply = {flow->destination, binding.address, flow->destination_port, binding.port};

    bpf_map_update_elem(&nat_inbound, &reply, flow, BPF_ANY);
    bpf_map_update_elem(&nat_outbound, flow, &binding, BPF_NOEXIST);
    return bpf_map_lookup_elem(&nat_outbound, flow);
}

SEC("xdp")
int xdp_nat(struct xdp_md *context)
{
    BRR_BEGIN(parse);
    struct headers *packet = parse(context);
    BRR_END(parse);

    if (!packet || packet->ip.protocol != IPPROTO_UDP)
        return XDP_PASS;

    struct flow flow = flow_of(packet);

    BRR_BEGIN(lookup);
    struct binding *binding = bpf_map_lookup_elem(&nat_outbound, &flow);

    if (!binding)
        binding = bind_flow(&flow);
    BRR_END(lookup);
    if (!binding)
        return XDP_DROP;

    BRR_BEGIN(rewrite);
    binding->packets++;
    packet->ip.saddr = binding->address;
    packet->udp.source = binding->port;
    packet->udp.check = 0;
    set_checksum(packet);
    BRR_END(rewrite);
    return XDP_TX;
}
