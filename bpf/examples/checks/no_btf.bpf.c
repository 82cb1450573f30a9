// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Built without BTF, as hand-assembled and older programs are. Its time is in one helper.
// cflags: -g0
#include "example.h"

SEC("tc")
int no_btf(struct __sk_buff *packet)
{
    __u64 sum = 0;

#pragma nounroll
    for (int call = 0; call < 64; call++)
        sum += bpf_ktime_get_ns();
    return sum == 0;
}
