//! The map behind each sample, and `annotate`.

mod attribution;
mod source;
mod tools;
mod trouble;

use brr_tests::{Rows, Workload};
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    [attribution::trials(), tools::trials(), trouble::trials()].into_iter().flatten().collect()
}

/// `--prog` for all that a workload loaded: others may be recording the same programs.
fn programs_of(workload: &Workload) -> String {
    let loads = workload.loads();
    let programs = loads.iter().filter_map(|load| load.get("programs").as_object());
    let ids: Vec<_> = programs.flat_map(|ids| ids.values().map(ToString::to_string)).collect();
    format!("--prog={}", ids.join(","))
}

/// The share of the rows' samples that have this value in this column.
#[track_caller]
fn share(rows: &Rows, column: &str, value: &str) -> f64 {
    assert!(rows.sum("samples") >= 30, "too few samples to judge by: {rows:?}");
    rows.with(column, value).sum("samples") as f64 / rows.sum("samples") as f64
}
