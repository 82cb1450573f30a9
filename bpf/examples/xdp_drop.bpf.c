// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Drops IPv4 packets: about the least that an XDP program can do.
#include "example.h"

#include <linux/if_ether.h>

#include <bpf/bpf_endian.h>

#include "brr.h"

SEC("xdp")
int xdp_drop(struct xdp_md *context)
{
    struct ethhdr *ethernet = (void *)(long)context->data;
    int verdict = XDP_PASS;

    BRR_BEGIN(classify);
    if ((void *)(ethernet + 1) <= (void *)(long)context->data_end &&
        ethernet->h_proto == bpf_htons(ETH_P_IP))
        verdict = XDP_DROP;
    BRR_END(classify);
    return verdict;
}
