/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* Programs that do nothing, on which the recorder calibrates its probes. */
#include "kernel.h"

#include "../brr.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { XDP_DROP = 1 };

struct xdp_md;

SEC("?xdp") int brr_idle(struct xdp_md *packet)
{
    return XDP_DROP;
}

SEC("?xdp") int brr_idle_part(struct xdp_md *packet)
{
    BRR_BEGIN(idle);
    BRR_END(idle);
    return XDP_DROP;
}

SEC("?uprobe.multi") int brr_idle_user(void *registers)
{
    return 0;
}
