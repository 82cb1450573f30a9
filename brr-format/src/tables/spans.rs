//! Latency and counter deltas between a begin and an end.

crate::schema::tables! {
    /// What was timed: one row for each `--pair`, `--func` and `--kernel-func`, for each program
    /// of `--time-prog`, and for each section. Exactly one of `name` and `user_name` is set.
    span_probes: struct SpanProbe {
        /// An id that holds within this recording.
        probe_id: i64 => Keep,
        /// `pair`, `function`, `kernel_function`, `program` or `section`.
        kind: String => Keep,
        /// The pair as it was asked for, or the name of the kernel function, program or section.
        name: Option<String> => Keep,
        /// The function or pair as it was asked for, where that names a user's binary.
        user_name: Option<String> => Pseudonym(Symbol),
        /// The path of that binary.
        binary: Option<String> => Pseudonym(Path),
        /// The source file of a user's function.
        file: Option<String> => SourcePath,
        /// The line of its declaration.
        line: Option<i64> => Keep,
        /// Sentences, one a line, on what the figures leave out. They may name functions.
        notes: Option<String> => Remove,
        /// The program that was timed, or that holds the section.
        prog_id: Option<i64> => Keep,
        /// How the begin is attached: `tracepoint`, `raw_tracepoint`, `fentry`, `kprobe`,
        /// `uprobe`, `usdt`, or for a section `inline`.
        method: String => Keep,
        /// What pairs an end with its begin: `thread`, `call` (the stack frame) or `key`.
        paired_by: String => Keep,
        /// One run in this many is measured, chosen at random.
        every: i64 => Keep,
        /// Shorter spans are counted in `span_stats.too_short` and nowhere else.
        min_latency_ns: i64 => Keep,
        /// What these probes read for a span with nothing in it, measured at the start.
        floor_ns: Option<i64> => Keep,
        /// What one measured span adds to the time of whoever runs it, measured likewise.
        cost_ns: Option<i64> => Keep,
        /// The field, or the two joined by `+`, whose values are the keys in `span_keys`.
        split_by: Option<String> => Keep,
    }

    /// Exact totals of the spans that ended in an interval, by process. Over a whole recording
    /// with `every` 1, `runs` = `measured` + `too_short` + `unmatched_begins` + `lost`.
    span_stats: struct SpanStats {
        /// The interval.
        interval_id: i64 => Keep | rising,
        /// What was timed.
        probe_id: i64 => Keep,
        /// The process of the begin, as in `samples`. Null is the overflow row, for processes
        /// beyond the kernel table's room, and the only row of a program or a section.
        pid: Option<i64> => Keep,
        /// The begins, measured or not.
        runs: i64 => Keep,
        /// The spans in `total_ns` and in `span_buckets`.
        measured: i64 => Keep,
        /// The spans shorter than `--min-latency`.
        too_short: i64 => Keep,
        /// Begins found to have no end, including those still open at the stop.
        unmatched_begins: i64 => Keep,
        /// Ends that had no begin.
        unmatched_ends: i64 => Keep,
        /// Begins that could not be followed: too many spans were open, or the kernel skipped
        /// the probe.
        lost: i64 => Keep,
        /// The sum of the measured durations, uncorrected.
        total_ns: i64 => Keep,
        /// The shortest of them.
        min_ns: Option<i64> => Keep,
        /// The longest of them.
        max_ns: Option<i64> => Keep,
        /// The part of `total_ns` that calibration puts down to the probes: each span's floor,
        /// and the cost of the measured spans nested in it.
        overhead_ns: Option<i64> => Keep,
        /// The measured spans that are not in `spans`.
        singles_dropped: i64 => Keep,
    }

    /// The histogram of each row of `span_stats`, without its empty buckets. Buckets are 1 ns
    /// wide below 32 ns; above, each power of two is cut into 16.
    span_buckets: struct SpanBucket {
        /// The interval.
        interval_id: i64 => Keep | rising,
        /// What was timed.
        probe_id: i64 => Keep,
        /// The process, as in `span_stats`.
        pid: Option<i64> => Keep,
        /// The bucket's lower bound, included.
        low_ns: i64 => Keep,
        /// Its upper bound, excluded.
        high_ns: i64 => Keep,
        /// How many spans.
        spans: i64 => Keep,
    }

    /// Single spans, up to a cap per interval and probe. The slow ones are favoured, so they are
    /// no fair sample. Sections have none.
    spans: struct Span {
        /// The interval in which it ended.
        interval_id: i64 => Keep,
        /// What was timed.
        probe_id: i64 => Keep,
        /// When it began.
        start_ns: i64 => Keep | rising,
        /// How long it took, uncorrected.
        duration_ns: i64 => Keep,
        /// The process of the begin, as in `samples`.
        pid: i64 => Keep,
        /// The thread of the begin.
        tid: i64 => Keep,
        /// The CPU of the begin.
        cpu: i64 => Keep,
        /// How many samples of the first event, kept or not, were taken on its thread meanwhile.
        /// Each lengthened it. Null if it began or ended beyond the samples at hand.
        samples: Option<i64> => Keep,
    }

    /// What `--count` counted inside the spans that ended in an interval, over all processes.
    /// The event's coverage is `measured` over the `runs` of `span_stats`.
    span_counters: struct SpanCounter {
        /// The interval.
        interval_id: i64 => Keep | rising,
        /// What was timed.
        probe_id: i64 => Keep,
        /// The event's name.
        event: String => Keep,
        /// The spans over which it was counted from begin to end. When events take turns, each
        /// sees only some of the spans.
        measured: i64 => Keep,
        /// The spans left out because their thread was not counted from begin to end.
        discarded: i64 => Keep,
        /// The sum over the measured spans, uncorrected.
        total: i64 => Keep,
        /// The least of one span.
        min: Option<i64> => Keep,
        /// The most of one span.
        max: Option<i64> => Keep,
        /// What the probes read for a span with nothing in it, measured at the start.
        floor: Option<i64> => Keep,
        /// The part of `total` that calibration puts down to the probes, as in `span_stats`.
        overhead: Option<i64> => Keep,
    }

    /// The histogram of each row of `span_counters`, uncorrected and without its empty buckets:
    /// 0, 1, 2 to 3, 4 to 7 and so on.
    span_counter_buckets: struct SpanCounterBucket {
        /// The interval.
        interval_id: i64 => Keep | rising,
        /// What was timed.
        probe_id: i64 => Keep,
        /// The event's name.
        event: String => Keep,
        /// The bucket's lower bound, included.
        low: i64 => Keep,
        /// Its upper bound, excluded.
        high: i64 => Keep,
        /// How many spans.
        spans: i64 => Keep,
    }
}
