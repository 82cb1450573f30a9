//! Sections: switched on and off from outside, and counted exactly.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario};

use super::{assert_counts, counted, scenario, totals};

/// Other recorders must leave these programs alone, and ours theirs, so each names them by id.
const SCRIPT: &str = r#"
ours() {
    grep '"loaded"' "$1.out" | sed 's/.*"programs":{//; s/}.*//; s/"[^"]*":/ --prog /g; s/,//g'
}
load shapes run spans/shapes --prog shapes_xdp --prog shapes_tc --prog shapes_tracing -n 1000
go shapes
record all -F 97 --sections $(ours shapes)
go shapes
capture second brr-record -o second.brr -d 1s --sections $(ours shapes)
stop all
go shapes
record named -F 97 --sections 'in_t*,scoped' --every 10 $(ours shapes)
go shapes
stop named

record killed -F 97 --sections watched $(ours shapes)
go shapes
stop killed KILL || :
sleep 2.1
go shapes
go shapes
stop shapes

load periodic run spans/shapes --prog shapes_xdp --only shapes_xdp -n 32000
record periodic_runs -F 97 --sections alternating --every 64 $(ours periodic)
go periodic
stop periodic_runs
stop periodic
"#;

const INLINE: &str = r#"
brr-workload run spans/inline --prog inline_sections -n 1 || skip "programs may not read counters"
load inline run spans/inline --prog inline_sections -n 100
ID=$(sed -n 's/.*"inline_sections":\([0-9]*\)},"maps.*/\1/p' inline.out)
record inline_runs -F 97 --sections --prog "$ID" --count cpu-clock,page-faults
go inline
stop inline_runs
record killed -F 97 --sections --prog "$ID" --count cpu-clock
go inline
stop killed KILL || :
go inline
stop inline

record late -F 97 --sections late_comer,in_tc --prog shapes_tc -- \
    brr-workload run spans/shapes --only shapes_tc --prog shapes_tc -d 3s
finish late
"#;

pub fn scenarios() -> Vec<Scenario> {
    let sections = scenario("sections", &[Kernel::Host], SCRIPT)
        .check("each_shape_is_counted_exactly", shapes)
        .check("are_on_only_while_asked_for", switching)
        .check("every_keeps_out_of_step", periodic);
    let inline = scenario("inline", &[Kernel::Host], INLINE)
        .check("counters_are_read_and_go_with_the_recorder", inline)
        .check("a_commands_programs_are_found", |run| {
            assert!(totals(run, "late.brr")?.find("name", "in_tc").int("measured") > 0);
            assert!(run.text("late.err")?.contains("no program had a section `late_comer`"));
            Ok(())
        });
    vec![sections, inline]
}

fn shapes(run: &Run) -> Result<()> {
    let (rows, workload) = (totals(run, "all.brr")?, run.workload("shapes")?);
    let expected = [
        ("scoped", "shapes_xdp", [1000, 0, 0]),
        ("watched", "shapes_xdp", [1000, 0, 0]),
        ("every_fourth", "shapes_xdp", [250, 0, 0]),
        ("alternating", "shapes_xdp", [1000, 0, 0]),
        ("leaky", "shapes_xdp", [900, 100, 0]),
        ("in_tc", "shapes_tc", [1000, 0, 0]),
        ("in_tracing", "shapes_tracing", [1000, 0, 0]),
    ];
    assert_eq!(rows.len(), expected.len(), "{rows:?}");
    for (name, program, counts) in expected {
        let row = rows.find("name", name);
        assert_counts(&row, counts);
        assert_eq!(row.int("prog_id"), workload.prog_id(program));
    }
    Ok(())
}

fn switching(run: &Run) -> Result<()> {
    let rounds = run.workload("shapes")?.rounds();
    let seen_on: Vec<_> =
        rounds.iter().filter_map(|r| r.get("globals")["seen_on"].as_i64()).collect();
    assert_eq!(seen_on[..5], [0, 1000, 1000, 1000, 2000]);
    // Each CPU checks the lease against its own last start, so each that the workload visits lets
    // one more run through. The run after that notices.
    let cpus = run.sql("named.brr", "select cpus from recording")?.one().int("cpus");
    assert!(seen_on[5] <= 2000 + cpus + 1 && seen_on[6] == seen_on[5], "{seen_on:?}");

    let named = totals(run, "named.brr")?;
    assert_eq!(named.len(), 3, "{named:?}");
    for row in named.iter() {
        assert!(row.int("runs") == 1000 && (40..=180).contains(&row.int("measured")), "{row:?}");
    }
    let second = run.captured("second")?;
    assert!(second.status == 2 && second.stderr.contains("another recorder"), "{}", second.stderr);
    Ok(())
}

/// Every second run is slow, so a fixed step of 64 would see only slow runs or only quick ones.
fn periodic(run: &Run) -> Result<()> {
    let row = totals(run, "periodic_runs.brr")?.one();
    assert!(row.int("runs") == 32_000 && (400..=600).contains(&row.int("measured")), "{row:?}");
    // The slow ones have 10,000 instructions, each of which waits for the one before.
    let query = format!(
        "select sum(spans) as slow from span_buckets where low_ns >= {}",
        2 * row.int("min_ns") + 4000
    );
    let slow = run.sql("periodic_runs.brr", &query)?.one().int("slow");
    assert!((30..=70).contains(&(100 * slow / row.int("measured"))), "{slow} of {row:?}");
    Ok(())
}

fn inline(run: &Run) -> Result<()> {
    let rows = counted(run, "inline_runs.brr")?;
    assert_eq!(rows.len(), 8, "{rows:?}");
    assert!(rows.iter().all(|row| row.int("measured") + row.int("discarded") == 100), "{rows:?}");
    let clock = |name| rows.with("name", name).find("event", "cpu-clock");
    assert!(clock("outer").int("total") > clock("inner").int("total"), "{rows:?}");
    assert!(clock("inner").int("least") > 0 && clock("inner").int("measured") == 100, "{rows:?}");

    let rounds = run.workload("inline")?.rounds();
    let readable: Vec<_> = rounds.iter().map(|round| &round.get("globals")["readable"]).collect();
    assert_eq!(readable, [100, 200, 200]);
    Ok(())
}
