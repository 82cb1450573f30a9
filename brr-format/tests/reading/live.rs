//! Windows: of a stream, of a growing file, and of a whole recording.

use std::io::{Cursor, Write};
use std::time::Duration;

use brr_format::tables::{self, Program};
use brr_format::{Live, Recording};

use crate::synthetic;
use crate::truth::{self, members, open, stored};

const SECOND: i64 = 1_000_000_000;

fn live(bytes: &[u8], seconds: u64) -> Live {
    Live::new(Cursor::new(bytes.to_vec()), Duration::from_secs(seconds))
}

fn size(recording: &Recording) -> usize {
    tables::all().flat_map(|table| recording.members(table)).map(|member| member.data.len()).sum()
}

#[test]
fn a_stream_keeps_its_window_and_no_more() {
    let written = synthetic::recording(1, 96);
    let mut sizes = Vec::new();
    let mut recordings = live(&written.bytes, 3).map(Result::unwrap);
    for (flush, recording) in (0..96).zip(&mut recordings) {
        let expected: Vec<_> = (0.max(flush - 2)..=flush).collect();
        assert_eq!(truth::intervals(&recording, &written), expected);
        let duration_ns = recording.end_ns() - recording.manifest().start_ns;
        assert_eq!(duration_ns, expected.len() as i64 * SECOND);
        assert!(recording.rows::<Program>().unwrap().len() < 24);
        assert!(recording.damage().is_empty() && recording.stop_reason().is_none());
        sizes.push(size(&recording));
    }
    assert!(recordings.next().unwrap().stop_reason().is_some());
    assert!(recordings.next().is_none());
    let most = |sizes: &[usize]| *sizes.iter().max().unwrap();
    assert!(most(&sizes[48..]) < most(&sizes[..48]) * 3 / 2);
}

#[test]
fn a_cut_damaged_or_wrapped_stream_gives_what_the_file_would() {
    let written = synthetic::recording(2, 4);
    let last = |bytes: &[u8]| live(bytes, 60).last().unwrap();
    let cut = last(&written.bytes[..written.flushes[2].0 + 100]).unwrap();
    assert_eq!(truth::intervals(&cut, &written), [0, 1, 2]);
    assert!(last(&written.bytes[..100]).unwrap_err().to_string().contains("incomplete"));
    assert!(last(b"").unwrap_err().to_string().contains("empty"));

    let mut all = members(&written.bytes);
    all.retain(|member| member.0 != "samples/000001.parquet");
    assert_eq!(truth::intervals(&last(&stored(&all)).unwrap(), &written), [0, 2, 3]);
    let mut garbled = written.bytes.clone();
    garbled[written.flushes[1].0] = 0;
    assert!(last(&garbled).unwrap().damage()[0].contains("everything after 2.0 s"));

    truth::assert_whole(
        &last(&zstd::encode_all(&written.bytes[..], 1).unwrap()).unwrap(),
        &written,
    );
}

#[test]
fn a_growing_file_is_followed() {
    let written = synthetic::recording(3, 3);
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let mut live = Live::follow(file.path(), Duration::from_secs(60)).unwrap();
    let (front, back) = written.bytes.split_at(written.flushes[0].0 + 500);
    file.write_all(front).unwrap();
    assert_eq!(truth::intervals(&live.next().unwrap().unwrap(), &written), [0]);
    let rest = std::thread::spawn(move || live.last().unwrap().unwrap());
    std::thread::sleep(Duration::from_millis(150));
    file.write_all(back).unwrap();
    truth::assert_whole(&rest.join().unwrap(), &written);
}

#[test]
fn a_window_has_its_intervals_and_only_their_programs() {
    let written = synthetic::recording(4, 30);
    let mut whole = open(&written.bytes).unwrap();
    // As in a compacted file, where a window's edge falls inside a member.
    let before = whole.clone();
    for table in tables::all() {
        whole.replace(table, before.batches(table)).unwrap();
    }
    for recording in [before, whole] {
        let window = recording.window(20..=22).unwrap();
        assert_eq!(truth::intervals(&window, &written), [20, 21, 22]);
        let (was, is) = (recording.manifest(), window.manifest());
        assert_eq!(is.start_ns - was.start_ns, 20 * SECOND);
        assert_eq!(is.start_unix_ns - was.start_unix_ns, 20 * SECOND);
        assert_eq!(window.end_ns() - is.start_ns, 3 * SECOND);
        let programs = |recording: &Recording| recording.rows::<Program>().unwrap().len();
        assert!(programs(&window) <= 7 && programs(&recording) > 10);
    }
}
