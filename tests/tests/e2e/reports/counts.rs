//! Run counts and their labels, time ranges, and warnings about the data.

use anyhow::Result;
use brr_format::manifest::{Event, Unavailable};
use brr_format::tables::{
    Adjustment, Health, Interval, MapSlot, ProgramMap, ProgramStats, Sample, Unload,
};
use serde_json::json;

use super::scene::{SECOND, START, Scene};
use super::{expect, tests};

tests! {
    runs_that_were_not_counted_are_null_with_the_reason,
    partial_statistics_are_scaled_and_do_not_taint_shares,
    scaling_goes_by_what_statistics_were_measured_to_add,
    a_program_that_a_timer_cannot_see_has_the_kernel_s_run_time,
    a_program_that_nothing_measured_is_not_free,
    a_few_timed_runs_prove_no_change,
    a_comparison_by_run_times_says_so,
    a_program_on_isolated_cpus_keeps_its_cost,
    a_warning_speaks_of_run_counts_only_where_there_are_any,
    an_owner_selects_its_programs_and_its_calls,
    a_chain_has_its_tail_calls_for_each_run_of_its_entry,
    a_time_range_moves_runs_and_samples_together,
    programs_roll_up,
    a_fault_in_the_data_is_shown_once_where_it_matters,
    pauses_on_an_idle_cpu_are_no_fault,
    a_quiet_host_gets_a_sentence,
    a_recording_large_enough_for_threads_gives_the_same_answers,
}

fn runs_that_were_not_counted_are_null_with_the_reason() -> Result<()> {
    let mut scene = Scene::new();
    scene.attached(1, "entry", "xdp:eth0", 100);
    scene.rows.push(ProgramMap { prog_id: 1, map_id: 9 });
    scene.rows.push(MapSlot { map_id: 9, prog_id: Some(2), ..MapSlot::default() });
    for (prog_id, name) in [(2, "tail"), (3, "extension"), (4, "idle"), (5, "callback")] {
        scene.program(prog_id, name);
        scene.runs(prog_id, 0);
    }
    scene.link(3, "freplace:stub").target_prog_id = Some(1);
    scene.attached(6, "gone", "kprobe:f", 5);
    scene.program(7, "brief");
    scene.program(8, "left_out").selected = false;
    scene.samples(30, "tail driver_poll");
    scene.samples(20, "extension entry driver_poll");
    scene.samples(10, "callback bpf_timer_cb");
    scene.next_interval(SECOND);
    for prog_id in [6, 7] {
        scene.rows.push(Unload {
            time_ns: START + SECOND + 1,
            prog_id: Some(prog_id),
            ..Unload::default()
        });
    }
    let folder = scene.folder()?;
    let top = folder.report(&["top", "a.brr"])?;
    let expected = json!([
        ["tail", null, "tail_called", 30, "xdp:eth0"],
        ["extension", null, "freplace", 20, "xdp:eth0"],
        ["callback", null, "uncounted", 10, "timer:callback"],
        ["entry", 100, "exact", 0, "xdp:eth0"],
        ["gone", 5, "lower_bound", 0, "kprobe:f"],
        ["idle", 0, "exact", 0, null],
        ["brief", null, "unloaded", 0, null],
        ["left_out", null, "not_selected", null, null]
    ]);
    expect(&top, "program runs runs_basis samples attach", expected);
    assert!(top.find("program", "entry").text("note").contains("avg has tail calls"));
    let hook = folder.report(&["hooks", "a.brr", "--prog", "tail"])?;
    expect(&hook, "programs events program_ns", json!([["entry, extension, tail", 100, 500_000]]));
    Ok(())
}

fn partial_statistics_are_scaled_and_do_not_taint_shares() -> Result<()> {
    let mut scene = Scene::new();
    scene.manifest.options.stats = "auto".into();
    scene.attached(1, "p", "tc:ingress", 1000);
    scene.samples(100, "p cls_bpf_classify");
    scene.next_interval(SECOND / 5);
    scene.runs(1, 200);
    // Of each run's time, 40 ns are taken for the cost of measuring it.
    scene.rows.of::<ProgramStats>().iter_mut().for_each(|row| row.run_ns = 100_040 * row.runs);
    scene.samples(90, "p cls_bpf_classify");
    scene.samples(30, "sched_clock cls_bpf_classify");
    scene.sample.stats_on = false;
    scene.samples(80, "p cls_bpf_classify");
    scene.next_interval(0);
    scene.samples(100, "p cls_bpf_classify");
    let folder = scene.folder()?;
    let top = folder.report(&["top", "a.brr"])?;
    expect(
        &top,
        "runs runs_basis avg_ns cpu_pct samples",
        json!([[3000, "scaled", 100_040, 10, 370]]),
    );
    expect(&folder.report(&["hooks", "a.brr"])?, "events program_ns", json!([[3000, 100_000]]));
    let breakdown = folder.report(&["breakdown", "a.brr"])?;
    expect(&breakdown.with("category", "recorder"), "cpu_pct", json!([[1]]));
    assert!(top.one().text("note").starts_with("runs scaled ±"), "{top:?}");
    expect(
        &folder.report(&["timeline", "a.brr"])?,
        "runs runs_basis",
        json!([[1000, "exact"], [1000, "scaled"], [1000, "scaled"]]),
    );
    Ok(())
}

/// A process makes a traced system call every 800 ns while statistics are on.
fn scaling_goes_by_what_statistics_were_measured_to_add() -> Result<()> {
    for added_ns in [40, 160] {
        let mut scene = Scene::new();
        scene.manifest.options.stats = "auto".into();
        scene.attached(1, "p", "tracepoint:raw_syscalls:sys_enter", 0);
        scene.sample.stats_on = false;
        for _ in 0..10 {
            scene.next_interval(SECOND / 100);
            scene
                .rows
                .of::<Health>()
                .iter_mut()
                .for_each(|row| row.stats_added_ns = Some(added_ns));
            scene.runs(1, 12_500);
            scene.samples(14, "p trace_call_bpf");
            scene.samples(986, "do_syscall_64");
        }
        let runs = scene.folder()?.report(&["top", "a.brr"])?.one().float("runs");
        let truth = 125_000.0 + 9.9e9 / (800 - added_ns) as f64;
        assert!((runs / truth - 1.0).abs() < 0.01, "{runs} for {truth}");
    }
    Ok(())
}

fn a_comparison_by_run_times_says_so() -> Result<()> {
    for (samples, is_said) in [(20, true), (200, false)] {
        let mut scene = Scene::new();
        scene.attached(1, "p", "uprobe:f", 1000);
        scene.samples(samples, "p");
        let said = scene.folder()?.analyze(&["diff", "a.brr", "a.brr"])?.stderr;
        assert_eq!(said.contains("p has few samples"), is_said, "{said}");
    }
    Ok(())
}

/// By the kernel's count, each program took a fifth of the second.
fn a_program_that_a_timer_cannot_see_has_the_kernel_s_run_time() -> Result<()> {
    for nmi in [false, true] {
        let mut scene = Scene::new();
        scene.manifest.events[0].nmi = nmi;
        for (prog_id, (name, hook, samples)) in (1..).zip([
            ("blind", "raw_tracepoint:sched_switch", 0),
            ("half_seen", "kprobe:kmalloc", 100),
            ("seen", "kprobe:vfs_read", 190),
            ("preempted", "uprobe:f", 50),
        ]) {
            scene.attached(prog_id, name, hook, 1000);
            scene.samples(samples, name);
        }
        scene.rows.of::<ProgramStats>().iter_mut().for_each(|row| row.run_ns = SECOND / 5);
        scene.counted(1660);
        let folder = scene.folder()?;
        let (seen, preempted) =
            (json!(["seen", 19, "samples"]), json!(["preempted", 5, "samples"]));
        let expected = match nmi {
            false => json!([["blind", 20, "stats"], ["half_seen", 20, "stats"], seen, preempted]),
            true => json!([seen, ["half_seen", 10, "samples"], preempted, ["blind", 0, "samples"]]),
        };
        expect(&folder.report(&["top", "a.brr"])?, "program cpu_pct cpu_basis", expected);
        let breakdown = folder.report(&["breakdown", "a.brr"])?;
        assert_eq!(breakdown.iter().map(|row| row.float("cpu_pct")).sum::<f64>().round(), 200.0);
        if !nmi {
            let hook = folder.report(&["hooks", "a.brr", "--prog", "blind"])?;
            expect(&hook, "program_ns dispatch_ns cpu_pct", json!([[200_000, null, 20]]));
            let agent = folder.report(&["agents", "a.brr", "--prog", "blind"])?;
            expect(&agent, "bpf_cpu_pct dispatch_cpu_pct", json!([[20, null]]));
            let unowned = folder.report(&["top", "a.brr", "--owner", "(unknown)"])?;
            assert_eq!(unowned.len(), 4);
        }
    }
    Ok(())
}

/// A program on `sched_switch`, whose runs each take so long.
fn blind(runs: i64, each_ns: i64) -> Scene {
    let mut scene = Scene::new();
    scene.attached(1, "blind", "raw_tracepoint:sched_switch", runs);
    scene.rows.of::<ProgramStats>()[0].run_ns = runs * each_ns;
    scene.counted(2000);
    scene
}

fn a_program_that_nothing_measured_is_not_free() -> Result<()> {
    let folder = blind(100_000, 1000).folder()?;
    let mut off = blind(0, 0);
    off.manifest.options.stats = "off".into();
    off.rows.of::<ProgramStats>().clear();
    off.rows.of::<Interval>()[0].stats_ns = 0;
    off.write(&folder, "off.brr")?;
    for (file, is_unknown) in [("a.brr", false), ("off.brr", true)] {
        let screen = folder.analyze(&[file])?;
        assert_eq!(screen.stderr.contains("cost of blind is unknown"), is_unknown, "{screen:?}");
        assert!(!screen.stdout.contains("No BPF activity"), "{screen:?}");
    }
    let changes = folder.report(&["diff", "a.brr", "off.brr", "--per", "second"])?;
    assert!(
        changes.len() >= 3 && changes.iter().all(|row| row.get("verdict") == "unknown"),
        "{changes:?}"
    );
    Ok(())
}

fn a_program_on_isolated_cpus_keeps_its_cost() -> Result<()> {
    for (was_asked, expected) in [(false, json!([[50, "stats"]])), (true, json!([[1, "samples"]]))]
    {
        let mut scene = Scene::new();
        scene.attached(1, "forward", "xdp:eth0", 10_000_000);
        scene.samples(10, "forward");
        scene.manifest.options.cpus = vec![0];
        let spared = Unavailable { feature: Unavailable::ISOLATED_CPUS.into(), reason: "".into() };
        scene.manifest.unavailable.extend((!was_asked).then_some(spared));
        let folder = scene.folder()?;
        expect(&folder.report(&["top", "a.brr"])?, "cpu_pct cpu_basis", expected);
        let said = folder.analyze(&["lines", "a.brr"])?.stderr;
        assert_eq!([said.contains("-C 0"), !said.contains("isolated")], [was_asked; 2], "{said}");
    }
    Ok(())
}

fn a_warning_speaks_of_run_counts_only_where_there_are_any() -> Result<()> {
    for stats in ["always", "off"] {
        let mut scene = Scene::new();
        scene.attached(1, "forward", "xdp:eth0", 10_000_000);
        scene.samples(10, "forward");
        (scene.manifest.options.cpus, scene.manifest.options.stats) = (vec![0], stats.into());
        let said = scene.folder()?.analyze(&["lines", "a.brr"])?.stderr;
        assert!(said.contains("-C 0"), "{said}");
        assert_eq!(said.contains("Run counts are of the whole host"), stats != "off", "{said}");
    }
    Ok(())
}

fn a_few_timed_runs_prove_no_change() -> Result<()> {
    for (runs, verdict) in [(14, "noise"), (14_000, "up")] {
        let folder = blind(runs, 1000).folder()?;
        blind(runs, 1300).write(&folder, "b.brr")?;
        expect(
            &folder.report(&["diff", "a.brr", "b.brr"])?,
            "program verdict",
            json!([["blind", verdict]]),
        );
    }
    Ok(())
}

fn an_owner_selects_its_programs_and_its_calls() -> Result<()> {
    let mut scene = super::scene::busy_host();
    scene.owner(1, "walker");
    scene.owner(2, "a-long-named-ag");
    let folder = scene.folder()?;
    let report = |name, owner| folder.report(&[name, "a.brr", "--owner", owner]);
    for name in ["top", "timeline"] {
        expect(&report(name, "walk*")?, "program", json!([["count_calls"]]));
        expect(&report(name, "a-long-named-agent")?, "program", json!([["no_btf"]]));
    }
    expect(&report("hooks", "walker")?, "hook", json!([["tracepoint:sys_enter"]]));
    expect(&report("syscalls", "walker")?, "samples", json!([[70]]));
    assert!(report("syscalls", "a-long*")?.is_empty());
    let refused = folder.analyze(&["lines", "a.brr", "--owner", "waker"])?;
    assert!(refused.status == 2 && refused.stderr.contains("did you mean walker?"), "{refused:?}");
    Ok(())
}

fn a_chain_has_its_tail_calls_for_each_run_of_its_entry() -> Result<()> {
    let mut scene = Scene::new();
    scene.program(3, "tail");
    scene.rows.push(MapSlot { map_id: 9, prog_id: Some(3), ..MapSlot::default() });
    for (prog_id, name, runs, site) in
        [(1, "from_wire", 3_000_000, "wire"), (2, "from_host", 1_000_000, "host")]
    {
        scene.attached(prog_id, name, &format!("xdp:{site}"), runs);
        scene.rows.push(ProgramMap { prog_id, map_id: 9 });
        scene.samples(runs as usize / 100_000, name);
    }
    scene.samples(400, "tail");
    let chains = scene.folder()?.report(&["top", "a.brr", "--by", "chain"])?;
    assert_eq!(
        [chains[0].text("group"), chains[1].text("group")],
        ["from_wire, tail", "from_host, tail"]
    );
    assert_eq!(chains.sum("samples"), 440);
    assert!(chains.iter().all(|chain| (chain.float("run_ns") - 110.0).abs() < 2.0), "{chains:?}");
    Ok(())
}

fn a_time_range_moves_runs_and_samples_together() -> Result<()> {
    let mut scene = Scene::new();
    scene.attached(1, "p", "xdp:eth0", 1);
    scene.samples(10, "p");
    for size in [2, 4, 8] {
        scene.next_interval(SECOND);
        scene.runs(1, size);
        scene.samples(10 * size as usize, "p");
    }
    let folder = scene.folder()?;
    for (range, runs, seconds) in [
        (&["--from", "0.9s", "--to", "3.2s"][..], 6, 2),
        (&["--from", "-1s"], 8, 1),
        (&["--from", "3"], 8, 1),
        (&["--to", "2023-11-15T00:13:22+02:00"], 3, 2),
        (&["--to", "2023-11-14T22:13:22Z"], 3, 2),
        (&["--from", "1.1s", "--to", "1.2s"], 2, 1),
    ] {
        let top = folder.report(&[&["top", "a.brr"], range].concat())?;
        expect(
            &top,
            "runs samples cpu_pct",
            json!([[runs, 10 * runs, f64::from(runs) / f64::from(seconds)]]),
        );
    }
    for range in [&["--from", "5s"][..], &["--from", "2s", "--to", "1s"], &["--from", "soon"]] {
        let refused = folder.analyze(&[&["top", "a.brr"], range].concat())?;
        assert!(refused.status == 2 && refused.stderr.contains("--from"), "{refused:?}");
    }
    let info = folder.report(&["info", "a.brr", "--from", "3s"])?;
    expect(&info, "started", json!([["2023-11-14T22:13:23Z"]]));
    let summary = folder.analyze(&["a.brr", "--from", "3s"])?.success()?;
    assert!(
        summary.contains("1.00 s from 2023-11-14T22:13:23Z") && summary.contains("excerpt"),
        "{summary}"
    );
    let timeline = folder.report(&["timeline", "a.brr", "--step", "2s"])?;
    expect(&timeline, "elapsed_ns runs cpu_pct", json!([[0, 3, 1.5], [2 * SECOND, 12, 6]]));
    Ok(())
}

fn programs_roll_up() -> Result<()> {
    let mut scene = Scene::new();
    for (prog_id, hook, owner) in [(1, "tc:a", "agent"), (2, "tc:b", "agent"), (3, "tc:b", "other")]
    {
        scene.attached(prog_id, "per_interface", hook, 100).tag = "same".into();
        scene.samples(10 * prog_id as usize + 5, "per_interface");
        scene.owner(prog_id, owner);
    }
    let folder = scene.folder()?;
    for (by, expected) in [
        ("owner", json!([["agent", 2, null, 200, 40], ["other", 1, 3, 100, 35]])),
        ("attach", json!([["tc:b", 2, null, 200, 60], ["tc:a", 1, 1, 100, 15]])),
        ("tag", json!([["same", 3, null, 300, 75]])),
    ] {
        expect(
            &folder.report(&["top", "a.brr", "--by", by])?,
            "group instances prog_id runs samples",
            expected,
        );
    }
    let inventory = folder.report(&["inventory", "a.brr", "--prog", "3"])?;
    expect(
        &inventory,
        "kind name owner",
        json!([["program", "per_interface", "other"], ["link", "tc:b", null]]),
    );
    Ok(())
}

fn a_fault_in_the_data_is_shown_once_where_it_matters() -> Result<()> {
    let mut scene = Scene::new();
    scene.stop_reason = None;
    scene.manifest.options.programs = vec!["p".into()];
    scene.attached(1, "p", "xdp:eth0", 1000);
    scene.samples(25, "p");
    scene.busy(SECOND);
    let (throttles, throttled_ns) = (3, SECOND / 2);
    scene.rows.of()[0] = Health {
        lost_samples: 1234,
        lost_notices: 2,
        throttles,
        throttled_ns,
        ..Health::default()
    };
    let [setting, value, reason] = ["frequency", "499", "over budget"].map(Into::into);
    scene.rows.push(Adjustment { time_ns: START, setting, value, reason });
    let folder = scene.folder()?;
    let mut screens = Vec::new();
    for command in ["top", "lines", "inventory", "counters", "summary"] {
        let output = folder.analyze(&[command, "a.brr"])?;
        screens.push((command, output.stderr.clone() + &output.success()?));
    }
    for (words, commands) in [
        ("incomplete", "top lines inventory counters summary"),
        ("synthetic", "top lines inventory counters summary"),
        ("--prog p", "top lines summary"),
        ("1,234 samples were lost", "top lines summary"),
        ("throttled sampling for about 50%", "top lines summary"),
        ("2 notices", "top inventory summary"),
        ("too few samples", "top lines summary"),
        ("over budget", ""),
    ] {
        for (command, screen) in &screens {
            let expected = usize::from(commands.contains(command));
            assert_eq!(screen.matches(words).count(), expected, "{words:?} in {screen}");
        }
    }
    expect(&folder.report(&["info", "a.brr"])?, "adjusted", json!([["frequency: 499"]]));
    let sound = super::scene::busy_host().folder()?.analyze(&["top", "a.brr"])?;
    assert_eq!(sound.stderr, "warning: this recording is synthetic: a test made all of it up\n");
    Ok(())
}

fn pauses_on_an_idle_cpu_are_no_fault() -> Result<()> {
    let mut scene = super::scene::busy_host();
    scene.busy(SECOND);
    scene.rows.of()[0] = Health { throttles: 9, throttled_ns: SECOND / 2, ..Health::default() };
    let warnings = scene.folder()?.analyze(&["top", "a.brr"])?.stderr;
    assert!(!warnings.contains("throttled"), "{warnings}");
    Ok(())
}

fn a_quiet_host_gets_a_sentence() -> Result<()> {
    let folder = Scene::new().folder()?;
    assert!(folder.analyze(&["a.brr"])?.success()?.contains("No BPF activity"));
    for report in
        ["top", "lines", "helpers", "hooks", "stacks", "inventory", "timeline", "syscalls"]
    {
        assert!(folder.analyze(&[report, "a.brr"])?.success()?.starts_with("No "), "{report}");
    }
    assert!(folder.report(&["top", "a.brr"])?.is_empty());
    Ok(())
}

fn a_recording_large_enough_for_threads_gives_the_same_answers() -> Result<()> {
    let small = super::scene::busy_host().folder()?;
    let mut scene = super::scene::busy_host();
    // Samples of another event, whose addresses do not compress.
    scene.manifest.events.push(Event { event_id: 1, measures: "other".into(), ..Event::default() });
    scene.sample.event_id = 1;
    scene.samples(160_000, "count_calls");
    let mut random = fastrand::Rng::with_seed(1);
    scene
        .rows
        .of::<Sample>()
        .iter_mut()
        .for_each(|sample| sample.data_address = Some(random.i64(..)));
    let large = scene.folder()?;
    assert!(std::fs::metadata(large.path("a.brr"))?.len() > 1_200_000);
    for report in ["summary", "stacks", "timeline"] {
        assert_eq!(large.report(&[report, "a.brr"])?, small.report(&[report, "a.brr"])?);
    }
    Ok(())
}
