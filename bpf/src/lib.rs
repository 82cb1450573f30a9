//! The BPF probes of brr-record: their objects, and the C types that they share with it.

/// The program of known cost that the self-test runs.
pub const KNOWN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/known.bpf.o"));

/// The span mechanism.
pub const SPANS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/spans.bpf.o"));

/// The iterator that describes maps.
pub const MAPS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/maps.bpf.o"));

/// The iterator that lists the programs of sockets.
pub const SOCKETS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/sockets.bpf.o"));

/// The program that looks up one of the kernel's symbols.
pub const SYMBOLS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/symbols.bpf.o"));

/// The probe that counts the runs in loops of `BPF_PROG_TEST_RUN`.
pub const TEST_RUNS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/test_runs.bpf.o"));

/// Programs that do nothing, for calibration.
pub const IDLE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/idle.bpf.o"));

/// The same with `BRR_INLINE_COUNTERS`.
pub const IDLE_INLINE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/idle_inline.bpf.o"));

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod spans_skeleton {
    include!(concat!(env!("OUT_DIR"), "/spans.rs"));
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod sections_skeleton {
    include!(concat!(env!("OUT_DIR"), "/idle_inline.rs"));
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod maps_skeleton {
    include!(concat!(env!("OUT_DIR"), "/maps.rs"));
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod sockets_skeleton {
    include!(concat!(env!("OUT_DIR"), "/sockets.rs"));
}

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod test_runs_skeleton {
    include!(concat!(env!("OUT_DIR"), "/test_runs.rs"));
}

/// The types of [`MAPS`].
pub use maps_skeleton::types as maps;
/// The types of `brr.h`, with `BRR_INLINE_COUNTERS`.
pub use sections_skeleton::types as sections;
/// The types of [`SOCKETS`].
pub use sockets_skeleton::types as sockets;
/// The types of [`SPANS`].
pub use spans_skeleton::types as spans;
/// The types of [`TEST_RUNS`].
pub use test_runs_skeleton::types as test_runs;
