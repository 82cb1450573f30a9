//! Runs in loops of `BPF_PROG_TEST_RUN`, which statistics slow too much for an estimate.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

/// The first loop has the probe loaded, which takes seconds in a guest.
const SCRIPT: &str = "
load first run xdp_nat -d 1s
load tiny run xdp_drop -d 2s
load mixed run xdp_sketch tail_chain -d 2s
record a
until grep -qs '^link_type:.raw_tracepoint' /proc/$(pid a)/fdinfo/*; do go first; done
sleep 1
go tiny
go mixed
stop a
";

const FROM_REST: &str = "
load tiny run xdp_drop -d 3s
load long run tail_chain --batch 15000000 -n 15000000
record a
go tiny
spawn rival taskset -c 0 sh -c 'while :; do :; done'
taskset -acp 0 $(pid long)
go long
stop rival || :
stop a
";

/// The recorder and the loop are alone in their pid namespace.
const CONTAINED: &str = "
unshare --pid --fork --mount-proc brr-record -o a.brr -- brr-workload run xdp_drop -d 3s >tiny.out
";

pub fn trials() -> Vec<Trial> {
    let counted = Scenario::new("reports::test_runs", Kernel::ALL, SCRIPT)
        .check("are_stored_exactly", |run| {
            for (job, program) in [("tiny", "xdp_drop"), ("mixed", "xdp_sketch")] {
                let (prog_id, truth) = truth(run, job, program)?;
                let query =
                    format!("select sum(runs) as n from test_runs where prog_id = {prog_id}");
                assert_eq!(run.sql("a.brr", &query)?.one().float("n"), truth, "{program}");
            }
            Ok(())
        })
        .check("are_reported_within_3_percent", |run| {
            assert_within(run, "a.brr", "tiny", "xdp_drop", 0.03)?;
            assert_within(run, "a.brr", "mixed", "xdp_sketch", 0.03)
        })
        .check("are_the_same_in_a_shared_copy", |run| {
            run.analyze(&["share", "a.brr", "--prog", "xdp_drop", "-o", "copy.brr"])?.success()?;
            assert_within(run, "copy.brr", "tiny", "xdp_drop", 0.03)
        });
    let from_rest = Scenario::new("reports::test_runs_from_rest", &[Kernel::Host], FROM_REST)
        .check("are_reported_within_3_percent", |run| {
            assert_within(run, "a.brr", "tiny", "xdp_drop", 0.03)
        })
        .check("are_so_in_one_long_loop_that_shares_its_cpu", |run| {
            assert_within(run, "a.brr", "long", "tail_chain", 0.03)
        });
    let contained = Scenario::new("reports::test_runs_contained", &[Kernel::Host], CONTAINED)
        .check("are_reported_within_3_percent", |run| {
            assert_within(run, "a.brr", "tiny", "xdp_drop", 0.03)
        });
    [counted, from_rest, contained].into_iter().flat_map(Scenario::trials).collect()
}

fn truth(run: &Run, job: &str, program: &str) -> Result<(i64, f64)> {
    let workload = run.workload(job)?;
    let runs = workload.rounds().one().get("runs")[program].as_f64();
    Ok((workload.prog_id(program), runs.unwrap_or(f64::NAN)))
}

fn assert_within(run: &Run, file: &str, job: &str, program: &str, share: f64) -> Result<()> {
    let (prog_id, truth) = truth(run, job, program)?;
    let row = run.report(&["top", file])?.find("prog_id", prog_id);
    assert!((row.float("runs") / truth - 1.0).abs() < share, "{truth} in {row:?}");
    Ok(())
}
