//! Each rule names a program that has its fault, and not a similar one that lacks it.

use anyhow::Result;
use brr_tests::{Kernel, Row, Rows, Run, Scenario};
use libtest_mimic::Trial;

/// Each job has one program, most often of its own name. The work is counted and not timed, so that a busy machine
/// gives no fewer samples.
const SCRIPT: &str = r#"
load contending run maps/trouble --only contending --threads 2 --pin -n 60000
load alone run maps/trouble --only contending -n 100000
load spreading run findings/habits --only spreading --threads 2 --pin -n 60000
load evicting run maps/trouble --only evicting -n 400000
load filling run maps/trouble --only evicting --max-entries recent=2000000 -n 30000
load stalling run maps/trouble --only stalling -n 60000
for job in adding refreshing counting clocking; do
    load $job run findings/habits --only $job -n 200000
done
load glancing run findings/habits --only glancing -n 50000
jobs="evicting filling contending alone spreading stalling adding refreshing counting clocking glancing"
record a -F 4999 --stats off
for job in $jobs; do go $job; done
stop a

record brief -F 11 --stats always
go glancing
stop brief
for job in $jobs; do stop $job; done

for job in light_probe:600000 heavy_probe:10000; do
    count=${job#*:} job=${job%:*}
    load $job calls findings/habits --only $job -n $count
    record $job-alone -F 4999 --stats off -p "$(pid $job)"
    go $job
    stop $job-alone
    stop $job
done
"#;

/// bpf_printk() switches a trace event on for good, so it is kept off this machine's kernel.
const PRINTING: &str = r#"
load printing run findings/habits --only printing -d 1s
load muttering run findings/habits --only muttering -d 1s
record a -F 499 --stats off
go printing
go muttering
stop a
stop printing
stop muttering
"#;

fn prog_id(run: &Run, job: &str) -> Result<i64> {
    Ok(run.workload(job)?.programs()[0].1)
}

fn findings(run: &Run, file: &str, job: &str) -> Result<Rows> {
    run.report(&["findings", file, "--prog", &prog_id(run, job)?.to_string()])
}

/// The finding for the faulty program. The sound ones must lack it, and not for want of samples.
fn only_the_first(run: &Run, rule: &str, jobs: &[&str]) -> Result<Row> {
    let faulty = jobs[0];
    let file = |job: &str| match rule {
        "dispatch" => format!("{job}-alone.brr"),
        _ => "a.brr".into(),
    };
    for sound in &jobs[1..] {
        let others = findings(run, &file(sound), sound)?;
        assert!(
            others.iter().all(|row| ![rule, "samples"].contains(&row.text("rule"))),
            "{sound}: {others:?}"
        );
        let id = prog_id(run, sound)?;
        assert!(run.report(&["top", &file(sound)])?.find("prog_id", id).int("samples") >= 50);
    }

    let found = findings(run, &file(faulty), faulty)?.find("rule", rule);
    assert!(found.text("finding").contains(faulty), "{found:?}");
    assert!(found.text("evidence").contains("% of one CPU") && !found.text("next_step").is_empty());
    Ok(found)
}

fn of_map(run: &Run, rule: &str, jobs: &[&str], map: &str) -> Result<()> {
    let found = only_the_first(run, rule, jobs)?;
    assert_eq!(found.int("map_id"), run.workload(jobs[0])?.map_id(map));
    assert!(found.text("finding").contains(map) && found.text("file").ends_with("trouble.bpf.c"));
    let example = brr_tests::repository().join("bpf/examples/maps/trouble.bpf.c");
    let source = std::fs::read_to_string(example)?;
    let line = source.lines().nth(found.int("line") as usize - 1).unwrap_or_default();
    assert!(line.contains(&format!("&{map}")) || line.contains("*value"), "{found:?}");
    Ok(())
}

fn ranked(run: &Run) -> Result<()> {
    let rows = run.report(&["findings", "a.brr"])?;
    let costs: Vec<_> = rows.iter().filter_map(|row| row.get("cpu_pct").as_f64()).collect();
    assert!(costs.len() > 3 && costs.is_sorted_by(|a, b| a + 1e-6 >= *b), "{rows:?}");
    let summary = run.analyze(&["a.brr"])?.success()?;
    let words = summary.split_whitespace().collect::<Vec<_>>().join(" ");
    for (number, row) in (1..).zip(rows.iter()) {
        let [finding, evidence, next] = ["finding", "evidence", "next_step"].map(|c| row.text(c));
        let said = words.contains(&format!("{number}. {finding} {evidence} Next: {next}"));
        assert_eq!(said, number <= 3, "{row:?} in {summary}");
    }
    Ok(())
}

pub fn trials() -> Vec<Trial> {
    let mut trials = Scenario::new("viewing::findings", &[Kernel::Host], SCRIPT)
        .check("lock", |run| {
            of_map(run, "lock", &["contending", "alone", "spreading", "adding"], "shared")
        })
        .check("eviction", |run| {
            if run.sql("a.brr", "select count(entries) as n from map_occupancy")?.one().int("n")
                == 0
            {
                return brr_tests::skip("this kernel does not count a map's entries");
            }
            of_map(run, "eviction", &["evicting", "filling", "refreshing"], "recent")
        })
        .check("the_costliest_thing_is_always_said", |run| {
            let found = findings(run, "a.brr", "alone")?.one();
            assert_eq!([found.text("rule"), found.text("map")], ["costliest", "shared"]);
            assert!(
                found.text("finding").contains("the update in the map shared at trouble.bpf.c:"),
                "{found:?}"
            );
            Ok(())
        })
        .check("tlb", |run| {
            if run.sql("a.brr", "select tlb_entries from recording")?[0]
                .get("tlb_entries")
                .is_null()
            {
                return brr_tests::skip("this CPU does not tell the size of its TLB");
            }
            of_map(run, "tlb", &["stalling", "counting"], "scattered")
        })
        .check("clock", |run| only_the_first(run, "clock", &["clocking", "glancing"]).map(drop))
        .check("dispatch", |run| {
            let found = only_the_first(run, "dispatch", &["light_probe", "heavy_probe"])?;
            assert!(found.text("hook").starts_with("uprobe:"), "{found:?}");
            Ok(())
        })
        .check("samples", |run| {
            assert_eq!(findings(run, "brief.brr", "glancing")?.one().text("rule"), "samples");
            assert_eq!(findings(run, "a.brr", "glancing")?.one().text("rule"), "costliest");
            Ok(())
        })
        .check("are_ranked_and_lead_the_summary", ranked)
        .trials();
    trials.extend(
        Scenario::new("viewing::findings", Kernel::X86_GUESTS, PRINTING)
            .check("printk", |run| {
                only_the_first(run, "printk", &["printing", "muttering"]).map(drop)
            })
            .trials(),
    );
    trials
}
