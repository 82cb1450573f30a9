//! What this host supports. The same checks run before each recording, so that what is missing is
//! named before anything is written.

mod known_work;
mod self_test;
mod trial_recording;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::libbpf_sys as sys;
use rustix::thread::CapabilitySet;

use crate::cli;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::kallsyms::Listing;
use crate::kernel::ring::Ring;
use crate::kernel::{cpus, kallsyms, procfs};
use crate::sources::{Missing, spans};

#[derive(clap::Args)]
pub struct Args {
    /// Also record a few seconds of known work, and tell whether samples, counters and TLB events
    /// give the right answer. The output names nothing private, and suits a bug report
    #[arg(long)]
    self_test: bool,
}

type Check = (&'static str, fn() -> Result<String>);

/// Without any of these, a recording would be empty or nameless.
const REQUIRED: [Check; 4] = [
    ("privileges", privileges),
    ("perf events", perf_events),
    ("kernel addresses", addresses),
    ("BPF JIT", jit),
];

const OPTIONAL: [Check; 4] = [
    ("samples", samples),
    ("trampoline names", trampoline_names),
    ("owners", owners),
    ("all processes", all_processes),
];

const WITH_TRAMPOLINES: [u32; 5] = [
    sys::BPF_TRACE_FENTRY,
    sys::BPF_TRACE_FEXIT,
    sys::BPF_TRACE_FSESSION,
    sys::BPF_MODIFY_RETURN,
    sys::BPF_LSM_MAC,
];

const RESTRICTED: &str = "kernel.kptr_restrict=2 hides the kernel's addresses even from root";

/// Fails on the first required thing that is missing, and notes the optional ones.
pub fn before_recording(args: &cli::Record, missing: &mut Missing) -> Result<()> {
    for (_, check) in REQUIRED {
        check()?;
    }
    if let Some(flag) = args.sampling_flag() {
        ensure!(
            !kallsyms::addresses_restricted(),
            "{flag} is for samples, and {RESTRICTED}. Leave it out, or run \
             `sysctl kernel.kptr_restrict=1`"
        );
    }
    for (name, check) in OPTIONAL {
        if let Err(error) = check() {
            missing.add(name, format!("{error:#}"));
        }
    }
    Ok(())
}

/// `brr-record check`.
pub fn report(args: &Args) -> Result<ExitCode> {
    let run = |(name, check): Check| (name, check());
    let required = REQUIRED.map(run);
    let ready = required.iter().all(|(_, result)| result.is_ok());
    let mut optional: Vec<_> =
        OPTIONAL.into_iter().chain([("run counts", stats as _)]).map(run).collect();
    // Without privileges these would all fail, each with a misleading fix.
    if required[0].1.is_ok() {
        if !kallsyms::addresses_restricted() {
            optional.extend(crate::events::check());
        }
        optional.extend(spans::check());
    }
    let lines = required
        .iter()
        .map(|check| (check, "FAIL"))
        .chain(optional.iter().map(|check| (check, "no")));
    let mut out = io::stdout().lock();
    for ((name, result), failure) in lines {
        match result {
            Ok(text) => write_line(&mut out, "ok", name, text)?,
            Err(error) => write_line(&mut out, failure, name, &format!("{error:#}"))?,
        }
    }
    if ready && args.self_test {
        return Ok(ExitCode::from(u8::from(!self_test::run(&mut out)?)));
    }
    let verdict = if ready {
        "This host can be recorded."
    } else {
        "Fix what is marked FAIL, then check again."
    };
    writeln!(out, "\n{verdict}")?;
    Ok(ExitCode::from(u8::from(!ready)))
}

fn write_line(out: &mut dyn Write, mark: &str, name: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{mark:<5} {name:<20} {text}")
}

fn has(wanted: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(wanted))
}

fn privileges() -> Result<String> {
    ensure!(
        has(CapabilitySet::SYS_ADMIN),
        "reading other processes' BPF programs takes root or CAP_SYS_ADMIN; run it with sudo"
    );
    let ids = bpf::ids(Kind::Program).context(
        "the kernel will not list BPF programs; CAP_SYS_ADMIN must hold in the host's user namespace, \
         and no seccomp or LSM policy may forbid bpf()",
    )?;
    Ok(format!("CAP_SYS_ADMIN; programs loaded: {}", ids.len()))
}

fn perf_events() -> Result<String> {
    let cpus = cpus::online()?;
    Ring::side_band(cpus[0], 0, |event| _ = event.ksymbol(true).bpf_event(true)).context(
        "cannot open a perf event; it takes root or CAP_PERFMON, a kernel with CONFIG_PERF_EVENTS, \
         and no seccomp policy against perf_event_open",
    )?;
    Ok(format!("{} CPUs online", cpus.len()))
}

fn addresses() -> Result<String> {
    if kallsyms::addresses_restricted() {
        return Ok("not needed without samples".into());
    }
    ensure!(
        kallsyms::addresses_visible()?,
        "kernel addresses are hidden, so no frame could be named; run it with sudo, or grant CAP_SYSLOG"
    );
    Ok("visible".into())
}

/// Perf would still hand out addresses, but the host has said that nobody is to have them.
fn samples() -> Result<String> {
    ensure!(
        !kallsyms::addresses_restricted(),
        "{RESTRICTED}, so no samples are taken. Runs, run time and spans are still measured, but \
         not the cost of lines, maps and hooks. For those, set kernel.kptr_restrict=1"
    );
    Ok("can be taken and named".into())
}

fn jit() -> Result<String> {
    // The setting shows only in the host's network namespace. Elsewhere, the programs tell.
    let setting = procfs::sysctl("net.core.bpf_jit_enable").map(|setting| setting != 0);
    let newest_is_compiled = || {
        let (_, info) = bpf::program(*bpf::ids(Kind::Program).ok()?.last()?).ok()?;
        Some(info.jited_prog_len > 0)
    };
    match setting.or_else(newest_is_compiled) {
        Some(true) => Ok("on".into()),
        None => Ok("cannot be seen from this network namespace".into()),
        Some(false) => bail!(
            "the BPF JIT is off, so samples cannot tell programs apart; \
             run `sysctl net.core.bpf_jit_enable=1` and load the programs again"
        ),
    }
}

/// The kernel announces new trampolines whatever its settings, but may not list those that exist.
fn trampoline_names() -> Result<String> {
    let uses_one = |id: &u32| {
        bpf::link(*id).is_ok_and(|(_, link)| {
            // SAFETY: the union holds only integers.
            let attach_type = unsafe { link.__bindgen_anon_1.tracing.attach_type };
            link.type_ == sys::BPF_LINK_TYPE_TRACING && WITH_TRAMPOLINES.contains(&attach_type)
        })
    };
    if kallsyms::addresses_restricted() {
        return Ok("not needed without samples".into());
    }
    // These settings show only in the host's network namespace. Elsewhere, the listing tells.
    let settings = ["net.core.bpf_jit_harden", "net.core.bpf_jit_kallsyms"].map(procfs::sysctl);
    ensure!(
        settings == [Some(0), Some(1)]
            || !bpf::ids(Kind::Link)?.iter().any(uses_one)
            || Listing::read()?
                .generated
                .iter()
                .any(|(_, name)| name.starts_with("bpf_trampoline")),
        "this host does not list the trampolines that call fentry, fexit and LSM programs \
         (net.core.bpf_jit_harden or bpf_jit_kallsyms), so for programs that are attached already, \
         the cost of calling them may read too low"
    );
    Ok("none is missing".into())
}

fn owners() -> Result<String> {
    ensure!(
        has(CapabilitySet::SYS_PTRACE)
            && (has(CapabilitySet::DAC_READ_SEARCH) || has(CapabilitySet::DAC_OVERRIDE)),
        "the owners of programs, and attachments that are not links, may be missing; \
         grant CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"
    );
    Ok("every process's descriptors can be read".into())
}

fn all_processes() -> Result<String> {
    // The kernel gives its first pid namespace this number.
    let on_host = std::fs::read_link("/proc/self/ns/pid")
        .ok()
        .is_none_or(|ns| ns.as_os_str() == "pid:[4026531836]");
    ensure!(
        on_host,
        "processes outside this pid namespace have pid 0 and no name, and own no programs; \
         share the host's (hostPID, --pid=host)"
    );
    Ok("in the host's pid namespace".into())
}

fn stats() -> Result<String> {
    bpf::enable_stats()
        .context("cannot switch run-time statistics on; it takes CAP_SYS_ADMIN and Linux 5.8")?;
    Ok("run-time statistics can be switched on".into())
}
