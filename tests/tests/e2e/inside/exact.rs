//! Programs and `bpf()` calls whose map only the registers show.

use anyhow::Result;
use brr_tests::{Kernel, Rows, Run, Scenario};
use libtest_mimic::Trial;

const SCRIPT: &str = r#"
case $KERNEL in host) runs=1500000 rate=4999 ;; arm64) runs=100000 rate=4999 ;; *) runs=200000 rate=499 ;; esac
load by_slot run inside/choosing --only by_slot -n $runs
load by_branch run inside/choosing --only by_branch -n $runs
load walking walk inside/choosing --only by_slot --fill second --map second -n $((runs / 15))
record a -F $rate --stats off
for job in by_slot by_branch walking; do go $job; done
stop a
for job in by_slot by_branch walking; do stop $job; done
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("inside::exact", Kernel::ALL, SCRIPT)
        .check("registers_point_only_at_the_maps_in_use", |run| {
            for (job, used) in [
                ("by_slot", &["second", "third"][..]),
                ("by_branch", &["first"]),
                ("walking", &["second"]),
            ] {
                let rows = pointed(run, job)?;
                assert_eq!(rows.iter().map(|row| row.text("name")).collect::<Vec<_>>(), used);
            }
            Ok(())
        })
        .trials()
}

/// The hashes that a job's samples pointed at.
fn pointed(run: &Run, job: &str) -> Result<Rows> {
    let query = format!(
        "select distinct name from samples join pointed_maps using (stack_id) join maps using (map_id)
        where pid = {} and name in ('first', 'second', 'third') order by name",
        run.workload(job)?.pid()
    );
    run.sql("a.brr", &query)
}
