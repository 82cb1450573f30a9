//! Describes the host and the options.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use brr_format::Manifest;
use brr_format::manifest::{Event, Host, Options};
use clap::ValueEnum;

use crate::cli;
use crate::kernel::{clock, cpus, procfs};
use crate::sources::{Missing, Scope};

/// The manifest of a run, yet to be given a file by [`for_file`].
pub fn for_run(
    args: &cli::Record,
    scope: &Scope,
    stats_floor_ns: Option<u64>,
    missing: Missing,
) -> Result<Manifest> {
    Ok(Manifest {
        format_version: brr_format::FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        run_id: random_id()?,
        recorder_pid: Some(std::process::id().into()),
        host: host(stats_floor_ns)?,
        options: Options {
            command_line: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
            keep_all: args.keep_all,
            stats: args
                .stats
                .to_possible_value()
                .map(|value| value.get_name().into())
                .unwrap_or_default(),
            flush_ns: clock::nanoseconds(args.output.flush),
            programs: args.prog.clone(),
            pids: args.pid.clone(),
            cpus: if scope.some_cpus { scope.cpus.clone() } else { Vec::new() },
        },
        note: args.note.clone(),
        unavailable: missing.0,
        ..Manifest::default()
    })
}

pub fn for_file(run: &Manifest, start_ns: i64, events: Vec<Event>) -> Result<Manifest> {
    let host = Host { cpus: cpus::online()?, ..run.host.clone() };
    Ok(Manifest {
        recording_id: random_id()?,
        start_ns,
        start_unix_ns: clock::unix_ns(start_ns),
        events,
        host,
        ..run.clone()
    })
}

fn random_id() -> Result<String> {
    let random = || getrandom::u64().context("cannot get random numbers for the recording's id");
    Ok(format!("{:016x}{:016x}", random()?, random()?))
}

fn host(stats_floor_ns: Option<u64>) -> Result<Host> {
    let uname = rustix::system::uname();
    Ok(Host {
        name: uname.nodename().to_string_lossy().into(),
        kernel: uname.release().to_string_lossy().into(),
        arch: std::env::consts::ARCH.into(),
        cpu_model: cpu_model(),
        cpus: cpus::online()?,
        page_bytes: rustix::param::page_size() as u64,
        tlb_entries: crate::events::tlb_entries(),
        clock_source: procfs::text(
            "/sys/devices/system/clocksource/clocksource0/current_clocksource",
        ),
        stats_floor_ns,
        mitigations: mitigations(),
    })
}

fn cpu_model() -> Option<String> {
    let info = procfs::text("/proc/cpuinfo")?;
    let field = |key| procfs::field(&info, key);
    let arm =
        || Some(format!("implementer {} part {}", field("CPU implementer")?, field("CPU part")?));
    field("model name").map(Into::into).or_else(arm)
}

fn mitigations() -> BTreeMap<String, String> {
    let entries = std::fs::read_dir("/sys/devices/system/cpu/vulnerabilities")
        .into_iter()
        .flatten()
        .flatten();
    let states = entries.filter_map(|entry| {
        Some((entry.file_name().into_string().ok()?, procfs::text(entry.path())?))
    });
    states.filter(|(_, state)| state != "Not affected").collect()
}
