//! A column of long runs as two pages: a dictionary, and all rows in Parquet's run-length encoding.
//!
//! The parquet crate takes single values, so it would look each row up in its dictionary to find the
//! same runs again, and would cut them into many pages that each cost a reader more than their rows do.

use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::runs::Runs;

/// Writes the pages, and gives what the footer says of them.
pub(super) fn write(
    runs: &Runs,
    column: ColumnDescPtr,
    with_statistics: bool,
    to: &mut dyn PageWriter,
) -> Result<ColumnCloseResult> {
    let mut dictionary = Vec::from_iter(runs.iter().filter_map(|(cell, _)| cell));
    dictionary.sort_unstable();
    dictionary.dedup();
    let mut add = |page: Page| {
        let bytes = page.buffer().len();
        to.write_page(CompressedPage::new(page, bytes))
    };
    let first = add(Page::DictionaryPage {
        buf: dictionary.iter().flat_map(|value| value.to_le_bytes()).collect(),
        num_values: dictionary.len() as u32,
        encoding: Encoding::PLAIN,
        is_sorted: false,
    })?;
    let second = add(Page::DataPage {
        buf: data(runs, &dictionary, column.max_def_level() > 0).into(),
        num_values: runs.rows as u32,
        encoding: Encoding::RLE_DICTIONARY,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    })?;

    let bytes_written = first.bytes_written + second.bytes_written;
    let mut metadata = ColumnChunkMetaData::builder(column)
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(runs.rows as i64)
        .set_total_compressed_size(bytes_written as i64)
        .set_total_uncompressed_size((first.uncompressed_size + second.uncompressed_size) as i64)
        .set_dictionary_page_offset(Some(first.offset as i64))
        .set_data_page_offset(second.offset as i64);
    if with_statistics {
        let nulls = runs.iter().filter(|run| run.0.is_none()).map(|run| run.1 as u64).sum();
        let (least, most) = (dictionary.first().copied(), dictionary.last().copied());
        metadata =
            metadata.set_statistics(Statistics::int64(least, most, None, Some(nulls), false));
    }
    Ok(ColumnCloseResult {
        bytes_written,
        rows_written: runs.rows as u64,
        metadata: metadata.build()?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    })
}

/// Which rows are null, if any may be, and then the others' positions in the sorted dictionary.
fn data(runs: &Runs, dictionary: &[i64], nullable: bool) -> Vec<u8> {
    let mut data = Vec::new();
    if nullable {
        let mut levels = Vec::new();
        runs.iter().for_each(|(cell, rows)| add_run(&mut levels, rows, cell.is_some().into(), 1));
        data.extend((levels.len() as u32).to_le_bytes().into_iter().chain(levels));
    }
    let bits = dictionary.len().next_power_of_two().ilog2() as usize;
    data.push(bits as u8);
    for (value, rows) in runs.iter().filter_map(|(cell, rows)| Some((cell?, rows))) {
        add_run(&mut data, rows, dictionary.partition_point(|&entry| entry < value), bits);
    }
    data
}

/// Twice the run's length, seven bits to a byte, and then its number in whole bytes.
fn add_run(data: &mut Vec<u8>, rows: usize, number: usize, bits: usize) {
    let mut header = rows << 1;
    while header >= 0x80 {
        data.push(header as u8 | 0x80);
        header >>= 7;
    }
    data.push(header as u8);
    data.extend(&number.to_le_bytes()[..bits.div_ceil(8)]);
}
