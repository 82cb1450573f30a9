//! A reader for a recording that the reading program has only just made.
//!
//! It checks nothing, and so needs a small part of the code that [`Recording`](super::Recording)
//! does. That code would be a quarter of the recorder, whose self-test reads with this.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{self, BoolType, ByteArrayType, Int64Type};
use parquet::errors::Result;

use super::decode::Groups;
use super::limits::Budget;
use super::zip::{self, Entry};
use super::{flush, pages};
use crate::{Error, Manifest, Row, Table, manifest};

pub struct OwnRecording {
    manifest: Manifest,
    entries: Vec<Entry>,
}

impl OwnRecording {
    /// `bytes` are what a [`Writer`](crate::Writer) of this version wrote and finished.
    pub fn new(bytes: Vec<u8>) -> Result<Self, Error> {
        let entries = zip::scan(&bytes.into(), &Budget::unlimited())?.entries;
        let manifest = entries.iter().find(|entry| entry.name == manifest::MEMBER);
        let manifest = manifest.map_or(Err("is missing".into()), flush::json);
        let manifest = manifest.map_err(|fault| Error::Damaged(format!("the manifest {fault}")))?;
        Ok(Self { manifest, entries })
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// All rows of a table.
    pub fn rows<R: Row>(&self) -> Result<Vec<R>, Error> {
        let (folder, mut rows) = (format!("{}/", R::TABLE.name), Vec::new());
        for Entry { name, data, .. } in self.entries.iter().filter(|e| e.name.starts_with(&folder))
        {
            let damaged = |error| Error::Damaged(format!("{name}: {error}"));
            rows.extend(R::from_batch(&batch(R::TABLE, data).map_err(damaged)?)?);
        }
        Ok(rows)
    }
}

fn batch(table: &Table, data: &Bytes) -> Result<RecordBatch> {
    let metadata = pages::footer(data)?;
    let all = Groups { data, metadata: &metadata, groups: metadata.row_groups().iter().collect() };
    let array = |(at, column): (usize, &crate::Column)| -> Result<ArrayRef> {
        Ok(match column.data_type {
            DataType::Int64 => Arc::new(Int64Array::from(cells::<Int64Type>(&all, at)?)),
            DataType::Boolean => Arc::new(BooleanArray::from(cells::<BoolType>(&all, at)?)),
            DataType::Utf8 => {
                let bytes = BinaryArray::from_iter(cells::<ByteArrayType>(&all, at)?);
                Arc::new(StringArray::try_from_binary(bytes)?)
            }
            _ => Arc::new(BinaryArray::from_iter(cells::<ByteArrayType>(&all, at)?)),
        })
    };
    let arrays = table.columns.iter().enumerate().map(array).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(table.schema(), arrays)?)
}

fn cells<T: data_type::DataType>(all: &Groups, at: usize) -> Result<Vec<Option<T::T>>> {
    let column = all.metadata.file_metadata().schema_descr().column(at);
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    for (pages, group) in all.pages(at)?.into_iter().zip(&all.groups) {
        let mut reader = ColumnReaderImpl::<T>::new(column.clone(), Box::new(pages));
        reader.read_records(group.num_rows() as usize, Some(&mut levels), None, &mut values)?;
    }
    let mut values = values.into_iter();
    Ok(match column.max_def_level() {
        0 => values.map(Some).collect(),
        _ => levels.iter().map(|&level| if level == 0 { None } else { values.next() }).collect(),
    })
}
