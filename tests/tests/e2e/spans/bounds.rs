//! Counts stay exact, and memory and the file small, however many spans, processes or keys come.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};

use super::{assert_counts, scenario, totals};

const SCRIPT: &str = r#"
brr-record -o rate.brr -F 97 --pair "$GETPPID" -- brr-workload syscalls -n 5000000 --threads 2 >rate.out
brr-record -o family.brr -F 97 --pair "$GETPPID" -- ./subject 800
brr-record -o outliers.brr -F 97 --max-spans 64 --pair ./subject:open_span,./subject:close_span \
    -- ./subject outliers
brr-record -o flood.brr -F 97 --pair sys_enter_getpgid@pid,sys_enter_getsid -- ./subject flood
"#;

pub fn scenarios() -> Vec<Scenario> {
    let bounds = scenario("bounds", &[Kernel::Host], SCRIPT)
        .check("ten_million_spans", rate)
        .check("processes_beyond_the_table_share_a_row", family)
        .check("the_slowest_spans_are_kept", outliers)
        .check("begins_that_never_end_make_room_again", |run| {
            let row = totals(run, "flood.brr")?.one();
            assert_eq!([row.int("runs"), row.int("measured")], [40_100, 100], "{row:?}");
            Ok(())
        });
    vec![bounds]
}

fn rate(run: &Run) -> Result<()> {
    assert_counts(&totals(run, "rate.brr")?.one(), [10_000_000, 0, 0]);
    let query = "
        select (select sum(spans) from span_buckets) as bucketed,
            (select count(*) from spans) + (select sum(singles_dropped) from span_stats) as singles,
            count(*) as intervals, max(rss_bytes) - min(rss_bytes) as growth
        from health";
    let row = run.sql("rate.brr", query)?.one();
    assert_eq!([row.int("bucketed"), row.int("singles")], [10_000_000; 2]);
    assert!(row.int("growth") < 20 << 20, "{row:?}");
    // The file also has the programs that others have loaded, but less than a byte in four spans.
    assert!(run.path("rate.brr").metadata()?.len() < 2_500_000);
    Ok(())
}

fn family(run: &Run) -> Result<()> {
    assert_counts(&totals(run, "family.brr")?.one(), [8000, 0, 0]);
    let rows =
        run.sql("family.brr", "select pid, sum(measured) as n from span_stats group by 1")?;
    let named = rows.filter(|row| !row.get("pid").is_null());
    assert!(named.len() >= 32 && named.iter().all(|row| row.int("n") <= 10), "{named:?}");
    assert!(named.sum("n") < 8000);
    Ok(())
}

fn outliers(run: &Run) -> Result<()> {
    let row = totals(run, "outliers.brr")?.one();
    assert_counts(&row, [20_480, 0, 0]);
    let query = "
        select count(*) as kept, count(*) filter (where duration_ns >= 60000000) as slow
        from spans group by interval_id";
    let intervals = run.sql("outliers.brr", query)?;
    assert!(intervals.iter().all(|interval| interval.int("kept") <= 64), "{intervals:?}");
    assert!(intervals.sum("slow") >= 5, "{intervals:?}");
    assert_eq!(intervals.sum("kept") + row.int("dropped"), 20_480);
    Ok(())
}
