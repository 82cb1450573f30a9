// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Parsing and checksums for the examples that take packets.
#pragma once

#include "example.h"

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>

// BPF_PROG_TEST_RUN repeats one packet. When this is set, parse() readdresses that packet to a
// random one of so many flows, so that maps see varied keys. At 0 the verifier removes that code.
const volatile __u32 flows = 0;

struct headers {
    struct ethhdr ethernet;
    struct iphdr ip;
    struct udphdr udp;
} __attribute__((packed, aligned(2)));

struct flow {
    __be32 source, destination;
    __be16 source_port, destination_port;
};

// The headers of an IPv4 packet without options, or NULL.
static __always_inline struct headers *parse(struct xdp_md *context)
{
    struct headers *packet = (void *)(long)context->data;

    if ((void *)(packet + 1) > (void *)(long)context->data_end)
        return NULL;
    if (packet->ethernet.h_proto != bpf_htons(ETH_P_IP) || packet->ip.ihl != 5)
        return NULL;
    if (flows && packet->ip.protocol == IPPROTO_UDP) {
        __u32 flow = bpf_get_prandom_u32() % flows;

        packet->ip.saddr = bpf_htonl(0x64000000 + flow);
        packet->ip.daddr = bpf_htonl(0x0a000001 + ((flow & 0xffff) << 8));
        packet->udp.source = bpf_htons(40000);
        packet->ip.ttl = 64;
    }
    return packet;
}

static __always_inline struct flow flow_of(const struct headers *packet)
{
    return (struct flow){packet->ip.saddr, packet->ip.daddr, packet->udp.source, packet->udp.dest};
}

static __always_inline __u32 hash_flow(const struct flow *flow, __u32 seed)
{
    __u64 hash = ((__u64)flow->source << 32 | flow->destination) * 0x9e3779b97f4a7c15ULL + seed;

    hash ^= hash >> 29 ^ ((__u32)flow->source_port << 16 | flow->destination_port);
    return (hash * 0xbf58476d1ce4e5b9ULL) >> 32;
}

static __always_inline void set_checksum(struct headers *packet)
{
    const __u16 *words = (const void *)packet + sizeof(packet->ethernet);
    __u32 sum = 0;

    packet->ip.check = 0;
    asm volatile("" ::: "memory");
    for (unsigned int word = 0; word < sizeof(packet->ip) / 2; word++)
        sum += words[word];
    sum = (sum & 0xffff) + (sum >> 16);
    packet->ip.check = ~(sum + (sum >> 16));
}
