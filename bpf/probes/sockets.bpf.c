/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* Lists the open sockets that have an eBPF program. It reads nothing that they send or receive. */
#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { S_IFMT = 0170000, S_IFSOCK = 0140000 };

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sk_filter {
    struct bpf_prog *prog;
};

struct sock_reuseport {
    struct bpf_prog *prog;
};

struct proto {
    char name[32];
};

struct net {
    struct ns_common ns;
};

typedef struct {
    struct net *net;
} possible_net_t;

struct sock_common {
    struct proto *skc_prot;
    possible_net_t skc_net;
};

struct sock {
    struct sock_common __sk_common;
    struct sk_filter *sk_filter;
    struct sock_reuseport *sk_reuseport_cb;
};

struct socket {
    struct sock *sk;
};

struct inode {
    __u16 i_mode;
};

struct file {
    struct inode *f_inode;
    void *private_data;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    struct file *file;
};

#pragma clang attribute pop

/* An id is 0 for no program, and for a classic one. */
struct socket_programs {
    __u32 filter;
    __u32 reuseport;
    __u32 netns;
    __u32 pid;
    __u8 protocol[16];
};

/* Puts the type into the skeleton. */
struct socket_programs brr_socket_type;

/* The id of a task's process in the reader's pid namespace. An iterator visits no task outside. */
static __always_inline __u32 process_id(struct task_struct *task)
{
    struct task_struct *reader = (void *)bpf_get_current_task();
    __u64 level = BPF_CORE_READ(reader, thread_pid, level);
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *number = (void *)pid + bpf_core_field_offset(pid->numbers) +
                          (level * bpf_core_type_size(struct upid));

    return BPF_CORE_READ(number, nr);
}

SEC("iter/task_file")
int brr_sockets(struct bpf_iter__task_file *context)
{
    struct socket_programs found = {};
    struct task_struct *task = context->task;
    struct file *file = context->file;
    struct socket *socket;
    struct proto *protocol;
    struct sock *sock;

    if (!task || !file || (file->f_inode->i_mode & S_IFMT) != S_IFSOCK)
        return 0;
    socket = BPF_CORE_READ(file, private_data);
    sock = BPF_CORE_READ(socket, sk);
    /* A read through a null pointer fails, and gives 0. */
    found.filter = BPF_CORE_READ(sock, sk_filter, prog, aux, id);
    found.reuseport = BPF_CORE_READ(sock, sk_reuseport_cb, prog, aux, id);
    if (!found.filter && !found.reuseport)
        return 0;
    found.netns = BPF_CORE_READ(sock, __sk_common.skc_net.net, ns.inum);
    found.pid = process_id(task);
    protocol = BPF_CORE_READ(sock, __sk_common.skc_prot);
    bpf_core_read_str(found.protocol, sizeof(found.protocol), &protocol->name);
    bpf_seq_write(context->meta->seq, &found, sizeof(found));
    return 0;
}
