//! The recording format of brr: its tables, a writer and a reader.
//!
//! A recording is a zip of stored members: `manifest.json`, then flushes of
//! `<table>/<sequence>.parquet`, each closed by `commit/<sequence>.json`. `docs/format.md` is the
//! specification.

pub mod addresses;
mod cell;
mod commit;
mod error;
pub mod kernel_roles;
pub mod manifest;
mod read;
mod schema;
pub mod tables;
mod write;

pub use commit::StopReason;
pub use error::Error;
pub use manifest::Manifest;
pub use read::*;
pub use schema::{Column, Identity, Row, Sharing, Table};
pub use write::{Pending, Rows, Writer};

/// The format version that this crate writes, and the newest that it reads.
pub const FORMAT_VERSION: u32 = 1;
