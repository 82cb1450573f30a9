//! Reports on real recordings of dispatch-heavy probes.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

const SCRIPT: &str = "
load calls calls call_timer -d 2s
load syscalls syscalls syscall_tracer -d 2s
load chain run tail_chain checks/no_btf -d 2s
# An emulated CPU cannot keep up with a fast timer.
case $KERNEL in host) rate=4999 ;; *) rate=499 ;; esac
record a --stats always -F $rate
go calls
go syscalls
go chain
stop a
stop calls
stop syscalls
stop chain
";

pub fn trials() -> Vec<Trial> {
    Scenario::new("reports::live", Kernel::ALL, SCRIPT)
        .check("reports_add_up", reports_add_up)
        .check("probes_have_dispatch", probes_have_dispatch)
        .check("test_runs_have_a_hook", test_runs_have_a_hook)
        .trials()
}

fn reports_add_up(run: &Run) -> Result<()> {
    let breakdown = run.report(&["breakdown", "a.brr"])?;
    assert_eq!(breakdown.sum("samples"), run.report(&["info", "a.brr"])?.one().int("samples"));
    let in_programs = breakdown.with("category", "program").sum("samples");
    assert!(in_programs > 0);
    for report in ["top", "lines", "stacks", "timeline"] {
        assert_eq!(run.report(&[report, "a.brr"])?.sum("samples"), in_programs, "{report}");
    }
    Ok(())
}

fn probes_have_dispatch(run: &Run) -> Result<()> {
    let hooks = run.report(&["hooks", "a.brr"])?;
    for (job, words) in [("calls", "uprobe:"), ("syscalls", "tracepoint:sys_enter")] {
        let found = hooks.filter(|hook| hook.text("hook").starts_with(words));
        let made = run.workload(job)?.count();
        let own = found.filter(|hook| hook.get("events").as_i64() >= Some(made));
        assert!(own.sum("dispatch_samples") > 0, "{made} events of {words} in {hooks:?}");
    }
    Ok(())
}

fn test_runs_have_a_hook(run: &Run) -> Result<()> {
    let chain = run.workload("chain")?;
    let top = run.report(&["top", "a.brr"])?;
    for (program, basis) in
        [("no_btf", "exact"), ("tail_chain", "exact"), ("chain_account", "tail_called")]
    {
        let row = top.find("prog_id", chain.prog_id(program));
        assert_eq!([row.text("attach"), row.text("runs_basis")], ["test_run", basis]);
    }
    let helpers =
        run.report(&["helpers", "a.brr", "--prog", &chain.prog_id("no_btf").to_string()])?;
    assert!(helpers[0].text("kernel_function").contains("ktime"), "{helpers:?}");
    assert!(helpers.iter().all(|row| row.get("line").is_null()));
    Ok(())
}
