//! A span's counts are its own thread's or none, however the kernel reports its context switches.

use anyhow::Result;
use brr_tests::{Kernel, Rows, Run, Scenario};

use super::{counted, scenario};

const SCRIPT: &str = r#"
set -- -F 97 --count context-switches,page-faults
brr-record -o at.brr "$@" \
    --pair sys_enter_clock_nanosleep,sched_switch \
    --pair sys_enter_clock_nanosleep,raw:sched_switch \
    --pair sched_switch,sys_exit_clock_nanosleep -- ./subject >/dev/null 2>at.err
# This tracepoint fires after the switch has been reported, but still in the thread that leaves.
brr-record -o within.brr "$@" \
    --pair sys_enter_clock_nanosleep,x86_fpu_regs_deactivated \
    --pair x86_fpu_regs_deactivated,sys_exit_clock_nanosleep \
    --pair sys_enter_clock_nanosleep,sys_exit_clock_nanosleep -- ./subject >/dev/null 2>within.err
brr-record -o busy.brr "$@" --pair sys_exit_getppid,sys_enter_getsid \
    -- ./subject spin >truth.json 2>busy.err
"#;

pub fn scenarios() -> Vec<Scenario> {
    let switches = scenario("switches", Kernel::X86, SCRIPT)
        .check("a_pair_may_begin_or_end_at_a_switch", at_a_switch)
        .check("counts_of_a_part_of_a_switch_are_discarded", within_a_switch)
        .check("a_preempted_thread_gets_no_counts_of_others", preempted);
    vec![switches]
}

fn at_a_switch(run: &Run) -> Result<()> {
    let rows = counted(run, "at.brr")?;
    let until = rows.filter(|row| row.text("name").ends_with("sched_switch"));
    assert_eq!(until.len(), 4, "{rows:?}");
    for row in until.iter() {
        assert_eq!([row.int("measured"), row.int("total")], [20, 0], "{row:?}");
    }
    let from = rows.with("name", "sched_switch,sys_exit_clock_nanosleep");
    let (switches, faults) =
        (from.find("event", "context-switches"), from.find("event", "page-faults"));
    assert!(switches.int("measured") >= 15, "{from:?}");
    assert_eq!([switches.int("total"), faults.int("total")], [switches.int("measured"), 0]);
    Ok(())
}

fn within_a_switch(run: &Run) -> Result<()> {
    let rows = counted(run, "within.brr")?.with("event", "page-faults");
    let parts = rows.filter(|row| row.text("name").contains("fpu"));
    assert_eq!(parts.len(), 2, "{rows:?}");
    for row in parts.iter() {
        assert_eq!([row.int("measured"), row.int("discarded")], [0, 20], "{row:?}");
    }
    let whole = rows.find("name", "sys_enter_clock_nanosleep,sys_exit_clock_nanosleep");
    assert!(whole.int("measured") >= 15 && whole.int("total") == 0, "{whole:?}");
    Ok(())
}

/// Some kernels do not report the switches away from certain tasks. Those may preempt this thread.
fn preempted(run: &Run) -> Result<()> {
    let (rows, truth) = (counted(run, "busy.brr")?, Rows::parse(&run.text("truth.json")?)?.one());
    for event in ["context-switches", "page-faults"] {
        let row = rows.find("event", event);
        assert_eq!(row.int("measured") + row.int("discarded"), 2000, "{row:?}");
        assert!(row.int("measured") >= 1500, "{row:?}");
        assert!(row.int("total") <= truth.int(event), "{row:?} {truth:?}");
    }
    Ok(())
}
