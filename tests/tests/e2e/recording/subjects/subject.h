/* Makes the smallest programs and maps with plain system calls, and names them as brr-workload
 * does. */
#pragma once

#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Any result below 0 ends the process. */
#define MUST(call) must((call), #call)

static inline int must(long result, const char *call)
{
    if (result < 0) {
        perror(call);
        exit(1);
    }
    return (int)result;
}

static inline int bpf(int command, union bpf_attr *attr)
{
    return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

/* The kernel wants every byte that a command does not use to be 0. */
static inline union bpf_attr *cleared(union bpf_attr *attr)
{
    return memset(attr, 0, sizeof(*attr));
}

/* `kind` is "programs" or "maps". */
static inline int announce(const char *kind, const char *name, int fd)
{
    uint32_t type_and_id[2] = {0};
    union bpf_attr attr;

    cleared(&attr)->info.bpf_fd = fd;
    attr.info.info = (uintptr_t)type_and_id;
    attr.info.info_len = sizeof(type_and_id);
    MUST(bpf(BPF_OBJ_GET_INFO_BY_FD, &attr));
    printf("{\"event\":\"loaded\",\"pid\":%d,\"%s\":{\"%s\":%u},\"%s\":{}}\n", getpid(), kind, name,
           type_and_id[1], strcmp(kind, "maps") ? "maps" : "programs");
    return fd;
}

static inline void say(const char *event)
{
    printf("{\"event\":\"%s\",\"pid\":%d}\n", event, getpid());
    fflush(stdout);
}

/* A program that returns 1. */
static inline int load(int type, int attach_type)
{
    struct bpf_insn code[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1},
                              {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr attr;

    cleared(&attr)->prog_type = type;
    attr.expected_attach_type = attach_type;
    attr.insns = (uintptr_t)code;
    attr.insn_cnt = 2;
    attr.license = (uintptr_t) "GPL";
    return MUST(bpf(BPF_PROG_LOAD, &attr));
}

static inline int program(const char *name, int type, int attach_type)
{
    return announce("programs", name, load(type, attach_type));
}

/* Keys and values have 4 bytes. `inner` is the pattern for a map of maps. */
static inline int new_map(int type, int entries, int inner)
{
    union bpf_attr attr;

    cleared(&attr)->map_type = type;
    attr.key_size = attr.value_size = 4;
    attr.max_entries = entries;
    attr.inner_map_fd = inner;
    return MUST(bpf(BPF_MAP_CREATE, &attr));
}

static inline void attach(int target, int prog, int attach_type)
{
    union bpf_attr attr;

    cleared(&attr)->target_fd = target;
    attr.attach_bpf_fd = prog;
    attr.attach_type = attach_type;
    MUST(bpf(BPF_PROG_ATTACH, &attr));
}
