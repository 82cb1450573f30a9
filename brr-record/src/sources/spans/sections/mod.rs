//! `--sections`: switches on what programs have marked with `brr.h`, and reads their sums.

mod board;
mod find;
mod lease;
mod object;
mod prices;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brr_format::tables::SpanProbe;
use wildmatch::WildMatch;

use self::board::Board;
use self::find::Marked;
use self::lease::LEASE_NS;
use self::object::{Object, Reading};
use super::calibrate::Calibration;
use super::counters::Counters;
use super::engine::Idle;
use super::tally::Ledger;
use super::{Args, Group, adjust};
use crate::events::suggestion;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::btf::BtfCache;
use crate::kernel::clock;
use crate::sources::{Missing, Scope, Selection, Sink};

const NO_COUNTERS: &str = "Build it with -DBRR_INLINE_COUNTERS if this kernel lets its type read \
    counters, or leave out --count for times and runs alone";

/// An object whose sections are ours.
struct Claimed {
    object: Object,
    calibration: Calibration,
    programs: Vec<u32>,
    /// By the board's numbers: the program, the name and the id in the ledger.
    sections: Vec<(u32, String, usize)>,
}

pub struct Sections {
    /// Each glob of the flag, and whether a section has matched it.
    wanted: Vec<(String, bool)>,
    selection: Selection,
    every: u32,
    /// Those of `-C`.
    cpus: Option<Vec<u32>>,
    /// Made up front: once spans are under way, calibrating would disturb them.
    calibrations: Vec<(Reading, Calibration)>,
    claimed: Vec<Claimed>,
    /// The programs up to this id have been looked at.
    newest: u32,
    on: bool,
    stats_on: bool,
}

impl Sections {
    pub fn arm(
        args: &Args,
        scope: &Scope,
        counters: &mut Counters,
        ledger: &mut Ledger,
        missing: &mut Missing,
    ) -> Result<Self> {
        let mut sections = Self {
            wanted: args.sections.iter().map(|glob| (glob.clone(), false)).collect(),
            selection: scope.programs.clone(),
            every: args.every(),
            cpus: scope.some_cpus.then(|| scope.cpus.clone()),
            calibrations: Vec::new(),
            claimed: Vec::new(),
            newest: 0,
            on: false,
            stats_on: false,
        };
        let readings = [Reading::TimeOnly, Reading::Inline, Reading::Markers];
        for reading in readings.into_iter().take(if counters.events() > 0 { 3 } else { 1 }) {
            // What our own program cannot do, the user's cannot either, and that error says more.
            if let Ok(calibration) = prices::calibrated(reading, counters, scope.stats) {
                sections.calibrations.push((reading, calibration));
            }
        }

        let found = sections.look()?.into_iter().collect::<Result<Vec<_>>>()?;
        let names: Vec<_> =
            found.iter().flat_map(|m| &m.gates).map(|gate| gate.0.clone()).collect();
        for marked in found {
            let context = format!("--sections: program `{}` (id {})", marked.name, marked.id);
            sections.adopt(marked, counters, ledger).context(context)?;
        }
        // A command may load more programs.
        if let (Some(glob), None) = (sections.unmatched().next(), scope.command_pid) {
            ensure!(
                !names.is_empty(),
                "--sections: no loaded program has sections. Mark them with brr.h, and load the \
                 program first or from `-- COMMAND`"
            );
            let close = suggestion(glob, names.iter().cloned());
            bail!(
                "--sections: there is no section `{glob}`{close}; there are: {}",
                names.join(", ")
            );
        }
        if !scope.pids.is_empty() || args.cgroup.is_some() || args.min_latency.is_some() {
            missing.add("spans", "-p, --cgroup and --min-latency do not apply to sections.");
        }
        Ok(sections)
    }

    fn unmatched(&self) -> impl Iterator<Item = &str> {
        self.wanted.iter().filter(|(_, matched)| !matched).map(|(glob, _)| glob.as_str())
    }

    /// The selected programs with sections that were loaded since the last look.
    fn look(&mut self) -> Result<Vec<Result<Marked>>> {
        let ids = bpf::ids_after(Kind::Program, self.newest).context("cannot list the programs")?;
        self.newest = ids.last().copied().unwrap_or(self.newest);
        let mut btf = BtfCache::default();
        let is_chosen = |marked: &Marked| {
            !marked.name.starts_with(Idle::WITH_SECTION)
                && self.selection.includes(marked.id, &marked.name)
        };
        let found = ids.into_iter().filter_map(|id| find::marked(id, &mut btf).transpose());
        Ok(found.filter(|marked| marked.as_ref().map_or(true, is_chosen)).collect())
    }

    fn adopt(
        &mut self,
        mut marked: Marked,
        counters: &Counters,
        ledger: &mut Ledger,
    ) -> Result<()> {
        marked.gates.retain(|(name, _)| {
            let globs =
                self.wanted.iter_mut().filter(|(glob, _)| WildMatch::new(glob).matches(name));
            globs.map(|(_, matched)| *matched = true).count() > 0
        });
        if marked.gates.is_empty() {
            return Ok(());
        }
        let reading = match (counters.events(), marked.maps.counters) {
            (0, _) => Reading::TimeOnly,
            (_, Some(_)) => Reading::Inline,
            (_, None) => Reading::Markers,
        };
        let known = self.claimed.iter().position(|each| each.object.board.maps == marked.maps);
        if known.is_none() {
            self.claim(&marked, reading, counters)?;
        }
        let index = known.unwrap_or(self.claimed.len() - 1);
        let Claimed { object, calibration, programs, sections } = &mut self.claimed[index];
        programs.push(marked.id);
        if reading == Reading::Markers
            && let Err(error) = object.probe_markers(marked.id, counters, self.cpus.as_deref())
        {
            let refusal =
                format!("counters need fentry on its markers, which was refused: {error:#}");
            ensure!(self.on, "{refusal}. {NO_COUNTERS}");
            say!("warning: `{}` is only timed: {refusal}. {NO_COUNTERS}", marked.name);
        }
        object.set_prices(calibration, self.stats_on);
        let board = &mut object.board;
        board.control.undisturbed &= u32::from(marked.undisturbed);
        for (name, gate) in marked.gates {
            if let Some(shared) = board.section_of(gate) {
                ledger.forget_program(sections[shared].2);
                continue;
            }
            let same = sections.iter().position(|(id, own, _)| (*id, own) == (marked.id, &name));
            let section = same.map_or_else(|| board.add_section(), Ok)?;
            board.add_gate(section, gate);
            if same.is_none() {
                let definition = SpanProbe {
                    kind: "section".into(),
                    name: Some(name.clone()),
                    prog_id: Some(marked.id.into()),
                    method: "inline".into(),
                    paired_by: "call".into(),
                    every: self.every.into(),
                    ..Default::default()
                };
                sections.push((marked.id, name, ledger.register(definition, *calibration)));
            }
        }
        board.on = self.on;
        board.write()
    }

    fn claim(&mut self, marked: &Marked, reading: Reading, counters: &Counters) -> Result<()> {
        let left_ns = || Board::leased_until(&marked.maps).map(|until| until - clock::now_ns());
        // The lease may be that of a recorder that was just killed.
        if !self.on {
            std::thread::sleep(Duration::from_nanos(left_ns()?.clamp(0, LEASE_NS) as u64));
        }
        ensure!(left_ns()? <= 0, "another recorder has its sections on");
        let calibration = self.calibrations.iter().find(|(own, _)| *own == reading);
        let calibration = calibration.or(self.calibrations.first());
        self.claimed.push(Claimed {
            object: Object::new(Board::claim(marked.maps, self.every, counters)?),
            calibration: calibration.map(|found| found.1).unwrap_or_default(),
            programs: Vec::new(),
            sections: Vec::new(),
        });
        Ok(())
    }

    /// Changes every object, and hands the change to its programs.
    fn update(&mut self, change: impl Fn(&mut Claimed) -> Result<()>) -> Result<()> {
        self.claimed.iter_mut().try_for_each(|claimed| {
            change(claimed)?;
            claimed.object.board.on = self.on;
            claimed.object.board.write()
        })
    }
}

impl Group for Sections {
    fn start(&mut self) -> Result<()> {
        self.on = true;
        self.update(|_| Ok(()))
    }

    fn poll(&mut self, counters: &Counters, ledger: &mut Ledger, sink: &mut Sink) -> Result<()> {
        if self.claimed.iter().filter(|claimed| claimed.object.board.lease.lapsed()).count() > 0 {
            let reason = "The recorder stood still for so long that sections switched themselves \
                off, and missed runs.";
            say!("warning: {reason}");
            adjust(sink, "sections on again", reason);
        }
        for found in self.look()? {
            let before = self.claimed.len();
            if let Err(error) = found.and_then(|marked| {
                let context = format!("the sections of `{}` stay off", marked.name);
                self.adopt(marked, counters, ledger).context(context)
            }) {
                say!("warning: {error:#}");
            } else if self.claimed.len() > before {
                let reason = "A program with sections was loaded. Its first runs may be missing.";
                adjust(sink, "sections on", reason);
            }
        }
        Ok(())
    }

    fn stop(&mut self) -> Result<()> {
        self.unmatched().for_each(|glob| say!("warning: no program had a section `{glob}`"));
        self.on = false;
        self.update(|_| Ok(()))?;
        crate::kernel::object::wait_for_programs();
        Ok(())
    }

    fn close_interval(&mut self, ledger: &mut Ledger, sink: &mut Sink) -> Result<()> {
        for Claimed { object, programs, sections, .. } in &mut self.claimed {
            programs.retain(|&id| bpf::program(id).is_ok());
            object.board.on &= !programs.is_empty();
            let covers = |cpu| self.cpus.as_ref().is_none_or(|cpus| cpus.contains(&cpu));
            for (&(_, _, id), tally) in sections.iter().zip(object.take(covers)?) {
                ledger.write(id, tally, sink);
            }
        }
        self.claimed.retain(|claimed| !claimed.programs.is_empty());
        Ok(())
    }

    fn turn_changed(&mut self, counters: &Counters) -> Result<()> {
        self.update(|claimed| {
            claimed.object.turn_changed(counters);
            Ok(())
        })
    }

    /// The sums of a CPU that went offline stay in the totals, so the CPUs of `-C` only grow.
    fn cpus_changed(&mut self, counters: &Counters, cpus: &[u32]) -> Result<()> {
        if let Some(known) = &mut self.cpus {
            known.extend(cpus.iter().filter(|cpu| !known.contains(cpu)).collect::<Vec<_>>());
        }
        self.update(|Claimed { object, .. }| {
            object.engine().map(|engine| engine.install(counters)).transpose()?;
            object.board.install(counters)
        })
    }

    fn stats_switched(&mut self, on: bool) {
        self.stats_on = on;
        // A write that fails here fails again when the interval closes.
        _ = self.update(|claimed| {
            claimed.object.set_prices(&claimed.calibration, on);
            Ok(())
        });
    }
}
