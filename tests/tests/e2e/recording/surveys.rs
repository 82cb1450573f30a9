//! Hosts that are costly to survey: the recorder must stop in time, and leave them in peace.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_says, with_subject};

/// `timed_stop NAME` leaves the host's uptime before and after in `NAME.times`.
const TIMED_STOP: &str = r#"
timed_stop() {
    cut -d ' ' -f 1 /proc/uptime >"$1.times"
    stop "$1"
    cut -d ' ' -f 1 /proc/uptime >>"$1.times"
}
"#;

const SLOTS: &str = "
spawn crowd ./crowd slots
await crowd ready
record brief
timed_stop brief
record long
sleep 5
go crowd
timed_stop long
";

// A guest takes seconds to read them all.
const MAPS: &str = "
spawn crowd ./crowd maps
await crowd ready
record a
sleep 0.5
timed_stop a
";

// A question to a cgroup is command 16 of bpf(). Only the recorder sends anything.
const CHURN: &str = r#"
load netlink veth xdp_drop checks/counted --netlink -n 1
spawn crowd ./crowd churn
await crowd ready
mount -t tracefs none /sys/kernel/tracing
events=/sys/kernel/tracing/events/syscalls
echo 'cmd == 16' >$events/sys_enter_bpf/filter
record a
survey=$(dirname "$(grep -l brr-survey /proc/"$(pid a)"/task/*/comm)")
sleep 2
echo 1 >$events/sys_enter_bpf/enable
echo 1 >$events/sys_enter_sendto/enable
cut -d ' ' -f 1 /proc/uptime "$survey/schedstat" >costs
sleep 4
cut -d ' ' -f 1 /proc/uptime "$survey/schedstat" >>costs
cat /sys/kernel/tracing/trace >questions
stop a
cat /sys/kernel/tracing/trace >all_questions
"#;

pub fn trials() -> Vec<Trial> {
    let scenario = |name: &str, script: &str| {
        let (name, script) = (format!("recording::{name}"), format!("{TIMED_STOP}{script}"));
        with_subject("crowd", &name, Kernel::X86_GUESTS, &script).steady()
    };
    let churn = scenario("survey_churn", CHURN).module("veth").module("sch_ingress");
    let scenarios = [
        scenario("many_slots", SLOTS).check("stop_in_time_and_are_read", slots),
        scenario("many_maps", MAPS).check("stop_in_time_and_are_read_or_counted", maps),
        churn.module("cls_bpf").check("takes_few_locks_and_little_time", costs),
    ];
    scenarios.into_iter().flat_map(Scenario::trials).collect()
}

fn numbers(run: &Run, file: &str) -> Result<Vec<f64>> {
    Ok(run.text(file)?.lines().map(str::parse).collect::<Result<_, _>>()?)
}

/// Asserts that a recorder stopped within 2 s, with its measurements and the one attachment, and
/// that it either `is_whole` or says what it lacks.
fn assert_stopped(run: &Run, name: &str, is_whole: bool, lack: &str) -> Result<()> {
    let (times, file) = (numbers(run, &format!("{name}.times"))?, format!("{name}.brr"));
    let seconds = times[1] - times[0];
    println!("{name}: stopped in {seconds:.2} s; whole: {is_whole}");
    assert!(seconds <= 2.0, "{name} took {seconds} s to stop");
    let query = "select (select count(*) from intervals) as intervals,
        (select count(*) from links where hook_type = 'cgroup') as links,
        (select max(reason) from adjustments where setting = 'survey') as gap";
    let row = run.sql(&file, query)?.one();
    assert!(row.int("intervals") > 0 && row.int("links") == 1, "{row:?}");
    assert_eq!(row.get("gap").is_null(), is_whole, "{row:?}");
    if !is_whole {
        assert_says(row.text("gap"), &[lack]);
        assert_says(&run.captured(name)?.stderr, &[row.text("gap")]);
    }
    Ok(())
}

fn slots(run: &Run) -> Result<()> {
    let crowd = run.workload("crowd")?;
    let query = "select map_id, inner_map_id, count(*) as slots from map_slots group by 1, 2";
    for name in ["brief", "long"] {
        let rows = run.sql(&format!("{name}.brr"), query)?;
        let slots = |outer, inner| {
            let (outer, inner) = (crowd.map_id(outer), crowd.map_id(inner));
            rows.with("map_id", outer).with("inner_map_id", inner).sum("slots")
        };
        assert_eq!([slots("few", "inner"), slots("hash", "inner")], [128, 128], "{name}: {rows:?}");
        assert_stopped(run, name, slots("many", "inner") == 4096, "the slots of 1 map")?;
        if name == "long" {
            assert_eq!([slots("many", "inner"), slots("few", "late")], [4096, 1], "{rows:?}");
        }
    }
    Ok(())
}

fn maps(run: &Run) -> Result<()> {
    let query = "select (select count(*) from maps where name = '') as maps,
        (select count(*) from maps where starts_with(name, 'brr')) as own,
        (select count(map_id) from unloads) as gone";
    let row = run.sql("a.brr", query)?.one();
    assert!(row.int("gone") == 0 && row.int("maps") > 0, "{row:?}");
    let unread = 30_000 - row.int("maps");
    // The survey comes to the recorder's own maps last.
    assert_stopped(run, "a", unread == 0, &format!("{} of 300", unread + row.int("own")))
}

fn costs(run: &Run) -> Result<()> {
    let costs = numbers(run, "costs")?;
    let share = (costs[3] - costs[1]) / 1e9 / (costs[2] - costs[0]);
    let count = |file: &str, call: &str| anyhow::Ok(run.text(file)?.matches(call).count() as f64);
    let mut rounds = Vec::new();
    for call in ["sys_bpf(", "sys_sendto("] {
        // The last survey asks everything once, which gives the calls in a round.
        let (meanwhile, all) = (count("questions", call)?, count("all_questions", call)?);
        assert!(all > meanwhile, "the trace has no {call}");
        rounds.push(meanwhile / (all - meanwhile));
    }
    println!("surveys took {:.2}% of the CPU, and asked {rounds:?} times", share * 100.0);
    // They may have a quarter of the budget of 1%, and routine work comes on top.
    assert!(share < 0.006, "{share}");
    assert!(rounds.iter().all(|&rounds| rounds <= 3.0), "{rounds:?}");
    Ok(())
}
