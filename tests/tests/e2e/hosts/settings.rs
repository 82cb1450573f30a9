//! One piece of known work under each hardening and on each kernel. Whatever a host still allows
//! must give the answers that the plain guest gives.

use anyhow::Result;
use brr_tests::Kernel::{self, Arm64, Linux5_10, Linux6_1, Linux6_12};
use brr_tests::{Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_refused, line_of};

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    HiddenAddresses,
    HardenedJit,
    Integrity,
    Confidentiality,
}

use Setting::{Confidentiality, HardenedJit, HiddenAddresses, Integrity};

const HOSTS: [(&str, &[Setting], &[Kernel]); 5] = [
    ("plain", &[], &[Linux5_10, Linux6_12]),
    ("hidden_addresses", &[HiddenAddresses], &[Linux5_10, Linux6_1, Linux6_12]),
    ("lockdown", &[Confidentiality], &[Linux5_10, Linux6_1, Linux6_12, Arm64]),
    ("hardened_jit", &[HardenedJit, Integrity], &[Linux5_10, Linux6_12]),
    ("all_at_once", &[HiddenAddresses, HardenedJit, Confidentiality], &[Linux6_12]),
];

impl Setting {
    fn command(self) -> &'static str {
        match self {
            HiddenAddresses => {
                "sysctl -w kernel.kptr_restrict=2; try frequency -F 99; try event -e cpu-clock"
            }
            HardenedJit => "sysctl -w net.core.bpf_jit_harden=2",
            Integrity => "echo integrity >/sys/kernel/security/lockdown",
            Confidentiality => {
                "echo confidentiality >/sys/kernel/security/lockdown
                try tracepoint --pair sys_enter_getppid,sys_exit_getppid
                try kprobe --kernel-func kprobe:vfs_read"
            }
        }
    }
}

const START: &str = r#"
mount -t securityfs none /sys/kernel/security
try() {
    _name=$1
    shift
    capture "$_name" brr-record -o "$_name.brr" -d 100ms "$@"
}
"#;

// Of the three subjects only the one with 100 is both the command's and in the cgroup.
const WORK: &str = r#"
capture check brr-record check
mkdir /sys/fs/cgroup/inside
echo 0 >/sys/fs/cgroup/inside/cgroup.procs
load line run checks/hot_line -n 10000
load sketch run xdp_sketch -n 200000
set -- --func ./subject:step --pair ./subject:submit@arg0,./subject:complete --cgroup /inside \
    --pair raw:sched_process_fork@arg1,raw:sched_process_exit@arg0 --time-prog hot_line
if [ "$KERNEL" = 5.10 ]; then
    try probes "$@"
    set --
elif [ "$KERNEL" = 6.12 ] && [ ! -e kprobe.status ]; then
    set -- "$@" --pair sys_enter_getppid,sys_exit_getppid --kernel-func kprobe:__x64_sys_getppid
fi
mkfifo gate
record a --stats always --budget 100% --sections count "$@" -- sh -c '
    read -r _ <gate; ./subject 100; (echo 0 >/sys/fs/cgroup/cgroup.procs; exec ./subject 7); :'
go line
go sketch
./subject 30
echo >gate
finish a
if [ "$KERNEL" = 6.12 ] && [ ! -e kprobe.status ]; then
    load hooks hold checks/kernel_hooks
    capture hooked brr-record check
fi
"#;

pub fn trials() -> Vec<Trial> {
    let scenario = |(name, settings, kernels): (&str, &'static [Setting], &[Kernel])| {
        let commands: Vec<_> = settings.iter().map(|setting| setting.command()).collect();
        let script = [START, &commands.join("\n"), WORK].concat();
        let scenario = Scenario::new(&format!("hosts::{name}"), kernels, script)
            .steady()
            .file("subject.c", include_str!("subject.c"))
            .prepare(|run| {
                let cc = run.kernel.cc();
                run.shell(&format!("{cc} -O1 -g -static -pthread subject.c -o subject")).map(drop)
            })
            .check("runs_and_the_inventory_are_exact", runs)
            .check("spans_are_exact_or_named_as_missing", spans);
        let scenario = match settings.contains(&HiddenAddresses) {
            true => scenario.check("nothing_is_sampled_and_that_is_said_once", no_samples),
            false => scenario
                .check("samples_name_the_line_and_the_map", samples)
                .check("only_unnamed_trampolines_get_a_warning", |run| {
                    trampolines(run, settings.contains(&HardenedJit))
                }),
        };
        match settings.contains(&Confidentiality) {
            true => scenario.check("what_lockdown_forbids_is_named", forbidden).trials(),
            false => scenario.trials(),
        }
    };
    HOSTS.into_iter().flat_map(scenario).collect()
}

/// One kernel also has what takes kprobes and tracefs, unless it is locked down.
fn is_tried_in_full(run: &Run) -> bool {
    run.kernel == Linux6_12 && !run.path("kprobe.status").exists()
}

fn trampolines(run: &Run, hardened: bool) -> Result<()> {
    let said = run.captured("a")?.stderr;
    assert!(!said.contains("trampoline"), "none was in use: {said}");
    if is_tried_in_full(run) {
        let line = line_of(run, "hooked", "trampoline names")?;
        assert_eq!(line.starts_with("no"), hardened, "{line}");
    }
    Ok(())
}

fn runs(run: &Run) -> Result<()> {
    let top = run.report(&["top", "a.brr"])?;
    for (job, program, runs) in [("line", "hot_line", 10_000), ("sketch", "xdp_sketch", 200_000)] {
        let row = top.find("prog_id", run.workload(job)?.prog_id(program));
        assert_eq!((row.text("program"), row.int("runs")), (program, runs), "{row:?}");
    }
    // An instruction takes a nanosecond, and the hot line has 1,000 turns of at least five.
    let avg_ns = top.find("program", "hot_line").float("avg_ns");
    assert!((5_000.0..100_000.0).contains(&avg_ns), "{avg_ns}");

    let sketch = run.workload("sketch")?;
    let query = "select m.name, max_entries, pid from maps m join program_maps using (map_id)
        join owners using (prog_id) where m.name = 'sketch'";
    let row = &run.sql("a.brr", query)?[0];
    assert_eq!((row.int("max_entries"), row.int("pid")), (4 << 20, sketch.pid()));
    Ok(())
}

fn spans(run: &Run) -> Result<()> {
    let rows = run.report(&["latency", "a.brr"])?;
    let counts = |pair| {
        let row = rows.find("pair", pair);
        ["count", "unmatched_begins", "lost"].map(|column| row.int(column))
    };
    assert_eq!(counts("count"), [200_000, 0, 0]);
    if run.kernel == Linux5_10 {
        assert!(line_of(run, "check", "spans")?.contains("Linux 5.12"));
        return assert_refused(run, "probes", &["--pair", "atomic", "Linux 5.12"]);
    }
    assert_eq!(counts("hot_line"), [10_000, 0, 0]);
    assert_eq!(counts("./subject:step"), [100, 0, 0]);
    assert_eq!(counts("./subject:submit@arg0,./subject:complete"), [50, 50, 0]);
    // The subject, its child, the child's thread, and the subshell.
    assert_eq!(counts("raw:sched_process_fork@arg1,raw:sched_process_exit@arg0"), [4, 0, 0]);
    if is_tried_in_full(run) {
        // The command's shell makes one call of its own.
        for pair in ["sys_enter_getppid,sys_exit_getppid", "__x64_sys_getppid"] {
            assert_eq!(counts(pair), [101, 0, 0]);
        }
    }
    Ok(())
}

fn samples(run: &Run) -> Result<()> {
    let lines = run.report(&["lines", "a.brr", "--prog", "hot_line"])?;
    let hot =
        lines.filter(|row| row.get("source").as_str().is_some_and(|s| s.contains("hot line")));
    assert!(
        hot.sum("samples") >= 40 && hot.sum("samples") * 10 > lines.sum("samples") * 9,
        "{lines:?}"
    );
    let query = "select count(*) as n from calls where target = 'bpf_ktime_get_ns'";
    assert!(run.sql("a.brr", query)?.one().int("n") > 0);
    let maps = run.report(&["maps", "a.brr", "--prog", "xdp_sketch"])?;
    assert!(maps.with("map", "brr_sections").sum("samples") > 0, "{maps:?}");
    Ok(())
}

fn no_samples(run: &Run) -> Result<()> {
    let said = run.captured("a")?.stderr;
    assert_eq!(said.matches("kptr_restrict=2").count(), 1, "{said}");
    assert!(!said.contains("cpu-clock") && !said.contains("trampoline"), "{said}");
    assert!(run.report(&["info", "a.brr"])?.one().text("unavailable").contains("kptr_restrict=2"));
    for table in ["events", "samples", "sample_counts", "stacks", "code where native is not null"] {
        let rows = run.sql("a.brr", &format!("select count(*) as n from {table}"))?;
        assert_eq!(rows.one().int("n"), 0, "{table}");
    }
    assert!(line_of(run, "check", "samples")?.starts_with("no"));
    assert_refused(run, "frequency", &["-F", "kptr_restrict=1"])?;
    assert_refused(run, "event", &["-e", "kptr_restrict=1"])
}

fn forbidden(run: &Run) -> Result<()> {
    if run.kernel == Linux5_10 {
        return assert_refused(run, "kprobe", &["Linux 5.12"]);
    }
    for feature in ["tracepoints", "kprobes"] {
        let line = line_of(run, "check", feature)?;
        assert!(line.starts_with("no") && line.contains("lockdown"), "{line}");
    }
    assert_refused(run, "tracepoint", &["lockdown", "raw:"])?;
    assert_refused(run, "kprobe", &["lockdown forbids kprobes"])
}
