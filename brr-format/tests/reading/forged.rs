//! Files whose checksums are right and whose contents are not.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, RecordBatch, StringArray};
use brr_format::Row;
use brr_format::tables::{Frame, Function, Line, Sample};
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::synthetic::{self, Synthetic};
use crate::truth::{self, members, open, refusal, stored};

const SAMPLES: &str = "samples/000001.parquet";

fn member(written: &Synthetic, name: &str) -> Vec<u8> {
    members(&written.bytes).into_iter().find(|member| member.0 == name).unwrap().1
}

/// The recording with one member replaced, and its commit changed to match.
fn with_member(written: &Synthetic, name: &str, data: &[u8]) -> Vec<u8> {
    let listed = |data: &[u8]| format!("\"{name}\",\"crc32\":{}", crc32fast::hash(data));
    let (old, new) = (listed(&member(written, name)), listed(data));
    let mut all = members(&written.bytes);
    for member in &mut all {
        if member.0 == name {
            member.1 = data.into();
        } else if member.0.starts_with("commit/") {
            member.1 = String::from_utf8_lossy(&member.1).replace(&old, &new).into();
        }
    }
    stored(&all)
}

/// A batch's columns, with one of them replaced, added or removed.
fn parquet(batch: &RecordBatch, name: &str, column: Option<ArrayRef>) -> Vec<u8> {
    let schema = batch.schema();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let others = names.zip(batch.columns().iter().cloned()).filter(|column| column.0 != name);
    let batch = RecordBatch::try_from_iter(others.chain(column.map(|c| (name, c)))).unwrap();
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_dictionary_page_size_limit(1 << 30)
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer =
        ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn columns_must_be_as_declared_and_later_ones_are_ignored() {
    let written = synthetic::recording(1, 3);
    let batch = Sample::to_batch(&written.flushes[1].1);
    let rows = batch.num_rows();
    let forged =
        |name, column| open(&with_member(&written, SAMPLES, &parquet(&batch, name, column)));
    let text = || Some(Arc::new(StringArray::from(vec!["x"; rows])) as ArrayRef);
    let integers = |value: Option<i64>| Some(Arc::new(Int64Array::from(vec![value; rows])) as _);

    truth::assert_whole(&forged("added_later", text()).unwrap(), &written);
    truth::assert_whole(&forged("data_address", None).unwrap(), &written);
    for (name, column, reason) in [
        ("period", text(), "period with the wrong type"),
        ("period", Some(Arc::new(Int32Array::from(vec![1; rows])) as _), "wrong type"),
        ("period", None, "no column period"),
        ("period", integers(None), "nulls"),
        ("stack_id", integers(Some(-5)), "unknown stack_id -5"),
        ("interval_id", integers(Some(77)), "unknown interval_id 77"),
    ] {
        let recording = forged(name, column).unwrap();
        assert_eq!(truth::intervals(&recording, &written), [0, 2]);
        assert!(recording.damage()[0].contains(reason), "{:?}", recording.damage());
    }
}

#[test]
fn malformed_parquet_is_damage_or_decodes() {
    let written = synthetic::recording(2, 2);
    let mut rng = Rng::with_seed(2);
    let mut damaged = 0;
    for _ in 0..200 {
        let mut data = member(&written, SAMPLES);
        let at = rng.usize(..data.len());
        data[at] = rng.u8(..);
        let recording = open(&with_member(&written, SAMPLES, &data)).unwrap();
        let samples = recording.rows::<Sample>().unwrap().len();
        let kept = &written.flushes[..if recording.damage().is_empty() { 2 } else { 1 }];
        assert_eq!(samples, kept.iter().map(|flush| flush.1.len()).sum::<usize>(), "byte {at}");
        damaged += recording.damage().len();
    }
    assert!(damaged > 50);
}

#[test]
fn a_schema_nested_without_end_is_not_descended() {
    const DEPTH: usize = 200_000;
    let mut footer = vec![0x15, 2, 0x19, 0xfc, 0xc0, 0x9a, 0x0c];
    // Each element: required, named "a", with one child.
    footer.extend([0x35, 0, 0x18, 1, b'a', 0x15, 2, 0].repeat(DEPTH));
    let data = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    let recording = open(&with_member(&synthetic::recording(3, 2), SAMPLES, &data)).unwrap();
    assert!(recording.damage()[0].contains("schema"));
}

#[test]
fn one_long_text_in_many_rows_is_refused_unbuilt() {
    const ROWS: usize = 2048;
    let texts = Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
    let source = DictionaryArray::<Int32Type>::new(vec![0; ROWS].into(), texts);
    let lines = Line::to_batch(&vec![Line { function_id: 10, ..Default::default() }; ROWS]);
    let data = parquet(&lines, "source", Some(Arc::new(source)));
    assert!(data.len() < 10_000);
    let bytes = with_member(&synthetic::recording(4, 1), "line_info/000000.parquet", &data);
    assert!(refusal(&bytes).contains("its inventory expands to over"));
}

#[test]
fn ids_are_defined_once_and_stacks_are_bounded() {
    let edited = |edit: &dyn Fn(&mut brr_format::Rows)| {
        let at_second = |flush, rows: &mut _| {
            if flush == 1 {
                edit(rows);
            }
        };
        synthetic::edited(5, 3, &synthetic::manifest(), at_second).bytes
    };
    let twice = edited(&|rows| rows.push(Function { function_id: 1, ..Default::default() }));
    assert!(open(&twice).unwrap().damage()[0].contains("function_id 1 a second time"));

    let frame = |depth| Frame { stack_id: 9000, depth, function_id: 1, byte_offset: 0 };
    let stack = |depths: &[i64]| edited(&|rows| rows.of().extend(depths.iter().map(|&d| frame(d))));
    assert!(open(&stack(&[0, 1, 1])).unwrap().damage()[0].contains("out of order"));
    let depths: Vec<_> = (0..=4096).collect();
    assert!(open(&stack(&depths[..4096])).unwrap().damage().is_empty());
    assert!(refusal(&stack(&depths)).contains("over 4096 frames"));
}

#[test]
fn names_in_commits_stay_inside_and_reach_no_terminal() {
    let written = synthetic::recording(6, 2);
    for name in ["samples/../../x", "/etc/x", "samples/\\u001b[2J.parquet"] {
        let mut all = members(&written.bytes);
        for member in all.iter_mut().filter(|member| member.0.starts_with("commit/")) {
            member.1 = String::from_utf8_lossy(&member.1).replace(SAMPLES, name).into();
        }
        let recording = open(&stored(&all)).unwrap();
        assert_eq!(truth::intervals(&recording, &written), [0]);
        let said = &recording.damage()[0];
        assert!(said.contains("lists") && !said.contains('\x1b'), "{said}");
    }
}
