//! Events, counters, and the reports `counters`, `tlb` and `impact`.

mod arithmetic;
mod emulated;
mod host;
mod machine;
mod synthetic;

use anyhow::Result;
use brr_tests::{Folder, Kernel, Row, Rows, Scenario};
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    let mut trials = arithmetic::trials();
    trials.extend(emulated::trials());
    trials.extend(host::trials());
    trials.extend(machine::trials());
    trials.extend(synthetic::trials());
    trials
}

/// A scenario with `./subject` at hand, and `lend NAME PROGRAM` to give it a program to run.
fn scenario(name: &str, kernels: &[Kernel], script: &str) -> Scenario {
    let lend = r#"
        lend() {
            PROG_ID=$(sed -n "s/.*\"programs\":{[^}]*\"$2\":\([0-9]*\).*/\1/p" "$1.out")
            export PROG_ID
        }
    "#;
    Scenario::new(&format!("counters::{name}"), kernels, format!("{lend}{script}"))
        .file("subject.c", include_str!("subject.c"))
        .prepare(|run| {
            run.shell(&format!("{} -O1 -o subject subject.c", run.kernel.cc())).map(drop)
        })
}

/// What the `./subject` of that job printed.
fn subject(folder: &Folder, name: &str) -> Result<Row> {
    Ok(Rows::parse(&folder.text(&format!("{name}.out"))?)?.one())
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected} ± {tolerance}");
}

/// That the recorder exited with 2, said all of these, and left no file.
#[track_caller]
fn assert_refused(folder: &Folder, name: &str, phrases: &[&str]) -> Result<()> {
    let output = folder.captured(name)?;
    assert_eq!(output.status, 2, "{output:?}");
    for phrase in phrases {
        assert!(output.stderr.contains(phrase), "no `{phrase}` in {output:?}");
    }
    assert!(!folder.path(&format!("{name}.brr")).exists());
    Ok(())
}
