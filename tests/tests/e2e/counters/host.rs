//! On this machine's kernel, with or without a PMU.

use anyhow::Result;
use brr_tests::{Kernel, Run, skip};
use libtest_mimic::Trial;

use super::{assert_near, assert_refused, scenario, subject};

/// perf is the independent word on what the PMU can do.
const EVENTS: &str = r#"
    capture perf perf stat -x, -e instructions true
    try() { _name=$1; shift; capture "$_name" brr-record -o "$_name.brr" -d 100ms "$@"; }
    try default
    try tlb --tlb
    try generic -e dTLB-load-misses
    try raw -e r11d0
    try counted --count context-switches,cache-misses
    try misspelt --count context-swiches
    try moded --count cpu-clock:u
    try periodic -e software/page-faults,period=10/
    capture list brr-record events

    record faults -F 997 -e cpu-clock,page-faults --keep-all
    capture faulter ./subject fault 50000 spin 50
    stop faults
"#;

const IMPACT: &str = "
    load burner run checks/hot_line
    lend burner hot_line
    record shares -F 997 --stats off
    capture mixed ./subject spin 900 bpf 600
    capture clean ./subject spin 300
    stop shares
    stop burner
";

const REAL_TLB: &str = r#"
    perf stat -x, -e dTLB-load-misses true 2>&1 | grep -q '^[1-9]' ||
        skip "needs a PMU that counts TLB misses, and perf finds none here"
    load lookups run counters/scattered -n 400000
    record misses -F 997 --tlb --stats always
    go lookups
    capture application ./subject fault 20000 spin 200
    stop misses
    stop lookups
"#;

pub fn trials() -> Vec<Trial> {
    let events = scenario("events", &[Kernel::Host], EVENTS)
        .program("perf")
        .check("sampling_falls_back_only_without_a_pmu_and_says_so", falls_back)
        .check("hardware_events_are_refused_without_a_pmu", refused_without_a_pmu)
        .check("mistakes_are_explained", |run| {
            assert_refused(run, "misspelt", &["context-swiches", "`context-switches`"])?;
            assert_refused(run, "periodic", &["period", "-F"])?;
            assert_refused(run, "moded", &["cpu-clock:u", "mode"])
        })
        .check("the_list_has_what_works", |run| {
            let list = run.captured("list")?.success()?;
            let has = |name| list.lines().any(|line| line.split(' ').next() == Some(name));
            assert!(has("cpu-clock") && has("page-faults"), "{list}");
            assert_eq!(has("instructions"), has_pmu(run)?, "{list}");
            Ok(())
        })
        .check("a_second_event_has_its_data_addresses", second_event);
    let impact = scenario("impact", &[Kernel::Host], IMPACT).check("finds_a_known_share", shares);
    let tlb = scenario("real_tlb", &[Kernel::Host], REAL_TLB)
        .program("perf")
        .check("blames_the_map_that_outgrew_the_tlb", real_misses);
    [events, impact, tlb].into_iter().flat_map(|scenario| scenario.trials()).collect()
}

fn has_pmu(run: &Run) -> Result<bool> {
    let lines = run.captured("perf")?.stderr;
    Ok(lines.lines().any(|line| line.starts_with(|c| ('1'..='9').contains(&c))))
}

fn falls_back(run: &Run) -> Result<()> {
    let event = run.sql("default.brr", "select name from events")?.one();
    let said = run.captured("default")?.stderr.contains("instead of cycles");
    assert_eq!(said, event.text("name") == "cpu-clock");
    let counters = run.report(&["counters", "default.brr"])?;
    assert_eq!(counters.find("event", "context-switches").text("basis"), "exact");
    assert_eq!(counters.with("event", "instructions").len(), usize::from(has_pmu(run)?));
    if !has_pmu(run)? {
        assert_eq!(event.text("name"), "cpu-clock");
        let reason = run.sql("default.brr", "select text from remarks where subject = 'cycles'")?;
        assert!(reason.one().text("text").contains("PMU"));
        let tlb = run.analyze(&["tlb", "default.brr", "--format", "json"])?;
        assert!(tlb.stdout.trim() == "[]" && tlb.stderr.contains("--tlb"), "{tlb:?}");
    }
    Ok(())
}

fn refused_without_a_pmu(run: &Run) -> Result<()> {
    if has_pmu(run)? {
        return skip("this machine has a PMU");
    }
    let tlb = run.captured("tlb")?;
    assert!(tlb.status == 0 && tlb.stderr.contains("estimate"), "{tlb:?}");
    ["generic", "raw", "counted"]
        .iter()
        .try_for_each(|name| assert_refused(run, name, &["PMU", "still works", "maps"]))
}

fn second_event(run: &Run) -> Result<()> {
    let pid = subject(run, "faulter")?.int("pid");
    let query = format!(
        "select name, count(*) as samples, count(data_address) as addresses
        from samples join events using (event_id) where pid = {pid} group by name"
    );
    let sampled = run.sql("faults.brr", &query)?;
    let faults = sampled.find("name", "page-faults");
    assert_eq!(faults.int("addresses"), faults.int("samples"));
    assert_eq!(sampled.find("name", "cpu-clock").int("addresses"), 0);
    Ok(())
}

fn shares(run: &Run) -> Result<()> {
    let (mixed, clean) = (subject(run, "mixed")?, subject(run, "clean")?);
    let impact = run.report(&["impact", "shares.brr"])?;
    let row = impact.find("pid", mixed.int("pid"));
    let share_pct = 100.0 * mixed.float("bpf") / (mixed.float("bpf") + mixed.float("spin"));
    assert_near(row.float("bpf_pct"), share_pct, 6.0);
    assert_eq!(row.text("process"), "subject");
    assert!(row.get("user_misses").is_null() && row.get("user_mpki").is_null(), "{row:?}");
    // Whatever else is traced on this machine may touch it a little.
    assert_near(impact.find("pid", clean.int("pid")).float("bpf_pct"), 0.0, 5.0);

    let steps = run.report(&["impact", "shares.brr", "--step", "1s"])?;
    assert_eq!(steps.with("pid", mixed.int("pid")).sum("samples"), row.int("samples"));
    let cgroups = run.report(&["impact", "shares.brr", "--by", "cgroup"])?;
    assert_eq!(cgroups.sum("samples"), impact.sum("samples"));
    Ok(())
}

fn real_misses(run: &Run) -> Result<()> {
    let prog_id = run.workload("lookups")?.prog_id("scattered").to_string();
    let tlb = run.report(&["tlb", "misses.brr", "--prog", &prog_id])?;
    let huge = tlb.with("map", "huge_table");
    assert!(huge.sum("misses") * 10 >= tlb.sum("misses") * 8, "{tlb:?}");
    // Each of the 48 lookups reads one of 16,384 pages. The largest TLBs hold a quarter of them.
    let per_run: f64 = huge.iter().map(|row| row.float("misses_per_run")).sum();
    assert!((24.0..96.0).contains(&per_run), "{tlb:?}");
    let impact = run.report(&["impact", "misses.brr"])?;
    assert!(
        impact.find("pid", subject(run, "application")?.int("pid")).int("user_instructions") > 0
    );
    Ok(())
}
