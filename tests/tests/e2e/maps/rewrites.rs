//! Code that the verifier and the JIT rewrite, and lines that the kernel misplaces.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::Code;
use brr_tests::{Folder, Kernel, Run, Scenario, repository, trial};
use libtest_mimic::Trial;

use super::{programs_of, with_lines};

/// The code is enough, so nothing has to run.
fn script(example: &str) -> String {
    format!("load w hold maps/{example}\nbrr-record -o a.brr -d 100ms --stats off\nstop w")
}

pub fn trials() -> Vec<Trial> {
    let rewritten = Scenario::new("maps::rewrites", Kernel::ALL, script("rewritten")).check(
        "every_access_is_named",
        |run| {
            let truth = [
                "divided: lookup before",
                "divided: read before",
                "divided: lookup after",
                "divided: atomic after",
                "looped: lookup first",
                "looped: lookup second",
                "looped: atomic second",
                "looped: delete last",
            ];
            assert_eq!(accesses(run)?, truth.map(String::from).into());
            Ok(())
        },
    );
    // This kernel has no `bpf_loop`, but saves `rax` for a multiplication too.
    let old =
        Scenario::new("maps::rewrites", &[Kernel::Linux5_10], script("rewritten --only divided"))
            .check("arithmetic_hides_no_map", |run| {
                let truth = ["lookup before", "read before", "lookup after", "atomic after"];
                assert_eq!(accesses(run)?, truth.map(|access| format!("divided: {access}")).into());
                Ok(())
            });
    // An arena takes Linux 6.9, and hosts may forbid one.
    let arena = Scenario::new("maps::arena", &[Kernel::Linux6_12], script("arena")).check(
        "reads_and_writes_are_named",
        |run| {
            let truth = ["read heap", "write heap", "atomic heap", "lookup plain", "read plain"];
            assert_eq!(accesses(run)?, truth.map(|access| format!("in_arena: {access}")).into());
            let rows = run.report(&["annotate", "a.brr", &programs_of(&run.workload("w")?)])?;
            let read = rows.with("map", "heap").find("operation", "read");
            assert!(read.text("source").contains("= cells[1]"), "{read:?}");
            Ok(())
        },
    );
    let preambles = trial("maps::a_cfi_preamble_moves_no_line", preambles);
    [rewritten, old, arena].into_iter().flat_map(Scenario::trials).chain([preambles]).collect()
}

fn accesses(run: &Run) -> Result<BTreeSet<String>> {
    let rows = run.report(&["annotate", "a.brr", &programs_of(&run.workload("w")?)])?;
    let rows = rows.filter(|row| !row.get("map").is_null());
    let parts = rows.iter().map(|row| ["program", "operation", "map"].map(|c| row.text(c)));
    Ok(parts.map(|[program, operation, map]| format!("{program}: {operation} {map}")).collect())
}

/// No kernel at hand has the fault, so real recordings are edited to have it. The first recorder
/// dropped an offset past the function's end, and later ones keep it.
fn preambles() -> Result<()> {
    let folder = Folder::new()?;
    for (fixture, preambles) in [("x86-64", &[5, 16][..]), ("arm64", &[4])] {
        fs::copy(repository().join(format!("fixtures/{fixture}.brr")), folder.path("a.brr"))?;
        let code = Recording::open(&folder.path("a.brr"))?.rows::<Code>()?.into_iter();
        let ends: HashMap<_, _> = code
            .map(|code| (code.function_id, code.native.map_or(0, |it| it.len() as i64)))
            .collect();
        let answers =
            |name| ["lines", "maps"].map(|report| folder.report(&[report, name]).unwrap());
        let expected = answers("a.brr");
        assert!(expected.iter().all(|rows| rows.len() > 1));
        for (&preamble, drops) in preambles.iter().zip([false, true]) {
            with_lines(&folder, "a.brr", "cfi.brr", |lines| {
                for line in lines.iter_mut().filter(|line| line.byte_offset != Some(0)) {
                    let moved = line.byte_offset.map(|offset| offset + preamble);
                    line.byte_offset = moved.filter(|&at| !drops || at <= ends[&line.function_id]);
                }
            })?;
            assert_eq!(answers("cfi.brr"), expected, "{fixture}, {preamble} bytes");
        }
    }
    Ok(())
}
