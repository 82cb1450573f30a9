// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Times a function of the process that loads it, with a uprobe and a uretprobe.
#include "example.h"

MAP(call_starts, HASH, __u32, __u64, 1024);

__u64 calls = 0;
__u64 total_ns = 0;

SEC("uprobe//proc/self/exe:brr_workload_target")
int time_call_entry(void *context)
{
    __u32 thread = bpf_get_current_pid_tgid();
    __u64 now = bpf_ktime_get_ns();

    bpf_map_update_elem(&call_starts, &thread, &now, BPF_ANY);
    return 0;
}

SEC("uretprobe//proc/self/exe:brr_workload_target")
int time_call_return(void *context)
{
    __u32 thread = bpf_get_current_pid_tgid();
    __u64 *start = bpf_map_lookup_elem(&call_starts, &thread);

    if (start) {
        __sync_fetch_and_add(&calls, 1);
        __sync_fetch_and_add(&total_ns, bpf_ktime_get_ns() - *start);
    }
    return 0;
}
