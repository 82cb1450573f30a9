//! A recorder that is killed, and one that falls behind.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_hot_line, assert_says};

// The file grows with each flush. Of three more after the work, the second is whole, and began
// after the work ended.
const KILLED: &str = r#"
load hot run checks/hot_line -n 100000
record a --stats always -F 997 --flush 200ms
go hot
for flush in 1 2 3; do
    size=$(stat -c %s a.brr)
    while [ "$(stat -c %s a.brr)" = "$size" ]; do sleep 0.3; done
    sleep 0.3
done
stop a KILL || :
"#;

// A stopped recorder drains nothing, and a ring holds about a second of samples.
const OVERRUN: &str = r#"
load hot run checks/hot_line -n 1000000
record a --stats off -e cpu-clock -F 10000
kill -s STOP "$(pid a)"
go hot
kill -s CONT "$(pid a)"
stop a
"#;

/// Those that rest on samples.
const REPORTS: [&str; 6] = ["top", "lines", "helpers", "hooks", "stacks", "timeline"];

pub fn trials() -> Vec<Trial> {
    let killed = Scenario::new("recording::killed", &[Kernel::Host], KILLED)
        .check("what_was_flushed_opens_as_incomplete", killed);
    let overrun = Scenario::new("recording::overrun", &[Kernel::Host], OVERRUN)
        .check("losses_are_counted_and_shown_with_every_report", overrun);
    [killed.trials(), overrun.trials()].into_iter().flatten().collect()
}

fn killed(run: &Run) -> Result<()> {
    assert_eq!(run.captured("a")?.status, 128 + 9);
    assert_eq!(run.report(&["info", "a.brr"])?.one().get("complete"), false);
    let id = run.workload("hot")?.prog_id("hot_line");
    assert_eq!(run.report(&["top", "a.brr"])?.find("prog_id", id).int("runs"), 100_000);
    let lines = run.report(&["lines", "a.brr"])?.with("prog_id", id);
    assert_hot_line(&lines, "checks/hot_line", "// the hot line")?;
    assert_says(&run.analyze(&["lines", "a.brr"])?.stderr, &["incomplete"]);
    Ok(())
}

fn overrun(run: &Run) -> Result<()> {
    let info = run.report(&["info", "a.brr"])?.one();
    assert!(info.int("lost_samples") > 0, "{info:?}");
    let said = run.captured("a")?.stderr.replace(',', "");
    assert_says(&said, &[&format!("{} lost", info.int("lost_samples"))]);
    for (report, format) in REPORTS.into_iter().zip(["table", "json", "csv"].into_iter().cycle()) {
        let output = run.analyze(&[report, "a.brr", "--format", format])?;
        assert_says(&output.stderr, &["samples were lost"]);
    }
    let summary = run.analyze(&["a.brr"])?;
    assert_says(&(summary.stdout + &summary.stderr), &["samples were lost"]);
    Ok(())
}
