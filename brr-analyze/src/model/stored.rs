//! A stored table: its Parquet members, decoded a batch at a time and only in the columns read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow_schema::{FieldRef, SchemaRef};
use arrow_select::filter::filter_record_batch;
use brr_format::{Member, Recording, Table};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

const INTERVAL: &str = "interval_id";
const BATCH_ROWS: usize = 4096;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

#[derive(Clone, Debug)]
pub struct Stored {
    pub schema: SchemaRef,
    members: Arc<[Member]>,
    /// The intervals to keep, in a table that has the column.
    window: Option<RangeInclusive<i64>>,
}

/// One of `of` parts of a table that can be read side by side.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub index: usize,
    pub of: usize,
}

impl Slice {
    pub const WHOLE: Self = Self { index: 0, of: 1 };
}

impl Stored {
    pub fn new(table: &Table, recording: &Recording, window: Option<RangeInclusive<i64>>) -> Self {
        let schema = table.schema();
        let window = window.filter(|_| schema.column_with_name(INTERVAL).is_some());
        Self { schema, members: recording.members(table).into(), window }
    }

    /// The same table with only these columns, in this order.
    pub fn with_columns(&self, names: &[&str]) -> Result<Self> {
        let positions = names.iter().map(|name| self.schema.index_of(name));
        let schema = self.schema.project(&positions.collect::<Result<Vec<_>, _>>()?)?;
        Ok(Self { schema: Arc::new(schema), ..self.clone() })
    }

    pub fn batches(&self, slice: Slice) -> Batches {
        let table = self.clone();
        Box::new((0..self.members.len()).flat_map(move |number| {
            table.read(number, slice).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }))
    }

    /// A slice has every `of`-th row group, counted from another one in each member.
    fn read(&self, number: usize, slice: Slice) -> Result<Batches> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(self.members[number].data.clone())?;
        let wanted = |name: &str| {
            self.schema.column_with_name(name).is_some()
                || self.window.is_some() && name == INTERVAL
        };
        let fields = builder.schema().fields().iter().enumerate();
        let columns = fields.filter(|(_, field)| wanted(field.name())).map(|(index, _)| index);
        let columns = ProjectionMask::roots(builder.parquet_schema(), columns);
        let groups = builder.metadata().row_groups().iter().enumerate().filter(|(index, group)| {
            (number + index) % slice.of == slice.index && self.may_hold_window(group)
        });
        let groups = groups.map(|(index, _)| index).collect();
        let reader = builder.with_projection(columns).with_row_groups(groups);
        let table = self.clone();
        Ok(Box::new(
            reader.with_batch_size(BATCH_ROWS).build()?.map(move |batch| table.conform(batch?)),
        ))
    }

    fn may_hold_window(&self, group: &RowGroupMetaData) -> bool {
        let column = group.columns().iter().find(|column| column.column_descr().name() == INTERVAL);
        match (&self.window, column.and_then(|column| column.statistics())) {
            (Some(window), Some(Statistics::Int64(ids))) => {
                ids.min_opt().is_none_or(|min| min <= window.end())
                    && ids.max_opt().is_none_or(|max| max >= window.start())
            }
            _ => true,
        }
    }

    /// Cuts a batch to the window, and gives it the declared columns: null where a recording is
    /// older than the column.
    fn conform(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let ids =
            batch.column_by_name(INTERVAL).and_then(|ids| ids.as_primitive_opt::<Int64Type>());
        if let (Some(window), Some(ids)) = (&self.window, ids) {
            let inside = BooleanArray::from_unary(ids, |id| window.contains(&id));
            batch = filter_record_batch(&batch, &inside)?;
        }
        let column = |field: &FieldRef| match batch.column_by_name(field.name()) {
            Some(array) => array.clone(),
            None => new_null_array(field.data_type(), batch.num_rows()),
        };
        let columns = self.schema.fields().iter().map(column).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
