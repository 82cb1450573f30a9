//! Every kind of map and every way to reach one, in programs that each have maps of their own.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use brr_tests::{Kernel, Row, Rows, Run, Scenario};
use libtest_mimic::Trial;

use super::{programs_of, share, source, with_lines};

/// Each program is run equally often, and in turns, so that a stretch of lost samples hits all
/// alike. The x86-64 guests keep real time, so on a busy machine a fast timer would starve them.
const SCRIPT: &str = r#"
case $KERNEL in
host) work='-n 40000 --batch 2000' rate=1999 ;;
arm64) work='-n 8000 --batch 800' rate=1999 ;;
*) work='-n 20000 --batch 1000' rate=499 ;;
esac
load w run maps/flow maps/kinds $work
record a -F $rate --stats off
go w
stop a
stop w
"#;

const THROUGH_VALUE: &str = "update lookup read write atomic";

/// A program, a map, and all that the program does with it.
const TRUTH: &[(&str, &str, &str)] = &[
    ("one_line", "line_a", "lookup"),
    ("one_line", "line_b", "lookup"),
    ("wrapped", "wrapped_a", "lookup"),
    ("wrapped", "wrapped_b", "lookup"),
    ("spilled", "spilled_a", "delete"),
    ("spilled", "spilled_b", "update"),
    ("either", "either_a | either_b", "lookup"),
    ("nested_fixed", "outer_array", "lookup"),
    ("nested_fixed", "inner_1", "lookup"),
    ("nested_any", "outer_array", "lookup"),
    ("nested_any", "inner_0 | inner_1", "lookup"),
    ("nested_hash", "outer_hash", "lookup"),
    ("nested_hash", "inner_only", "lookup"),
    ("called_back", "walked", "for_each atomic"),
    ("called_back", "carried", "lookup delete"),
    ("handed_back", "returned", "lookup atomic"),
    ("in_hash", "hash", THROUGH_VALUE),
    ("in_lru", "lru", THROUGH_VALUE),
    ("in_array", "array", THROUGH_VALUE),
    ("in_cpu_hash", "cpu_hash", THROUGH_VALUE),
    ("in_cpu_lru", "cpu_lru", THROUGH_VALUE),
    ("in_cpu_array", "cpu_array", THROUGH_VALUE),
    ("in_trie", "trie", "lookup update"),
    ("in_global", ".data.count", "atomic"),
    ("in_ring", "ring", "reserve write submit output"),
    ("in_perf_events", "perf_events", "output"),
    ("in_storage", "storage", "lookup atomic"),
    ("in_devices", "devices", "redirect"),
    ("in_locked", "locked", "lookup spin_lock read write spin_unlock"),
    ("in_jumps", "jumps", "tail_call"),
    ("in_jumps", "no_jumps", "tail_call"),
];

pub fn trials() -> Vec<Trial> {
    let everywhere = Scenario::new("maps::attribution", Kernel::ALL, SCRIPT)
        .check("each_instruction_has_its_map", each_instruction_has_its_map)
        .check("samples_are_named_and_none_wrongly", samples_are_named)
        .check("a_subprogram_is_split_by_its_callers", split_by_callers)
        .check("line_information_is_not_needed", without_lines)
        .check("annotate_accounts_for_every_sample", annotate_is_whole)
        .check("inlined_lookups_have_their_callers", source::callers)
        .trials();
    // These do not depend on the kernel.
    let once = Scenario::new("maps::reports", &[Kernel::Host], SCRIPT)
        .check("others_show_the_map_too", other_reports)
        .check("a_wrong_object_is_refused", source::wrong_objects)
        .trials();
    everywhere.into_iter().chain(once).collect()
}

/// A report on all of the workload's programs. Several checks read each, so it is made once.
fn report(run: &Run, name: &str) -> Result<Rows> {
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = MAKING.lock().unwrap_or_else(PoisonError::into_inner);
    let file = format!("{name}.json");
    if !run.path(&file).exists() {
        let programs = programs_of(&run.workload("w")?);
        let json = run.analyze(&[name, "a.brr", &programs, "--format", "json"])?.success()?;
        fs::write(run.path(&file), json)?;
    }
    Rows::parse(&run.text(&file)?)
}

fn truth(more: &[(&str, &str, &str)]) -> BTreeSet<String> {
    let uses = |(program, map, operations): &(&str, &str, &str)| {
        operations
            .split(' ')
            .map(|operation| format!("{program}: {operation} {map}"))
            .collect::<Vec<_>>()
    };
    TRUTH.iter().chain(more).flat_map(uses).collect()
}

/// Candidates come in the order of their ids, which the compiler decides.
fn describe(row: &Row) -> String {
    let maps: BTreeSet<_> = row.text("map").split(" | ").collect();
    let maps = Vec::from_iter(maps).join(" | ");
    format!("{}: {} {maps}", row.text("program"), row.text("operation"))
}

fn with_maps(rows: &Rows) -> Rows {
    rows.filter(|row| !row.get("map").is_null())
}

fn each_instruction_has_its_map(run: &Run) -> Result<()> {
    let found: BTreeSet<_> = with_maps(&report(run, "annotate")?).iter().map(describe).collect();
    let expected = truth(&[("passed", "passed_often | passed_seldom", "lookup")]);
    let (missing, wrong) = (&expected - &found, &found - &expected);
    assert!(missing.is_empty() && wrong.is_empty(), "missing {missing:#?}, wrong {wrong:#?}");
    Ok(())
}

fn samples_are_named(run: &Run) -> Result<()> {
    let (rows, workload) = (report(run, "maps")?, run.workload("w")?);
    // The last is for a stack that the unwinder cut short.
    let passed = ["passed_often", "passed_seldom", "passed_often | passed_seldom"];
    let mut more = Vec::from(passed.map(|map| ("passed", map, "lookup")));
    // The registers tell these candidates apart.
    more.extend(["either_a", "either_b"].map(|map| ("either", map, "lookup")));
    more.extend(["inner_0", "inner_1"].map(|map| ("nested_any", map, "lookup")));
    let expected = truth(&more);
    for row in rows.iter().filter(|row| row.get("resolution") != "unknown") {
        assert!(expected.contains(&describe(row)), "{row:?}");
        let id = (row.get("resolution") != "candidates").then(|| workload.map_id(row.text("map")));
        assert_eq!(row.get("map_id").as_i64(), id, "{row:?}");
    }
    let decided = rows.filter(|row| !["either", "nested_any"].contains(&row.text("program")));
    let in_helpers = |rows: &Rows| rows.sum("samples") - rows.sum("skid_samples");
    let (named, all) =
        (in_helpers(&decided.filter(|row| !row.get("map_id").is_null())), in_helpers(&decided));
    // In a guest, map work whose stack shows no program at all is ours too.
    let ownerless = "select coalesce(sum(samples), 0) as n from map_costs
        where prog_id is null and pid is null";
    let ours = run.kernel != Kernel::Host;
    let all = all + if ours { run.sql("a.brr", ownerless)?.one().int("n") } else { 0 };
    assert!(all >= 200 && named * 100 >= all * 95, "{named} of {all} in {rows:?}");

    let line = rows.with("program", "one_line");
    assert_eq!(line.find("map", "line_a").get("line"), line.find("map", "line_b").get("line"));
    let inner = rows.with("program", "nested_fixed").find("map", "inner_1");
    assert_eq!(inner.int("outer_map_id"), workload.map_id("outer_array"));
    assert_eq!(inner.text("map_type"), "hash");
    Ok(())
}

fn split_by_callers(run: &Run) -> Result<()> {
    let rows = report(run, "maps")?.with("program", "passed");
    let often = share(&rows, "map", "passed_often");
    // Five standard errors of so many samples, and a little for a busy machine.
    let margin = 0.05 + 5.0 * (0.75 * 0.25 / rows.sum("samples") as f64).sqrt();
    assert!((often - 0.75).abs() < margin && often < 1.0, "{rows:?}");
    Ok(())
}

/// The kernel's line table says where instructions are, so this also checks the matching against it.
fn without_lines(run: &Run) -> Result<()> {
    with_lines(run, "a.brr", "bare.brr", Vec::clear)?;
    let programs = programs_of(&run.workload("w")?);
    for name in ["maps", "annotate"] {
        let bare = run.report(&[name, "bare.brr", &programs])?;
        assert!(bare.iter().all(|row| row.get("line").is_null()));
        let facts = |rows: &Rows| {
            let columns =
                ["prog_id", "function", "offset", "instruction", "operation", "map", "samples"];
            with_maps(rows)
                .iter()
                .map(|row| format!("{:?}", columns.map(|c| row.get(c))))
                .collect::<BTreeSet<_>>()
        };
        let (with, without) = (facts(&report(run, name)?), facts(&bare));
        assert!(with == without, "{name}: {:#?}", &with ^ &without);
    }
    Ok(())
}

fn annotate_is_whole(run: &Run) -> Result<()> {
    let (rows, top) = (report(run, "annotate")?, report(run, "top")?);
    for program in top.iter().filter(|row| !row.get("prog_id").is_null()) {
        let listed = rows.with("prog_id", program.int("prog_id"));
        for column in ["samples", "self_samples"] {
            assert_eq!(listed.sum(column), program.int(column), "{program:?}");
        }
    }
    let call = if run.kernel == Kernel::Arm64 { "bl" } else { "call" };
    let update = rows.with("program", "spilled").with("operation", "update");
    let native = update[0].text("native");
    assert!(native.starts_with(call) && native.ends_with("<htab_map_update_elem>"), "{update:?}");
    assert!(update[0].text("source").starts_with("bpf_map_update_elem(slot"), "{update:?}");
    assert!(
        rows.iter().any(|row| row
            .get("bpf")
            .as_str()
            .is_some_and(|bpf| bpf.ends_with(" = map[spilled_b]")))
    );

    let id = run.workload("w")?.prog_id("in_global").to_string();
    let listing = run.analyze(&["annotate", "a.brr", "--prog", &id])?.success()?;
    for part in
        ["__sync_fetch_and_add(&global_count, 1)", "lock *(u64 *)(r", "; atomic .data.count"]
    {
        assert!(listing.contains(part), "no `{part}` in\n{listing}");
    }
    Ok(())
}

fn other_reports(run: &Run) -> Result<()> {
    let workload = run.workload("w")?;
    let id = workload.prog_id("spilled").to_string();
    let updates = run.report(&["maps", "a.brr", "--prog", &id])?.find("operation", "update");
    let line = run.report(&["lines", "a.brr", "--prog", &id])?.find("line", updates.int("line"));
    assert_eq!(line.text("map"), "spilled_b");
    let query = format!(
        "select count(*) as n from sample_details where map_id = {}",
        workload.map_id("spilled_b")
    );
    assert_eq!(run.sql("a.brr", &query)?.one().int("n"), updates.int("samples"));
    let summary = run.report(&["summary", "a.brr", "--prog", &id])?;
    assert_eq!(
        summary.with("report", "maps").find("map", "spilled_b").get("samples"),
        updates.get("samples")
    );

    let total = report(run, "maps")?.sum("samples");
    for by in ["class", "operation", "map"] {
        let rows = run.report(&["maps", "a.brr", &programs_of(&workload), "--by", by])?;
        assert_eq!(rows.sum("samples"), total, "--by {by}");
    }
    Ok(())
}
