//! One member's Parquet, in encodings that DuckDB, pyarrow and Spark all read.
//!
//! Rows go straight to the parquet crate's column writers. Its Arrow writer would bring the code for
//! every Arrow type into the recorder.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use parquet::basic::{Encoding, LogicalType, Repetition, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::cells::Cells;
use super::chunk::{BATCH_ROWS, Chunk};
use crate::{Column, Pending, Row, Table};

/// A page's values wait in memory at full width, in every column.
const PAGE_ROWS: usize = 8192;

/// Readers share a member out among their threads, and skip parts of it, by row groups.
const GROUP_ROWS: usize = 1 << 20;

/// For fewer rows, a dictionary costs more time and space than it saves.
const DICTIONARY_ROWS: usize = 64;

/// A member that is being filled.
pub(super) struct Encoder {
    pub rows: usize,
    file: SerializedFileWriter<Vec<u8>>,
    /// The columns of the row group that is being filled, if one is.
    group: Vec<Chunk>,
    group_rows: usize,
}

/// The member for batches that have the table's schema.
pub(crate) fn parquet(
    table: &Table,
    batches: impl IntoIterator<Item = RecordBatch>,
) -> Result<Vec<u8>> {
    let mut batches = batches.into_iter().fuse();
    let (first, second) = (batches.next(), batches.next());
    let is_small = second.is_none() && first.iter().all(|rows| rows.num_rows() < DICTIONARY_ROWS);
    let mut encoder = Encoder::new(table, !is_small)?;
    for batch in first.into_iter().chain(second).chain(batches) {
        let cells = table.columns.iter().map(|column| {
            let array = batch.column_by_name(column.name);
            let cells = array.and_then(|array| Cells::of_array(array, column.nullable));
            cells.ok_or_else(|| ParquetError::General(format!("`{}` does not fit", column.name)))
        });
        encoder.write(batch.num_rows(), cells)?;
    }
    encoder.finish()
}

/// The member for these rows. A column is done before the next begins, so that only one of the
/// crate's writers takes memory.
pub(super) fn parquet_of_rows<P: Pending>(rows: &[P]) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(P::Row::TABLE, rows.len() >= DICTIONARY_ROWS)?;
    for group in rows.chunks(GROUP_ROWS) {
        let mut chunks = encoder.new_chunks().into_iter().enumerate().map(|(column, mut chunk)| {
            let cells = |rows| Row::for_parquet(&P::rows(rows), column);
            let mut batches = group.chunks(BATCH_ROWS).map(cells);
            batches.try_for_each(|cells| chunk.write(&cells)).map(|()| chunk)
        });
        encoder.add_group(&mut chunks)?;
    }
    encoder.finish()
}

impl Encoder {
    pub fn new(table: &Table, with_dictionaries: bool) -> Result<Self> {
        let fields = table.columns.iter().map(field).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = Arc::new(properties(table, with_dictionaries));
        let file = SerializedFileWriter::new(Vec::new(), schema.into(), properties)?;
        Ok(Self { rows: 0, file, group: Vec::new(), group_rows: 0 })
    }

    pub fn write_rows<P: Pending>(&mut self, rows: &[P]) -> Result<()> {
        rows.chunks(BATCH_ROWS).map(P::rows).try_for_each(|rows| {
            let columns = 0..P::Row::TABLE.columns.len();
            self.write(rows.len(), columns.map(|column| Ok(Row::for_parquet(&rows, column))))
        })
    }

    /// `columns` has so many rows of each of the table's.
    fn write(&mut self, rows: usize, columns: impl Iterator<Item = Result<Cells>>) -> Result<()> {
        if self.group.is_empty() {
            self.group = self.new_chunks();
        }
        self.group.iter_mut().zip(columns).try_for_each(|(chunk, cells)| chunk.write(&cells?))?;
        self.rows += rows;
        self.group_rows += rows;
        if self.group_rows >= GROUP_ROWS { self.close_group() } else { Ok(()) }
    }

    fn new_chunks(&self) -> Vec<Chunk> {
        let columns = self.file.schema_descr().columns().iter();
        columns.map(|column| Chunk::new(column.clone(), self.file.properties().clone())).collect()
    }

    fn close_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.group_rows) == 0 {
            return Ok(());
        }
        let chunks = std::mem::take(&mut self.group);
        // Growing by steps would leave holes in the heap. The last pages and the footer are to come.
        let done: usize = chunks.iter().map(Chunk::bytes).sum();
        self.file.inner_mut().reserve(done + done / 4);
        self.add_group(&mut chunks.into_iter().map(Ok))
    }

    fn add_group(&mut self, chunks: &mut dyn Iterator<Item = Result<Chunk>>) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for chunk in chunks {
            let (pages, closed) = chunk?.close()?;
            group.append_column(&pages, closed)?;
        }
        group.close().map(drop)
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        self.close_group()?;
        self.file.into_inner()
    }
}

fn field(column: &Column) -> Result<TypePtr> {
    let (physical, logical) = match column.data_type {
        DataType::Int64 => (Physical::INT64, None),
        DataType::Boolean => (Physical::BOOLEAN, None),
        DataType::Utf8 => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        _ => (Physical::BYTE_ARRAY, None),
    };
    let repetition = if column.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let field = Type::primitive_type_builder(column.name, physical);
    Ok(field.with_logical_type(logical).with_repetition(repetition).build()?.into())
}

/// Most members are small, so their footers are kept lean: no page index, and statistics only where
/// a query for a time range can prune by them.
fn properties(table: &Table, with_dictionaries: bool) -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_created_by("brr".into())
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_enabled(with_dictionaries)
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None);
    for column in table.columns {
        if column.rising {
            properties = properties
                .set_column_dictionary_enabled(column.name.into(), false)
                .set_column_encoding(column.name.into(), Encoding::DELTA_BINARY_PACKED);
        }
        if column.name == "interval_id" {
            properties = properties
                .set_column_statistics_enabled(column.name.into(), EnabledStatistics::Chunk);
        }
    }
    properties.build()
}
