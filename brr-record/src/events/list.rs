//! `brr-record events`, and the PMU's part of `brr-record check`.

use std::io::{self, Write};

use anyhow::{Result, bail};
use perf_event_open_sys::bindings as sys;

use super::machine::Machine;
use super::probe::{Kernel, Probe, Refusal, Usage};
use super::{Args, Sampled, generic, models, resolve, select};
use crate::sources::Missing;

/// The arguments of `brr-record events`.
#[derive(clap::Args)]
pub struct ListArgs {
    /// List only the events whose name contains this
    pattern: Option<String>,

    /// List the events that do not work here too, with the reason
    #[arg(long)]
    all: bool,
}

pub fn list(args: &ListArgs) -> Result<()> {
    let machine = Machine::read();
    let kernel = Kernel(&machine);
    let clock = resolve::event(&machine, "cpu-clock")?;
    if let Err(refusal) = kernel.works(&clock, Usage::Count) {
        bail!("cannot try this host's events: {}", refusal.with_advice());
    }
    let pattern = args.pattern.as_deref().unwrap_or_default().to_lowercase();
    let mut rows = vec![("EVENT".to_owned(), "KIND", "WORKS WITH".to_owned())];
    for (name, kind) in candidates(&machine) {
        if !name.to_lowercase().contains(&pattern) {
            continue;
        }
        // An event that needs further terms cannot be tried.
        let Ok(event) = resolve::event(&machine, &name) else { continue };
        let works = match kernel.works(&event, Usage::Count) {
            Ok(()) if kernel.works(&event, Usage::Sample).is_ok() => "-e, --count".into(),
            Ok(()) => "--count".into(),
            Err(refusal) if args.all => format!("nothing: {refusal}"),
            Err(_) => continue,
        };
        rows.push((name, kind, works));
    }
    let width = rows.iter().map(|(name, ..)| name.len()).max().unwrap_or(0);
    let table =
        rows.iter().map(|(name, kind, works)| format!("{name:width$}  {kind:8}  {works}\n"));
    match io::stdout().write_all(table.collect::<String>().as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => {}
    }
    match tlb_events(&machine) {
        Ok(events) => eprintln!("\n--tlb samples {events}."),
        Err(error) => eprintln!("\n{error}."),
    }
    Ok(())
}

/// Every event that has a name here, with its kind.
fn candidates(machine: &Machine) -> Vec<(String, &'static str)> {
    let mut names = Vec::new();
    for mut event in generic::all() {
        let kind = match event.kind {
            sys::PERF_TYPE_SOFTWARE => "software",
            sys::PERF_TYPE_HW_CACHE => "cache",
            _ => "hardware",
        };
        names.push((event.names.swap_remove(0), kind));
    }
    for pmu in &machine.pmus {
        let natives = if pmu.core { models::tlb_events(machine, pmu) } else { &[] };
        let natives = natives.iter().map(|e| e.name).filter(|n| !pmu.aliases.contains_key(*n));
        let own = pmu.aliases.keys().map(String::as_str).chain(natives);
        names.extend(own.map(|name| (format!("{}/{name}/", pmu.name), "pmu")));
    }
    names
}

/// For `brr-record check`: each feature of the PMU, with what is wrong and how to fix it.
pub fn check() -> Vec<(&'static str, Result<String>)> {
    let machine = Machine::read();
    vec![("hardware PMU", cycles(&machine)), ("TLB events", tlb_events(&machine))]
}

/// What `--tlb` would sample on this host.
pub fn tlb_check() -> Result<String> {
    tlb_events(&Machine::read())
}

fn cycles(machine: &Machine) -> Result<String> {
    let (event, kernel) = (resolve::event(machine, "cycles")?, Kernel(machine));
    let works = match kernel.lowers_sample_rate(&event) {
        true => Err(Refusal::SlowInterrupts),
        false => kernel.works(&event, Usage::Sample),
    };
    match works {
        Ok(()) => {}
        Err(Refusal::NoPmu) => bail!(
            "{}, so cpu-clock is sampled instead of cycles. For hardware events, use bare metal or \
             a VM with a virtual PMU",
            Refusal::NoPmu
        ),
        Err(refusal) => bail!("cycles are not sampled: {}", refusal.with_advice()),
    }
    let args = Args { sampled_events: vec!["cycles:P".into()], tlb: false };
    let pmus: Vec<_> = machine.cores().map(|pmu| pmu.name.as_str()).collect();
    let exact = chosen(machine, &args)?.iter().any(|sampled| sampled.described.precise > 0);
    let how = if exact { "at the exact instruction" } else { "a few instructions late" };
    Ok(format!("samples cycles on {}, {how}", pmus.join(" and ")))
}

/// The selection for one CPU of each type.
fn chosen(machine: &Machine, args: &Args) -> Result<Vec<Sampled>> {
    let a_cpu_each = machine.cores().filter_map(|pmu| match &pmu.cpus {
        Some(cpus) => cpus.first().copied(),
        None => Some(0),
    });
    let cpus: Vec<_> = a_cpu_each.collect();
    select::choose(machine, &Kernel(machine), args, &cpus, &mut Missing::default())
}

/// What `--tlb` would sample.
fn tlb_events(machine: &Machine) -> Result<String> {
    if machine.cores().next().is_none() {
        bail!(
            "hardware events need a PMU, and this host has none; --tlb gives an estimate instead"
        );
    }
    let chosen = chosen(machine, &Args { sampled_events: Vec::new(), tlb: true })?;
    let names = chosen.iter().map(|sampled| match &sampled.described {
        event if event.precise > 0 => format!("{} (precise)", event.name),
        event if event.caveat.is_some() => format!("{} (generic fallback)", event.name),
        event => event.name.clone(),
    });
    Ok(names.collect::<Vec<_>>().join(", "))
}
