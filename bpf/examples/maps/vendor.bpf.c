// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Stands for another party's programs on the host, of which a shared copy must keep no trace.
#include "repeat.h"

// Looks like an address in the image of an x86-64 kernel.
#define ADDRESS 0xffffffff8abcdef0ULL

MAP(vendor_rules, HASH, __u32, __u64, 64);

static __noinline __u64 vendor_score(__u32 key)
{
    REPEAT bpf_map_lookup_elem(&vendor_rules, &key); // trade secret
    return bpf_ktime_get_ns();
}

SEC("tc")
int vendor_filter(struct __sk_buff *ctx)
{
    volatile __u64 score = vendor_score(ctx->mark ^ 0x5ec2e7ab);

    if (score == ADDRESS)
        score += ADDRESS;
    score -= ADDRESS;
    score = ADDRESS;
    return TC_ACT_OK;
}

SEC("tracepoint/raw_syscalls/sys_enter")
int vendor_watch(void *context)
{
    __u32 key = 0;

    bpf_map_lookup_elem(&vendor_rules, &key);
    return 0;
}
