//! What is measured once per interval.

crate::schema::tables! {
    /// The recording's time, cut into adjacent intervals of about a second. Each is committed
    /// together with all rows that name it.
    intervals: struct Interval {
        /// Rises by one with each interval.
        interval_id: i64 => Keep | rising,
        /// Its start, included.
        start_ns: i64 => Keep | rising,
        /// Its end, excluded.
        end_ns: i64 => Keep | rising,
        /// For how much of it `program_stats` was measured: all, part (`--stats auto`) or none.
        stats_ns: i64 => Keep,
    }

    /// The kernel's run-time statistics during an interval's `stats_ns`, unscaled. There is a
    /// row for each program that was loaded when they were read. The kernel charges
    /// tail calls and freplace programs to the entry program.
    program_stats: struct ProgramStats {
        /// The interval.
        interval_id: i64 => Keep,
        /// The program.
        prog_id: i64 => Keep | rising,
        /// How often it ran.
        runs: i64 => Keep,
        /// For how long, which includes part of the cost of measuring it.
        run_ns: i64 => Keep,
        /// The runs that the kernel skipped because a program was already running there.
        /// Null before Linux 5.12, which does not count them.
        recursion_misses: Option<i64> => Keep,
    }

    /// The loops of `BPF_PROG_TEST_RUN`, from when `--stats auto` first did not count every run of one.
    /// A loop gives its count when it ends, unless a signal interrupts it.
    test_runs: struct TestRun {
        /// The interval.
        interval_id: i64 => Keep,
        /// The program. For a loop that has given no count so far, it is the one last sampled.
        prog_id: i64 => Keep,
        /// The runs of the loops that gave their counts in the interval.
        runs: i64 => Keep,
        /// The time that samples saw in those loops, in any interval.
        counted_ns: i64 => Keep,
        /// The part of that with statistics on.
        counted_stats_ns: i64 => Keep,
        /// The time that samples saw in this interval, in any of its loops.
        sampled_ns: i64 => Keep,
        /// The part of that with statistics on.
        sampled_stats_ns: i64 => Keep,
    }

    /// What each CPU counted in each interval, unscaled.
    counter_deltas: struct CounterDelta {
        /// The interval.
        interval_id: i64 => Keep,
        /// The CPU.
        cpu: i64 => Keep,
        /// The event's name. `busy` is the nanoseconds that the CPU was neither idle nor taken
        /// by a hypervisor, which the kernel gives in steps of 10 ms.
        event: String => Keep,
        /// `all`, `user` or `kernel`. An event has either `all` or the others.
        mode: String => Keep,
        /// The count.
        value: i64 => Keep,
        /// For how long the counter was enabled.
        enabled_ns: i64 => Keep,
        /// For how long it was counting, which is less when events took turns on the PMU.
        running_ns: i64 => Keep,
    }

    /// What the recorder lost and what it cost, per interval.
    health: struct Health {
        /// The interval.
        interval_id: i64 => Keep | rising,
        /// Samples that the kernel dropped, as it does when a ring is full.
        lost_samples: i64 => Keep,
        /// Notices of loads and unloads that it dropped. A program that came and went meanwhile
        /// is missing.
        lost_notices: i64 => Keep,
        /// How often the kernel paused sampling on a CPU because it was too costly.
        throttles: i64 => Keep,
        /// The length of those pauses, summed over CPUs and events.
        throttled_ns: i64 => Keep,
        /// The CPU time of the recorder's process.
        cpu_ns: i64 => Keep,
        /// Its resident memory at the interval's end.
        rss_bytes: i64 => Keep,
        /// How much longer run statistics made a run of an empty program. It is measured in intervals
        /// that have them on in windows, unless another tool keeps them on.
        stats_added_ns: Option<i64> => Keep,
    }

    /// What changed while recording: the overhead budget's adjustments, and CPUs that came or
    /// went.
    adjustments: struct Adjustment {
        /// When.
        time_ns: i64 => Keep,
        /// What changed: `stats`, `frequency`, `budget`, `cpus`, `counters`, `spans`, `programs`
        /// (they were loaded too often to copy each), `survey` (attachments, maps or slots could not
        /// be read) or `state` (the recorder was suspended).
        setting: String => Keep,
        /// Its new value.
        value: String => Keep,
        /// Why, as a sentence that names nothing of the host.
        reason: String => Keep,
    }
}
