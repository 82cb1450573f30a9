// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// The same work where a timer cannot sample it, and where it can.
#include "example.h"

#define BUSY(name, section) \
    SEC(section) int name(void *context) \
    { \
        __u64 state = 1; \
\
        BURN(state, 300); \
        return 0; \
    }

BUSY(on_switch, "raw_tp/sched_switch")
BUSY(on_call, "raw_tp/sys_enter")
