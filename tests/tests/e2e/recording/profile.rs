//! One recording of programs that were loaded, and had run, before it began.

use anyhow::Result;
use brr_tests::{Kernel, Rows, Run, Scenario};
use libtest_mimic::Trial;

use super::{assert_hot_line, assert_says, whole};

// Work is by count, so that a loaded machine gives as many samples as an idle one.
const SCRIPT: &str = r#"
load hot run checks/hot_line checks/hot_subprogram -n 60000
load names run checks/long_names -n 50000 --batch 100
load bare run checks/no_btf -n 100000
load chain run tail_chain --flows 8192 -n 600000
go hot
record a --stats always -F 997
go hot
go names
go bare
go chain
stop a
"#;

const CHAIN: [&str; 3] = ["tail_chain", "chain_filter", "chain_account"];

pub fn trials() -> Vec<Trial> {
    Scenario::new("recording::profile", Kernel::ALL, SCRIPT)
        .steady()
        .check("runs_are_exact_and_of_the_recorded_time", runs_are_exact)
        .check("a_hot_line_has_its_programs_samples", hot_lines)
        .check("names_are_whole_and_shares_follow_the_work", names_and_shares)
        .check("a_program_without_btf_has_offsets_and_helpers", without_btf)
        .check("each_stage_of_a_chain_has_its_own_share", chain)
        .check("the_unit_of_cpu_is_in_the_header", cpu_unit)
        .check("every_sample_is_accounted_for", totals)
        .check("code_and_counters_are_stored", stored)
        .check("duckdb_agrees_on_the_unzipped_tables", duckdb)
        .trials()
}

/// The rows of a report that are of one program of a workload.
fn of(run: &Run, report: &str, job: &str, program: &str) -> Result<Rows> {
    let id = run.workload(job)?.prog_id(program);
    Ok(whole(run, report)?.with("prog_id", id))
}

fn runs_are_exact(run: &Run) -> Result<()> {
    let top = whole(run, "top")?;
    for (job, program, runs) in [
        ("hot", "hot_line", 60_000),
        ("hot", "hot_subprogram", 60_000),
        ("names", "a_shared_prefix_light", 50_000),
        ("bare", "no_btf", run.workload("bare")?.count()),
        ("chain", "tail_chain", run.workload("chain")?.count()),
    ] {
        let row = top.find("prog_id", run.workload(job)?.prog_id(program));
        assert_eq!(row.text("program"), program);
        assert_eq!((row.int("runs"), row.text("runs_basis")), (runs, "exact"), "{row:?}");
        assert!(row.float("avg_ns") > 0.0, "{row:?}");
    }
    Ok(())
}

fn hot_lines(run: &Run) -> Result<()> {
    let lines = of(run, "lines", "hot", "hot_line")?;
    let hot = assert_hot_line(&lines, "checks/hot_line", "// the hot line")?;
    assert_eq!(hot.text("function"), "hot_line");

    let lines = of(run, "lines", "hot", "hot_subprogram")?;
    let hot = assert_hot_line(&lines, "checks/hot_subprogram", "// the hot line")?;
    assert_eq!(hot.text("function"), "a_subprogram_with_a_long_name");
    Ok(())
}

fn names_and_shares(run: &Run) -> Result<()> {
    let (workload, top) = (run.workload("names")?, whole(run, "top")?);
    let costs = ["light", "medium", "heavy"].map(|weight| {
        let name = format!("a_shared_prefix_{weight}");
        let row = top.find("prog_id", workload.prog_id(&name));
        assert_eq!(row.text("program"), name);
        row.float("cpu_pct")
    });
    // With some 700 samples, a tenth is five standard deviations.
    for (cost, sevenths) in costs.iter().zip([1.0, 2.0, 4.0]) {
        let share = cost / costs.iter().sum::<f64>();
        assert!((share - sevenths / 7.0).abs() < 0.1, "{costs:?} are not as 1 to 2 to 4");
    }

    let maps = run.report(&["inventory", "a.brr", "--kind", "map"])?;
    for (name, entries) in [("a_shared_prefix_first_map", 1), ("a_shared_prefix_second_map", 2)] {
        let map = maps.find("id", workload.map_id(name));
        assert_eq!((map.text("name"), map.text("type")), (name, "array"));
        assert_eq!(map.int("max_entries"), entries);
    }
    Ok(())
}

fn without_btf(run: &Run) -> Result<()> {
    let lines = of(run, "lines", "bare", "no_btf")?;
    assert!(lines.sum("samples") > 20, "{lines:?}");
    assert!(lines.iter().all(|row| row.get("line").is_null()), "{lines:?}");
    // arm64's unwinder skips the program's frame at a helper's first and last instructions.
    let unplaced = lines.filter(|row| row.get("offset").is_null());
    assert!(unplaced.iter().all(|row| row.get("function").is_null()), "{unplaced:?}");
    assert!(unplaced.sum("samples") * 4 < lines.sum("samples"), "{lines:?}");
    // The helper is a thin wrapper, whose frame may be gone by the time of a sample.
    let helpers = of(run, "helpers", "bare", "no_btf")?;
    let clock = helpers.filter(|row| row.text("kernel_function").contains("ktime_get"));
    assert!(clock.sum("samples") * 2 > lines.sum("samples"), "{helpers:?} of {lines:?}");
    Ok(())
}

fn chain(run: &Run) -> Result<()> {
    let (workload, top) = (run.workload("chain")?, whole(run, "top")?);
    let ids = CHAIN.map(|program| workload.prog_id(program));
    for id in &ids[1..] {
        let stage = top.find("prog_id", *id);
        assert!(stage.float("cpu_pct") > 0.0, "{stage:?}");
        assert!(stage.get("runs").is_null(), "{stage:?}");
        assert_eq!(stage.text("runs_basis"), "tail_called");
    }
    let table = run.analyze(&["top", "a.brr"])?;
    assert_says(&(table.stdout + &table.stderr), &["tail-called program has no run count"]);

    let stages = workload.map_id("stages");
    let query = format!("select prog_id from map_slots where map_id = {stages} order by slot");
    let slots = run.sql("a.brr", &query)?;
    assert_eq!(slots.iter().map(|slot| slot.int("prog_id")).collect::<Vec<_>>(), ids[1..]);

    // Each later stage has one hash, and the kernel's time in it is that stage's alone.
    let helpers = whole(run, "helpers")?.filter(|row| ids.contains(&row.int("prog_id")));
    let in_hashes = helpers.filter(|row| row.text("kernel_function").contains("htab"));
    for (id, map) in ids[1..].iter().zip(["&blocked", "&flow_bytes"]) {
        let own = in_hashes.with("prog_id", *id).filter(|row| !row.get("source").is_null());
        assert!(!own.is_empty(), "{helpers:?}");
        own.iter().for_each(|row| assert_says(row.text("source"), &[map]));
    }
    assert!(in_hashes.with("prog_id", ids[0]).is_empty(), "{in_hashes:?}");
    Ok(())
}

fn cpu_unit(run: &Run) -> Result<()> {
    for report in ["top", "lines", "helpers", "hooks", "stacks", "timeline"] {
        assert_says(&run.analyze(&[report, "a.brr"])?.success()?, &["% of 1 CPU"]);
    }
    // One thread cannot use more than one CPU, and it was running for most of its round.
    let row = of(run, "top", "names", "a_shared_prefix_heavy")?.one();
    let duration_ns = whole(run, "info")?.one().float("duration_ns");
    let cpu_ns = row.float("cpu_pct") / 100.0 * duration_ns;
    assert!((cpu_ns / row.float("cpu_ns") - 1.0).abs() < 0.01, "{row:?} in {duration_ns} ns");
    assert!(cpu_ns < run.workload("names")?.rounds().one().float("elapsed_ns"), "{row:?}");
    Ok(())
}

fn totals(run: &Run) -> Result<()> {
    let info = whole(run, "info")?.one();
    assert_eq!(info.get("complete"), true);
    let breakdown = whole(run, "breakdown")?;
    assert_eq!(breakdown.sum("samples"), info.int("samples"));
    let in_programs = breakdown.with("category", "program").sum("samples");
    assert_eq!(whole(run, "top")?.sum("samples"), in_programs);
    assert_eq!(whole(run, "lines")?.sum("samples"), in_programs);

    let said = run.captured("a")?.stderr;
    assert_says(said.lines().last().unwrap_or_default(), &["samples", "lost", "CPU"]);
    assert!(info.int("recorder_memory_bytes") > 1 << 20, "{info:?}");
    assert!(info.float("recorder_cpu_pct") > 0.0, "{info:?}");
    Ok(())
}

fn stored(run: &Run) -> Result<()> {
    let id = run.workload("hot")?.prog_id("hot_subprogram");
    let query = format!(
        "select count(*) as functions, max(translated_bytes) as translated_bytes,
             max(native_bytes) as native_bytes,
             sum(length(encode(translated, 'hex'))) / 2 as translated,
             sum(length(encode(native, 'hex'))) / 2 as native
         from code join functions using (function_id) join programs using (prog_id)
         where programs.prog_id = {id}"
    );
    let code = run.sql("a.brr", &query)?.one();
    assert_eq!(code.int("functions"), 2);
    assert_eq!(code.int("translated"), code.int("translated_bytes"));
    assert_eq!(code.int("native"), code.int("native_bytes"));

    let query = "select event, count(distinct cpu) as cpus, sum(value) as total
                 from counter_deltas group by event";
    let (counters, info) = (run.sql("a.brr", query)?, whole(run, "info")?.one());
    let pmu: &[_] = if run.kernel == Kernel::Arm64 { &["cycles", "instructions"] } else { &[] };
    for &event in ["busy", "context-switches"].iter().chain(pmu) {
        let row = counters.find("event", event);
        assert!(row.int("cpus") == info.int("cpus") && row.int("total") > 0, "{row:?}");
    }
    assert!(pmu.is_empty() || info.text("events").starts_with("cycles"), "{info:?}");
    Ok(())
}

fn duckdb(run: &Run) -> Result<()> {
    brr_tests::find_program("unzip")?;
    run.shell("unzip -qo a.brr -d unzipped")?;
    let info = whole(run, "info")?.one();
    let counts = run.duckdb(
        "select (select count(*) from 'unzipped/samples/*.parquet') as kept,
             (select sum(samples) from 'unzipped/sample_counts/*.parquet') as counted",
    )?;
    let counts = counts.one();
    assert_eq!(counts.int("kept"), info.int("kept_samples"));
    assert_eq!(counts.int("kept") + counts.int("counted"), info.int("samples"));

    let id = run.workload("hot")?.prog_id("hot_line");
    let program = run.duckdb(&format!(
        "select count(*) as self_samples,
             (select sum(runs) from 'unzipped/program_stats/*.parquet' where prog_id = {id}) as runs
         from 'unzipped/samples/*.parquet' join 'unzipped/stacks/*.parquet' using (stack_id)
         join 'unzipped/functions/*.parquet' using (function_id)
         where depth = 0 and prog_id = {id}"
    ))?;
    let top = of(run, "top", "hot", "hot_line")?.one();
    for column in ["self_samples", "runs"] {
        assert_eq!(program.one().int(column), top.int(column), "{column}");
    }
    Ok(())
}
