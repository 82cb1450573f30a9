/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* Programs that do nothing, on which the recorder calibrates its probes and tries the kernel. */
#include "kernel.h"

#include "../brr.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/*
 * The kernel knows a context by its type's name. Around a program whose context it does not know,
 * a trampoline keeps five arguments, not the one of most programs.
 */
struct bpf_raw_tracepoint_args {
    __u64 args[1];
};

struct __sk_buff {
    __u32 len;
};

static __always_inline void empty_within_another(void)
{
    BRR_BEGIN(around);
    BRR_BEGIN(empty);
    BRR_END(empty);
    BRR_END(around);
}

SEC("?raw_tp") int brr_idle(struct bpf_raw_tracepoint_args *arguments)
{
    return 0;
}

SEC("?raw_tp") int brr_idle_part(void *arguments)
{
    empty_within_another();
    return 0;
}

/* A test run of these two is pinned to its CPU, and one of the two above is not. */
SEC("?socket") int brr_idle_pinned(struct __sk_buff *packet)
{
    return 0;
}

SEC("?socket") int brr_idle_part_pinned(void *packet)
{
    empty_within_another();
    return 0;
}

SEC("?uprobe.multi") int brr_idle_user(void *registers)
{
    return 0;
}

/* Loads only where the kernel has the atomic instructions that the probes use. */
SEC("?raw_tp") int brr_idle_atomic(void *arguments)
{
    __u64 word = 0;

    return __sync_val_compare_and_swap(&word, 0, 1) != 0;
}
