// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Sections of known length.
#pragma once

#include "example.h"

#include "brr.h"

// So many instructions, in BPF and in native code.
#define STEPS(state, count) asm volatile(".rept " #count "\n%0 += %0\n.endr" : "+r"(state))

static __always_inline void nested_sections(void)
{
    __u64 state = 1;

    BRR_BEGIN(empty);
    BRR_END(empty);

    BRR_BEGIN(hundred);
    STEPS(state, 100);
    BRR_END(hundred);

    BRR_BEGIN(outer);
    STEPS(state, 700);
    BRR_BEGIN(inner);
    STEPS(state, 300);
    BRR_END(inner);
    BRR_END(outer);
}
