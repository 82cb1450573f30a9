//! Finds the functions and USDT probes of users' binaries.

mod sites;

use std::path::Path;

use anyhow::Result;

pub use sites::{Action, Argument, Condition, Function, Place, Site, Stack, Step, UsdtSite};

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

/// Finds `name` in `binary`: a path, a command or a library, as the processes `pids` see it.
pub fn function(_binary: &str, _name: &str, _pids: &[u32]) -> Result<Function> {
    anyhow::bail!("not available")
}

/// Finds the USDT probe `name`, which is `PROVIDER:NAME` or a bare name.
pub fn usdt(_binary: &str, _name: &str, _pids: &[u32]) -> Result<Vec<UsdtSite>> {
    anyhow::bail!("not available")
}
