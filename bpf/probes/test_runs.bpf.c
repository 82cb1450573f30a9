/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* Tells of each loop of BPF_PROG_TEST_RUN that ends. It reads nothing of the packet. */
#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { BPF_MAP_TYPE_RINGBUF = 27, BPF_RB_NO_WAKEUP = 1, BPF_PROG_TEST_RUN = 10 };

/* Where these fields are in the argument of that command. */
enum { PROG_FD_AT = 0, REPEAT_AT = 32, DURATION_AT = 36 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file {
    void *private_data;
};

struct fdtable {
    __u32 max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct task_struct___with_files {
    struct files_struct *files;
};

#pragma clang attribute pop

/* The ids are 0 where they could not be had. */
struct ended_loop {
    __u64 end_ns;
    __u32 tid;
    __u32 prog_id;
    __u32 runs;
    __u32 run_ns;
};

struct bpf_pidns_info {
    __u32 pid;
    __u32 tgid;
};

/* The device and the inode of the recorder's pid namespace, unless that is the host's. */
const volatile __u64 pid_namespace[2];

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 64 << 10);
} brr_loops SEC(".maps");

static __always_inline __u32 program_id(__u32 fd)
{
    struct task_struct___with_files *task = (void *)bpf_get_current_task();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = 0;
    struct bpf_prog *program;

    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    program = BPF_CORE_READ(file, private_data);
    return BPF_CORE_READ(program, aux, id);
}

/* As the recorder's samples have it, or 0. */
static __always_inline __u32 thread_id(void)
{
    struct bpf_pidns_info ids = {};

    if (!pid_namespace[1])
        return bpf_get_current_pid_tgid();
    bpf_get_ns_current_pid_tgid(pid_namespace[0], pid_namespace[1], &ids, sizeof(ids));
    return ids.pid;
}

/* A function of its own, which puts the struct in the object's BTF and so in the skeleton. */
static __attribute__((noinline)) void describe(struct ended_loop *loop)
{
    __u64 *registers = (void *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 command = 0;
    char *argument = 0;
    __u32 fd = 0, repeat = 0, run_ns = 0;

    *loop = (struct ended_loop){};
    bpf_probe_read_kernel(&command, sizeof(command), registers + REG_FIRST_ARGUMENT);
    bpf_probe_read_kernel(&argument, sizeof(void *), registers + REG_SECOND_ARGUMENT);
    if ((__u32)command != BPF_PROG_TEST_RUN ||
        bpf_probe_read_user(&fd, sizeof(fd), argument + PROG_FD_AT) ||
        bpf_probe_read_user(&repeat, sizeof(repeat), argument + REPEAT_AT) ||
        bpf_probe_read_user(&run_ns, sizeof(run_ns), argument + DURATION_AT))
        return;
    loop->end_ns = bpf_ktime_get_ns();
    loop->tid = thread_id();
    loop->prog_id = program_id(fd);
    loop->runs = repeat ? repeat : 1;
    loop->run_ns = run_ns;
}

SEC("raw_tp/bpf_test_finish") int brr_test_runs(void *arguments)
{
    struct ended_loop *loop = bpf_ringbuf_reserve(&brr_loops, sizeof(*loop), 0);

    if (!loop)
        return 0;
    describe(loop);
    bpf_ringbuf_submit(loop, BPF_RB_NO_WAKEUP);
    return 0;
}
