//! Every kind of probe loads and counts with as many events as the manual allows.

use std::time::Duration;

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};

use super::{counted, scenario, totals};

const SCRIPT: &str = r#"
events=cpu-clock,task-clock,context-switches,cgroup-switches,cpu-migrations,alignment-faults,emulation-faults
for kind in major page minor; do
    events=$events,$kind-faults,$kind-faults:k,$kind-faults:u
done
SLEEP=sys_enter_clock_nanosleep,sys_exit_clock_nanosleep
load known run spans/known --prog known_sections -n 20
for every in 1 2; do
    record $every -F 97 --count $events --every $every --pair $SLEEP \
        --pair raw:signal_generate,raw:signal_deliver --pair signal_generate@sig,signal_deliver \
        --pair ./subject:submit@arg0,./subject:complete --func ./subject:wander \
        --kernel-func kprobe:common_nsleep_timens --time-prog known_sections --sections
    grep -h verified_insns /proc/"$(pid $every)"/fdinfo/* >>verified.txt || :
    ./subject >/dev/null
    go known
    stop $every
done
"#;

/// The verifier gives up after following so many instructions.
const VERIFIER_LIMIT: u64 = 1_000_000;

pub fn scenarios() -> Vec<Scenario> {
    let capacity = scenario("capacity", Kernel::GUESTS, SCRIPT)
        .check("sixteen_events_are_counted", counts)
        .check("the_probes_are_far_from_the_verifier_s_limit", margin)
        .limit(Duration::from_secs(1200));
    vec![capacity]
}

fn counts(run: &Run) -> Result<()> {
    for recording in ["1.brr", "2.brr"] {
        let rows = counted(run, recording)?;
        let probes = totals(run, recording)?.filter(|row| row.int("measured") > 0);
        assert!(!probes.is_empty(), "{recording} has no measured span");
        assert_eq!(rows.len(), 16 * probes.len(), "{probes:?} {rows:?}");
    }
    // Each call touches 50 new pages.
    let rows = counted(run, "1.brr")?.with("name", "./subject:wander");
    for (event, faults) in [("major-faults", 0), ("page-faults:k", 0), ("minor-faults:u", 50)] {
        let row = rows.find("event", event);
        assert_eq!([row.int("measured"), row.int("least")], [10, faults], "{row:?}");
    }
    Ok(())
}

fn margin(run: &Run) -> Result<()> {
    let text = run.text("verified.txt")?;
    let most = text.split_whitespace().filter_map(|word| word.parse::<u64>().ok()).max();
    assert!(most.is_some_and(|most| most < VERIFIER_LIMIT / 10), "{most:?}");
    Ok(())
}
