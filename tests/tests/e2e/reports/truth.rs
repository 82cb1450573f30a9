//! The default answers on the real kernel, against what the workloads know of themselves.

use anyhow::{Context, Result};
use brr_tests::{Kernel, Row, Run, Scenario};
use libtest_mimic::Trial;

/// The workloads go as fast as they can, so the windows of statistics slow them down.
const FLAT_OUT: &str = "
load packets run xdp_router --batch 1 -d 6s
record packets_a
go packets
stop packets_a
stop packets

load calls syscalls syscall_tracer -d 6s
record calls_a
go calls
stop calls_a
stop calls

load short veth xdp_drop -d 6s
record short_a
go short
stop short_a
stop short

load beside veth xdp_router -d 4s
record other --stats always
record beside_a
go beside
stop beside_a
stop other
stop beside

load bursts syscalls syscall_tracer -d 120ms
record bursts_a
for _ in 1 2 3 4 5 6 7 8; do go bursts; sleep 0.5; done
stop bursts_a
stop bursts
";

/// No process lives long enough for more than a sample or two, and every CPU is taken.
const BRIEF: &str = "
record a
spawn count with-tracefs bpftrace -e 'tracepoint:raw_syscalls:sys_enter { @calls = count(); }'
await count Attaching
for cpu in $(seq $(nproc)); do
    spawn forks$cpu timeout 8 sh -c \\
        'while :; do dd if=/dev/zero of=/dev/null bs=1 count=500 status=none; done'
done
for cpu in $(seq $(nproc)); do finish forks$cpu || :; done
stop count
stop a
";

const HIDDEN: &str = "
load hidden hold answers/hidden
record a
taskset -c 0 perf bench sched pipe -l 150000 >/dev/null
stop a
record exact --stats always
taskset -c 0 perf bench sched pipe -l 150000 >/dev/null
stop exact
stop hidden
";

const ALARM: &str = "
load alarm run answers/alarm -n 1
record a --stats always -F 4999
go alarm
sleep 1
stop a
stop alarm
";

/// The probe of `light_probe` is on a function that its own process never calls.
const BESIDE_A_PROBE: &str = r#"
load idle hold findings/habits --only light_probe
load timed calls --function leaf -n 40000
record a -F 4999 -p "$(pid timed)" --func "$(command -v brr-workload):brr_workload_leaf"
go timed
stop a
stop timed
stop idle
"#;

pub fn trials() -> Vec<Trial> {
    let scenario = |name: &str, script| {
        Scenario::new(&format!("reports::truth::{name}"), &[Kernel::Host], script)
    };
    [
        scenario("scaled", FLAT_OUT)
            .check("runs_of_packets", |run| runs(run, "packets", "xdp_router"))
            .check("loops_of_one_run_lose_their_probe", |run| {
                let query = "select u.time_ns - p.load_ns as ns from programs p
                    join unloads u using (prog_id) where p.name = 'brr_test_runs'";
                let life = run.sql("packets_a.brr", query)?.one();
                assert!(life.float("ns") < 1e9, "{life:?}");
                Ok(())
            })
            .check("runs_of_system_calls", |run| runs(run, "calls", "trace_syscall_enter"))
            .check("runs_of_a_short_program_amid_other_work", |run| runs(run, "short", "xdp_drop"))
            .check("runs_beside_another_tool_s_statistics", |run| runs(run, "beside", "xdp_router"))
            .check("another_tool_s_statistics_are_not_the_recorder_s_cost", |run| {
                let clocks = "select coalesce(sum(cpu_pct) filter (where part = 'timing'), 0) as theirs,
                    coalesce(sum(cpu_pct) filter (where part = 'stats_clock'), 0) as ours from costs";
                let (beside, alone) =
                    (run.sql("beside_a.brr", clocks)?.one(), run.sql("packets_a.brr", clocks)?.one());
                assert!(beside.float("theirs") > 2.0 * beside.float("ours"), "{beside:?}");
                assert!(alone.float("theirs") < 0.1, "{alone:?}");
                Ok(())
            })
            .check("runs_in_bursts", |run| runs(run, "bursts", "trace_syscall_enter"))
            .check("a_test_run_s_loop_is_nobody_s_cost", |run| {
                let hook = run.report(&["hooks", "packets_a.brr"])?.find("hook", "test_run");
                assert!(
                    hook.int("dispatch_samples") == 0 && hook.get("dispatch_ns").is_null(),
                    "{hook:?}"
                );
                assert!(
                    run.report(&["syscalls", "packets_a.brr"])?
                        .with("command", "prog_test_run")
                        .is_empty()
                );
                Ok(())
            }),
        scenario("brief_processes", BRIEF).program("bpftrace").check("are_counted", |run| {
            let printed = run.text("count.out")?;
            let truth = printed.split_once("@calls:").context("no count")?.1.trim().parse()?;
            assert_near(&run.report(&["top", "a.brr"])?.find("program", "sys_enter"), truth);
            Ok(())
        }),
        scenario("interrupts_off", HIDDEN)
            .program("perf")
            .check("is_ranked_by_its_run_time", hidden),
        scenario("timer", ALARM).check("has_a_row_of_its_own", |run| {
            let id = run.workload("alarm")?.prog_id("alarm").to_string();
            let hooks = run.report(&["hooks", "a.brr", "--prog", &id])?;
            let (timer, armed) = (hooks.find("hook", "timer:alarm"), hooks.find("events", 1));
            assert!(timer.int("samples") > 100 && armed.int("samples") <= 1, "{hooks:?}");
            Ok(())
        }),
        scenario("own_probes", BESIDE_A_PROBE).check("are_not_the_host_s_bpf", |run| {
            let id = run.workload("idle")?.prog_id("light_probe").to_string();
            let impact = run
                .report(&["impact", "a.brr", "--prog", &id])?
                .find("pid", run.workload("timed")?.pid());
            assert!(impact.int("samples") > 100 && impact.int("bpf_samples") == 0, "{impact:?}");
            Ok(())
        }),
    ]
    .into_iter()
    .flat_map(Scenario::trials)
    .collect()
}

fn top(run: &Run, file: &str, job: &str, program: &str) -> Result<Row> {
    Ok(run.report(&["top", file])?.find("prog_id", run.workload(job)?.prog_id(program)))
}

/// A busy machine widens the error, so the bound is the larger of 5% and what the estimate claims.
fn assert_near(row: &Row, truth: f64) {
    let (error, claimed) = ((row.float("runs") - truth).abs(), row.float("runs_error"));
    assert_eq!(row.text("runs_basis"), "scaled");
    assert!(
        error <= f64::max(0.05 * truth, 1.5 * claimed) && claimed < 0.75 * truth,
        "{truth} in {row:?}"
    );
}

fn runs(run: &Run, job: &str, program: &str) -> Result<()> {
    let file = format!("{job}_a.brr");
    let row = top(run, &file, job, program)?;
    assert_near(&row, run.workload(job)?.rounds().sum("count") as f64);
    let steps = run.report(&["timeline", &file])?.with("prog_id", row.int("prog_id"));
    assert_eq!(
        steps.iter().filter_map(|step| step.get("runs").as_i64()).sum::<i64>(),
        row.int("runs")
    );
    Ok(())
}

/// The two programs do the same work, so the one that samples can see says what a run costs.
fn hidden(run: &Run) -> Result<()> {
    let has_nmi = run.sql("a.brr", "select nmi from events where times")?.one().get("nmi") == true;
    for file in ["a.brr", "exact.brr"] {
        let (hidden, seen) =
            (top(run, file, "hidden", "on_switch")?, top(run, file, "hidden", "on_call")?);
        assert_eq!(
            [hidden.text("cpu_basis"), seen.text("cpu_basis")],
            [if has_nmi { "samples" } else { "stats" }, "samples"]
        );
        let ratio = (hidden.float("cpu_ns") / hidden.float("runs"))
            / (seen.float("cpu_ns") / seen.float("runs"));
        assert!((0.7..1.4).contains(&ratio), "{hidden:?} beside {seen:?}");
    }
    Ok(())
}
