/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* Who a task is, whether it is covered, and the state kept for it. */
#ifndef BRR_THREADS_H
#define BRR_THREADS_H

#include "state.h"

#define MAX_PID_LEVELS 33
#define MAX_CGROUP_LEVELS 32

static __always_inline struct task_struct *as_task(__u64 address)
{
    return (struct task_struct *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* The id that a task has in the recorder's pid namespace, or 0 if it is outside. */
__noinline __u32 brr_thread_id(__u64 address)
{
    struct task_struct *task = as_task(address);
    struct pid *pid;
    __u32 deepest;

    if (config.layout.locked_down)
        return bpf_get_current_pid_tgid();
    if (!config.layout.pid_namespace)
        return BPF_CORE_READ(task, pid);
    pid = BPF_CORE_READ(task, thread_pid);
    deepest = BPF_CORE_READ(pid, level);
    for (__u64 level = 0; level < MAX_PID_LEVELS && level <= deepest; level++) {
        struct upid *number = (void *)pid + bpf_core_field_offset(pid->numbers) +
                              (level * bpf_core_type_size(struct upid));

        if (BPF_CORE_READ(number, ns, ns.inum) == config.layout.pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline __u32 process_id(__u64 address)
{
    struct task_struct *task = as_task(address);

    if (config.layout.locked_down)
        return bpf_get_current_pid_tgid() >> 32;
    if (!config.layout.pid_namespace)
        return BPF_CORE_READ(task, tgid);
    return brr_thread_id((__u64)BPF_CORE_READ(task, group_leader));
}

static __always_inline bool runs_in_cgroup(void)
{
    for (int level = 0; level < MAX_CGROUP_LEVELS; level++) {
        __u64 id = bpf_get_current_ancestor_cgroup_id(level);

        if (!id || id == config.cgroup_id)
            return id != 0;
    }
    return false;
}

__noinline int brr_in_cgroup(__u64 address)
{
    struct task_struct *task = as_task(address);
    struct cgroup *cgroup;

    if (config.layout.locked_down)
        return runs_in_cgroup();
    cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    for (int level = 0; level < MAX_CGROUP_LEVELS && cgroup; level++) {
        if (BPF_CORE_READ(cgroup, kn, id) == config.cgroup_id)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

static __always_inline __u32 *tracking_of(__u64 task, __u32 pid)
{
    __u32 *inherited = config.layout.locked_down ? bpf_map_lookup_elem(&brr_heirs, &task) : NULL;

    return inherited ? inherited : bpf_map_lookup_elem(&brr_tracked, &pid);
}

static __always_inline __u32 marks_of(__u64 task, __u32 pid)
{
    __u32 *tracking = tracking_of(task, pid);

    return (tracking && (*tracking & TRACK_NOW) ? MARK_TRACKED : 0) |
           (pid != config.layout.recorder_pid ? MARK_FOREIGN : 0);
}

static __always_inline bool covers(__u32 marks)
{
    return (marks & config.marks) == config.marks;
}

enum admission { ADMITTED, NOT_COVERED, NO_ROOM };

/* Makes an entry for a task that has none. */
__noinline int brr_admit(__u64 task)
{
    struct control *control = entry(&brr_state, 0);
    void *zeros = entry(&brr_zeros, 0);
    __u32 pid = process_id(task);
    __u32 marks = marks_of(task, pid);
    struct thread *thread;

    if (!control || !zeros)
        return NOT_COVERED;
    if (control->mode != MODE_ON) {
        if (brr_thread_id(task) != control->tid)
            return NOT_COVERED;
        marks = MARK_TRACKED | MARK_FOREIGN;
    }
    /* A covered thread may end what another began, and that must not look unmatched. */
    if (!covers(marks) && config.pairing != PAIR_KEY)
        return NOT_COVERED;
    bpf_map_update_elem(&brr_threads, &task, zeros, BPF_NOEXIST);
    thread = bpf_map_lookup_elem(&brr_threads, &task);
    if (!thread)
        return covers(marks) ? NO_ROOM : NOT_COVERED;
    thread->serial = task ^ bpf_ktime_get_ns();
    thread->pid = pid;
    thread->tid = brr_thread_id(task);
    thread->marks = marks;
    return ADMITTED;
}

static __always_inline struct thread_count *count_of(struct thread *thread, __u64 event)
{
    return (struct thread_count *)(thread + 1) + event;
}

static __always_inline struct slot *slot_of(struct thread *thread, __u64 probe)
{
    return (void *)count_of(thread, config.layout.events) +
           (brr_below(probe, config.layout.probes) * config.layout.slot_bytes);
}

#endif
