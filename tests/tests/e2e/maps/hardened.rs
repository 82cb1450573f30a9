//! The same programs, loaded without `bpf_jit_harden` and with it.

use anyhow::Result;
use brr_tests::{Kernel, Row, Rows, Run, Scenario};
use libtest_mimic::Trial;

use super::{programs_of, share, with_lines};

const SCRIPT: &str = r#"
examples='maps/flow maps/kinds maps/rewritten maps/vendor'
load plain hold $examples
echo 2 >/proc/sys/net/core/bpf_jit_harden
load blinded hold $examples
record a -F 997 --stats off
brr-workload run checks/hot_subprogram -d 300ms >hot.out
load late run maps/flow --only passed --only spilled -d 500ms
go late
stop a
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("maps::hardened", Kernel::GUESTS, SCRIPT)
        .steady()
        .check("calls_and_accesses_keep_their_lines_and_maps", same_code)
        .check("samples_have_their_lines_and_maps", samples)
        .check("lines_are_found_where_the_kernel_puts_them", offsets)
        .trials()
}

fn listing(run: &Run, file: &str, job: &str) -> Result<Rows> {
    run.report(&["annotate", file, &programs_of(&run.workload(job)?)])
}

fn same_code(run: &Run) -> Result<()> {
    let facts = |job| {
        let rows = listing(run, "a.brr", job)?;
        let calls = |row: &Row| row.get("native").as_str().is_some_and(|it| it.contains('<'));
        let rows = rows.filter(|row| calls(row) || !row.get("map").is_null());
        let columns = ["program", "function", "line", "operation", "map"];
        let fact = |row: &Row| columns.map(|column| row.get(column).to_string()).join(" ");
        anyhow::Ok(rows.iter().map(fact).collect::<std::collections::BTreeSet<_>>())
    };
    let (plain, blinded) = (facts("plain")?, facts("blinded")?);
    assert!(plain.len() > 80, "{plain:#?}");
    assert!(plain == blinded, "missing {:#?}, wrong {:#?}", &plain - &blinded, &blinded - &plain);

    let bytes = |job| {
        let id = run.workload(job)?.prog_id("passed");
        let query = format!("select native_bytes as n from programs where prog_id = {id}");
        anyhow::Ok(run.sql("a.brr", &query)?.one().int("n"))
    };
    assert!(bytes("blinded")? > bytes("plain")?, "nothing was blinded, so this proves nothing");
    Ok(())
}

fn samples(run: &Run) -> Result<()> {
    let lines = run.report(&["lines", "a.brr", &programs_of(&run.workload("hot")?)])?;
    let hot = lines[0].text("source");
    assert!(hot.contains("BURN") && share(&lines, "source", hot) > 0.9, "{lines:?}");
    let maps = run.report(&["maps", "a.brr", &programs_of(&run.workload("late")?)])?;
    assert!(share(&maps, "resolution", "one") > 0.9, "{maps:?}");
    assert!(maps.with("map", "spilled_b").sum("samples") > 0, "{maps:?}");
    Ok(())
}

/// The kernel's offsets are right for a program of one function. So there they can check the way
/// in which they are found for the others.
fn offsets(run: &Run) -> Result<()> {
    with_lines(run, "a.brr", "bare.brr", |lines| {
        lines.iter_mut().for_each(|l| l.byte_offset = None)
    })?;
    let [given, found] = ["a.brr", "bare.brr"].map(|file| listing(run, file, "blinded").unwrap());
    let [given, found] = [given, found].map(|rows| rows.filter(|row| !row.get("native").is_null()));
    assert!(given.len() > 1000 && given.len() == found.len());
    let wrong: Vec<_> =
        given.iter().zip(found.iter()).filter(|(a, b)| a.get("line") != b.get("line")).collect();
    assert!(wrong.is_empty(), "{} of {}: {wrong:#?}", wrong.len(), given.len());
    Ok(())
}
