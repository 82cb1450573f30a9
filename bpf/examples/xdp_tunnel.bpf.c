// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// An IP-in-IP tunnel's end: wraps a packet for the peer that its flow hashes to, and unwraps one
// that comes wrapped. A repeated packet therefore takes the two paths in turn.
// fill: peers
#include "packet.h"

#include "brr.h"

#define PEERS 1024
#define LOCAL_ADDRESS 0xc0000201 // 192.0.2.1
#define PEER_NETWORK 0xc6120000  // 198.18.0.0/15

MAP(peers, HASH, __u32, __u32, PEERS);

// Moves the Ethernet header by so many bytes, and gives the headers at its new place.
static __always_inline struct headers *move_head(struct xdp_md *context, struct headers *packet,
                                                 int bytes)
{
    struct ethhdr ethernet = packet->ethernet;

    if (bpf_xdp_adjust_head(context, bytes))
        return NULL;
    packet = (void *)(long)context->data;
    if ((void *)(packet + 1) > (void *)(long)context->data_end)
        return NULL;
    packet->ethernet = ethernet;
    return packet;
}

SEC("xdp")
int xdp_tunnel(struct xdp_md *context)
{
    BRR_BEGIN(parse);
    struct headers *packet = parse(context);
    BRR_END(parse);

    if (!packet)
        return XDP_PASS;
    if (packet->ip.protocol == IPPROTO_IPIP) {
        BRR_SCOPE(unwrap);
        return move_head(context, packet, sizeof(struct iphdr)) ? XDP_PASS : XDP_DROP;
    }

    BRR_SCOPE(wrap);
    struct flow flow = flow_of(packet);
    __u32 slot = hash_flow(&flow, 0) % PEERS;
    __u32 *peer = bpf_map_lookup_elem(&peers, &slot);

    if (!peer)
        return XDP_DROP;

    __u16 length = bpf_ntohs(packet->ip.tot_len) + sizeof(struct iphdr);

    packet = move_head(context, packet, -(int)sizeof(struct iphdr));
    if (packet) {
        packet->ip = (struct iphdr){.version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_IPIP};
        packet->ip.tot_len = bpf_htons(length);
        packet->ip.saddr = bpf_htonl(LOCAL_ADDRESS);
        packet->ip.daddr = bpf_htonl(PEER_NETWORK + *peer);
        set_checksum(packet);
    }
    return packet ? XDP_TX : XDP_DROP;
}
