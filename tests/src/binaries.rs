//! The programs that tests run: the workspace's own, and the machine's.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};

use crate::process::succeed;
use crate::verdict::{missing, shared};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().unwrap_or(tests)
}

/// One of the workspace's binaries, such as `brr-analyze`, brought up to date on first use:
/// cargo builds only a test's own package for it.
pub fn binary(name: &str) -> Result<PathBuf> {
    static BUILT: Mutex<BTreeMap<String, Result<PathBuf>>> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    shared(built.entry(name.into()).or_insert_with(|| build(name))).cloned()
}

fn build(name: &str) -> Result<PathBuf> {
    let folder = profile_folder()?;
    // Set by whoever has built everything, so that tests under sudo leave `target` alone.
    if env::var_os("BRR_PREBUILT").is_none() {
        let mut cargo = outside_cargo(env!("CARGO"));
        cargo.args(["build", "--quiet", "--workspace", "--bin", name]);
        if folder.ends_with("release") {
            cargo.arg("--release");
        }
        succeed(&mut cargo)?;
    }
    Ok(folder.join(name))
}

/// A release build of the recorder, for tests of its own cost.
pub(crate) fn optimised_recorder() -> Result<PathBuf> {
    if env::var_os("BRR_PREBUILT").is_none() {
        let arguments = ["build", "--quiet", "--release", "-p", "brr-record"];
        succeed(outside_cargo(env!("CARGO")).args(arguments))?;
    }
    Ok(profile_folder()?.with_file_name("release").join("brr-record"))
}

/// `target/debug`, or wherever this test was built.
pub(crate) fn profile_folder() -> Result<PathBuf> {
    let test = env::current_exe()?;
    let folder = test.ancestors().skip(1).find(|folder| !folder.ends_with("deps"));
    Ok(folder.context("the test is not in a target folder")?.into())
}

/// A command without the variables that `cargo test` sets, which make build scripts run again.
pub(crate) fn outside_cargo(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (key, _) in env::vars_os() {
        let name = key.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&key);
        }
    }
    command.current_dir(repository());
    command
}

/// Where the scripts keep what they download, and the benchmarks what they record.
pub fn cache() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(usual, PathBuf::from).join("brr")
}

/// The Python that has the packages which the make targets install.
pub fn python() -> PathBuf {
    cache().join("python/bin/python")
}

/// `PATH`, and the folders that it lacks for users other than root.
pub(crate) fn search_path() -> String {
    format!(
        "{}:/usr/sbin:/sbin:{}",
        env::var("PATH").unwrap_or_default(),
        cache().join("tools/bin").display()
    )
}

/// An installed program, or a skip that names it.
pub fn find_program(name: &str) -> Result<PathBuf> {
    env::split_paths(&search_path())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .map_or_else(|| missing(name), Ok)
}
