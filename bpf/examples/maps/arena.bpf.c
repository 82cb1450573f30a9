// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Reads and writes an arena, which takes Linux 6.9, and another map beside it.
#include "repeat.h"

// Older headers have no name for this type of map.
#define ARENA 33

struct {
    __uint(type, ARENA);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
} heap SEC(".maps");

MAP(plain, ARRAY, __u32, __u64, 1);

SEC("tc")
int in_arena(struct __sk_buff *ctx)
{
    volatile __u64 *cells;
    __u32 key = 0;
    __u64 *offset = bpf_map_lookup_elem(&plain, &key);

    if (!offset)
        return TC_ACT_SHOT;
    // The cast into the arena's address space, for which older compilers have no syntax.
    asm volatile("r1 = %1; .byte 0xbf, 0x11; .short 1; .long 1; %0 = r1"
                 : "=r"(cells)
                 : "r"(*offset), "r"(&heap)
                 : "r1");

    __u64 value = cells[1];

    cells[2] = value;
    __sync_fetch_and_add(&cells[3], 1);
    return TC_ACT_OK;
}
