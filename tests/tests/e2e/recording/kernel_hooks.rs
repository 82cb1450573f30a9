//! fentry, fexit, kprobe, LSM and freplace programs as subjects. Many hosts refuse to load them.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_hot_line, whole};

/// Each key of the walk takes two.
const CALLS: i64 = 20_000;

// The recorder calls bpf() too, so the programs' own counts, read later, are an upper bound.
const SCRIPT: &str = r#"
load hooks walk checks/kernel_hooks --map walked -n 10000
load slots run checks/dispatcher --extend checks/extension -n 80000
record a --stats always -F 997
go hooks
go slots
stop a
go hooks
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::kernel_hooks", Kernel::X86_GUESTS, SCRIPT)
        .steady()
        .check("are_named_counted_and_sampled", subjects)
        .check("an_extension_owns_its_time", extension)
        .trials()
}

fn subjects(run: &Run) -> Result<()> {
    let workload = run.workload("hooks")?;
    let (top, hooks) = (whole(run, "top")?, whole(run, "hooks")?);
    for (hook_type, prog_type, target) in [
        ("fentry", "tracing", "__x64_sys_bpf"),
        ("fexit", "tracing", "__x64_sys_bpf"),
        ("kprobe", "kprobe", "__x64_sys_bpf"),
        ("lsm", "lsm", "bpf"),
    ] {
        let name = format!("on_{hook_type}");
        let program = top.find("prog_id", workload.prog_id(&name));
        assert_eq!((program.text("program"), program.text("type")), (&*name, prog_type));
        assert!(program.int("self_samples") > 20, "{program:?}");

        let own = workload.rounds()[1].get("globals")[format!("{name}_runs")].as_i64();
        let most = own.unwrap_or(0) - CALLS;
        assert!((CALLS..=most).contains(&program.int("runs")), "{program:?} of {most}");

        let hook = hooks.find("programs", &*name);
        assert_eq!((hook.text("hook_type"), hook.int("events")), (hook_type, program.int("runs")));
        assert!(hook.text("hook").ends_with(target), "{hook:?}");
    }
    Ok(())
}

fn extension(run: &Run) -> Result<()> {
    let (workload, top) = (run.workload("slots")?, whole(run, "top")?);
    let [dispatcher, extension] =
        ["dispatcher", "extension"].map(|name| top.find("prog_id", workload.prog_id(name)));
    assert!(extension.int("samples") > 5 * dispatcher.int("samples"), "{top:?}");
    assert_eq!(dispatcher.int("runs"), 80_000);
    assert!(extension.get("runs").is_null(), "{extension:?}");
    assert_eq!(extension.text("runs_basis"), "freplace");

    let lines = run.report(&["lines", "a.brr", "--prog", "extension"])?;
    assert_hot_line(&lines, "checks/extension", "// the extension's line")?;
    Ok(())
}
