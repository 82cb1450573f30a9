//! The recorder's spans, held to durations and counts that are known by construction.

mod bounds;
mod calibration;
mod capacity;
mod filters;
mod inside;
mod keys;
mod pairs;
mod programs;
mod refusals;
mod sections;
mod switches;

use anyhow::Result;
use brr_tests::{Kernel, Row, Rows, Run, Scenario};
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    let scenarios = [
        pairs::scenarios(),
        switches::scenarios(),
        keys::scenarios(),
        inside::scenarios(),
        programs::scenarios(),
        filters::scenarios(),
        bounds::scenarios(),
        refusals::scenarios(),
        sections::scenarios(),
        calibration::scenarios(),
        capacity::scenarios(),
    ];
    scenarios.into_iter().flatten().flat_map(Scenario::trials).collect()
}

/// Its script has `./subject`, and `$GETPPID` for the pair of that system call.
fn scenario(name: &str, kernels: &[Kernel], script: &str) -> Scenario {
    let script = format!("GETPPID=sys_enter_getppid,sys_exit_getppid\n{script}");
    Scenario::new(&format!("spans::{name}"), kernels, script)
        .file("subject.c", include_str!("subject.c"))
        .prepare(|run| {
            run.shell(&format!("{} -O1 -static -pthread subject.c -o subject", run.kernel.cc()))?;
            Ok(())
        })
}

/// A row for each probe, over the whole recording. Every begin must be accounted for.
fn totals(run: &Run, recording: &str) -> Result<Rows> {
    let query = "
        select coalesce(name, user_name) as name, method, prog_id, every, floor_ns,
            coalesce(sum(runs), 0) as runs, sum(measured) as measured, sum(too_short) as too_short,
            sum(unmatched_begins) as begins, sum(unmatched_ends) as ends, sum(lost) as lost,
            sum(total_ns) as total_ns, min(min_ns) as min_ns, max(max_ns) as max_ns,
            sum(singles_dropped) as dropped
        from span_probes left join span_stats using (probe_id)
        group by probe_id, 1, 2, 3, 4, 5";
    let rows = run.sql(recording, query)?;
    for row in rows.iter().filter(|row| row.int("every") == 1 && row.int("runs") > 0) {
        let parts = ["measured", "too_short", "begins", "lost"].map(|column| row.int(column));
        assert_eq!(row.int("runs"), parts.iter().sum::<i64>(), "{row:?}");
    }
    Ok(rows)
}

/// Asserts the spans measured, the unmatched begins and the unmatched ends, and that none is lost.
#[track_caller]
fn assert_counts(row: &Row, expected: [i64; 3]) {
    assert_eq!(["measured", "begins", "ends"].map(|column| row.int(column)), expected, "{row:?}");
    assert_eq!(row.int("lost"), 0, "{row:?}");
}

/// A row for each probe and event.
fn counted(run: &Run, recording: &str) -> Result<Rows> {
    let query = "
        select coalesce(name, user_name) as name, prog_id, event, sum(measured) as measured,
            sum(discarded) as discarded, sum(total) as total, sum(overhead) as overhead,
            min(c.min) as least, min(c.floor) as floor
        from span_probes join span_counters c using (probe_id)
        group by probe_id, 1, 2, 3";
    run.sql(recording, query)
}
