//! Findings on made-up recordings, for what a real kernel here cannot be made to do.

use anyhow::Result;
use brr_format::tables::ProgramStats;
use serde_json::json;

use super::scene::{Scene, busy_host};
use super::{expect, tests};

tests! {
    the_costliest_thing_is_said_with_its_place,
    reloaded_programs_and_a_map_walk_are_not_too_few_samples,
    skipped_runs_are_a_finding,
    a_single_system_call_gets_no_advice_to_use_a_raw_tracepoint,
}

fn the_costliest_thing_is_said_with_its_place() -> Result<()> {
    let first = &busy_host().folder()?.report(&["findings", "a.brr"])?[0];
    assert_eq!((first.text("rule"), first.int("prog_id"), first.int("line")), ("costliest", 1, 12));
    let words = "count_calls costs most: 26.00% of one CPU. The largest part, 58%, is the call of htab_lookup at a.bpf.c:12.";
    assert_eq!(first.text("finding"), words);
    Ok(())
}

fn reloaded_programs_and_a_map_walk_are_not_too_few_samples() -> Result<()> {
    for (walk_samples, words) in
        [(0, "again (60 programs) costs most: 12.00%"), (700, "calls of worker cost most")]
    {
        let mut scene = Scene::new();
        for prog_id in 1..=60 {
            scene.program(prog_id, "again");
            scene.line("again", 0, 5, "work();");
            scene.samples(2, "again");
        }
        // Another tool's program of the same name is not one of them.
        scene.program(61, "again");
        scene.owner(61, "stranger");
        scene.samples(1, "again");
        scene.sample.bpf_command = Some(4);
        scene.samples(walk_samples, "htab_map_get_next_key __sys_bpf");
        let folder = scene.folder()?;
        let found = folder.report(&["findings", "a.brr"])?.one();
        assert!(found.text("finding").contains(words), "{found:?}");
        let summary = folder.analyze(&["a.brr"])?.success()?;
        let rows = summary.lines().filter(|line| line.starts_with("again "));
        assert_eq!(rows.filter(|line| line.contains(" 12.00 ")).count(), 2, "{summary}");
    }
    Ok(())
}

fn skipped_runs_are_a_finding() -> Result<()> {
    let mut scene = Scene::new();
    scene.attached(1, "nested", "kprobe:f", 1000);
    scene.attached(2, "sound", "kprobe:g", 1000);
    scene.rows.of::<ProgramStats>()[0].recursion_misses = 1000.into();
    let folder = scene.folder()?;
    let found = folder.report(&["findings", "a.brr"])?.find("rule", "skipped");
    assert!(found.text("finding").starts_with("nested misses 50% of its events"), "{found:?}");
    expect(&folder.report(&["top", "a.brr"])?, "note", json!([["1,000 runs skipped"], [null]]));
    Ok(())
}

fn a_single_system_call_gets_no_advice_to_use_a_raw_tracepoint() -> Result<()> {
    for (target, is_advised) in [("sys_enter", true), ("sys_enter_openat", false)] {
        let mut scene = Scene::new();
        scene.attached(1, "p", &format!("tracepoint:{target}"), 1000);
        scene.samples(100, "trace_call_bpf syscall_trace_enter");
        let folder = scene.folder()?;
        let hook = folder.report(&["hooks", "a.brr"])?.one();
        assert_eq!(
            (hook.float("cpu_pct"), hook.get("dispatch_ns").is_number()),
            (10.0, is_advised)
        );
        let found = folder.report(&["findings", "a.brr"])?.find("rule", "dispatch");
        assert_eq!(found.text("next_step").contains("tp_btf"), is_advised, "{found:?}");
    }
    Ok(())
}
