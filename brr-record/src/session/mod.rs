//! One run of the recorder: check, arm, record, close.

mod budget;
mod capture;
mod command;
mod ending;
mod manifest;
mod run;
mod signals;
pub mod status;
mod user;
mod windows;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brr_format::{Manifest, Rows, StopReason};
use rustix::process::{Resource, Rlimit};

use self::budget::{Budget, Decision};
use self::capture::Capture;
use self::command::Command;
use self::ending::Ending;
use self::run::Run;
use self::signals::Signals;
use self::user::User;
use crate::cli::{self, StatsMode};
use crate::kernel::waiter::Waiter;
use crate::kernel::{clock, cpus, procfs};
use crate::output::{Destination, Job, Output, Then, Written};
use crate::sources::{Missing, Scope, Selection, stats};

/// How long `--stats auto` looks at the programs before it plans the first interval.
const GLIMPSE: Duration = Duration::from_millis(5);
/// Once a signal has asked us to go, we give up on an output that takes nothing for this long.
const STALL_PATIENCE_NS: i64 = 10 * clock::SECOND;

pub fn record(args: &cli::Record) -> Result<ExitCode> {
    keep_heap_small();
    let mut missing = Missing::default();
    let mut scope = scope(args, &mut missing)?;
    crate::check::before_recording(args, &mut missing)?;
    let mut destination = Destination::check(&args.output, clock::unix_ns(clock::now_ns()))?;
    let user = args.user.as_deref().map(User::find).transpose()?;
    let to_stdout = matches!(destination, Destination::Stdout);
    let hold = || Command::hold(&args.command, user.as_ref(), to_stdout);
    let command = (!args.command.is_empty()).then(hold).transpose()?;
    scope.command_pid = command.as_ref().map(Command::pid);

    // From here on, after the fork, so that the command inherits none of it.
    let most_files = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit { current: most_files, maximum: most_files },
    );
    let waiter = Arc::new(Waiter::new()?);
    let signals = Signals::catch(waiter.clone())?;
    wait_for_reader(&mut destination, &signals)?;

    // Before arming, so that its program is no part of the recording.
    let stats_floor_ns = scope.stats.then(stats::floor_ns).flatten();
    let mut capture = Capture::arm(args, &mut scope, stats_floor_ns, &waiter, &mut missing)?;
    reuse_heap();
    let target = destination.open(clock::unix_ns(clock::now_ns()))?;
    let (budget, decision) = plan_budget(args, &mut capture, &mut missing)?;
    let manifest = manifest::for_run(args, &scope, stats_floor_ns, missing)?;
    let manifest =
        manifest::for_file(&manifest, capture.start()?, capture.sampler.described_events())?;
    let output =
        Output::create(destination, target, &manifest, capture.take_rows(), waiter.clone())?;
    announce(args, &manifest, &scope, &output, user.as_ref());

    let deadline_ns =
        args.duration.map_or(i64::MAX, |duration| manifest.start_ns + clock::nanoseconds(duration));
    let mut ending = Ending { deadline_ns, signals, command, pids: scope.pids, stop: None };
    let decisions = [budget.explain_first_frequency(), decision];
    let mut run = Run::new(&args.output, capture, output, budget, manifest, waiter.clone());
    decisions.into_iter().flatten().for_each(|decision| run.record(decision));
    let released = ending.command.as_mut().map_or(Ok(()), Command::release);
    let outcome = match released {
        Ok(()) => {
            run.output.send(Job { rows: Rows::default(), then: Then::Replace });
            run.until(&mut ending).and_then(|reason| run.finish(reason))
        }
        Err(error) => run.finish(StopReason::Error).and(Err(error)),
    };
    status::end_progress();

    // Nothing stays armed while we wait for the disk or the command.
    let Run { capture, output, totals, .. } = run;
    let selected = capture.programs.seen_selected;
    drop(capture);
    let written = wait_for(output, &mut ending)?;
    outcome?;
    if selected == 0 && !args.prog.is_empty() {
        say!(
            "warning: no program matched --prog {}; `bpftool prog` lists them",
            args.prog.join(",")
        );
    }
    status::closing_line(&totals, &written);
    Ok(ending.exit_code())
}

/// Rows are made on one thread and freed on another, so glibc's heap for each thread would hold a
/// spare copy of them. And once it has freed the kernel's BTF, it would keep buffers of that size too.
fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10);
    }
}

/// From here on the same few small buffers come and go many times a second. The heap keeps their room,
/// so that it need not be faulted in again each time.
fn reuse_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: they take no pointers.
    unsafe {
        libc::malloc_trim(0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// Nothing is armed for as long as a named pipe has no reader.
fn wait_for_reader(destination: &mut Destination, signals: &Signals) -> Result<()> {
    let mut has_said = false;
    while let Some(pipe) = destination.connect()? {
        let pipe = pipe.display();
        ensure!(signals.take().is_none(), "stopped before anything read the pipe {pipe}");
        if !std::mem::replace(&mut has_said, true) {
            say!("waiting for something to read the pipe {pipe}");
        }
        signals.idle_for(20 * clock::MILLISECOND);
    }
    Ok(())
}

/// The CPUs of `-C`. Without it, those that were set aside with `nohz_full` are not interrupted,
/// unless a process or a probe was named, which may well run there.
fn chosen_cpus(args: &cli::Record, online: &[u32], missing: &mut Missing) -> Option<Vec<u32>> {
    if args.cpus.is_some() || !args.pid.is_empty() || !args.command.is_empty() || args.spans.any() {
        return args.cpus.clone().map(|cpus| cpus.0);
    }
    let tickless = cpus::tickless();
    let (quiet, others): (Vec<u32>, _) = online.iter().partition(|cpu| tickless.contains(cpu));
    (!quiet.is_empty() && !others.is_empty()).then(|| {
        let reason = format!(
            "Not sampling {} of the {} CPUs, because nohz_full sets them aside for work that must \
             not be interrupted. Runs there are still counted. To sample them too, add `-C {}`.",
            quiet.len(),
            online.len(),
            cpus::spell_list(online),
        );
        missing.add(brr_format::manifest::Unavailable::ISOLATED_CPUS, reason);
        others
    })
}

fn scope(args: &cli::Record, missing: &mut Missing) -> Result<Scope> {
    let online = cpus::online()?;
    let chosen = chosen_cpus(args, &online, missing);
    let (some_cpus, cpus) = (chosen.is_some(), chosen.unwrap_or_else(|| online.clone()));
    if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
        bail!(
            "-C: CPU {cpu} is not online; the host has {} CPUs, up to number {}",
            online.len(),
            online[online.len() - 1]
        );
    }
    for pid in &args.pid {
        let status = procfs::text(format!("/proc/{pid}/status"))
            .with_context(|| format!("-p: there is no process {pid}"))?;
        let process = procfs::field(&status, "Tgid").unwrap_or_default();
        ensure!(process == pid.to_string(), "-p: {pid} is a thread; give its process, {process}");
    }
    Ok(Scope {
        pids: args.pid.clone(),
        cpus,
        some_cpus,
        command_pid: None,
        all: args.all,
        stats: args.stats != StatsMode::Off,
        programs: Selection(args.prog.clone()),
        sampled: Vec::new(),
    })
}

/// Leaves statistics on when the first interval is to have them throughout.
fn plan_budget(
    args: &cli::Record,
    capture: &mut Capture,
    missing: &mut Missing,
) -> Result<(Budget, Option<Decision>)> {
    let is_ours = args.frequency.is_none() && capture.sampler.samples_anything();
    let (frequency_hz, prices) = (is_ours.then_some(capture.sampler.frequency_hz), capture.prices);
    let has_flags = args.frequency.is_some() || args.stats == StatsMode::Always || args.spans.any();
    let budget = |stats| Budget::new(args.budget, prices, stats, frequency_hz, has_flags);
    match args.stats {
        StatsMode::Off => Ok((budget(StatsMode::Off), None)),
        StatsMode::Always => capture.switch_stats_on().map(|()| (budget(StatsMode::Always), None)),
        StatsMode::Auto => {
            if let Err(error) = capture.switch_stats_on() {
                missing.add("run counts", format!("{error:#}"));
                return Ok((budget(StatsMode::Off), None));
            }
            std::thread::sleep(GLIMPSE);
            let mut budget = budget(StatsMode::Auto);
            capture.stats.measure(&capture.programs);
            let glimpse = capture.stats.take(&capture.programs, None);
            let decision = budget.statistics.preview(glimpse, capture.cpu_count());
            if decision.is_some() {
                capture.switch_stats_off(false)?;
                // The first frequency is explained as a whole, once recording has begun.
                capture.follow_frequency(&mut budget)?;
            }
            Ok((budget, decision))
        }
    }
}

/// Scripts wait for the word "recording", so no earlier line may have it.
fn announce(
    args: &cli::Record,
    manifest: &Manifest,
    scope: &Scope,
    output: &Output,
    user: Option<&User>,
) {
    let events: Vec<_> = manifest.events.iter().map(|event| event.name.as_str()).collect();
    let what = match (events.is_empty(), scope.stats) {
        (false, _) => events.join(", "),
        (true, true) => "run counts and times".into(),
        (true, false) => "without samples".into(),
    };
    let rate = manifest
        .events
        .iter()
        .find_map(|event| event.frequency_hz)
        .map(|hz| format!(" at {hz} Hz"));
    let until = match args.duration {
        Some(duration) => format!("for {}", humantime::format_duration(duration)),
        None if scope.command_pid.is_some() => "until the command ends".into(),
        None => "until Ctrl-C".into(),
    };
    let cpus =
        if scope.cpus.len() == 1 { "1 CPU".into() } else { format!("{} CPUs", scope.cpus.len()) };
    say!("recording {what}{} on {cpus} to {} {until}", rate.unwrap_or_default(), output.name);
    for unavailable in &manifest.unavailable {
        say!("warning: {}: {}", unavailable.feature, unavailable.reason);
    }
    match (user, std::env::var("SUDO_USER")) {
        (Some(user), _) => say!("the command runs as {}", user.name),
        (None, Ok(name)) if scope.command_pid.is_some() && rustix::process::geteuid().is_root() => {
            say!("the command runs as root; add `--user {name}` to run it as yourself");
        }
        _ => {}
    }
}

/// Waits for the writer, unless it is stalled and we are asked to go.
fn wait_for(mut output: Output, ending: &mut Ending) -> Result<Written> {
    output.close();
    while !output.has_ended() {
        ending.stop = ending.signals.take().or(ending.stop);
        ensure!(
            ending.stop.is_none() || output.stalled_ns() < STALL_PATIENCE_NS,
            "{} takes no more data; it holds what was written before it stalled",
            output.name
        );
        ending.signals.idle_for(100 * clock::MILLISECOND);
    }
    output.join()
}
