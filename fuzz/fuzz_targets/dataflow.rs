//! Any bytes as a program's translated and native code: dataflow, alignment, listing and scrubbing.

#![no_main]

#[path = "../../brr-analyze/src/code/mod.rs"]
pub mod code;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| code::exercise(bytes));
