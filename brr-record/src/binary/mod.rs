//! Finds the functions and USDT probes of users' binaries.

use std::path::Path;

use anyhow::Result;

/// The arguments of `brr-record functions`.
#[derive(clap::Args)]
pub struct ListArgs {}

pub fn list(_args: &ListArgs) -> Result<()> {
    anyhow::bail!("not available")
}

/// The name of the function that holds each of these file offsets, where the file has one.
pub fn symbols_at(_path: &Path, file_offsets: &[u64]) -> Vec<Option<String>> {
    vec![None; file_offsets.len()]
}
