//! The map behind each sample, and `annotate`.

mod attribution;
mod hardened;
mod rewrites;
mod source;
mod tools;
mod trouble;

use anyhow::Result;
use brr_format::tables::{self, Line};
use brr_format::{Recording, Writer};
use brr_tests::{Folder, Rows, Workload};
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    [
        attribution::trials(),
        hardened::trials(),
        rewrites::trials(),
        tools::trials(),
        trouble::trials(),
    ]
    .into_iter()
    .flatten()
    .collect()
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

/// Writes a recording again as `to`, with its lines changed.
fn with_lines(folder: &Folder, from: &str, to: &str, edit: impl Fn(&mut Vec<Line>)) -> Result<()> {
    let mut recording = Recording::open(&folder.path(from))?;
    let mut lines = recording.rows()?;
    edit(&mut lines);
    recording.set(&lines)?;
    let mut writer = Writer::new(std::fs::File::create(folder.path(to))?, recording.manifest())?;
    for table in tables::all() {
        writer.write_batches(table, recording.batches(table).collect::<Result<Vec<_>, _>>()?)?;
    }
    writer.finish(recording.end_ns(), recording.stop_reason())?;
    Ok(())
}
