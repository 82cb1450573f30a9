//! One object's sections, with the probes on its markers where counters need them.

use anyhow::Result;
use brr_bpf::spans::{config, pairing};

use super::board::Board;
use super::find::{self, Marked};
use crate::kernel::btf::BtfCache;
use crate::sources::spans::calibrate::{Calibration, Measure, Rig, calibrate};
use crate::sources::spans::counters::Counters;
use crate::sources::spans::engine::{Attachment, Engine, Idle, Needs, Placement, Probe};
use crate::sources::spans::plan::Hook;
use crate::sources::spans::tally::Tally;

/// Where an object's sections get their counters from.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    TimeOnly,
    Inline,
    Markers,
}

type Marker = (Vec<Attachment>, Probe);

pub struct Object {
    pub board: Board,
    /// The probes on the markers, whose numbers are those of the sections.
    markers: Option<(Engine, Vec<Marker>)>,
}

impl Object {
    pub fn new(board: Board) -> Self {
        Self { board, markers: None }
    }

    pub fn engine(&self) -> Option<&Engine> {
        self.markers.as_ref().map(|(engine, _)| engine)
    }

    /// `cpus` are those of `-C`.
    pub fn probe_markers(
        &mut self,
        program: u32,
        counters: &Counters,
        cpus: Option<&[u32]>,
    ) -> Result<()> {
        let (engine, probes) = match &mut self.markers {
            Some(markers) => markers,
            none => {
                let needs = Needs { probes: self.board.room(), ..Default::default() };
                none.insert((Engine::new(&needs, counters)?, Vec::new()))
            }
        };
        let on = |name: &str, marker: &str| -> Placement {
            (
                name.into(),
                Hook::Fentry { function: marker.into(), program: Some(program), at_return: false },
            )
        };
        let placements = [on("brr_mark_out", "brr_mark_end"), on("brr_mark_in", "brr_mark_begin")];
        let some_cpus = cpus.is_some().into();
        let config = config {
            pairing: pairing::PAIR_CALL,
            every: 1,
            some_cpus,
            in_trampoline: 1,
            ..Default::default()
        };
        let mut probe = Probe::load(engine, config, &placements)?;
        probes.push((probe.attach(&placements, &[])?, probe));
        engine.set_cpus(cpus.unwrap_or_default());
        engine.start();
        self.board.control.markers = 1;
        Ok(())
    }

    /// Takes effect with the board's next write.
    pub fn turn_changed(&mut self, counters: &Counters) {
        self.board.turn_changed(counters);
        self.engine().inspect(|engine| engine.turn_changed(counters));
    }

    /// Likewise.
    pub fn set_prices(&mut self, calibration: &Calibration, stats_on: bool) {
        self.board.set_prices(calibration, stats_on);
        if let Some(engine) = self.engine() {
            (0..self.board.room())
                .for_each(|probe| engine.set_prices(probe, calibration, stats_on));
        }
    }

    /// By section. The times are always the program's own, which leave the markers' probes out.
    pub fn take(&mut self, covers: impl Fn(u32) -> bool) -> Result<Vec<Tally>> {
        let mut tallies = self.board.take(covers)?;
        if let Some(engine) = self.engine() {
            let mut probed = engine.drain_probes(0..tallies.len());
            engine.sweep(&mut probed);
            tallies.iter_mut().zip(probed).for_each(|(tally, probed)| tally.events = probed.events);
        }
        Ok(tallies)
    }
}

/// Calibrates on an empty section in a program of our own.
pub fn calibrated(
    reading: Reading,
    counters: &mut Counters,
    with_stats: bool,
) -> Result<Calibration> {
    let calibration = on_idle(reading, false, counters, with_stats)?;
    if reading != Reading::Markers {
        return Ok(calibration);
    }
    Ok(calibration.with_pinned(on_idle(reading, true, counters, with_stats)?))
}

fn on_idle(
    reading: Reading,
    pinned: bool,
    counters: &mut Counters,
    with_stats: bool,
) -> Result<Calibration> {
    let elf = if reading == Reading::Inline { brr_bpf::IDLE_INLINE } else { brr_bpf::IDLE };
    let idle = Idle::load(elf, Idle::WITH_SECTION, pinned)?;
    let Some(Marked { maps, gates, .. }) = find::marked(idle.id, &mut BtfCache::default())? else {
        anyhow::bail!("the recorder cannot read its own program");
    };
    let mut object = Object::new(Board::claim(maps, 1, counters)?);
    let section = object.board.add_section()?;
    gates.iter().for_each(|&(_, gate)| object.board.add_gate(section, gate));
    if reading == Reading::Markers {
        object.probe_markers(idle.id, counters, None)?;
    }
    calibrate(&mut Bench { object, idle }, counters, with_stats)
}

struct Bench {
    object: Object,
    idle: Idle,
}

impl Rig for Bench {
    fn run(&self) -> Result<()> {
        self.idle.run()
    }

    fn attach(&mut self) -> Result<()> {
        Ok(())
    }

    /// A run that is only counted costs too little to tell from one with the section off.
    fn switch(&mut self, measure: Measure) -> Result<()> {
        self.object.board.on = measure == Measure::All;
        self.object.board.write()
    }

    fn turn_changed(&mut self, counters: &Counters) -> Result<()> {
        self.object.turn_changed(counters);
        Ok(())
    }

    fn take(&mut self) -> Result<Tally> {
        Ok(self.object.take(|_| true)?.swap_remove(0))
    }
}
