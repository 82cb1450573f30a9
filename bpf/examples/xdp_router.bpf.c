// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// An IPv4 router: the longest matching prefix gives a next hop, and that gives its address.
// fill: routes
#include "packet.h"

#include "brr.h"

#define NEIGHBOURS 256

struct prefix {
    __u32 length;
    __be32 address;
};

struct neighbour {
    __u8 address[ETH_ALEN];
    __u64 packets;
};

struct {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 16);
    __type(key, struct prefix);
    __type(value, __u32);
} routes SEC(".maps");

MAP(neighbours, PERCPU_ARRAY, __u32, struct neighbour, NEIGHBOURS);

SEC("xdp")
int xdp_router(struct xdp_md *context)
{
    BRR_BEGIN(parse);
    struct headers *packet = parse(context);
    BRR_END(parse);

    if (!packet || packet->ip.ttl <= 1)
        return XDP_PASS;

    struct prefix destination = {32, packet->ip.daddr};

    BRR_BEGIN(route);
    __u32 *route = bpf_map_lookup_elem(&routes, &destination);
    BRR_END(route);

    if (!route)
        return XDP_DROP;

    BRR_SCOPE(forward);
    __u32 next_hop = *route % NEIGHBOURS;
    struct neighbour *neighbour = bpf_map_lookup_elem(&neighbours, &next_hop);

    if (!neighbour)
        return XDP_DROP;

    neighbour->packets++;
    __builtin_memcpy(packet->ethernet.h_source, packet->ethernet.h_dest, ETH_ALEN);
    __builtin_memcpy(packet->ethernet.h_dest, neighbour->address, ETH_ALEN);
    packet->ip.ttl--;
    set_checksum(packet);
    return XDP_TX;
}
