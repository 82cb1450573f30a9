//! One column of a member, in memory until the member is whole.
//!
//! The parquet crate would give each column a zstd context of its own, which takes more memory than
//! its pages do and, for a small member, more time. So the crate leaves its pages uncompressed, and
//! they are compressed here, where each thread sets zstd up once.
//!
//! The crate's writer also takes 140 kB for a column that has one value, and most columns of samples
//! seldom change. Those wait as runs, and never get a writer.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::basic::{Compression, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriterImpl};
use parquet::data_type::{BoolType, ByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterPropertiesPtr};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::cells::{Cells, Values};
use super::run_pages;
use super::runs::Runs;

const LEVEL: i32 = 1;

/// Rows are converted this many at a time, so that no table is in memory twice.
pub(super) const BATCH_ROWS: usize = 256;

pub(super) struct Chunk {
    column: ColumnDescPtr,
    properties: WriterPropertiesPtr,
    so_far: SoFar,
    pages: Pages,
}

/// What holds the cells that are not in a page yet.
enum SoFar {
    Runs(Runs),
    Writer(Box<Typed>),
}

/// The crate's own enum of writers would put the code for five more types into the recorder.
enum Typed {
    Integers(ColumnWriterImpl<'static, Int64Type>),
    Booleans(ColumnWriterImpl<'static, BoolType>),
    Bytes(ColumnWriterImpl<'static, ByteArrayType>),
}

#[derive(Clone, Default)]
struct Pages(Arc<Mutex<Vec<u8>>>);

impl Chunk {
    pub fn new(column: ColumnDescPtr, properties: WriterPropertiesPtr) -> Self {
        Self { column, properties, so_far: SoFar::Runs(Runs::default()), pages: Pages::default() }
    }

    pub fn write(&mut self, cells: &Cells) -> Result<()> {
        let runs = match &mut self.so_far {
            SoFar::Runs(runs) => runs,
            SoFar::Writer(writer) => return writer.write(cells),
        };
        if let Values::Integers(values) = &cells.values
            && runs.may_go_on()
            && self.properties.dictionary_enabled(self.column.path())
        {
            runs.add(values, cells.levels.as_deref());
            return Ok(());
        }
        let writer = Typed::of(std::mem::take(runs), &self.column, &self.properties, &self.pages)?;
        self.so_far = SoFar::Writer(writer.into());
        self.write(cells)
    }

    /// The size of the pages that are done.
    pub fn bytes(&self) -> usize {
        self.pages.bytes().len()
    }

    /// Its pages, and what the footer says of them.
    pub fn close(self) -> Result<(Bytes, ColumnCloseResult)> {
        let Self { column, properties, so_far, mut pages } = self;
        let mut closed = match so_far {
            SoFar::Runs(runs) if runs.are_long() => {
                let with_statistics =
                    properties.statistics_enabled(column.path()) != EnabledStatistics::None;
                run_pages::write(&runs, column, with_statistics, &mut pages)
            }
            SoFar::Runs(runs) => Typed::of(runs, &column, &properties, &pages)?.close(),
            SoFar::Writer(writer) => writer.close(),
        }?;
        let zstd = Compression::ZSTD(ZstdLevel::try_new(LEVEL)?);
        closed.metadata = closed.metadata.into_builder().set_compression(zstd).build()?;
        Ok((std::mem::take(&mut *pages.bytes()).into(), closed))
    }
}

impl Typed {
    /// A writer that has been given these runs.
    fn of(
        runs: Runs,
        column: &ColumnDescPtr,
        properties: &WriterPropertiesPtr,
        pages: &Pages,
    ) -> Result<Self> {
        let mut waiting = runs.into_batches(BATCH_ROWS, column.max_def_level() > 0);
        let (column, properties) = (column.clone(), properties.clone());
        let sink = Box::new(pages.clone());
        let mut writer = match column.physical_type() {
            Type::INT64 => Self::Integers(ColumnWriterImpl::new(column, properties, sink)),
            Type::BOOLEAN => Self::Booleans(ColumnWriterImpl::new(column, properties, sink)),
            _ => Self::Bytes(ColumnWriterImpl::new(column, properties, sink)),
        };
        waiting.try_for_each(|cells| writer.write(&cells))?;
        Ok(writer)
    }

    fn write(&mut self, cells: &Cells) -> Result<()> {
        let levels = cells.levels.as_deref();
        match (self, &cells.values) {
            (Self::Integers(to), Values::Integers(values)) => to.write_batch(values, levels, None),
            (Self::Booleans(to), Values::Booleans(values)) => to.write_batch(values, levels, None),
            (Self::Bytes(to), Values::Bytes(values)) => to.write_batch(values, levels, None),
            _ => Err(ParquetError::General("a column has the wrong type".into())),
        }
        .map(drop)
    }

    fn close(self) -> Result<ColumnCloseResult> {
        match self {
            Self::Integers(writer) => writer.close(),
            Self::Booleans(writer) => writer.close(),
            Self::Bytes(writer) => writer.close(),
        }
    }
}

impl Pages {
    fn bytes(&self) -> MutexGuard<'_, Vec<u8>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PageWriter for Pages {
    fn write_page(&mut self, plain: CompressedPage) -> Result<PageWriteSpec> {
        let mut page = plain.compressed_page().clone();
        match &mut page {
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => *buf = compress(buf)?,
            Page::DataPageV2 { .. } => return Err(ParquetError::NYI("pages of version 2".into())),
        }
        let mut bytes = self.bytes();
        let (offset, mut sink) = (bytes.len() as u64, TrackedWrite::new(&mut *bytes));
        let mut writer = SerializedPageWriter::new(&mut sink);
        let written = writer.write_page(CompressedPage::new(page, plain.uncompressed_size()))?;
        writer.close()?;
        Ok(PageWriteSpec { offset, ..written })
    }

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

fn compress(page: &[u8]) -> Result<Bytes> {
    thread_local! {
        static ZSTD: RefCell<Compressor<'static>> =
            Compressor::new(LEVEL).expect("zstd has this level").into();
    }
    Ok(ZSTD.with_borrow_mut(|zstd| zstd.compress(page))?.into())
}
