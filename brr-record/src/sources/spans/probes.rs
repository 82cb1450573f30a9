//! The spans that the recorder's own probes measure: all but sections.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use brr_bpf::spans::{config, mark, pairing};
use brr_format::tables::SpanProbe;

use super::calibrate::{Calibration, Measure, Rig, calibrate};
use super::counters::Counters;
use super::engine::{self, Attachment, Engine, Needs, Placement, Probe, StandIn};
use super::keys::Notation;
use super::plan::{Hook, Plan, Request, Uprobe};
use super::tally::{Ledger, Tally, Totals};
use super::{Args, Group, adjust};
use crate::kernel::object;
use crate::kernel::{clock, procfs};
use crate::sources::{Missing, Scope, Sink};

const DEFAULT_SINGLES: u32 = 1000;

struct Armed {
    /// Before the probe, so that they are dropped first.
    attachments: Vec<Attachment>,
    placements: Vec<Placement>,
    /// In the ledger.
    id: usize,
    by_process: bool,
    /// The fields that it is split by.
    key_fields: Vec<Notation>,
    calibration: Calibration,
    probe: Probe,
    skipped_begins: u64,
}

pub struct Probes {
    armed: Vec<Armed>,
    /// The processes in which uprobes trap; empty for all.
    trapping: Vec<u32>,
    _probed_files: HashMap<PathBuf, File>,
    engine: Engine,
    stopped: bool,
}

impl Probes {
    pub fn arm(
        requests: Vec<Request>,
        args: &Args,
        scope: &Scope,
        counters: &mut Counters,
        ledger: &mut Ledger,
        missing: &mut Missing,
    ) -> Result<Self> {
        let command = scope.command_pid.filter(|_| !scope.all);
        let filters = config {
            min_ns: args.min_latency.map_or(0, clock::nanoseconds) as u64,
            cgroup_id: args.cgroup.as_deref().map_or(Ok(0), cgroup_id)?,
            every: args.every(),
            some_cpus: scope.some_cpus.into(),
            ..Default::default()
        };
        let needs = Needs {
            probes: requests.len(),
            by_process: true,
            by_key: args.by_key.is_some(),
            singles: args.max_spans.unwrap_or(DEFAULT_SINGLES),
            tracked: engine::tracked(&scope.pids, command),
        };
        let mut engine = Engine::new(&needs, counters)?;
        engine.set_cpus(&scope.cpus);

        let mut armed = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let configure = |plan: &Plan| {
                let by_process = plan.definition.prog_id.is_none();
                let narrowed = !scope.pids.is_empty() || command.is_some() && !plan.for_packets;
                config {
                    probe: index as u32,
                    pairing: plan.pairing,
                    begin_key: plan.keys[0],
                    end_key: plan.keys[1],
                    marks: if narrowed { mark::MARK_TRACKED.0 } else { 0 }
                        | if by_process { mark::MARK_FOREIGN.0 } else { 0 },
                    by_process: by_process.into(),
                    split: plan.split.by,
                    in_trampoline: plan.in_trampoline().into(),
                    ..filters
                }
            };
            let (plan, mut probe, stand_in) = load(&engine, request, configure)?;
            let mut measure = |probe: &mut Probe, stand_in| {
                let mut bench =
                    Bench { engine: &engine, index, probe, stand_in, attachments: Vec::new() };
                calibrate(&mut bench, counters, scope.stats)
            };
            let calibration = stand_in.and_then(|stand_in| {
                let calibration = measure(&mut probe, stand_in)?;
                if !plan.in_trampoline() {
                    return Ok(calibration);
                }
                let pinned = StandIn::program(true)?;
                let placements = Probe::place(&pinned.begin, &pinned.end, true);
                let mut copy = Probe::load(&engine, configure(plan), &placements)?;
                Ok(calibration.with_pinned(measure(&mut copy, pinned)?))
            });
            let calibration = calibration.unwrap_or_else(|error| {
                missing.add("spans", format!("Probes could not be calibrated: {error:#}."));
                Calibration::default()
            });
            warn(plan, counters, missing);
            let definition = SpanProbe {
                every: filters.every.into(),
                min_latency_ns: filters.min_ns as i64,
                ..plan.definition.clone()
            };
            let (id, by_process) =
                (ledger.register(definition, calibration), configure(plan).by_process == 1);
            armed.push(Armed {
                attachments: Vec::new(),
                placements: Probe::place(&plan.begin, &plan.end, false),
                id,
                by_process,
                key_fields: plan.split.fields.clone(),
                calibration,
                probe,
                skipped_begins: 0,
            });
        }
        engine.clear(&mut engine.drain());

        // The children of a command are not known yet, so its uprobes trap in every process.
        let everywhere = command.is_some() || lacks_a_main_thread(&scope.pids);
        let trapping = if everywhere { Vec::new() } else { scope.pids.clone() };
        for (armed, request) in armed.iter_mut().zip(&requests) {
            let attached = armed.probe.attach(&armed.placements, &trapping);
            let refused = |error| anyhow!("{}: {error:#}. {}", request.flag, request.instead);
            armed.attachments = attached.map_err(refused)?;
        }
        engine.follow_switches()?;
        let _probed_files = hold_files(&mut armed)?;
        let mut probes = Self { armed, trapping, _probed_files, engine, stopped: false };
        probes.stats_switched(false);
        Ok(probes)
    }
}

/// The kernel confines a uprobe to a process by way of its main thread, so one that has lost that
/// thread would not trap.
fn lacks_a_main_thread(pids: &[u32]) -> bool {
    pids.iter().any(|&pid| procfs::live_thread(pid) != pid)
}

/// Has the uprobes go by descriptors from now on, since a path under `/proc` ends with its thread.
fn hold_files(armed: &mut [Armed]) -> Result<HashMap<PathBuf, File>> {
    let mut files = HashMap::new();
    for (_, hook) in armed.iter_mut().flat_map(|armed| &mut armed.placements) {
        let Hook::User(uprobes) = hook else { continue };
        for Uprobe { path, .. } in uprobes {
            if !files.contains_key(path) {
                let failed = || format!("cannot open {}", path.display());
                files.insert(path.clone(), File::open(&*path).with_context(failed)?);
            }
            *path = format!("/proc/self/fd/{}", files[&*path].as_raw_fd()).into();
        }
    }
    Ok(files)
}

/// Loads the first plan that the kernel takes.
fn load<'a>(
    engine: &Engine,
    request: &'a Request,
    configure: impl Fn(&Plan) -> config,
) -> Result<(&'a Plan, Probe, Result<StandIn>)> {
    let mut refusals = Vec::new();
    for plan in &request.plans {
        let stand_in = StandIn::new(&plan.begin, &plan.end);
        let real = Probe::place(&plan.begin, &plan.end, false);
        let spare = stand_in.iter().flat_map(|each| Probe::place(&each.begin, &each.end, true));
        let all: Vec<_> = real.iter().cloned().chain(spare).collect();
        let loaded = Probe::load(engine, configure(plan), &all).and_then(|mut probe| {
            // Some kernels load an fentry program and then cannot attach it to their functions. One
            // that is for a BPF program can be attached only once, so it gets no trial.
            let trial = real
                .into_iter()
                .filter(|(_, hook)| matches!(hook, Hook::Fentry { program: None, .. }));
            probe.attach(&trial.take(1).collect::<Vec<_>>(), &[]).map(|_| probe)
        });
        match loaded {
            Ok(probe) => return Ok((plan, probe, stand_in)),
            Err(error) => {
                refusals.push(format!("{} was refused: {error:#}", plan.definition.method))
            }
        }
    }
    bail!("{}: {}. {}", request.flag, refusals.join("; "), request.instead)
}

/// Attaches to a program of our own.
pub fn try_fentry() -> Result<()> {
    let engine =
        Engine::new(&Needs { probes: 1, ..Default::default() }, &Counters::open(&[], &[])?)?;
    let stand_in = StandIn::program(false)?;
    let placements = Probe::place(&stand_in.begin, &stand_in.end, true);
    let probe = Probe::load(&engine, config { every: 1, ..Default::default() }, &placements);
    probe.and_then(|mut probe| probe.attach(&placements, &[])).context("the kernel refuses it")?;
    Ok(())
}

fn warn(plan: &Plan, counters: &Counters, missing: &mut Missing) {
    // These name users' functions, so they stay out of the manifest.
    for note in plan.definition.notes.iter().flat_map(|notes| notes.lines()) {
        say!("warning: {note}");
    }
    if counters.events() > 0 && [pairing::PAIR_KEY, pairing::PAIR_TASK].contains(&plan.pairing) {
        let reason = "A pair with a key counts events only where one thread runs both its ends.";
        missing.add("spans", reason);
    }
}

/// `path` is a folder of the cgroup filesystem, or a path as in `/proc/PID/cgroup`.
fn cgroup_id(path: &Path) -> Result<u64> {
    let is_cgroup = |folder: &Path| {
        let kind = rustix::fs::statfs(folder).map(|filesystem| filesystem.f_type);
        kind == Ok(libc::CGROUP2_SUPER_MAGIC as _) && folder.is_dir()
    };
    let relative = path.strip_prefix("/").unwrap_or(path);
    let below_mounts = procfs::mounts("cgroup2").into_iter().map(|root| root.join(relative));
    let folder = std::iter::once(path.to_owned()).chain(below_mounts).find(|each| is_cgroup(each));
    let folder = folder.with_context(|| {
        format!("--cgroup {}: there is no such cgroup of version 2", path.display())
    })?;
    Ok(folder.metadata()?.ino())
}

struct Bench<'a> {
    engine: &'a Engine,
    index: usize,
    probe: &'a mut Probe,
    attachments: Vec<Attachment>,
    stand_in: StandIn,
}

impl Rig for Bench<'_> {
    fn run(&self) -> Result<()> {
        self.stand_in.run()
    }

    fn attach(&mut self) -> Result<()> {
        let placements = Probe::place(&self.stand_in.begin, &self.stand_in.end, true);
        self.attachments = self.probe.attach(&placements, &[std::process::id()])?;
        Ok(())
    }

    fn switch(&mut self, measure: Measure) -> Result<()> {
        self.engine.calibrate(measure);
        Ok(())
    }

    fn turn_changed(&mut self, counters: &Counters) -> Result<()> {
        self.engine.turn_changed(counters);
        Ok(())
    }

    fn take(&mut self) -> Result<Tally> {
        Ok(self.engine.drain_probes(self.index..self.index + 1).swap_remove(0))
    }
}

impl Group for Probes {
    fn start(&mut self) -> Result<()> {
        self.armed.iter_mut().for_each(|armed| armed.skipped_begins = armed.probe.skipped_begins());
        self.engine.start();
        Ok(())
    }

    /// Without `uprobe_multi` links, the uprobes of a process end with its main thread.
    fn poll(&mut self, _: &Counters, _: &mut Ledger, sink: &mut Sink) -> Result<()> {
        sink.sample_times.switch_on(clock::now_ns());
        let has_uprobes = |armed: &Armed| engine::sites(&armed.placements) > 0;
        if !self.armed.iter().any(has_uprobes)
            || engine::has_uprobe_multi()
            || !lacks_a_main_thread(&self.trapping)
        {
            return Ok(());
        }
        self.trapping.clear();
        for armed in self.armed.iter_mut().filter(|armed| has_uprobes(armed)) {
            armed.attachments.clear();
            armed.probe.forget(&armed.placements);
            armed.attachments = armed.probe.attach(&armed.placements, &[])?;
        }
        let reason = "A main thread exited, which took the uprobes of its process with it. They \
            are back, but calls in between are missing.";
        say!("warning: {reason}");
        adjust(sink, "uprobes on again", reason);
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.engine.stop();
        object::wait_for_programs();
        self.stopped = true;
        Ok(())
    }

    fn close_interval(&mut self, ledger: &mut Ledger, sink: &mut Sink) -> Result<()> {
        let mut tallies = self.engine.drain();
        if self.stopped {
            self.engine.clear(&mut tallies);
        } else {
            self.engine.sweep(&mut tallies);
        }
        let singles = tallies.iter_mut().flat_map(|tally| &mut tally.singles);
        sink.sample_times.close_interval(singles, self.stopped);
        for (armed, mut tally) in self.armed.iter_mut().zip(tallies) {
            let skipped = armed.probe.skipped_begins().saturating_sub(armed.skipped_begins);
            armed.skipped_begins += skipped;
            let mut nobodys = tally.processes.remove(&None).unwrap_or_default();
            nobodys.runs += skipped;
            nobodys.lost += skipped;
            if !armed.by_process {
                let processes = std::mem::take(&mut tally.processes).into_values();
                nobodys.unmatched_begins +=
                    processes.map(|t: Totals| t.unmatched_begins).sum::<u64>();
            }
            tally.processes.insert(None, nobodys);
            ledger.write_keys(armed.id, std::mem::take(&mut tally.keys), &armed.key_fields, sink);
            ledger.write(armed.id, tally, sink);
        }
        Ok(())
    }

    fn turn_changed(&mut self, counters: &Counters) -> Result<()> {
        self.engine.turn_changed(counters);
        Ok(())
    }

    fn cpus_changed(&mut self, counters: &Counters, cpus: &[u32]) -> Result<()> {
        self.engine.set_cpus(cpus);
        self.engine.install(counters)
    }

    fn stats_switched(&mut self, on: bool) {
        for (index, armed) in self.armed.iter().enumerate() {
            self.engine.set_prices(index, &armed.calibration, on);
        }
    }
}
