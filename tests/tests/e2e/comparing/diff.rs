//! `diff`: per run, by name, and no louder than the evidence.

use anyhow::Result;
use brr_format::tables::{MapSlot, ProgramMap, SpanCounter, SpanProbe, SpanStats, Unload};
use brr_tests::{Folder, Kernel, Scenario, trial};
use libtest_mimic::Trial;

use crate::reports::scene::{SECOND, START, Scene};

const SCRIPT: &str = r#"
take() {
    name=$1
    shift
    load "w$name" run diff/tunable "$@"
    record "$name" --stats always -F 1999 --prog tunable
    go "w$name"
    stop "$name"
    stop "w$name"
}
take short -d 1500ms
take long -d 4s
take worse -d 3s --set regressed=1
"#;

pub fn trials() -> Vec<Trial> {
    let live = Scenario::new("comparing::diff", &[Kernel::Host], SCRIPT)
        .check("another_length_is_no_regression", |run| {
            let output = run.analyze(&["diff", "short.brr", "long.brr", "--fail-above", "60%"])?;
            assert_eq!(output.status, 0, "{}{}", output.stdout, output.stderr);
            Ok(())
        })
        .check("four_times_the_work_fails_and_names_its_line", |run| {
            let output = run.analyze(&["diff", "long.brr", "worse.brr", "--fail-above", "60%"])?;
            assert_eq!(output.status, 1, "{}{}", output.stdout, output.stderr);
            assert!(
                output.stderr.contains("tunable rose") && output.stderr.contains("regression`"),
                "{}",
                output.stderr
            );
            Ok(())
        });
    let made_up = [
        ("length_load_ids_and_line_numbers_cancel_out", cancelling as fn() -> _),
        ("a_change_must_stand_out_from_noise", noise),
        ("spans_and_counters_are_compared_per_span", spans),
        ("the_probes_own_share_does_not_hide_a_counter_s_spread", spread),
        ("a_dearer_way_of_attaching_fails_the_check", attach_type),
        ("what_was_not_measured_is_said_and_cannot_pass", unmeasured),
    ];
    let made_up = made_up.map(|(name, test)| trial(format!("comparing::diff::{name}"), test));
    live.trials().into_iter().chain(made_up).collect()
}

/// An entry program that takes 100 ns a run, and calls one whose lookup takes `lookup_ns`.
fn chain(
    first_id: i64,
    first_line: i64,
    seconds: usize,
    millions_of_runs: usize,
    lookup_ns: usize,
) -> Scene {
    let mut scene = Scene::new();
    scene.program(first_id, "entry");
    scene.program(first_id + 1, "tail");
    scene.line("entry", 0, first_line, "\tparse(packet);");
    scene.line(
        "tail",
        0,
        first_line + 9,
        &format!("{}lookup(key);", " ".repeat(first_line as usize)),
    );
    scene.rows.push(ProgramMap { prog_id: first_id, map_id: 9 });
    scene.rows.push(MapSlot { map_id: 9, prog_id: Some(first_id + 1), ..MapSlot::default() });
    for second in 0..seconds {
        if second > 0 {
            scene.next_interval(SECOND);
        }
        scene.runs(first_id, millions_of_runs as i64 * 1_000_000);
        scene.runs(first_id + 1, 0);
        scene.samples(100 * millions_of_runs, "entry poll");
        scene.samples(lookup_ns * millions_of_runs, "tail poll");
    }
    scene
}

fn pair(before: Scene, after: Scene) -> Result<Folder> {
    let folder = before.folder()?;
    after.write(&folder, "b.brr")?;
    Ok(folder)
}

fn cancelling() -> Result<()> {
    let mut after = chain(50, 30, 6, 3, 300);
    after.manifest.host.name = "beta".into();
    let folder = pair(chain(1, 10, 3, 1, 200), after)?;
    let rows = folder.report(&["diff", "a.brr", "b.brr"])?;
    for scope in ["program", "line"] {
        let figures = |program| {
            let row = rows.with("scope", scope).find("program", program);
            (
                row.float("before_ns"),
                row.float("after_ns"),
                row.float("change_pct"),
                row.text("verdict").to_owned(),
            )
        };
        assert_eq!(figures("entry"), (100.0, 100.0, 0.0, "noise".into()));
        assert_eq!(figures("tail"), (200.0, 300.0, 50.0, "up".into()));
    }
    assert_eq!(rows.find("name", "lookup(key);").int("line"), 39);

    let failed = folder.analyze(&[
        "diff",
        "a.brr",
        "b.brr",
        "--fail-above",
        "10%",
        "--format",
        "markdown",
    ])?;
    assert_eq!(failed.status, 1);
    let errors = failed.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(errors.contains("tail rose by 50%, from 200 ns to 300 ns per run; 100 ns more in the line `lookup(key);`"), "{errors}");
    assert!(
        failed.stdout.contains("| program | tail |") && failed.stdout.contains("hosts differ"),
        "{}",
        failed.stdout
    );
    for passing in [["a.brr", "b.brr", "55%"], ["b.brr", "a.brr", "0"]] {
        assert_eq!(
            folder.analyze(&["diff", passing[0], passing[1], "--fail-above", passing[2]])?.status,
            0
        );
    }

    let per_second =
        folder.report(&["diff", "a.brr", "b.brr", "--per", "second"])?.find("name", "all BPF");
    assert_eq!((per_second.float("before_ns"), per_second.float("after_ns")), (0.3e9, 1.2e9));
    Ok(())
}

fn noise() -> Result<()> {
    // Twice the cost, on the word of three samples and six.
    let folder = pair(chain(1, 10, 1, 1, 3), chain(1, 10, 1, 1, 6))?;
    let tail = folder
        .report(&["diff", "a.brr", "b.brr"])?
        .with("scope", "program")
        .find("program", "tail");
    assert_eq!((tail.float("change_pct"), tail.text("verdict")), (100.0, "noise"));
    assert!(tail.float("noise_pct") > 100.0);
    assert_eq!(folder.analyze(&["diff", "a.brr", "b.brr", "--fail-above", "10%"])?.status, 0);
    Ok(())
}

fn spans() -> Result<()> {
    let scene = |calls: i64, each_ns: i64, faults: i64| {
        let mut scene = Scene::new();
        scene.rows.push(SpanProbe {
            kind: "function".into(),
            name: Some("parse".into()),
            every: 1,
            ..SpanProbe::default()
        });
        let (min_ns, max_ns) = (Some(each_ns / 2), Some(each_ns * 2));
        scene.rows.push(SpanStats {
            runs: calls,
            measured: calls,
            total_ns: calls * each_ns,
            min_ns,
            max_ns,
            ..SpanStats::default()
        });
        let (event, min, max) = ("page-faults".into(), Some(faults), Some(faults));
        scene.rows.push(SpanCounter {
            event,
            measured: calls,
            total: calls * faults,
            min,
            max,
            ..SpanCounter::default()
        });
        scene
    };
    let rows =
        pair(scene(1000, 800, 2), scene(9000, 400, 3))?.report(&["diff", "a.brr", "b.brr"])?;
    let (span, counter) = (rows.find("scope", "span"), rows.find("scope", "counter"));
    assert_eq!(
        (span.float("before_ns"), span.float("after_ns"), span.text("verdict")),
        (800.0, 400.0, "down")
    );
    assert_eq!(
        (counter.float("before_count"), counter.float("after_count"), counter.text("verdict")),
        (2.0, 3.0, "up")
    );
    Ok(())
}

/// Twenty spans that range from 0 to 1,000 events, over the probes' own 5,000.
fn spread() -> Result<()> {
    let scene = |mean: i64| {
        let mut scene = Scene::new();
        scene.rows.push(SpanProbe { name: Some("parse".into()), every: 1, ..SpanProbe::default() });
        scene.rows.push(SpanStats { runs: 20, measured: 20, ..SpanStats::default() });
        let (total, overhead, min, max) =
            (20 * (5000 + mean), Some(20 * 5000), Some(5000), Some(6000));
        let counts =
            SpanCounter { measured: 20, total, overhead, min, max, ..SpanCounter::default() };
        scene.rows.push(SpanCounter { event: "cycles".into(), ..counts });
        scene
    };
    let counter =
        pair(scene(400), scene(500))?.report(&["diff", "a.brr", "b.brr"])?.find("scope", "counter");
    assert_eq!((counter.float("change_pct"), counter.text("verdict")), (25.0, "noise"));
    Ok(())
}

fn attach_type() -> Result<()> {
    let scene = |hook, dispatcher, dispatch_ns: usize| {
        let mut scene = Scene::new();
        scene.attached(1, "counter", hook, 0);
        for _ in 0..8 {
            scene.next_interval(SECOND);
            scene.runs(1, 3_000_000);
            scene.samples(3 * 100, &format!("counter {dispatcher}"));
            scene.samples(3 * dispatch_ns, dispatcher);
        }
        scene
    };
    let before = scene("raw_tracepoint:sys_enter", "__bpf_trace_sys_enter", 84);
    let folder = pair(before, scene("tracepoint:sys_enter", "perf_trace_sys_enter", 131))?;
    let output = folder.analyze(&["diff", "a.brr", "b.brr", "--fail-above", "10%"])?;
    let words = "counter with its dispatch rose by 26%, from 184 ns to 231 ns";
    assert!(output.status == 1 && output.stderr.contains(words), "{output:?}");
    Ok(())
}

fn unmeasured() -> Result<()> {
    // It unloaded before its runs were read, so it has samples and nothing to divide them by.
    let mut brief = Scene::new();
    brief.program(1, "entry");
    brief.samples(500, "entry poll");
    brief.rows.push(Unload { time_ns: START + 1, prog_id: Some(1), ..Unload::default() });
    let folder = pair(chain(1, 10, 3, 1, 200), brief)?;
    let programs = folder.report(&["diff", "a.brr", "b.brr"])?.with("scope", "program");
    assert_eq!(programs.find("program", "entry").text("verdict"), "unknown");
    assert_eq!(programs.find("program", "tail").text("verdict"), "gone");
    let output = folder.analyze(&["diff", "a.brr", "b.brr", "--fail-above", "10%"])?;
    assert_eq!(output.status, 2);
    assert!(
        output.stderr.contains("nothing to check") && output.stderr.contains("--per second"),
        "{}",
        output.stderr
    );
    Ok(())
}
