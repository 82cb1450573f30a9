// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Looks up random keys in two empty hashes: 48 a run in one whose 64 MiB of buckets no TLB covers,
// and 16 in a tiny one. Every lookup takes the same instructions.
#include "example.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 22);
    __type(key, __u64);
    __type(value, __u64);
} huge_table SEC(".maps");

MAP(tiny_table, HASH, __u64, __u64, 16);

SEC("tc")
int scattered(struct __sk_buff *packet)
{
    __u64 key = bpf_get_prandom_u32();

#pragma nounroll
    for (int lookup = 0; lookup < 48; lookup++, key++)
        bpf_map_lookup_elem(&huge_table, &key);
#pragma nounroll
    for (int lookup = 0; lookup < 16; lookup++, key++)
        bpf_map_lookup_elem(&tiny_table, &key);
    return 0;
}
