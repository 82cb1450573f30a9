// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Counts packets per flow in a count-min sketch, and drops the flows that exceed a limit.
#include "packet.h"

#include "brr.h"

#define ROWS 4
#define COLUMNS (1 << 20)

MAP(sketch, ARRAY, __u32, __u64, ROWS *COLUMNS);

const volatile __u64 packet_limit = 1000000;

SEC("xdp")
int xdp_sketch(struct xdp_md *context)
{
    BRR_BEGIN(parse);
    struct headers *packet = parse(context);
    BRR_END(parse);

    if (!packet)
        return XDP_PASS;

    struct flow flow = flow_of(packet);
    __u64 estimate = -1;

    BRR_BEGIN(count);
    for (__u32 row = 0; row < ROWS; row++) {
        __u32 cell = row * COLUMNS + hash_flow(&flow, row) % COLUMNS;
        __u64 *count = bpf_map_lookup_elem(&sketch, &cell);

        if (count && ++*count < estimate)
            estimate = *count;
    }
    BRR_END(count);
    return estimate > packet_limit ? XDP_DROP : XDP_PASS;
}
