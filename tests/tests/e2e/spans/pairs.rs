//! Each kind of probe and each way of pairing, all in one recording.

use anyhow::Result;
use brr_tests::{Kernel, Row, Rows, Run, Scenario};

use super::{assert_counts, counted, scenario, totals};

const SCRIPT: &str = r#"
if [ "$KERNEL" != host ]; then
    set -- --kernel-func common_nsleep_timens --kernel-func kprobe:common_nsleep_timens \
        --pair sys_enter_clock_nanosleep,common_nsleep_timens%return
fi
brr-record -o a.brr -F 97 --count context-switches,page-faults "$@" \
    --pair syscalls:sys_enter_clock_nanosleep,syscalls:sys_exit_clock_nanosleep \
    --pair "$GETPPID" \
    --pair raw:signal_generate,raw:signal_deliver \
    --pair signal:signal_generate@sig,signal:signal_deliver \
    --pair sched_wakeup@pid,sched_switch@next_pid \
    --pair ./subject:open_span,./subject:close_span \
    --pair ./subject:submit@arg0,./subject:complete \
    --func ./subject:nap --func ./subject:wander \
    -- ./subject >truth.json 2>a.err
"#;

const MS: i64 = 1_000_000;

pub fn scenarios() -> Vec<Scenario> {
    let pairs = scenario("pairs", Kernel::ALL, SCRIPT)
        .check("every_kind_of_probe_times_a_sleep", sleeps)
        .check("threads_keys_and_nesting_pair_up", pairing)
        .check("single_spans_make_the_same_histogram", histograms)
        .check("counters_follow_their_thread", counters);
    vec![pairs]
}

fn truth(run: &Run) -> Result<Row> {
    Ok(Rows::parse(&run.text("truth.json")?)?.one())
}

fn sleeps(run: &Run) -> Result<()> {
    let (rows, truth) = (totals(run, "a.brr")?, truth(run)?);
    let naps = rows.filter(|row| {
        ["nanosleep", "nsleep", ":nap"].iter().any(|part| row.text("name").contains(part))
    });
    let mut methods: Vec<_> = naps.iter().map(|row| row.text("method")).collect();
    methods.sort_unstable();
    let expected: &[&str] = match run.kernel {
        Kernel::Host => &["tracepoint", "uprobe"],
        // This kernel loads fentry programs, but cannot attach them to its own functions.
        Kernel::Arm64 => &["kprobe", "kprobe", "tracepoint", "tracepoint", "uprobe"],
        _ => &["fentry", "kprobe", "tracepoint", "tracepoint", "uprobe"],
    };
    assert_eq!(methods, expected);
    for row in naps.iter() {
        assert_counts(row, [20, 0, 0]);
        assert!(row.int("min_ns") >= 3 * MS, "{row:?}");
        assert!((60 * MS..=truth.int("naps_ns")).contains(&row.int("total_ns")), "{row:?}");
        assert!((1..3 * MS).contains(&row.int("floor_ns")), "{row:?}");
    }
    Ok(())
}

fn pairing(run: &Run) -> Result<()> {
    let rows = totals(run, "a.brr")?;
    let pair = |start: &str| rows.filter(|row| row.text("name").starts_with(start)).one();
    assert_counts(&pair("sys_enter_getppid"), [6000, 0, 0]);
    // Ten of the signals go to another thread, which only the key can follow. The last is the
    // subject's SIGCHLD, whose key any process may end.
    assert_counts(&pair("raw:signal_generate"), [25, 11, 10]);
    let keyed = pair("signal:signal_generate@sig");
    let sigchld_ended = i64::from(keyed.int("measured") == 36);
    assert_counts(&keyed, [35 + sigchld_ended, 1 - sigchld_ended, 0]);

    let (nested, jobs) = (pair("./subject:open_span"), pair("./subject:submit"));
    assert_counts(&nested, [200, 5, 7]);
    assert_counts(&jobs, [40, 10, 10]);
    assert!(jobs.int("min_ns") >= 5 * MS, "{jobs:?}");
    let singles = |start: &str| {
        let query = format!(
            "select pid, duration_ns, start_ns + duration_ns as end_ns from spans join span_probes \
             using (probe_id) where coalesce(name, user_name) like '{start}%' order by start_ns"
        );
        run.sql("a.brr", &query)
    };
    let nested = singles("./subject:open_span")?;
    assert!(nested[0].int("duration_ns") >= nested[1].int("duration_ns") + 20 * MS, "{nested:?}");
    assert!(nested.is_sorted_by_key(|span| -span.int("end_ns")), "{nested:?}");

    // A wake-up belongs to the thread that is woken, whoever runs at the time.
    let (wakeups, pid) = (singles("sched_wakeup")?, truth(run)?.int("pid"));
    assert!(
        wakeups.len() >= 20 && wakeups.iter().all(|span| span.int("pid") == pid),
        "{wakeups:?}"
    );
    Ok(())
}

/// Where no single span was dropped, each figure of the kernel's can be worked out from them.
fn histograms(run: &Run) -> Result<()> {
    let query = "
        with singles as (
            select interval_id, probe_id, count(*) as n, sum(duration_ns) as total,
                min(duration_ns) as least, max(duration_ns) as most
            from spans group by 1, 2),
        whole as (select * from span_stats where singles_dropped = 0 and measured > 0)
        select n = measured and total = total_ns and least = min_ns and most = max_ns as same
        from whole left join singles using (interval_id, probe_id)
        union all
        select b.spans = count(s.duration_ns)
        from span_buckets b join whole using (interval_id, probe_id)
        left join spans s on s.probe_id = b.probe_id and s.interval_id = b.interval_id
            and s.duration_ns >= low_ns and s.duration_ns < high_ns
        group by b.interval_id, b.probe_id, low_ns, b.spans";
    let rows = run.sql("a.brr", query)?;
    assert!(rows.len() > 20 && rows.with("same", true).len() == rows.len(), "{rows:?}");
    Ok(())
}

fn counters(run: &Run) -> Result<()> {
    let (rows, truth) = (counted(run, "a.brr")?, truth(run)?);
    let of = |name: &str, event| rows.with("name", name).find("event", event);
    // The host's kernel may leave a switch unreported now and then. Those of the guests never do.
    let measured = |row: &Row, spans: i64| {
        let most_discarded = if run.kernel == Kernel::Host { 5 } else { 0 };
        assert_eq!(row.int("measured") + row.int("discarded"), spans, "{row:?}");
        assert!(row.int("discarded") <= most_discarded, "{row:?}");
        row.int("measured")
    };
    // A busy machine adds switches, and the kernel's own count of the thread's has those too.
    let switches = of("./subject:nap", "context-switches");
    let naps = measured(&switches, 20);
    assert_eq!(switches.int("floor"), 0, "{switches:?}");
    assert!((naps..=truth.int("nap_switches")).contains(&switches.int("total")), "{switches:?}");

    let faults = of("./subject:wander", "page-faults");
    measured(&faults, 10);
    assert_eq!(faults.int("least"), 50, "{faults:?}");
    assert!(faults.int("total") <= truth.int("wander_faults"), "{faults:?} {truth:?}");

    let report = run.report(&["counters", "a.brr"])?;
    let shown =
        |scope, name, event| report.with("scope", scope).with("name", name).find("event", event);
    let nap = shown("function", "./subject:nap", "context-switches");
    let per_run = switches.float("total") / naps as f64;
    assert_eq!([nap.float("min"), nap.float("per_run")], [1.0, per_run]);
    let pair = shown("pair", "sys_enter_getppid,sys_exit_getppid", "page-faults");
    assert_eq!((pair.int("runs"), pair.float("per_run")), (6000, 0.0), "{pair:?}");

    let elsewhere = of("./subject:submit@arg0,./subject:complete", "page-faults");
    assert_eq!([elsewhere.int("measured"), elsewhere.int("discarded")], [0, 40]);
    Ok(())
}
