//! Whose spans are covered.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};

use super::{assert_counts, scenario, totals};

const PROCESSES: &str = r#"
load inside syscalls -n 64000
load outside syscalls -n 777
record one -F 97 --pair "$GETPPID" -p "$(pid inside)" --every 64
record short -F 97 --pair "$GETPPID" -p "$(pid outside)" --min-latency 1h
record all -F 97 --pair "$GETPPID" -a -- sleep 600
record none -F 97 --pair "$GETPPID" -- sleep 600
go inside outside
for job in one short all none; do stop $job || :; done
stop inside
stop outside
"#;

/// A guest has cgroups and CPUs that are ours alone.
const CONTAINERS: &str = r#"
mkdir -p /sys/fs/cgroup/pod/app
spawn outside sh -c 'while :; do ./subject 1; sleep 1; done'
unshare -pfm --mount-proc brr-record -o contained.brr -F 97 --pair "$GETPPID" \
    -- ./subject 20 >contained.out 2>contained.err
record cgroup -F 97 --pair "$GETPPID" --cgroup /pod -C 0
for cpu in 0 1; do
    [ -d /sys/devices/system/cpu/cpu$cpu ] || continue
    spawn late sh -c "kill -STOP \$\$; exec taskset -c $cpu ./subject $((3 + cpu))"
    until grep -q stopped "/proc/$(pid late)/status"; do sleep 0.05; done
    pid late >/sys/fs/cgroup/pod/app/cgroup.procs
    stop late CONT
done
taskset -c 0 ./subject 5
stop cgroup
stop outside || :
"#;

pub fn scenarios() -> Vec<Scenario> {
    let processes = scenario("processes", &[Kernel::Host], PROCESSES)
        .check("a_pid_a_command_or_all", processes)
        .check("every_measures_some_and_counts_all", |run| {
            let row = totals(run, "one.brr")?.one();
            assert_eq!([row.int("runs"), row.int("begins"), row.int("ends")], [64_000, 0, 0]);
            // Eight standard deviations either way.
            assert!((750..=1250).contains(&row.int("measured")), "{row:?}");
            Ok(())
        });
    let containers = scenario("containers", &[Kernel::Linux6_1], CONTAINERS)
        .check("pids_are_those_of_the_recorders_namespace", namespace)
        .check("a_cgroup_on_one_cpu", |run| {
            assert_counts(&totals(run, "cgroup.brr")?.one(), [30, 0, 0]);
            Ok(())
        });
    vec![processes, containers]
}

const BY_PROCESS: &str = "select pid, sum(runs) as runs from span_stats group by 1 order by 1";

fn processes(run: &Run) -> Result<()> {
    let short = totals(run, "short.brr")?.one();
    assert_eq!([short.int("runs"), short.int("too_short")], [777, 777]);
    assert_eq!(totals(run, "none.brr")?.one().int("runs"), 0);
    let all = run.sql("all.brr", BY_PROCESS)?;
    for (job, runs) in [("inside", 64_000), ("outside", 777)] {
        assert_eq!(all.find("pid", run.workload(job)?.pid()).int("runs"), runs);
    }
    Ok(())
}

fn namespace(run: &Run) -> Result<()> {
    assert_counts(&totals(run, "contained.brr")?.one(), [200, 0, 0]);
    let parent: i64 = run.text("contained.out")?.trim().parse()?;
    let children = run.sql("contained.brr", BY_PROCESS)?;
    // The recorder is process 1 there, and its threads take a few ids too.
    let is_child = |pid| (parent + 1..parent + 40).contains(&pid);
    assert!(parent < 10 && children.len() == 20, "{children:?}");
    assert!(children.iter().all(|row| is_child(row.int("pid"))), "{children:?}");
    Ok(())
}
