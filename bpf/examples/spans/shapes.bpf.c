// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Sections in each shape that brr.h allows, in each type of program that it is meant for.
#include "example.h"

#include "brr.h"

__u64 runs = 0;
// The runs in which the section `watched` was on.
__u64 seen_on = 0;

static __always_inline int leaves_early(__u64 run)
{
    BRR_SCOPE(scoped);

    if (run % 2)
        return 1;
    BURN(run, 2);
    return 0;
}

SEC("xdp")
int shapes_xdp(struct xdp_md *context)
{
    __u64 run = runs++;
    __u64 state = run;

    leaves_early(run);

    BRR_BEGIN_IF(watched, ++seen_on);
    BRR_END(watched);

    BRR_BEGIN_IF(every_fourth, run % 4 == 0);
    BRR_END(every_fourth);

    BRR_BEGIN(alternating);
    if (run % 2)
        BURN(state, 2000);
    BRR_END(alternating);

    BRR_BEGIN(leaky);
    if (run % 10 == 0)
        return XDP_DROP;
    BRR_END(leaky);
    return XDP_DROP;
}

SEC("tc")
int shapes_tc(struct __sk_buff *packet)
{
    BRR_SCOPE(in_tc);

    return 0;
}

SEC("raw_tp")
int shapes_tracing(void *context)
{
    BRR_SCOPE(in_tracing);

    return 0;
}
