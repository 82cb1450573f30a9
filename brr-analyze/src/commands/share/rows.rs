//! Changes to one table of the copy in the making.

use anyhow::Result;
use brr_format::{Error, Recording, Row, Table};
use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Int64Type;

/// Keeps the rows for which `keep`, which may change them, is true.
pub fn retain<R: Row>(recording: &mut Recording, keep: impl FnMut(&mut R) -> bool) -> Result<()> {
    let mut rows = recording.rows::<R>()?;
    rows.retain_mut(keep);
    Ok(recording.set(&rows)?)
}

pub fn edit<R: Row>(recording: &mut Recording, mut change: impl FnMut(&mut R)) -> Result<()> {
    retain(recording, |row| {
        change(row);
        true
    })
}

/// Keeps the rows whose id in `column` is null or wanted, if the table has that column.
pub fn retain_ids(
    recording: &mut Recording,
    table: &'static Table,
    column: &str,
    wanted: impl Fn(i64) -> bool,
) -> Result<()> {
    let Some(index) = table.columns.iter().position(|c| c.name == column) else { return Ok(()) };
    let before = recording.clone();
    let kept = before.batches(table).map(|batch| {
        let batch = batch?;
        let ids = batch.column(index).as_primitive::<Int64Type>().iter();
        let keep: BooleanArray = ids.map(|id| Some(id.is_none_or(&wanted))).collect();
        filter_record_batch(&batch, &keep).map_err(|error| Error::Damaged(error.to_string()))
    });
    Ok(recording.replace(table, kept)?)
}
