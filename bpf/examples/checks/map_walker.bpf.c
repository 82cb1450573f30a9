// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// An iterator over the entries of whichever map it is attached to.
#include "example.h"

SEC("iter/bpf_map_elem")
int map_walker(void *context)
{
    return 0;
}
