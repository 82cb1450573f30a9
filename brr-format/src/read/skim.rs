//! Proves that a column of numbers will decode, without decoding it.
//!
//! Most columns of `samples` are a few long runs, so their pages are far quicker to walk than to
//! expand. Only pages exactly as the writer makes them pass. `None` is no verdict: it leaves the
//! column to the parquet crate.

use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::errors::Result;
use parquet::schema::types::ColumnDescriptor;

/// Values outside a dictionary are listed with their repeats, so only a few are.
const MOST_PLAIN_VALUES: usize = 64;

/// What is asked of a column.
#[derive(Clone, Copy)]
pub(super) struct Demands {
    pub no_nulls: bool,
    /// Whether its distinct values are wanted.
    pub values: bool,
}

/// Walks one column chunk. If they are wanted, gives each of its values at least once.
pub(super) fn chunk(
    column: &ColumnDescriptor,
    pages: impl Iterator<Item = Result<Page>>,
    demands: Demands,
) -> Option<Vec<i64>> {
    let (mut values, mut dictionary, mut used) = (Vec::new(), None, Vec::new());
    for (number, page) in pages.enumerate() {
        let (mut data, count, encoding) = match page.as_ref().ok()? {
            Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, .. }
                if number == 0 && column.physical_type() == Type::INT64 =>
            {
                holds(buf.len() as u64 == 8 * u64::from(*num_values))?;
                (dictionary, used) = (Some(buf.clone()), vec![false; buf.len() / 8]);
                continue;
            }
            Page::DataPage { buf, num_values, encoding, def_level_encoding, .. } => {
                holds(*def_level_encoding == Encoding::RLE)?;
                (&buf[..], *num_values as usize, *encoding)
            }
            _ => return None,
        };
        let present = match (column.max_rep_level(), column.max_def_level()) {
            (0, 0) => count,
            (0, 1) => not_null(&mut data, count)?,
            _ => return None,
        };
        holds(present == count || !demands.no_nulls)?;
        match (column.physical_type(), encoding) {
            (Type::BOOLEAN, Encoding::PLAIN) => holds(data.len() == present.div_ceil(8))?,
            (Type::INT64, Encoding::PLAIN) => {
                holds(Some(data.len()) == present.checked_mul(8))?;
                if demands.values {
                    holds(present <= MOST_PLAIN_VALUES)?;
                    values.extend(integers(data));
                }
            }
            (Type::INT64, Encoding::RLE_DICTIONARY) if dictionary.is_some() => {
                let (&width, data) = data.split_first()?;
                runs(data, width.into(), present, |entry, _| {
                    used.get_mut(entry).map(|used| *used = true)
                })?;
            }
            (Type::INT64, Encoding::DELTA_BINARY_PACKED) if !demands.values => {
                differences(data, present)?;
            }
            _ => return None,
        }
    }
    if let Some(dictionary) = dictionary.filter(|_| demands.values) {
        values.extend(integers(&dictionary).zip(used).filter(|entry| entry.1).map(|entry| entry.0));
    }
    Some(values)
}

pub(super) fn holds(condition: bool) -> Option<()> {
    condition.then_some(())
}

pub(super) fn integers(data: &[u8]) -> impl Iterator<Item = i64> {
    data.as_chunks().0.iter().map(|&bytes| i64::from_le_bytes(bytes))
}

/// Takes the marks of nulls off the front of a page, and counts the other rows.
fn not_null(data: &mut &[u8], count: usize) -> Option<usize> {
    let mut present = 0;
    presence(data, count, |is_present, rows| {
        present += usize::from(is_present) * rows;
        Some(())
    })?;
    Some(present)
}

/// Takes them off too, and visits stretches of rows, each with whether it has values.
pub(super) fn presence(
    data: &mut &[u8],
    count: usize,
    mut visit: impl FnMut(bool, usize) -> Option<()>,
) -> Option<()> {
    let length = u32::from_le_bytes(data.split_off(..4)?.try_into().ok()?);
    runs(data.split_off(..length as usize)?, 1, count, |level, rows| {
        holds(level <= 1).and_then(|()| visit(level == 1, rows))
    })
}

/// Visits `count` numbers of `width` bits, each with how often it repeats. They are stored as runs
/// of one number, and as packed groups of eight.
pub(super) fn runs(
    mut data: &[u8],
    width: usize,
    mut count: usize,
    mut visit: impl FnMut(usize, usize) -> Option<()>,
) -> Option<()> {
    holds(width <= 24)?;
    while count > 0 {
        let header = u32::try_from(varint(&mut data)?).ok()? as usize;
        let length = Some(header >> 1).filter(|&length| length > 0)?;
        if header & 1 == 0 {
            count = count.checked_sub(length)?;
            let bytes = data.split_off(..width.div_ceil(8))?;
            visit(bytes.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)), length)?;
            continue;
        }
        holds(width > 0 && length <= count.div_ceil(8))?;
        let packed = count.min(8 * length);
        // As far as it can be, a whole group is read at once.
        let mut done = 0;
        while let Some(group) = data.get(done / 8 * width..).and_then(<[u8]>::first_chunk)
            && width <= 16
            && done + 8 <= packed
        {
            let group = u128::from_le_bytes(*group);
            for mut half in [group as u64, (group >> (4 * width)) as u64] {
                for _ in 0..4 {
                    visit(half as usize & ((1 << width) - 1), 1)?;
                    half >>= width;
                }
            }
            done += 8;
        }
        for bit in (done..packed).map(|position| position * width) {
            let rest = data.get(bit / 8..)?;
            let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
            let word = u32::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
            visit((word >> (bit % 8) & ((1 << width) - 1)) as usize, 1)?;
        }
        data.split_off(..length * width)?;
        count -= packed;
    }
    holds(data.is_empty())
}

/// Walks `count` values that are stored as a first one and blocks of packed differences.
fn differences(mut data: &[u8], count: usize) -> Option<()> {
    const PARTS: usize = 4;
    const PART_VALUES: usize = 64;
    for expected in [PARTS * PART_VALUES, PARTS, count] {
        holds(varint(&mut data)? == expected as u64)?;
    }
    varint(&mut data)?;
    let mut parts = count.checked_sub(1)?.div_ceil(PART_VALUES);
    while parts > 0 {
        varint(&mut data)?;
        let widths = data.split_off(..PARTS)?;
        holds(widths.iter().all(|&width| width < 64))?;
        let bits: usize = widths.iter().take(parts).map(|&width| usize::from(width)).sum();
        data.split_off(..bits * PART_VALUES / 8)?;
        parts = parts.saturating_sub(PARTS);
    }
    holds(data.is_empty())
}

/// A number of up to 63 bits, seven to a byte.
fn varint(data: &mut &[u8]) -> Option<u64> {
    let last = data.iter().take(9).position(|&byte| byte < 0x80)?;
    Some(data.split_off(..=last)?.iter().rfold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7f)))
}
