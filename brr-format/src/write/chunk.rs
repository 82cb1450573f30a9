//! One column of a member, in memory until the member is whole.
//!
//! The parquet crate would give each column a zstd context of its own, which takes more memory than
//! its pages do and, for a small member, more time. So the crate leaves its pages uncompressed, and
//! they are compressed here, where each thread sets zstd up once.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::basic::{Compression, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::{ColumnCloseResult, ColumnWriterImpl};
use parquet::data_type::{BoolType, ByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use super::cells::{Cells, Values};

const LEVEL: i32 = 1;

pub(super) struct Chunk {
    writer: Typed,
    pages: Pages,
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
        let pages = Pages::default();
        let sink = Box::new(pages.clone());
        let writer = match column.physical_type() {
            Type::INT64 => Typed::Integers(ColumnWriterImpl::new(column, properties, sink)),
            Type::BOOLEAN => Typed::Booleans(ColumnWriterImpl::new(column, properties, sink)),
            _ => Typed::Bytes(ColumnWriterImpl::new(column, properties, sink)),
        };
        Self { writer, pages }
    }

    pub fn write(&mut self, cells: &Cells) -> Result<()> {
        let levels = cells.levels.as_deref();
        match (&mut self.writer, &cells.values) {
            (Typed::Integers(to), Values::Integers(values)) => to.write_batch(values, levels, None),
            (Typed::Booleans(to), Values::Booleans(values)) => to.write_batch(values, levels, None),
            (Typed::Bytes(to), Values::Bytes(values)) => to.write_batch(values, levels, None),
            _ => Err(ParquetError::General("a column has the wrong type".into())),
        }
        .map(drop)
    }

    /// Its pages, and what the footer says of them.
    pub fn close(self) -> Result<(Bytes, ColumnCloseResult)> {
        let mut closed = match self.writer {
            Typed::Integers(writer) => writer.close(),
            Typed::Booleans(writer) => writer.close(),
            Typed::Bytes(writer) => writer.close(),
        }?;
        let zstd = Compression::ZSTD(ZstdLevel::try_new(LEVEL)?);
        closed.metadata = closed.metadata.into_builder().set_compression(zstd).build()?;
        Ok((std::mem::take(&mut *self.pages.bytes()).into(), closed))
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
