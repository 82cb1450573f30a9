//! What each of the recorder's flags keeps and leaves out, from recorders that run side by side.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::assert_says;

const SCRIPT: &str = r#"
load one run checks/hot_line -n 80000
load other run checks/hot_subprogram -n 80000
cpu=$(sed -n 's/^Cpus_allowed_list:.*[^0-9]//p' /proc/self/status)
taskset -pc "$cpu" "$(pid one)"
record plain -F 499 --stats off
record prog -F 499 --stats always --prog 'hot_sub*'
record pid -F 499 --stats off -p "$(pid one)"
record cpus -F 499 --stats off -C "$cpu"
record all -F 499 --stats off --keep-all --note "it's <b>; \"50%\" é"
echo "$cpu" >cpu
go one other
for job in plain prog pid cpus; do stop $job; done
stop all INT

capture timed brr-record -d 1200ms -o timed.brr
capture command brr-record -o command.brr -- sh -c 'echo its own; brr-workload run checks/hot_line -n 50000'
capture failed brr-record -o failed.brr -- sh -c 'exit 7'
brr-record -d 200ms -o - | cat >piped.brr
TERM=xterm script -qec 'brr-record -d 1500ms -o terminal.brr' terminal.txt </dev/null >/dev/null
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::flags", &[Kernel::Host], SCRIPT)
        .program("script")
        .check("scope_narrows_what_is_kept", scope)
        .check("keep_all_leaves_nothing_merely_counted", keep_all)
        .check("without_stats_runs_are_null", stats_off)
        .check("a_time_or_a_command_ends_the_recording", endings)
        .check("progress_shows_only_on_a_terminal", progress)
        .trials()
}

fn scope(run: &Run) -> Result<()> {
    let one = run.workload("one")?;
    let ids = [one.prog_id("hot_line"), run.workload("other")?.prog_id("hot_subprogram")];
    for (file, expected) in
        [("plain.brr", [true, true]), ("prog.brr", [false, true]), ("pid.brr", [true, false])]
    {
        let lines = run.report(&["lines", file])?;
        assert_eq!(ids.map(|id| !lines.with("prog_id", id).is_empty()), expected, "{file}");
    }
    let pids = run.sql("pid.brr", "select distinct pid from samples")?;
    assert_eq!(pids.one().int("pid"), one.pid());
    let cpus =
        run.sql("cpus.brr", "select cpu from samples union select cpu from sample_counts")?;
    assert_eq!(cpus.one().int("cpu").to_string(), run.text("cpu")?.trim());
    assert_says(&run.analyze(&["top", "prog.brr"])?.stderr, &["--prog hot_sub*"]);
    Ok(())
}

fn keep_all(run: &Run) -> Result<()> {
    let [all, plain] = ["all.brr", "plain.brr"].map(|file| run.report(&["info", file]));
    let (all, plain) = (all?.one(), plain?.one());
    assert_eq!(all.int("kept_samples"), all.int("samples"));
    assert!(plain.int("kept_samples") < plain.int("samples"), "{plain:?}");
    assert_eq!(all.text("note"), "it's <b>; \"50%\" é");
    assert_says(all.text("events"), &["499 Hz"]);
    Ok(())
}

fn stats_off(run: &Run) -> Result<()> {
    let id = run.workload("one")?.prog_id("hot_line");
    let program = run.report(&["top", "plain.brr"])?.find("prog_id", id);
    assert!(program.get("runs").is_null() && program.get("avg_ns").is_null(), "{program:?}");
    assert_eq!(program.text("runs_basis"), "stats_off");
    Ok(())
}

fn endings(run: &Run) -> Result<()> {
    for file in ["all.brr", "timed.brr", "command.brr", "failed.brr", "piped.brr"] {
        assert_eq!(run.report(&["info", file])?.one().get("complete"), true, "{file}");
    }
    assert!(run.report(&["info", "timed.brr"])?.one().int("duration_ns") >= 1_200_000_000);
    assert_eq!(run.captured("failed")?.status, 1);

    let said = run.captured("command")?.success()?;
    let workload = said.strip_prefix("its own\n").unwrap_or("the command lost its stdout");
    std::fs::write(run.path("inner.out"), workload)?;
    let id = run.workload("inner")?.prog_id("hot_line");
    let lines = run.report(&["lines", "command.brr"])?.with("prog_id", id);
    super::assert_hot_line(&lines, "checks/hot_line", "// the hot line").map(drop)
}

fn progress(run: &Run) -> Result<()> {
    const ERASE_LINE: &str = "\x1b[2K";
    assert_says(&run.text("terminal.txt")?, &[ERASE_LINE, "samples"]);
    let timed = run.captured("timed")?;
    assert!(timed.stdout.is_empty() && !timed.stderr.contains(['\x1b', '\r']), "{timed:?}");
    Ok(())
}
