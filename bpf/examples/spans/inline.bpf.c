// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Sections of known length that read counters in line.
#define BRR_INLINE_COUNTERS
#include "known.h"

// The runs in which the recorder's first counter could be read.
__u64 readable = 0;

SEC("raw_tp")
int inline_sections(void *context)
{
    __u64 count;

    nested_sections();
    readable += !brr_read(bpf_get_smp_processor_id(), 0, &count);
    return 0;
}
