// SPDX-License-Identifier: GPL-2.0-only OR MIT OR Apache-2.0
// Times every system call on the host, in two hashes that all CPUs share.
#include "example.h"

struct totals {
    __u64 calls;
    __u64 time_ns;
};

// The start of the record that the raw_syscalls tracepoints give.
struct syscall_record {
    __u64 common;
    long number;
};

MAP(start_times, HASH, __u32, __u64, 16384);
MAP(syscall_totals, HASH, __u32, struct totals, 1024);

SEC("tracepoint/raw_syscalls/sys_enter")
int trace_syscall_enter(struct syscall_record *record)
{
    __u32 thread = bpf_get_current_pid_tgid();
    __u64 now = bpf_ktime_get_ns();

    bpf_map_update_elem(&start_times, &thread, &now, BPF_ANY);
    return 0;
}

SEC("tracepoint/raw_syscalls/sys_exit")
int trace_syscall_exit(struct syscall_record *record)
{
    __u32 thread = bpf_get_current_pid_tgid();
    __u32 number = record->number;
    __u64 *start = bpf_map_lookup_elem(&start_times, &thread);

    if (!start)
        return 0;

    struct totals totals = {1, bpf_ktime_get_ns() - *start};
    struct totals *before = bpf_map_lookup_elem(&syscall_totals, &number);

    if (before) {
        totals.calls += before->calls;
        totals.time_ns += before->time_ns;
    }
    bpf_map_update_elem(&syscall_totals, &number, &totals, BPF_ANY);
    bpf_map_delete_elem(&start_times, &thread);
    return 0;
}
