//! The overhead budget lowers defaults, keeps what flags asked for, and records both.

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

use super::ended;

// The budgets are far below what any machine can meet.
const SCRIPT: &str = r#"
load w run xdp_router -d 6s
record auto -F 997 --budget 0.2%
# This is enough for the samples of one CPU at 127 Hz, but not for so many flushes too.
record lowered --stats off -C 0 --budget "$(awk "BEGIN { print 0.025 / $(getconf _NPROCESSORS_ONLN) }")" --flush 100ms
go w
stop auto
stop lowered
stop w
load u run checks/hot_line -d 1s
record sudden --budget 0.05%
go u
stop sudden
stop u
load v run checks/counted -d 2s
record asked -F 2999 --stats always --budget 0.001% --flush 200ms
go v
stop asked
stop v
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("safety::budget", &[Kernel::Host], SCRIPT)
        .check("a_busy_program_is_counted_part_of_the_time_and_labelled", |run| {
            ended(run, "auto", 0, "--stats always makes them exact");
            let partial = "select count(*) as n from intervals where stats_ns * 2 <= end_ns - start_ns";
            assert!(run.sql("auto.brr", partial)?.one().int("n") >= 3);
            assert!(!run.sql("auto.brr", "select * from adjustments")?.with("setting", "stats").is_empty());
            let workload = run.workload("w")?;
            let top = run.report(&["top", "auto.brr"])?.find("prog_id", workload.prog_id("xdp_router"));
            assert_eq!(top.text("runs_basis"), "scaled");
            // The margin is for a shared machine, and for the few windows that this budget allows.
            let ratio = top.float("runs") / workload.runs("xdp_router") as f64;
            assert!((0.7..1.4).contains(&ratio), "the estimate is {ratio} times the truth");
            Ok(())
        })
        .check("a_load_that_starts_is_not_slowed_to_the_end_of_the_interval", |run| {
            let intervals = "select end_ns - start_ns as length_ns, stats_ns, sum(run_ns) as run_ns \
                from intervals join program_stats using (interval_id) group by 1, 2";
            let intervals = run.sql("sudden.brr", intervals)?;
            let whole = intervals.filter(|row| row.int("stats_ns") == row.int("length_ns"));
            assert!(whole.len() < intervals.len(), "{intervals:?}");
            // The load starts early in a second, and is in its program for most of its time. This
            // budget allows some thousands of runs, which it has made by the first or second look.
            assert!(whole.sum("run_ns") < 200_000_000, "{intervals:?}");
            Ok(())
        })
        .check("the_default_frequency_is_lowered_and_periods_follow", |run| {
            ended(run, "lowered", 0, "so the budget allows 127 a second");
            let changes = "select value from adjustments where setting = 'frequency' order by time_ns";
            let changes = run.sql("lowered.brr", changes)?;
            assert_eq!(changes.iter().map(|row| row.text("value")).collect::<Vec<_>>(), ["127", "97"]);
            let since_the_fall = "with later as (select * from intervals \
                    where start_ns > (select max(time_ns) from adjustments where setting = 'frequency')), \
                delivered as (select interval_id, samples from sample_counts union all select interval_id, 1 from samples) \
                select sum(samples) * 1e9 / (select sum(end_ns - start_ns) from later) as hz \
                from delivered join later using (interval_id)";
            let hz = run.sql("lowered.brr", since_the_fall)?.one().float("hz");
            assert!(hz < 105.0, "{hz} samples a second");
            Ok(())
        })
        .check("what_flags_asked_for_is_kept_with_a_warning", |run| {
            ended(run, "asked", 0, "over its budget of 0.001%");
            let adjustment = run.sql("asked.brr", "select setting from adjustments")?.one();
            assert_eq!(adjustment.text("setting"), "budget");
            let workload = run.workload("v")?;
            let top = run.report(&["top", "asked.brr"])?.find("prog_id", workload.prog_id("counted"));
            assert_eq!((top.int("runs"), top.text("runs_basis")), (workload.runs("counted"), "exact"));
            Ok(())
        })
        .trials()
}
