// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// The least that a TCP congestion control can be.
#pragma once

#include "example.h"

struct tcp_congestion_ops {
    __u32 (*ssthresh)(void *context);
    void (*cong_avoid)(void *context);
    __u32 (*undo_cwnd)(void *context);
    __u32 flags;
    char name[16];
};

SEC("struct_ops")
__u32 threshold(void *context)
{
    return 10;
}

SEC("struct_ops")
void avoid(void *context)
{
}

SEC("struct_ops")
__u32 undo(void *context)
{
    return 10;
}

#define CONGESTION_CONTROL(its_name) \
    { \
        .ssthresh = threshold, .cong_avoid = avoid, .undo_cwnd = undo, .flags = 1, .name = { \
            its_name \
        } \
    }
