//! What the writer was given comes back from both readers.

use brr_format::tables::{Code, Frame, Function, Sample};
use brr_format::{OwnRecording, Row, Rows, StopReason, Writer};
use bytes::Bytes;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::{synthetic, truth};

#[test]
fn both_readers_give_the_same_rows() {
    fn agree<R: Row + PartialEq + std::fmt::Debug>(bytes: &[u8]) {
        let own = OwnRecording::new(bytes.to_vec()).unwrap().rows::<R>().unwrap();
        assert!(!own.is_empty());
        assert_eq!(own, truth::open(bytes).unwrap().rows::<R>().unwrap());
    }
    let bytes = synthetic::recording(1, 4).bytes;
    agree::<Sample>(&bytes);
    agree::<Function>(&bytes);
}

#[test]
fn every_type_of_column_comes_back_as_it_was_written() {
    let sample = |row: i64| Sample {
        time_ns: row * row,
        stack_id: row % 1001,
        stats_on: row % 3 == 0,
        bpf_command: (row % 7 < 2).then_some(row % 5),
        ..Sample::default()
    };
    let function = |row: i64| Function {
        function_id: row,
        name: "é".repeat(row as usize % 4),
        ..Function::default()
    };
    let code = |row: u8| Code {
        native: row.is_multiple_of(2).then(|| vec![row; row.into()]),
        ..Code::default()
    };
    let (samples, functions) =
        (Vec::from_iter((0..140_000).map(sample)), Vec::from_iter((0..2000).map(function)));
    let code = Vec::from_iter((0..9).map(code));

    let (mut writer, mut rows) =
        (Writer::new(Vec::new(), &synthetic::manifest()).unwrap(), Rows::default());
    samples.chunks(3333).for_each(|run| writer.append(run).unwrap());
    rows.of().extend(functions.clone());
    rows.of().extend(code.clone());
    writer.write(rows).unwrap();
    let read = OwnRecording::new(writer.finish(0, Some(StopReason::Duration)).unwrap()).unwrap();
    assert!(
        read.rows::<Sample>().unwrap() == samples && read.rows::<Function>().unwrap() == functions
    );
    assert_eq!(read.rows::<Code>().unwrap(), code);
}

#[test]
fn columns_of_long_runs_come_back_and_take_one_page() {
    let sample = |row: i64| Sample {
        time_ns: row,
        interval_id: 5 + row / 30_000,
        // These need no bit, one bit and nine bits for their dictionaries.
        event_id: -3,
        cpu: row / 1000 % 2,
        pid: 150 - row / 200 % 300,
        // Its runs end half way.
        tid: if row < 50_000 { row / 999 } else { row % 3 },
        bpf_command: (row % 9000 > 4000).then_some(row / 700),
        ..Sample::default()
    };
    let samples = Vec::from_iter((0..100_000).map(sample));
    let mut writer = Writer::new(Vec::new(), &synthetic::manifest()).unwrap();
    samples.chunks(3333).for_each(|run| writer.append(run).unwrap());
    let bytes = writer.finish(0, Some(StopReason::Duration)).unwrap();

    let file = SerializedFileReader::new(only_member(&bytes)).unwrap();
    let group = file.get_row_group(0).unwrap();
    let at = |name| Sample::TABLE.columns.iter().position(|it| it.name == name).unwrap();
    let pages = |name| group.get_column_page_reader(at(name)).unwrap().count();
    let of_runs = ["interval_id", "event_id", "cpu", "pid", "bpf_command", "data_address"];
    assert_eq!(of_runs.map(pages), [2; 6], "a dictionary and a page of data");
    assert!(pages("tid") > 2);
    let range = group.metadata().column(at("interval_id")).statistics().unwrap();
    let ends = [5i64, 8].map(i64::to_le_bytes);
    assert_eq!([range.min_bytes_opt().unwrap(), range.max_bytes_opt().unwrap()], ends);
    assert!(OwnRecording::new(bytes).unwrap().rows::<Sample>().unwrap() == samples);
}

fn only_member(recording: &[u8]) -> Bytes {
    let start = memchr::memmem::find(recording, b"PAR1").unwrap();
    let end = memchr::memmem::rfind(recording, b"PAR1").unwrap() + 4;
    Bytes::copy_from_slice(&recording[start..end])
}

#[test]
fn a_large_member_has_several_row_groups() {
    let frame = |row| Frame { stack_id: row, ..Frame::default() };
    let batches =
        (0..9).map(|at| Frame::to_batch(&Vec::from_iter((at << 17..(at + 1) << 17).map(frame))));
    let mut writer = Writer::new(Vec::new(), &synthetic::manifest()).unwrap();
    writer.write_batches(Frame::TABLE, batches).unwrap();
    let bytes = writer.finish(0, Some(StopReason::Duration)).unwrap();

    let footer = ParquetMetaDataReader::new().parse_and_finish(&only_member(&bytes)).unwrap();
    assert_eq!(
        Vec::from_iter(footer.row_groups().iter().map(|it| it.num_rows())),
        [8 << 17, 1 << 17]
    );
    let read = OwnRecording::new(bytes).unwrap().rows::<Frame>().unwrap();
    assert!(read.into_iter().eq((0..9 << 17).map(frame)));
}
