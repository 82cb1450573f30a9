/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/*
 * What the probes and the recorder share.
 *
 * The object is loaded once for each probe, and once for the scheduler's hooks. All copies use the
 * same maps. Each has its own `config`, which the verifier takes as constants, so that a feature
 * that is not asked for costs no instruction. The recorder sizes the maps.
 */
#ifndef BRR_STATE_H
#define BRR_STATE_H

#include "kernel.h"

#define BRR_OFF
#include "../brr.h"

#define MAX_CPUS 4096
#define KEY_FIELDS 2
#define SET_SIZE 8

/* What an end has in common with its begin. */
enum pairing {
    /* The thread, on which the latest begin ends first. */
    PAIR_THREAD,
    /* The thread and the stack frame. */
    PAIR_CALL,
    /* The process, the goroutine and the stack frame. */
    PAIR_GOROUTINE_CALL,
    /* The process and the key. */
    PAIR_PROCESS_KEY,
    /* The task that the events are about, which need not be the one that runs. */
    PAIR_TASK,
    /* The key alone. */
    PAIR_KEY,
};

enum place { PLACE_NONE, PLACE_CONSTANT, PLACE_CONTEXT, PLACE_USER_MEMORY };

/* An integer of `bytes` bytes: `value` itself, at `offset` in the context, or in user memory at
 * `value` from the register at `offset`. */
struct operand {
    __s64 value;
    __u16 offset;
    __u8 bytes;
    __u8 is_signed;
    enum place place;
};

struct key_fields {
    struct operand fields[KEY_FIELDS];
    /* The field that splits the sums. It has no part in pairing. */
    struct operand label;
};

/* What a probe's sums are split by, besides the process. */
enum split { SPLIT_NONE, SPLIT_KEY, SPLIT_BEGIN_LABEL, SPLIT_END_LABEL };

/* Bits that describe a thread. */
enum mark {
    /* Its process is in `tracked`. */
    MARK_TRACKED = 1,
    /* It is not the recorder's. */
    MARK_FOREIGN = 2,
};

/* Bits that describe a process in `tracked`. */
enum tracking { TRACK_NOW = 1, TRACK_FROM_EXEC = 2, TRACK_CHILDREN = 4 };

/* The same in all copies. */
struct layout {
    /* Sums are kept in this many lanes, a power of two, so that CPUs do not contend. */
    __u32 lanes;
    /* The processes of one lane, a power of two. The overflow row follows them. */
    __u32 rows;
    /* The sets of single spans of one lane. */
    __u32 sets;
    /* The same for the sums by key: lanes, and the keys of one. Both are 0 if no probe is split. */
    __u32 key_lanes;
    __u32 key_rows;
    __u32 events;
    __u32 probes;
    __u32 slot_bytes;
    /* The inode of the recorder's pid namespace, or 0 if that is the initial one. */
    __u32 pid_namespace;
    __u32 recorder_pid;
    /* Programs may not read the kernel's memory, so they know only of the task that is running. */
    __u64 locked_down;
};

struct config {
    struct layout layout;
    __u64 min_ns;
    /* Only begins in this cgroup or below it count, unless it is 0. */
    __u64 cgroup_id;
    struct key_fields begin_key;
    struct key_fields end_key;
    __u32 probe;
    enum pairing pairing;
    __u32 every;
    /* The marks that a thread needs to be covered. */
    __u32 marks;
    __u32 by_process;
    __u32 some_cpus;
    /* The probes are fentry programs. */
    __u32 in_trampoline;
    enum split split;
};

const volatile struct config config SEC(".rodata.config") = {};

enum mode {
    MODE_OFF,
    MODE_ON,
    /* For calibration: only the thread `control.tid` is covered, and all or none of its spans
     * are measured. */
    MODE_MEASURE_ALL,
    MODE_MEASURE_NONE,
};

struct control {
    enum mode mode;
    __u32 tid;
    /* The half of the sums that is being filled. The recorder empties the other. */
    __u32 half;
    /* Rises whenever counters take turns. */
    __u32 turn;
    /* The turn since which each event has been counting, or 0 while it is not. */
    __u32 counting_since[BRR_EVENTS];
    __u8 cpus[MAX_CPUS];
};

/* A frame of a span that the filters leave out only keeps its end from looking unmatched. */
enum frame_state { FRAME_FREE, FRAME_MEASURED, FRAME_SKIPPED, FRAME_FILTERED };

/* A span that has begun. A `struct frame_count` follows for each event. */
struct frame {
    __u64 start_ns;
    __u64 call;
    __u64 return_address;
    __u64 label;
    /* The serial, `overhead_ns` and `switches` of the thread at the begin. */
    __u64 serial;
    __u64 overhead_ns;
    __u64 switches;
    __u32 state;
    __u32 pid;
    __u32 tid;
    __u32 cpu;
    __u32 turn;
    /* The next begin in this frame is the same call's. */
    __u32 again;
};

struct frame_count {
    __u64 value;
    __u64 overhead;
};

struct frame_key {
    __u64 owner;
    __u64 call;
    __u64 extra;
    __u32 probe;
    enum pairing pairing;
};

/* A thread's state for one probe. Its first open span lives here, which spares a hash lookup. */
struct slot {
    __u32 depth;
    /* No fewer than its frames in `brr_frames`. */
    __u32 spilled;
    /* A probe is at work here, and one in an interrupt must keep out. */
    __u32 busy;
    __u32 again;
    struct frame frame;
};

/* A `struct thread_count` follows for each event, then a `struct slot` for each probe. */
struct thread {
    /* Tells it from earlier threads with the same address or id. */
    __u64 serial;
    /* What all probes together have cost it. */
    __u64 overhead_ns;
    /* Rises when it leaves a CPU and when it gets one, so that it is odd in between. */
    __u64 switches;
    /* The last of `switches` that the kernel did not report. */
    __u64 unreported;
    __u32 pid;
    __u32 tid;
    __u32 marks;
    __u32 unused;
};

struct thread_count {
    /* Added to the CPU's counter, this gives one that counts only while the thread runs. */
    __u64 offset;
    __u64 overhead;
    /* The last of `switches` at which the counter could not be read. */
    __u64 broken;
};

/* One process's spans. The recorder takes each field with an atomic swap. */
struct row {
    /* The pid plus one, or 0 while the row is free. */
    __u64 claim;
    __u64 runs;
    __u64 too_short;
    __u64 unmatched_begins;
    __u64 unmatched_ends;
    __u64 lost;
    struct brr_times times;
};

/* One key's spans. */
struct key_row {
    /* A hash of the key, or 0 while the row is free. */
    __u64 claim;
    __u64 key[KEY_FIELDS];
    struct brr_times times;
};

struct single {
    __u64 start_ns;
    __u64 duration_ns;
    __u32 pid;
    __u32 tid;
    __u32 cpu;
    __u32 used;
};

/* The slowest of the spans that were offered to it. */
struct set {
    __u32 locked;
    /* In a lane's first set: the spans offered to the lane. */
    __u32 offered;
    /* A shorter span has no place here. */
    __u64 least_ns;
    struct single singles[SET_SIZE];
};

/* What to do at a probed instruction. These mirror the recorder's `Action`. */
enum action {
    ACTION_NONE,
    ACTION_ENTER,
    ACTION_RETURN,
    ACTION_TAIL_RETURN,
    ACTION_LEAVE,
    ACTION_AGAIN,
};

struct step {
    enum action action;
    /* A truth table over the CPU's flags. */
    __u32 when;
};

struct site {
    struct key_fields key;
    struct step steps[3];
    __s32 stack_offset;
    /* The key is the goroutine. */
    __u32 by_goroutine;
};

#define SHARED_ARRAY(name, value_type) \
    struct { \
        __uint(type, BPF_MAP_TYPE_ARRAY); \
        __uint(map_flags, BPF_F_MMAPABLE); \
        __uint(max_entries, 1); \
        __type(key, __u32); \
        __type(value, value_type); \
    } name SEC(".maps")

#define SIZED_MAP(name, map_type, key_type) \
    struct { \
        __uint(type, map_type); \
        __uint(max_entries, 1); \
        __uint(key_size, sizeof(key_type)); \
        __uint(value_size, sizeof(__u32)); \
    } name SEC(".maps")

SHARED_ARRAY(brr_state, struct control);
/* By probe, then by whether the task was pinned already. */
SHARED_ARRAY(brr_prices, struct brr_prices);
/* By probe, half and lane; then by row, event or set. */
SHARED_ARRAY(brr_rows, struct row);
SHARED_ARRAY(brr_counts, struct brr_counts);
SHARED_ARRAY(brr_key_rows, struct key_row);
/* After those of the lanes, it has one set for each entry of `brr_key_rows`. */
SHARED_ARRAY(brr_sets, struct set);
/* By the probe's cookie. Each copy has its own. */
SHARED_ARRAY(brr_sites, struct site);

/* `struct thread` by the address of the task, which unlike its id is the idle task's own too. */
SIZED_MAP(brr_threads, BPF_MAP_TYPE_HASH, __u64);
SIZED_MAP(brr_frames, BPF_MAP_TYPE_HASH, struct frame_key);
/* `enum tracking` by pid. */
SIZED_MAP(brr_tracked, BPF_MAP_TYPE_HASH, __u32);
/* Under lockdown, where a new task's pid cannot be read: a command's descendants, by address. */
SIZED_MAP(brr_heirs, BPF_MAP_TYPE_HASH, __u64);
/* Zeros for new threads and frames, which can be too large for the stack. */
SIZED_MAP(brr_zeros, BPF_MAP_TYPE_ARRAY, __u32);
/* By CPU, then event. */
SIZED_MAP(brr_events, BPF_MAP_TYPE_PERF_EVENT_ARRAY, __u32);
/* How often each CPU has switched tasks. */
SIZED_MAP(brr_preempted, BPF_MAP_TYPE_PERCPU_ARRAY, __u32);

/* Puts the types that no map names into the BTF, and so into the skeleton. */
const struct {
    struct thread thread;
    struct thread_count thread_count;
    struct slot slot;
    struct frame_count frame_count;
    struct frame_key frame_key;
    enum frame_state frame_state;
    enum mark mark;
    enum tracking tracking;
} exported_types SEC(".rodata.types") = {};

#define FOR_EACH_EVENT(event) \
    for (__u64 event = 0; (event) < BRR_EVENTS && (event) < config.layout.events; (event)++)

static __always_inline void *entry(void *array, __u32 index)
{
    return bpf_map_lookup_elem(array, &index);
}

#endif
