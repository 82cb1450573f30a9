//! One Parquet file of a table, and its rows.

use std::ops::RangeInclusive;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch, new_null_array};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::printable;
use crate::{Error, Table};

pub(super) const INTERVAL_ID: &str = "interval_id";
pub(super) const BATCH_ROWS: usize = 8192;

/// One Parquet file of a table.
#[derive(Clone, Debug)]
pub struct Member {
    /// `<table>/<digits>.parquet`, and unique within the recording.
    pub name: String,
    pub data: Bytes,
    pub(super) table: &'static Table,
    /// The intervals that its rows name.
    pub(super) intervals: Option<RangeInclusive<i64>>,
}

impl Member {
    /// Its rows, with exactly the table's columns.
    pub fn batches(&self) -> Result<Vec<RecordBatch>, Error> {
        self.stream()?.collect()
    }

    /// The same, a batch at a time.
    pub(super) fn stream(&self) -> Result<impl Iterator<Item = Result<RecordBatch, Error>>, Error> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let builder =
            ParquetRecordBatchReaderBuilder::try_new_with_options(self.data.clone(), options)
                .map_err(|error| self.damaged(error))?;
        let names = self.table.columns.iter().map(|column| column.name);
        let known = ProjectionMask::columns(builder.parquet_schema(), names);
        let reader = builder.with_projection(known).with_batch_size(BATCH_ROWS).build();
        let schema = self.table.schema();
        Ok(reader.map_err(|error| self.damaged(error))?.map(move |batch| {
            let batch = batch.map_err(|error| self.damaged(error))?;
            let columns = schema.fields().iter().map(|field| {
                let absent = || new_null_array(field.data_type(), batch.num_rows());
                batch.column_by_name(field.name()).cloned().unwrap_or_else(absent)
            });
            RecordBatch::try_new(schema.clone(), columns.collect()).map_err(|e| self.damaged(e))
        }))
    }

    fn damaged(&self, error: impl ToString) -> Error {
        Error::Damaged(format!("{}: {}", self.name, printable(error)))
    }
}

/// Whether a table's rows belong to intervals. Only the rows of their own flush depend on those,
/// whereas any later flush may need the rows of the other tables, the definitions.
pub(super) fn is_measurement(table: &Table) -> bool {
    table.columns.iter().any(|column| column.name == INTERVAL_ID)
}

pub(super) fn integers<'a>(batch: &'a RecordBatch, column: &str) -> Option<&'a Int64Array> {
    batch.column_by_name(column)?.as_primitive_opt::<Int64Type>()
}
