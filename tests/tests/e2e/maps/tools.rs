//! Programs that others wrote: Debian's libbpf-tools, and bpftrace, which has no line information.
//!
//! The analyzer never reads source text to find a map, so that text is an independent witness.

use anyhow::Result;
use brr_tests::{Kernel, Rows, Run, Scenario};
use libtest_mimic::Trial;

use super::share;

const TOOLS: [&str; 4] = ["syscount", "runqlat", "cpudist", "opensnoop"];

const SCRIPT: &str = r#"
tools="syscount runqlat cpudist opensnoop"
record a -F 499 --stats off
for tool in $tools; do
    case $tool in syscount) flags=-L ;; opensnoop) flags='-n no-such-name' ;; *) flags= ;; esac
    spawn $tool with-tracefs $tool $flags
done
tries=0
# Their output is buffered, but their attachments show that they are ready.
for tool in $tools; do
    until grep -qs -e '^link_type' /proc/"$(pid $tool)"/fdinfo/*; do
        [ $((tries += 1)) -lt 1200 ]
        sleep 0.1
    done
done
case $KERNEL in host) calls=2000000 ;; *) calls=150000 ;; esac
brr-workload syscalls -n $calls
find /sys/kernel -maxdepth 3 >/dev/null 2>&1 || :
stop a
for tool in $tools; do stop $tool KILL || :; done
"#;

const BPFTRACE: &str = r#"
record a -F 1999 --stats off
spawn bpftrace with-tracefs bpftrace -B none -e '
    BEGIN { printf("ready\n"); }
    tracepoint:raw_syscalls:sys_enter { @since[tid] = nsecs; }
    tracepoint:raw_syscalls:sys_exit /@since[tid]/ { @spent = hist(nsecs - @since[tid]); }'
await bpftrace ready
brr-workload syscalls -n 1000000
stop a
stop bpftrace KILL || :
"#;

pub fn trials() -> Vec<Trial> {
    let tools = Scenario::new("maps::tools", Kernel::X86, SCRIPT);
    let tools = TOOLS
        .into_iter()
        .fold(tools, Scenario::program)
        .check("have_the_maps_that_their_source_names", libbpf_tools);
    let bpftrace = Scenario::new("maps::bpftrace", &[Kernel::Host], BPFTRACE).program("bpftrace");
    tools.trials().into_iter().chain(bpftrace.check("needs_no_btf", no_btf).trials()).collect()
}

fn report(run: &Run, name: &str, jobs: &[&str]) -> Result<Rows> {
    let pids =
        jobs.iter().map(|job| run.text(&format!("{job}.pid"))).collect::<Result<Vec<_>>>()?;
    let owned = run.sql(
        "a.brr",
        &format!("select distinct prog_id from owners where pid in ({})", pids.join(",")),
    )?;
    let ids: Vec<_> = owned.iter().map(|row| row.int("prog_id").to_string()).collect();
    run.report(&[name, "a.brr", "--prog", &ids.join(",")])
}

fn libbpf_tools(run: &Run) -> Result<()> {
    let sampled = report(run, "maps", &TOOLS)?;
    let in_helpers = sampled.filter(|row| row.int("samples") > row.int("skid_samples"));
    assert!(share(&in_helpers, "resolution", "one") >= 0.95, "{sampled:?}");

    let listed = report(run, "annotate", &TOOLS)?;
    let calls = listed.filter(|row| {
        row.get("bpf").as_str().is_some_and(|bpf| {
            bpf.starts_with("call ") && (bpf.contains("_elem") || bpf.contains("_output"))
        })
    });
    assert!(calls.iter().all(|row| row.get("map_id").is_i64()), "{calls:?}");
    let mut witnessed = 0;
    for row in calls.iter().chain(in_helpers.with("resolution", "one").iter()) {
        let source = row.get("source").as_str().unwrap_or_default();
        let call = ["_elem(&", "_output(ctx, &"].iter().find_map(|start| source.split_once(start));
        if let Some((map, _)) = call.and_then(|(_, arguments)| arguments.split_once(',')) {
            assert_eq!(row.text("map"), map, "{row:?}");
            witnessed += 1;
        }
    }
    assert!(witnessed >= 20, "the source names only {witnessed} maps in {calls:?}");
    Ok(())
}

fn no_btf(run: &Run) -> Result<()> {
    let rows = report(run, "maps", &["bpftrace"])?;
    assert!(share(&rows, "resolution", "one") >= 0.95, "{rows:?}");
    assert!(rows.iter().all(|row| row.get("line").is_null()), "{rows:?}");
    let entry = rows.with("program", "sys_enter");
    assert_eq!([entry.one().text("map"), entry.one().text("operation")], ["AT_since", "update"]);
    let exit = rows.with("program", "sys_exit");
    assert!(
        exit.with("map", "AT_since").iter().all(|row| row.get("operation") != "update"),
        "{exit:?}"
    );
    assert!(share(&exit, "map", "AT_spent") > 0.0, "{exit:?}");
    Ok(())
}
