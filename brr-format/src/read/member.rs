//! One Parquet file of a table, and its rows.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::decode::Groups;
use super::runs::{self, RunBatch};
use super::{pages, printable};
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
    /// Where its rows stay once decoded, if they are to.
    pub(super) decoded: Option<Arc<OnceLock<Vec<RecordBatch>>>>,
}

impl Member {
    /// Its rows, with exactly the table's columns.
    pub fn batches(&self) -> Result<Vec<RecordBatch>, Error> {
        if let Some(batches) = self.decoded.as_ref().and_then(|decoded| decoded.get()) {
            return Ok(batches.clone());
        }
        let batches: Vec<_> = self.stream()?.collect::<Result<_, _>>()?;
        self.decoded.as_ref().inspect(|decoded| _ = decoded.set(batches.clone()));
        Ok(batches)
    }

    /// The same, a batch at a time.
    pub(super) fn stream(&self) -> Result<impl Iterator<Item = Result<RecordBatch, Error>>, Error> {
        self.read(self.table.schema(), BATCH_ROWS, &|_, _| true)
    }

    /// Decodes only some of the table's columns, in the row groups that `wanted` picks by their
    /// position and statistics. A column that is newer than the recording is null.
    pub fn read(
        &self,
        columns: SchemaRef,
        batch_rows: usize,
        wanted: &dyn Fn(usize, &RowGroupMetaData) -> bool,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Error>> + use<>, Error> {
        let metadata = pages::footer(&self.data).map_err(|error| self.damaged()(&error))?;
        self.decode(&self.groups(&metadata, wanted), columns, batch_rows)
    }

    /// The same for the columns `in_rows`. Those of `in_runs`, which are integers or booleans, come as
    /// runs.
    pub fn in_runs(
        &self,
        in_rows: &[&str],
        in_runs: &[&'static str],
        batch_rows: usize,
        wanted: &dyn Fn(usize, &RowGroupMetaData) -> bool,
    ) -> Result<impl Iterator<Item = Result<RunBatch, Error>> + use<>, Error> {
        let metadata = pages::footer(&self.data).map_err(|error| self.damaged()(&error))?;
        let groups = self.groups(&metadata, wanted);
        let stored = |name| runs::Stored::read(&groups, position(&metadata, name)?);
        let mut columns = Vec::from_iter(in_runs.iter().map(|&name| (name, stored(name))));
        let is_decoded = |name: &str| {
            in_rows.contains(&name) || columns.iter().any(|it| it.0 == name && it.1.is_none())
        };
        let schema = self.table.schema();
        let fields = schema.fields().iter().filter(|field| is_decoded(field.name())).cloned();
        let decoded = Arc::new(Schema::new(Vec::from_iter(fields)));
        Ok(self.decode(&groups, decoded, batch_rows)?.map(move |batch| {
            let batch = batch?;
            let runs = columns.iter_mut().map(|(name, stored)| match stored {
                Some(stored) => stored.take(batch.num_rows()),
                None => runs::of_array(&batch[*name]),
            });
            let runs = runs.collect();
            Ok(RunBatch { rows: batch, runs })
        }))
    }

    fn damaged(&self) -> impl Fn(&dyn Display) -> Error + use<> {
        let name = self.name.clone();
        move |error| Error::Damaged(format!("{name}: {}", printable(error)))
    }

    fn groups<'a>(
        &'a self,
        metadata: &'a ParquetMetaData,
        wanted: &dyn Fn(usize, &RowGroupMetaData) -> bool,
    ) -> Groups<'a> {
        let groups = metadata.row_groups().iter().enumerate().filter(|&(at, it)| wanted(at, it));
        Groups { data: &self.data, metadata, groups: groups.map(|(_, group)| group).collect() }
    }

    fn decode(
        &self,
        groups: &Groups,
        columns: SchemaRef,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch, Error>> + use<>, Error> {
        let damaged = self.damaged();
        let read = columns.fields().iter().filter_map(|it| position(groups.metadata, it.name()));
        let reader = (!groups.groups.is_empty()).then(|| groups.batches(read, None, batch_rows));
        let reader = reader.transpose().map_err(|error| damaged(&error))?;
        Ok(reader.into_iter().flatten().map(move |batch| {
            let batch = batch.map_err(|error| damaged(&error))?;
            let arrays = columns.fields().iter().map(|field| {
                let absent = || new_null_array(field.data_type(), batch.num_rows());
                batch.column_by_name(field.name()).cloned().unwrap_or_else(absent)
            });
            let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            RecordBatch::try_new_with_options(columns.clone(), arrays.collect(), &rows)
                .map_err(|error| damaged(&error))
        }))
    }
}

fn position(metadata: &ParquetMetaData, column: &str) -> Option<usize> {
    let mut leaves = metadata.file_metadata().schema_descr().columns().iter();
    leaves.position(|leaf| leaf.path().parts() == [column])
}

/// Whether a table's rows belong to intervals. Only the rows of their own flush depend on those,
/// whereas any later flush may need the rows of the other tables, the definitions.
pub(super) fn is_measurement(table: &Table) -> bool {
    table.columns.iter().any(|column| column.name == INTERVAL_ID)
}

pub(super) fn integers<'a>(batch: &'a RecordBatch, column: &str) -> Option<&'a Int64Array> {
    batch.column_by_name(column)?.as_primitive_opt::<Int64Type>()
}
