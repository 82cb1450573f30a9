//! Any bytes as a record of a perf ring.

#![no_main]

#[path = "../../brr-record/src/kernel/perf_record.rs"]
pub mod perf_record;

use perf_record::{Body, parse};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(Body::Sample(sample)) = parse(bytes).map(|record| record.body) {
        assert!(sample.callchain().count() * 8 < bytes.len());
    }
});
