/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/* As much of the kernel's types as the probes use, so that they build without its headers. */
#ifndef BRR_KERNEL_H
#define BRR_KERNEL_H

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;
typedef __u16 __be16;
typedef __u32 __be32;
typedef __u32 __wsum;

enum {
    BPF_MAP_TYPE_HASH = 1,
    BPF_MAP_TYPE_ARRAY = 2,
    BPF_MAP_TYPE_PERF_EVENT_ARRAY = 4,
    BPF_MAP_TYPE_PERCPU_ARRAY = 6,
    BPF_NOEXIST = 1,
    BPF_F_MMAPABLE = 1 << 10,
};

#include <bpf/bpf_helpers.h>

#include <bpf/bpf_core_read.h>
#include <stdbool.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_prog_aux {
    __u32 id;
};

struct bpf_prog {
    struct bpf_prog_aux *aux;
};

struct ns_common {
    __u32 inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    __u32 level;
    struct upid numbers[1];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
};

struct task_struct {
    int pid;
    int tgid;
    __u16 migration_disabled;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct css_set *cgroups;
};

#pragma clang attribute pop

/* Registers, by their index in struct pt_regs. */
#if defined(__TARGET_ARCH_x86)
enum { REG_GOROUTINE = 1, REG_FLAGS = 18, REG_SP = 19, REGISTERS = 21 };
enum { REG_FIRST_ARGUMENT = 14, REG_SECOND_ARGUMENT = 13 };
#elif defined(__TARGET_ARCH_arm64)
enum { REG_GOROUTINE = 28, REG_LINK = 30, REG_SP = 31, REG_FLAGS = 33, REGISTERS = 34 };
enum { REG_FIRST_ARGUMENT = 0, REG_SECOND_ARGUMENT = 1 };
#else
#error "only x86-64 and arm64 are supported"
#endif

#endif
