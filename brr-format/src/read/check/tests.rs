//! Skimming is held to the verdicts of the parquet crate. The samples are synthetic.

use std::cell::RefCell;
use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::Row;
use crate::read::ids::{Defined, Id};
use crate::tables::Sample;

/// Runs and single values, with and without nulls. Up to some hundreds of rows, the pages are too
/// small for zstd to compress, so a changed byte of the member is one of a page.
fn samples(rng: &mut Rng, rows: i64) -> Bytes {
    let (stacks, mut time_ns) = (rng.i64(1..3000), 1 << 50);
    let sample = |row| {
        time_ns += rng.i64(..).rem_euclid(200_000) - 1000;
        Sample {
            time_ns,
            interval_id: row / 50,
            pid: if row % 100 < 30 { rng.i64(-1..4) } else { 7 },
            stack_id: rng.i64(0..stacks),
            stats_on: rng.bool(),
            bpf_command: (row % 90 < 20 && rng.bool()).then(|| rng.i64(0..3)),
            ..Sample::default()
        }
    };
    let batch = Sample::to_batch(&Vec::from_iter((0..rows).map(sample)));
    crate::write::encode_member(Sample::TABLE, [batch]).unwrap().into()
}

/// The ids that a sound member refers to, and the columns that were decoded.
fn verdict(data: &Bytes, skims: bool) -> (Option<BTreeSet<Id>>, Vec<&'static str>) {
    let decoded = RefCell::new(Vec::new());
    let is_sound = |all: &Groups, position, column: &Column, ids: &mut MemberIds| {
        let is_sound = skims && skim_column(all, position, column, ids);
        decoded.borrow_mut().extend((!is_sound).then_some(column.name));
        is_sound
    };
    let ids = without_panic(|| examine(Sample::TABLE, data, &Decoding::new(0), is_sound).ok());
    (ids.flatten().map(|ids| Defined::default().lacking(&ids).collect()), decoded.take())
}

#[test]
fn opening_decodes_no_column_of_samples_as_they_are_written() {
    let mut rng = Rng::with_seed(1);
    for rows in [1, 2, 63, 64, 65, 66, 257, 258, 8192, 20_001] {
        let data = samples(&mut rng, rows);
        let ids = verdict(&data, false).0;
        assert!(ids.as_ref().is_some_and(|ids| ids.len() >= 2), "{rows}");
        assert_eq!(verdict(&data, true), (ids, Vec::new()), "{rows}");
    }
}

#[test]
fn skimming_and_decoding_agree_on_changed_bytes() {
    let (mut rng, mut sound, mut refused_by_content) = (Rng::with_seed(2), 0, 0);
    for rows in [9, 70, 130, 300] {
        let whole = samples(&mut rng, rows);
        let pages = pages::footer(&whole).unwrap().row_group(0).compressed_size() as usize;
        for _ in 0..750 {
            let (mut data, at) = (whole.to_vec(), rng.usize(4..pages));
            data[at] = if rng.bool() { rng.u8(..) } else { data[at] ^ 1 << rng.u8(..8) };
            let data = data.into();
            let ((skimmed, doubted), (decoded, _)) = (verdict(&data, true), verdict(&data, false));
            assert_eq!(skimmed, decoded, "byte {at} of {rows} rows");
            sound += usize::from(decoded.is_some());
            refused_by_content += usize::from(decoded.is_none() && !doubted.is_empty());
        }
    }
    assert!(sound > 500 && refused_by_content > 100, "{sound} and {refused_by_content}");
}
