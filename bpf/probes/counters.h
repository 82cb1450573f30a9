/* SPDX-License-Identifier: MIT OR Apache-2.0 OR GPL-2.0-only */
/*
 * Counters that count one thread. The kernel's are per CPU, so each switch of tasks moves the
 * offsets of the two threads. The recorder pins its counters: one that is off the PMU cannot be
 * read, where an unpinned one would stand still.
 */
#ifndef BRR_COUNTERS_H
#define BRR_COUNTERS_H

#include "sums.h"
#include "threads.h"

/* The helper's errors are the highest values. These two take their place. */
#define NOT_ITS_TURN (~0ULL)
#define UNREADABLE (~1ULL)
#define MAX_ERRNO 4095

struct reading {
    __u64 ns;
    __u32 preempted;
    __u32 turn;
    __u64 values[BRR_EVENTS];
};

static __always_inline bool is_count(__u64 value)
{
    return value < (__u64)-MAX_ERRNO;
}

static __always_inline __u32 preemptions(void)
{
    volatile __u32 *count = entry(&brr_preempted, 0);

    return count ? *count : 0;
}

/* Reads this CPU's counters. The helper with the enabled time is missing from some kernels. */
__noinline int brr_read_events(struct reading *reading)
{
    struct control *control = entry(&brr_state, 0);
    __u64 first = (__u64)bpf_get_smp_processor_id() * config.layout.events;

    if (!reading || !control)
        return 0;
    reading->preempted = preemptions();
    reading->turn = control->turn;
    FOR_EACH_EVENT(event)
    {
        __u64 value = NOT_ITS_TURN;

        if (control->counting_since[event]) {
            value = bpf_perf_event_read(&brr_events, first + event);
            if (value == NOT_ITS_TURN)
                value = UNREADABLE;
        }
        reading->values[event] = value;
    }
    return 0;
}

/*
 * Without its top bit, a thread's count can wrap and never look like an error. The verifier checks
 * a global function once. In line, this branch would double the paths to check with each event.
 */
__noinline __u64 brr_with_offset(__u64 value, __u64 offset)
{
    return is_count(value) ? (value + offset) << 1 >> 1 : value;
}

static __always_inline void add_offsets(struct reading *reading, struct thread *thread)
{
    FOR_EACH_EVENT(event)
    {
        reading->values[event] =
            brr_with_offset(reading->values[event], count_of(thread, event)->offset);
    }
}

/* Turns the CPU's counts into the thread's. A preemption since the reading has moved the offsets,
 * and then the counters are read again. */
static __always_inline void make_own(struct reading *reading, struct thread *thread)
{
    add_offsets(reading, thread);
    if (preemptions() == reading->preempted)
        return;
    brr_read_events(reading);
    add_offsets(reading, thread);
    if (preemptions() != reading->preempted)
        FOR_EACH_EVENT(event) reading->values[event] = UNREADABLE;
}

static __always_inline bool is_away(__u64 switches)
{
    return switches & 1;
}

/*
 * Whether the offsets have kept up with the thread since the begin. A thread can hit a probe while
 * it seems to be away: between the report of a switch and the switch itself, or because the kernel
 * did not report its return. Its offsets are then off, which is harmless only if none has moved.
 */
static __always_inline bool was_followed(const struct frame *frame, const struct thread *thread)
{
    __u64 switches = thread->switches;

    barrier();
    if (frame->serial != thread->serial || thread->unreported > frame->switches)
        return false;
    if (switches == frame->switches)
        return frame->cpu == bpf_get_smp_processor_id();
    return !is_away(frame->switches) && !is_away(switches);
}

static __always_inline struct frame_count *begun_at(struct frame *frame, __u64 event)
{
    return (struct frame_count *)(frame + 1) + event;
}

static __always_inline void begin_counts(struct frame *frame, struct thread *thread,
                                         struct reading *reading)
{
    /* Before the reading, so that a switch which spoils it falls within the span. */
    frame->switches = thread->switches;
    brr_read_events(reading);
    make_own(reading, thread);
    frame->turn = reading->turn;
    FOR_EACH_EVENT(event)
    {
        begun_at(frame, event)->value = reading->values[event];
        begun_at(frame, event)->overhead = count_of(thread, event)->overhead;
    }
}

static __always_inline void end_counts(struct frame *frame, struct thread *thread,
                                       const struct reading *reading, const struct control *control,
                                       const struct brr_prices *prices, __u32 lane)
{
    bool is_own = was_followed(frame, thread);

    FOR_EACH_EVENT(event)
    {
        const struct frame_count *begun = begun_at(frame, event);
        const struct thread_count *own = count_of(thread, event);
        __u32 since = control->counting_since[event];
        __u64 value = reading->values[event];

        if (begun->value != NOT_ITS_TURN)
            brr_add_event((lane * config.layout.events) + event, (value - begun->value) << 1 >> 1,
                          prices->events[event].floor + own->overhead - begun->overhead,
                          is_own && is_count(begun->value) && is_count(value) && since &&
                              since <= frame->turn && own->broken <= frame->switches);
    }
}

/* `sign` is 1 for the thread that leaves the CPU, and -1 for the one that gets it. */
static __always_inline void move_offsets(struct thread *thread, const struct reading *reading,
                                         __s64 sign)
{
    if (is_away(thread->switches) == (sign > 0))
        thread->unreported = ++thread->switches;
    thread->switches++;
    FOR_EACH_EVENT(event)
    {
        if (is_count(reading->values[event]))
            count_of(thread, event)->offset += sign * reading->values[event];
        else
            count_of(thread, event)->broken = thread->switches;
    }
}

#endif
