//! Against perf on the same run, and on programs that other tools loaded.

use std::collections::BTreeMap;

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::whole;

/// perf watches only the workloads. Watching the whole host, it can fail to read its own records of
/// the programs that others load meanwhile.
const BESIDE_PERF: &str = r#"
load fixed run checks/long_names checks/hot_subprogram -n 80000
load datapath run xdp_nat xdp_router tail_chain -n 1500000
spawn perf perf record -p "$(pid fixed),$(pid datapath)" -g -e cpu-clock -F 4001 --no-buildid -o perf.data -- \
    sh -c 'echo armed; until [ -e over ]; do sleep 0.1; done'
await perf armed
record a -e cpu-clock -F 4999 --stats off
go fixed
go datapath
stop a
touch over
finish perf
perf script -i perf.data --pid "$(pid fixed),$(pid datapath)" -F ip,sym >perf.txt
"#;

// Only this script runs its copy of the workload, so the uprobe's count is known.
const TOOLS: &str = r#"
cp "$(command -v brr-workload)" subject
spawn syscount with-tracefs syscount -L
spawn bpftrace with-tracefs bpftrace -e '
    uprobe:./subject:brr_workload_target { @calls = count(); }
    tracepoint:syscalls:sys_enter_getppid { @getppid = count(); }
    interval:ms:100 { printf("armed\n"); }'
await bpftrace '^armed' 2
until [ "$(grep -ls '^link_type' /proc/"$(pid syscount)"/fdinfo/* | wc -l)" -ge 2 ]; do
    kill -0 "$(pid syscount)"
    sleep 0.1
done
record a --stats always -F 1999
./subject calls -n 20000 >calls.out
./subject syscalls -n 500000 >syscalls.out
stop a
kill -s INT "$(pid bpftrace)"
await bpftrace '^@' 2
"#;

pub fn trials() -> Vec<Trial> {
    let perf = Scenario::new("recording::perf", &[Kernel::Host], BESIDE_PERF)
        .program("perf")
        .check("shares_are_within_two_points", shares);
    let tools = Scenario::new("recording::tools", &[Kernel::Host], TOOLS)
        .program("bpftrace")
        .program("syscount")
        .check("bpftraces_programs_are_named_and_counted", bpftrace)
        .check("syscounts_programs_are_named_and_counted", syscount);
    [perf.trials(), tools.trials()].into_iter().flatten().collect()
}

fn shares(run: &Run) -> Result<()> {
    let mut ours = BTreeMap::new();
    let top = whole(run, "top")?;
    for job in ["fixed", "datapath"] {
        for (name, id) in run.workload(job)?.programs() {
            ours.insert(name, top.find("prog_id", id).float("cpu_pct"));
        }
    }
    assert_eq!(ours.len(), 9);

    // perf calls a function bpf_prog_TAG_NAME, and lists a sample's frames from the innermost.
    let mut theirs = BTreeMap::<&str, f64>::new();
    let script = run.text("perf.txt")?;
    for sample in script.split("\n\n") {
        let functions = sample
            .split_whitespace()
            .filter_map(|word| Some(word.strip_prefix("bpf_prog_")?.split_once('_')?.1));
        let mut programs = functions.map(|function| match function {
            "a_subprogram_with_a_long_name" => "hot_subprogram",
            "bind_flow" => "xdp_nat",
            program => program,
        });
        if let Some(program) = programs.find(|&name| ours.contains_key(name)) {
            *theirs.entry(program).or_default() += 1.0;
        }
    }
    let (our_total, their_total) = (ours.values().sum::<f64>(), theirs.values().sum::<f64>());
    assert!(their_total > 5000.0, "perf has too few samples to compare: {theirs:?}");
    for (program, cost) in &ours {
        let theirs = 100.0 * theirs.get(&**program).unwrap_or(&0.0) / their_total;
        let ours = 100.0 * cost / our_total;
        assert!((ours - theirs).abs() < 2.0, "{program}: {ours:.1}% here, {theirs:.1}% in perf");
    }
    Ok(())
}

/// The rows of `top` for the programs that a job holds.
fn programs_of(run: &Run, job: &str) -> Result<brr_tests::Rows> {
    let pid = run.text(&format!("{job}.pid"))?;
    let owned = run.sql("a.brr", &format!("select prog_id from owners where pid = {pid}"))?;
    let top = whole(run, "top")?;
    Ok(top.filter(|row| !owned.with("prog_id", row.int("prog_id")).is_empty()))
}

fn bpftrace(run: &Run) -> Result<()> {
    let said = run.text("bpftrace.out")?;
    let counted = |map: &str| said.lines().find_map(|line| line.strip_prefix(map)?.parse().ok());
    let programs = programs_of(run, "bpftrace")?;
    let attached = |to: &str| programs.filter(|row| row.text("attach").contains(to)).one();

    let uprobe = attached("brr_workload_target");
    assert_eq!(counted("@calls: "), Some(20_000));
    assert_eq!(uprobe.int("runs"), 20_000);
    assert!(uprobe.text("program").contains("brr_workload"), "{uprobe:?}");
    assert_eq!(uprobe.text("owner"), "bpftrace");

    // The rest of the host makes this call too, and bpftrace counted for longer.
    let tracepoint = attached("sys_enter_getppid");
    let most = counted("@getppid: ").unwrap_or(0);
    assert!((500_000..=most).contains(&tracepoint.int("runs")), "{tracepoint:?} of {most}");
    assert!(tracepoint.text("program").contains("sys_enter_getpp"), "{tracepoint:?}");
    Ok(())
}

fn syscount(run: &Run) -> Result<()> {
    let (programs, lines) = (programs_of(run, "syscount")?, whole(run, "lines")?);
    for name in ["sys_enter", "sys_exit"] {
        let program = programs.find("program", name);
        assert!(program.int("runs") >= 500_000 && program.int("samples") > 0, "{program:?}");
        assert!(program.text("attach").ends_with(name), "{program:?}");
        assert_eq!(program.text("owner"), "syscount");
        let own = lines.with("prog_id", program.int("prog_id"));
        let in_source = |file: &str| file.ends_with("syscount.bpf.c");
        assert!(own.iter().any(|row| row.get("file").as_str().is_some_and(in_source)), "{own:?}");
    }
    Ok(())
}
