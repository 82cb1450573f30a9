//! A stored table: its Parquet members, decoded a batch at a time and only in the columns read.

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::filter::filter_record_batch;
use brr_format::{Member, Recording, RunBatch, Table};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::statistics::Statistics;

use crate::parallel;

const INTERVAL: &str = "interval_id";
const BATCH_ROWS: usize = 4096;
/// Fewer small ones are not worth a thread.
const MEMBERS_PER_THREAD: usize = 128;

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

    /// The table as one part or, if it has many members, as one for each core. They are in order.
    pub fn in_parts(&self) -> Vec<Self> {
        let each = self.members.len().div_ceil(parallel::cores()).max(MEMBERS_PER_THREAD);
        let part = |members: &[Member]| Self { members: members.into(), ..self.clone() };
        self.members.chunks(each).map(part).collect()
    }

    pub fn batches(&self, slice: Slice) -> Batches {
        let table = self.clone();
        Box::new((0..self.members.len()).flat_map(move |number| {
            table.read(number, slice).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
        }))
    }

    fn read(&self, number: usize, slice: Slice) -> Result<Batches> {
        let mut fields = self.schema.fields().to_vec();
        if self.window.is_some() && self.schema.index_of(INTERVAL).is_err() {
            fields.push(Arc::new(Field::new(INTERVAL, DataType::Int64, true)));
        }
        let (columns, table) = (Arc::new(Schema::new(fields)), self.clone());
        let batches =
            self.members[number].read(columns, BATCH_ROWS, &self.wanted(number, slice))?;
        Ok(Box::new(batches.map(move |batch| table.cut(batch?))))
    }

    /// Visits the batches of a slice as [`Member::in_runs`] gives them. They are not cut to the window.
    pub fn visit_in_runs(
        &self,
        in_rows: &[&str],
        in_runs: &[&'static str],
        slice: Slice,
        mut visit: impl FnMut(&RunBatch),
    ) -> Result<()> {
        for (number, member) in self.members.iter().enumerate() {
            for batch in
                member.in_runs(in_rows, in_runs, BATCH_ROWS, &self.wanted(number, slice))?
            {
                visit(&batch?);
            }
        }
        Ok(())
    }

    /// A slice has every `of`-th row group, counted from another one in each member.
    fn wanted(&self, number: usize, slice: Slice) -> impl Fn(usize, &RowGroupMetaData) -> bool {
        move |index, group| {
            (number + index) % slice.of == slice.index && self.may_hold_window(group)
        }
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

    /// Cuts a batch to the window, and drops a column that was read only for that.
    fn cut(&self, batch: RecordBatch) -> Result<RecordBatch> {
        let Some((window, ids)) = self.window.as_ref().zip(batch.column_by_name(INTERVAL)) else {
            return Ok(batch);
        };
        let inside =
            BooleanArray::from_unary(ids.as_primitive::<Int64Type>(), |id| window.contains(&id));
        let wanted = batch.project(&Vec::from_iter(0..self.schema.fields().len()))?;
        Ok(filter_record_batch(&wanted, &inside)?)
    }
}

#[cfg(test)]
mod tests {
    use brr_format::tables::Interval;
    use brr_format::{FORMAT_VERSION, Manifest, Recording, Rows, Writer};

    use super::MEMBERS_PER_THREAD;
    use crate::model::{Model, Selection};

    #[test]
    fn a_table_of_many_members_comes_whole_and_in_order() {
        let manifest = Manifest { format_version: FORMAT_VERSION, ..Manifest::default() };
        let mut writer = Writer::new(Vec::new(), &manifest).unwrap();
        let ids = 0..2 * MEMBERS_PER_THREAD as i64 + 1;
        for id in ids.clone() {
            let mut rows = Rows::default();
            rows.push(Interval { interval_id: id, start_ns: id, end_ns: id + 1, stats_ns: 0 });
            writer.write(rows).unwrap();
        }
        let recording = Recording::from_bytes(writer.finish(ids.end, None).unwrap().into());
        let model = Model::new(recording.unwrap(), &Selection::default()).unwrap();
        assert!(model.rows::<Interval>().unwrap().iter().map(|row| row.interval_id).eq(ids));
    }
}
