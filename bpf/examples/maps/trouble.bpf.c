// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Uses of maps that are slow, each for one reason.
#include "repeat.h"

MAP(shared, HASH, __u32, __u64, 64);

// Every CPU updates one element, and so takes one bucket's lock.
SEC("tc")
int contending(struct __sk_buff *ctx)
{
    __u64 one = 1;
    __u32 key = 0;

    REPEAT bpf_map_update_elem(&shared, &key, &one, BPF_ANY);
    return TC_ACT_OK;
}

MAP(recent, LRU_HASH, __u64, __u64, 4096);
__u64 next_key;

// No key comes twice, so once the map is full each update needs an eviction.
SEC("tc")
int evicting(struct __sk_buff *ctx)
{
    __u64 key = next_key;

    next_key += ROUNDS;
    REPEAT
    {
        key++;
        bpf_map_update_elem(&recent, &key, &key, BPF_ANY);
    }
    return TC_ACT_OK;
}

struct long_key {
    __u32 words[64];
};

MAP(long_keys, HASH, struct long_key, __u64, 64);

// The map is empty, so there is nothing to do but hash the key.
SEC("tc")
int hashing(struct __sk_buff *ctx)
{
    struct long_key key = {};

    REPEAT bpf_map_lookup_elem(&long_keys, &key);
    return TC_ACT_OK;
}

struct long_value {
    __u8 bytes[16384];
};

MAP(long_values, ARRAY, __u32, struct long_value, 2);

SEC("tc")
int copying(struct __sk_buff *ctx)
{
    __u32 from = 0, to = 1;
    struct long_value *value = bpf_map_lookup_elem(&long_values, &from);

    if (value)
        bpf_map_update_elem(&long_values, &to, value, BPF_ANY);
    return TC_ACT_OK;
}

#define SCATTERED (1 << 23)

MAP(scattered, ARRAY, __u32, __u64, SCATTERED);
__u64 position;

// Each read is of a page that neither the caches nor the TLB hold, and the next waits for it. The
// stall is at the read, not at the lookup.
SEC("tc")
int stalling(struct __sk_buff *ctx)
{
    __u64 state = position;

    REPEAT
    {
        __u32 key = (state >> 32) % SCATTERED;
        __u64 *value = bpf_map_lookup_elem(&scattered, &key);

        if (value)
            state += *value;
        state = state * 6364136223846793005 + 1;
    }
    position = state;
    return TC_ACT_OK;
}
