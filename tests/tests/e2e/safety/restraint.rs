//! What the recorder holds back from on a host that loads programs without end, is slow to answer,
//! is short of locked memory or has CPUs set aside.

use brr_tests::{Kernel, Scenario};
use libtest_mimic::Trial;

use super::{ended, has_source, info};

const SCRIPT: &str = r#"
spawn brief brr-record -o brief.brr
await brief recording
spawn churn brr-workload churn checks/hot_subprogram --lifetime 1ms
await brief 'too often to copy'
load lasting run checks/hot_line -n 10000
go lasting
await churn '"loaded"' $(($(grep -c '"loaded"' churn.out) + 20))
stop churn
stop brief

# Whoever looks up the name of this process waits, as it can for a lock of the kernel's.
load slow churn checks/hot_line -n 1 --lifetime 1s
mkfifo name
record patient -F 251 --flush 300ms --stats off
mount --bind name "/proc/$(pid slow)/comm"
go slow
flushes() { grep -ao 'commit/[0-9]*' patient.brr | wc -l; }
enough=$(($(flushes) + 3))
until [ "$(flushes)" -ge $enough ]; do sleep 0.1; done
cp patient.brr waiting.brr
umount -l "/proc/$(pid slow)/comm"
: 3<>name
stop patient

# The kernel allows this much for each CPU, and three rings must share it.
echo 260 >/proc/sys/kernel/perf_event_mlock_kb
spawn short sh -c 'ulimit -l 0; exec setpriv --bounding-set -ipc_lock brr-record -o short.brr'
await short recording
grep perf_event "/proc/$(pid short)/maps" >rings
stop short

# A stand-in for the list that booting with nohz_full=1 gives.
echo 1 >tickless
mount --bind tickless /sys/devices/system/cpu/nohz_full
capture spared brr-record -o spared.brr -d 300ms --keep-all
capture asked brr-record -o asked.brr -d 300ms --keep-all -C 0-1
"#;

// The first program leaves statistics on for a few milliseconds a second.
const BURSTS: &str = r#"
load empty run xdp_drop.off -n 5000
record exact --stats always
go empty
stop exact
stop empty
load busy run checks/counted -d 150ms
load first run checks/hot_line -d 120ms
load second run checks/hot_subprogram -d 120ms
record a
go busy
await a 'run counts are estimates'
go first
go second
stop a
"#;

pub fn trials() -> Vec<Trial> {
    restraint().trials().into_iter().chain(bursts().trials()).collect()
}

fn restraint() -> Scenario {
    Scenario::new("safety::restraint", Kernel::X86_GUESTS, SCRIPT)
        .check("endless_loads_are_named_and_only_lasting_ones_are_copied", |run| {
            ended(run, "brief", 0, "programs were being loaded");
            assert!(!run.text("brief.err")?.contains("flags"));
            has_source(run, "brief.brr", run.workload("lasting")?.prog_id("hot_line"));
            let programs = "select prog_id, name, prog_type, process from programs \
                join owners using (prog_id) where relation = 'loader' and name = 'hot_subprogram' \
                order by prog_id";
            let programs = run.sql("brief.brr", programs)?;
            let ids: Vec<_> = programs.iter().map(|row| row.int("prog_id")).collect();
            assert_eq!(ids, run.workload("churn")?.prog_ids("hot_subprogram"));
            let last = &programs[programs.len() - 20..];
            let copied = last.iter().filter(|row| !row.get("prog_type").is_null()).count();
            assert!(copied < 15, "{copied} of the last 20");
            Ok(())
        })
        .check("samples_are_drained_and_committed_while_proc_does_not_answer", |run| {
            let samples = "select distinct prog_id from samples join stacks using (stack_id) \
                join functions using (function_id) where name = 'hot_line'";
            let prog_id = run.workload("slow")?.prog_id("hot_line");
            assert_eq!(run.sql("waiting.brr", samples)?.one().int("prog_id"), prog_id);
            let programs = run.sql("patient.brr", "select prog_id, name from programs")?;
            assert_eq!(programs.find("prog_id", prog_id).text("name"), "hot_line");
            assert_eq!(info(run, "patient.brr")?.get("complete"), true);
            Ok(())
        })
        .check("cpus_share_scarce_locked_memory_equally", |run| {
            let kilobytes = |line: &str| {
                let (start, end) = line.split(' ').next()?.split_once('-')?;
                let [start, end] =
                    [start, end].map(|address| u64::from_str_radix(address, 16).ok());
                Some((end? - start?) >> 10)
            };
            let mut sizes: Vec<_> = run.text("rings")?.lines().filter_map(kilobytes).collect();
            sizes.sort_unstable();
            // Each has a page more than its data.
            assert_eq!(sizes, [36, 36, 68, 68, 132, 132]);
            Ok(())
        })
        .check("isolated_cpus_are_sampled_only_when_asked_for", |run| {
            ended(run, "spared", 0, "add `-C 0-1`");
            let cpus = "select cpu from samples union select cpu from counter_deltas";
            assert_eq!(run.sql("spared.brr", cpus)?.one().int("cpu"), 0);
            assert_eq!(run.sql("asked.brr", cpus)?.len(), 2);
            assert!(!run.text("asked.err")?.contains("nohz_full"));
            Ok(())
        })
}

fn bursts() -> Scenario {
    Scenario::new("safety::bursts", Kernel::X86_GUESTS, BURSTS).steady().check(
        "a_program_that_runs_between_windows_gets_one_of_its_own",
        |run| {
            let runs = "select prog_id, sum(runs) as runs from program_stats group by 1";
            let runs = run.sql("a.brr", runs)?;
            for (job, name) in [("first", "hot_line"), ("second", "hot_subprogram")] {
                let workload = run.workload(job)?;
                let counted = runs.find("prog_id", workload.prog_id(name)).int("runs");
                assert!((1..workload.runs(name) / 4).contains(&counted), "{name}: {counted}");
            }
            Ok(())
        },
    )
    .check("the_floor_of_statistics_is_what_a_nearly_empty_program_gets", |run| {
        let prog_id = run.workload("empty")?.prog_id("xdp_drop");
        let mean = format!(
            "select 1.0 * sum(run_ns) / sum(runs) as ns from program_stats where prog_id = {prog_id}"
        );
        let mean_ns = run.sql("exact.brr", &mean)?.one().float("ns");
        let floor = r#"grep -ao '"stats_floor_ns": [0-9]*' exact.brr | cut -d ' ' -f 2"#;
        let floor_ns: f64 = run.shell(floor)?.trim().parse()?;
        assert!((0.6..1.4).contains(&(floor_ns / mean_ns)), "{floor_ns} against {mean_ns}");
        assert!(run.sql("exact.brr", "select name from programs")?.with("name", "brr_empty").is_empty());
        Ok(())
    })
}
