//! The rows of a shared copy: each column as its declaration allows.

use std::sync::Arc;

use anyhow::{Context, Result};
use brr_format::tables::{Code, Frame, Function};
use brr_format::{Column, Recording, Row, Sharing, Table, addresses};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use rustc_hash::FxHashSet;

use super::names::Names;

/// No function is this long, so a larger offset counts from somewhere else, such as from 0.
const LONGEST_FUNCTION: i64 = 1 << 24;

pub struct Redactor<'a> {
    names: &'a Names,
    arch: &'a str,
    with_source: bool,
    /// The functions that have no start, so that an offset in them could be an address.
    unplaced: FxHashSet<i64>,
}

impl<'a> Redactor<'a> {
    pub fn new(recording: &'a Recording, names: &'a Names, with_source: bool) -> Result<Self> {
        let mut functions = recording.rows::<Function>()?;
        functions.retain(|function| !matches!(&*function.kind, "bpf" | "kernel" | "trampoline"));
        let unplaced = functions.iter().map(|function| function.function_id).collect();
        Ok(Self { names, arch: &recording.manifest().host.arch, with_source, unplaced })
    }

    pub fn batch(&self, table: &Table, mut batch: RecordBatch) -> Result<RecordBatch> {
        let scrubbed = table.name == Code::TABLE.name && self.with_source;
        if scrubbed {
            batch = edited(&batch, |code| addresses::scrub(self.arch, code))?;
        } else if table.name == Frame::TABLE.name {
            batch = edited(&batch, |frame: &mut Frame| {
                let plausible = (0..LONGEST_FUNCTION).contains(&frame.byte_offset);
                if !plausible || self.unplaced.contains(&frame.function_id) {
                    frame.byte_offset = 0;
                }
            })?;
        }
        let columns = table.columns.iter().zip(batch.columns());
        let columns = columns.map(|(column, array)| self.column(column, array, scrubbed));
        RecordBatch::try_new(batch.schema(), columns.collect())
            .with_context(|| format!("table {} cannot be shared as it is declared", table.name))
    }

    fn column(&self, column: &Column, array: &ArrayRef, scrubbed: bool) -> ArrayRef {
        let removed = || new_null_array(array.data_type(), array.len());
        let text = |replace: &dyn Fn(&str) -> String| {
            let texts = array.as_string_opt::<i32>()?.iter().map(|text| text.map(replace));
            Some(Arc::new(texts.collect::<StringArray>()) as ArrayRef)
        };
        match column.sharing {
            Sharing::Keep => text(&without_addresses).unwrap_or_else(|| array.clone()),
            Sharing::SourceText if self.with_source => array.clone(),
            Sharing::Code if scrubbed => array.clone(),
            Sharing::Remove | Sharing::SourceText | Sharing::Code => removed(),
            Sharing::Pseudonym(identity) => {
                text(&|name| self.names.pseudonym(identity.into(), name).into())
                    .unwrap_or_else(removed)
            }
            Sharing::SourcePath => {
                let left = |path: &str| self.names.sources.get(path).cloned().unwrap_or_default();
                text(&left).unwrap_or_else(removed)
            }
        }
    }
}

fn edited<R: Row>(batch: &RecordBatch, edit: impl Fn(&mut R)) -> Result<RecordBatch> {
    let mut rows = R::from_batch(batch)?;
    rows.iter_mut().for_each(edit);
    Ok(R::to_batch(&rows))
}

/// What has no symbol is named by its address, as a kprobe placed by number is.
pub fn without_addresses(text: &str) -> String {
    const DIGITS: usize = 16;
    let mut parts = text.split("0x");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let digits = part.get(..DIGITS).and_then(|digits| u64::from_str_radix(digits, 16).ok());
        match digits.is_some_and(addresses::is_kernel_address) {
            true => kept.extend(["[address]", &part[DIGITS..]]),
            false => kept.extend(["0x", part]),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kernel_addresses_leave_a_name() {
        assert_eq!(without_addresses("at 0xFFFFffff81000a00+0x10"), "at [address]+0x10");
        assert_eq!(without_addresses("0x00007fff81000a00 0xffé"), "0x00007fff81000a00 0xffé");
    }

    #[test]
    fn every_column_can_take_its_sharing() {
        for table in brr_format::tables::all() {
            for column in table.columns {
                let fits = match column.sharing {
                    Sharing::Keep => !column.data_type.is_binary(),
                    Sharing::Remove | Sharing::SourceText | Sharing::Code => column.nullable,
                    Sharing::Pseudonym(_) | Sharing::SourcePath => column.data_type.is_string(),
                };
                assert!(fits, "{}.{}", table.name, column.name);
            }
        }
    }
}
