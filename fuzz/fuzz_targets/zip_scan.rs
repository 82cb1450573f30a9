//! Any bytes, opened as a file and as a live stream.

#![no_main]

use std::io::Cursor;
use std::time::Duration;

use brr_format::{Live, Recording, tables};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = Recording::from_reader(bytes);
    let live = Live::new(Cursor::new(bytes.to_vec()), Duration::from_secs(1));
    for result in live.chain([file]) {
        let said = match result {
            Ok(recording) => {
                let mut batches = tables::all().flat_map(|table| recording.batches(table));
                assert!(batches.all(|batch| batch.is_ok()), "what opened must decode");
                recording.damage().concat()
            }
            Err(error) => error.to_string(),
        };
        assert!(!said.contains(char::is_control), "{said:?}");
    }
});
