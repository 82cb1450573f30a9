//! The programs of bpf/examples, compiled by the build script.

use anyhow::{Context, Result};

pub struct Example {
    /// Its path under bpf/examples, without `.bpf.c`.
    pub name: &'static str,
    /// The maps that are no use empty.
    pub fill: &'static [&'static str],
    pub object: &'static [u8],
}

pub static ALL: &[Example] = include!(concat!(env!("OUT_DIR"), "/examples.rs"));

pub fn find(name: &str) -> Result<&'static Example> {
    let found = ALL.iter().find(|example| example.name == name);
    found.with_context(|| format!("there is no example `{name}`; see `brr-workload list`"))
}
