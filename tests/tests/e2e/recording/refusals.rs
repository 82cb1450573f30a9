//! Hosts that cannot give a true recording, and one with nothing to record. The settings are
//! changed in guests only.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::assert_says;

const SCRIPT: &str = r#"
capture check brr-record check
capture idle brr-record -d 500ms -o idle.brr

refused() {
    _name=$1
    shift
    capture "$_name" "$@" -d 100ms -o "$_name.brr"
}
# with_setting NAME SYSCTL VALUE
with_setting() {
    before=$(sysctl -n "$2")
    sysctl -qw "$2=$3"
    refused "$1" brr-record
    capture "$1-check" brr-record check
    sysctl -qw "$2=$before"
}
refused user as_user brr-record
refused container setpriv --bounding-set -syslog brr-record
with_setting interpreted net.core.bpf_jit_enable 0
refused flag brr-record --frequenzy 99
refused rate brr-record -F 0
refused months brr-record --flush 10M
refused event brr-record -e cycles
refused counter brr-record --count instructions
echo precious >exists.brr
refused exists brr-record
cp exists.brr forced.brr
refused forced brr-record --force
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::refusals", Kernel::X86_GUESTS, SCRIPT)
        .check("the_cause_is_named_before_anything_is_recorded", causes)
        .check("check_tells_how_to_fix_the_host", check)
        .check("an_existing_file_is_replaced_only_by_force", existing)
        .check("without_a_pmu_sampling_falls_back_and_says_so", no_pmu)
        .check("a_host_without_bpf_gets_a_sentence", idle)
        .trials()
}

#[track_caller]
fn assert_refused(run: &Run, job: &str, words: &[&str]) -> Result<()> {
    let output = run.captured(job)?;
    assert_eq!(output.status, 2, "{job}: {output:?}");
    assert_says(&output.stderr, words);
    assert!(!output.stderr.contains("recording"), "{job}: {output:?}");
    Ok(())
}

fn causes(run: &Run) -> Result<()> {
    for (job, words) in [
        ("user", ["sudo", "CAP_"]),
        ("container", ["addresses", "CAP_SYSLOG"]),
        ("interpreted", ["JIT", "bpf_jit_enable"]),
        ("flag", ["--frequenzy", "--frequency"]),
        ("rate", ["'0'", "--frequency"]),
        ("months", ["10M", "minutes"]),
        ("event", ["cycles", "PMU"]),
        ("counter", ["instructions", "PMU"]),
    ] {
        assert_refused(run, job, &words)?;
        assert!(!run.path(&format!("{job}.brr")).exists(), "{job} left a file");
    }
    Ok(())
}

fn check(run: &Run) -> Result<()> {
    assert_says(&run.captured("check")?.success()?, &["JIT", "PMU"]);
    let output = run.captured("interpreted-check")?;
    assert_eq!(output.status, 1, "{output:?}");
    assert_says(&output.stdout, &["bpf_jit_enable=1"]);
    Ok(())
}

fn existing(run: &Run) -> Result<()> {
    assert_refused(run, "exists", &["exists.brr", "--force"])?;
    assert_eq!(run.text("exists.brr")?, "precious\n");
    run.captured("forced")?.success()?;
    assert_eq!(run.report(&["info", "forced.brr"])?.one().get("complete"), true);
    Ok(())
}

fn no_pmu(run: &Run) -> Result<()> {
    assert_says(&run.captured("idle")?.stderr, &["cpu-clock", "PMU"]);
    let info = run.report(&["info", "idle.brr"])?.one();
    assert_says(info.text("events"), &["cpu-clock"]);
    assert_says(info.text("unavailable"), &["PMU"]);
    let query = "select event from counter_deltas where event in ('cycles', 'instructions')";
    assert!(run.sql("idle.brr", query)?.is_empty());
    Ok(())
}

fn idle(run: &Run) -> Result<()> {
    assert_says(&run.analyze(&["idle.brr"])?.success()?, &["No BPF activity"]);
    for report in ["top", "lines", "hooks"] {
        assert!(run.report(&[report, "idle.brr"])?.is_empty(), "{report}");
    }
    Ok(())
}
