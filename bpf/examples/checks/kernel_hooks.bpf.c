// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Programs on the kernel's side of bpf(), which count their own runs.
#include "example.h"

MAP(walked, ARRAY, __u32, __u32, 64);

#define COUNTED(name, section) \
    __u64 name##_runs = 0; \
    SEC(section) int name(void *context) \
    { \
        __u64 state = 0; \
\
        __sync_fetch_and_add(&name##_runs, 1); \
        BURN(state, 2000); \
        return 0; \
    }

COUNTED(on_fentry, "fentry/__x64_sys_bpf")
COUNTED(on_fexit, "fexit/__x64_sys_bpf")
COUNTED(on_kprobe, "kprobe/__x64_sys_bpf")
COUNTED(on_lsm, "lsm/bpf")
