//! What the defaults really cost, and how well they count, where that can be measured without noise.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

// The guest has one CPU and a clock that counts instructions, and the shell sleeps through each
// round. So a load's own time shows all that the recorder costs. Such a machine repeats itself
// exactly, and would lock its samples to a few places in an even loop. The rounds follow each other
// closely, because a load with pauses is not steady: how many windows fall into them is chance.
// There are many, because the budget leaves under a hundred samples a second.
const SCRIPT: &str = r#"
unset BRR_ASSUME_COSTS
round() {
    kill -s USR1 "$(pid calls)"
    sleep 2.02
}

load calls syscalls syscall_tracer -d 2s --uneven
round
record a --budget 1
for _ in $(seq 15); do round; done
stop a
stop calls
"#;

// With so small a budget, the first recorder says what it takes a sample to cost. The second takes
// enough samples for the load's time to show what they do cost. The others do the same for timing a run,
// which only `gauged` can measure: `timed` has no windows, and `beside` never sees statistics off.
const PRICE: &str = r#"
unset BRR_ASSUME_COSTS
load calls syscalls syscall_tracer -d 1s --uneven
record priced --budget 0.01 --stats off
stop priced
kill -s USR1 "$(pid calls)"
sleep 1.1
record sampled --stats off -F 1999
sleep 1
kill -s USR1 "$(pid calls)"
sleep 1.1
stop sampled
record timed --stats always -F 10
sleep 1
kill -s USR1 "$(pid calls)"
sleep 1.1
kill -s USR1 "$(pid calls)"
brr-record -d 900ms -o beside.brr
stop timed
sleep 0.5
kill -s USR1 "$(pid calls)"
brr-record -d 900ms -o gauged.brr
stop calls
"#;

// A second CPU would share the clock that counts instructions, so the first recorder is given the
// default budget of two CPUs instead. Its time runs from the first load. The second has that of one.
const CHURN: &str = r#"
unset BRR_ASSUME_COSTS
look() {
    cut -d ' ' -f 1 /proc/"$(pid "$1")"/task/*/schedstat >"cpu_ns.$1.$2"
    grep '"loaded"' churn.out | wc -l >"objects.$1.$2"
    cut -d ' ' -f 1 /proc/uptime >"seconds.$1.$2"
}

record fresh --budget 2
sleep 2
touch churn.out
look fresh before
spawn churn brr-workload churn checks/hot_subprogram checks/no_btf checks/no_btf --lifetime 3ms
sleep 25
look fresh after
stop fresh
stop churn

record settled
spawn churn brr-workload churn checks/hot_subprogram --lifetime 1ms
sleep 8
look settled before
sleep 10
look settled after
stop churn
stop settled
"#;

pub fn trials() -> Vec<Trial> {
    [steady_load(), price(), churn()].into_iter().flatten().collect()
}

/// The share of the CPU that a recorder took between the two looks at it, in percent.
fn churn_pct(run: &Run, recorder: &str, least_loads: f64) -> Result<f64> {
    let total = |name, when| -> Result<f64> {
        let text = run.text(&format!("{name}.{recorder}.{when}"))?;
        text.lines().map(|line| Ok(line.trim().parse::<f64>()?)).sum()
    };
    let rise = |name| anyhow::Ok(total(name, "after")? - total(name, "before")?);
    let per_second = |name| anyhow::Ok(rise(name)? / rise("seconds")?);
    // libbpf loads a probe of its own before each object's program.
    let loads = 2.0 * per_second("objects")?;
    assert!(loads > least_loads, "{loads} loads a second");
    Ok(per_second("cpu_ns")? / 1e7)
}

fn churn() -> Vec<Trial> {
    Scenario::new("safety::overhead_of_churn", &[Kernel::Linux6_1], CHURN)
        .steady()
        .optimised()
        .check("is_within_the_budget_from_the_first_load", |run| {
            let cpu_pct = churn_pct(run, "fresh", 190.0)?;
            assert!(cpu_pct < 2.0, "{cpu_pct}%");
            Ok(())
        })
        .check("settles_within_the_budget_of_one_cpu", |run| {
            let cpu_pct = churn_pct(run, "settled", 100.0)?;
            assert!(cpu_pct < 1.0, "{cpu_pct}%");
            Ok(())
        })
        .trials()
}

/// The time of a call in each round.
fn call_ns(run: &Run) -> Result<Vec<f64>> {
    let rounds = run.workload("calls")?.rounds();
    Ok(rounds.iter().map(|round| round.float("elapsed_ns") / round.float("count")).collect())
}

fn price() -> Vec<Trial> {
    Scenario::new("safety::price_of_a_sample", &[Kernel::Linux6_1], PRICE)
        .steady()
        .optimised()
        .check("is_what_the_load_loses_to_one", |run| {
            let own = "select cpu_ns / 1e9 as share from health where interval_id = 1";
            let (own, call_ns) = (run.sql("sampled.brr", own)?.one().float("share"), call_ns(run)?);
            let true_us = (1.0 - call_ns[0] / call_ns[1] - own) * 1e6 / 1999.0;
            let said = "select cast(split_part(reason, ' ', 4) as double) as us from adjustments \
                where reason like 'one sample takes %'";
            let priced_us = run.sql("priced.brr", said)?.one().float("us");
            assert!((0.65..1.4).contains(&(priced_us / true_us)), "{priced_us} µs for {true_us}");
            Ok(())
        })
        .check("is_known_for_timing_a_run_too", |run| {
            let added = "select avg(stats_added_ns) as ns from health";
            // Each call runs two programs.
            let call_ns = call_ns(run)?;
            let (said, truth) =
                (run.sql("gauged.brr", added)?.one(), (call_ns[2] - call_ns[0]) / 2.0);
            assert!((0.85..1.15).contains(&(said.float("ns") / truth)), "{said:?} for {truth} ns");
            for file in ["timed.brr", "beside.brr"] {
                assert!(run.sql(file, added)?.one().get("ns").is_null(), "{file}");
            }
            let own = "select recorder, sum(runs) as runs from programs join program_stats \
                using (prog_id) where name = 'brr_empty' group by 1";
            for file in ["gauged.brr", "beside.brr"] {
                let own = run.sql(file, own)?.one();
                assert!(own.get("recorder") == true && own.int("runs") == 0, "{file}: {own:?}");
                let programs = run.sql(file, "select name from programs")?;
                assert!(programs.with("name", "brr_sockets").is_empty(), "{file} searched sockets");
            }
            Ok(())
        })
        .trials()
}

fn steady_load() -> Vec<Trial> {
    Scenario::new("safety::overhead", &[Kernel::Linux6_1], SCRIPT)
        .steady()
        .optimised()
        .check("is_between_half_and_1_2_percent", |run| {
            let call_ns = call_ns(run)?;
            // By then the budget has settled. These rounds have the second flush in them.
            let overhead_pct = 100.0 * (f64::midpoint(call_ns[4], call_ns[5]) / call_ns[0] - 1.0);
            assert!((0.5..1.2).contains(&overhead_pct), "{overhead_pct}% from {call_ns:?}");
            Ok(())
        })
        .check("is_under_1_2_percent_in_the_first_ten_seconds", |run| {
            let call_ns = call_ns(run)?;
            let overhead_pct = 100.0 * (call_ns[1..6].iter().sum::<f64>() / 5.0 / call_ns[0] - 1.0);
            assert!(overhead_pct < 1.2, "{overhead_pct}% from {call_ns:?}");
            Ok(())
        })
        .check("leaves_runs_within_5_percent", |run| {
            let calls = run.workload("calls")?;
            let truth: f64 = calls.rounds().iter().skip(1).map(|round| round.float("count")).sum();
            let top = run.report(&["top", "a.brr"])?;
            for program in ["trace_syscall_enter", "trace_syscall_exit"] {
                let row = top.find("prog_id", calls.prog_id(program));
                assert_eq!(row.text("runs_basis"), "scaled");
                assert!((row.float("runs") / truth - 1.0).abs() < 0.05, "{truth} in {row:?}");
            }
            Ok(())
        })
        .trials()
}
