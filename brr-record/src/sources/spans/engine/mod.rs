//! The maps that a set of probes share, and the scheduler's hooks that keep them right.

mod attach;
mod drain;
mod mapped;
mod open_spans;
mod stand_in;
mod uprobes;

use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Context, Result};
use brr_bpf::spans::{self as c, config, control, layout, mode, tracking};
use libbpf_rs::{Link, MapCore, MapFlags, MapHandle, Object, OpenObject};

pub use self::attach::{Attachment, Placement, Probe, sites};
use self::mapped::Mapped;
pub use self::stand_in::{Idle, StandIn};
pub use self::uprobes::has_uprobe_multi;
use super::calibrate::{Calibration, Measure};
use super::counters::Counters;
use super::support;
use crate::kernel::cpus;
use crate::kernel::object::{self, Plain};

const ON_SWITCH: &str = "brr_on_switch";
const TRACKED_PROCESSES: u32 = 1 << 15;
/// The keys that a probe has room for in one interval and lane.
const KEY_ROWS: u32 = 512;
/// A lane of keys takes 3 MB, so all probes together get this many, unless that leaves one none.
const KEY_LANES: u32 = 4;

/// What an engine is to have room for.
#[derive(Default)]
pub struct Needs {
    pub probes: usize,
    pub by_process: bool,
    pub by_key: bool,
    /// Single spans, per probe and interval.
    pub singles: u32,
    /// The processes to cover, each with its bits of `tracking`.
    pub tracked: Vec<(u32, u32)>,
}

pub struct Engine {
    layout: layout,
    singles: usize,
    maps: Vec<MapHandle>,
    threads: MapHandle,
    frames: MapHandle,
    control: Mapped<control>,
    prices: Mapped<c::brr_prices>,
    rows: Mapped<c::row>,
    key_rows: Mapped<c::key_row>,
    counts: Mapped<c::brr_counts>,
    sets: Mapped<c::set>,
    on_switch: Option<Link>,
    _links: Vec<Link>,
    hooks: Object,
}

impl Engine {
    /// It starts switched off.
    pub fn new(needs: &Needs, counters: &Counters) -> Result<Self> {
        support::probes()?;
        let layout = lay_out(needs, counters.events())?;
        let mut hooks = vec!["brr_on_free"];
        if !needs.tracked.is_empty() {
            hooks.extend(["brr_on_fork", "brr_on_exec"]);
            hooks.extend((!support::locked_down()).then_some("brr_on_exit"));
        }
        let by_process = needs.by_process.into();
        let mut open = open(&config { layout, by_process, ..Default::default() })?;
        for name in hooks.iter().chain((layout.events > 0).then_some(&ON_SWITCH)) {
            object::choose(&mut open, name)?;
        }
        let loaded = object::load(open).context("cannot load the probes of spans")?;
        let links = hooks.iter().map(|name| attach_hook(&loaded, name)).collect::<Result<_>>()?;

        let is_shared = |name: &[u8]| name.starts_with(b"brr_") && name != b"brr_sites";
        let shared = loaded.maps().filter(|map| is_shared(map.name().as_encoded_bytes()));
        let maps: Vec<_> = shared.map(|map| MapHandle::try_from(&map)).collect::<Result<_, _>>()?;
        for (pid, bits) in &needs.tracked {
            let tracked = named(&maps, "brr_tracked")?;
            tracked.update(&pid.to_ne_bytes(), &bits.to_ne_bytes(), MapFlags::ANY)?;
        }
        let mut engine = Self {
            layout,
            singles: needs.singles as usize,
            threads: named(&maps, "brr_threads")?.try_into()?,
            frames: named(&maps, "brr_frames")?.try_into()?,
            control: Mapped::new(named(&maps, "brr_state")?)?,
            prices: Mapped::new(named(&maps, "brr_prices")?)?,
            rows: Mapped::new(named(&maps, "brr_rows")?)?,
            key_rows: Mapped::new(named(&maps, "brr_key_rows")?)?,
            counts: Mapped::new(named(&maps, "brr_counts")?)?,
            sets: Mapped::new(named(&maps, "brr_sets")?)?,
            maps,
            on_switch: None,
            _links: links,
            hooks: loaded,
        };
        engine.follow_switches()?;
        engine.install(counters)?;
        Ok(engine)
    }

    /// Attaches the hook on switches of tasks anew. A tracepoint's programs run in the order in which
    /// they came, so the probes that are there by now see a thread's counts before it leaves.
    pub fn follow_switches(&mut self) -> Result<()> {
        self.on_switch = None;
        if self.layout.events > 0 {
            self.on_switch = Some(attach_hook(&self.hooks, ON_SWITCH)?);
        }
        Ok(())
    }

    /// Another copy of the object, on the same maps.
    fn open_copy(&self, config: config) -> Result<OpenObject> {
        let mut open = open(&config { layout: self.layout, ..config })?;
        for mut map in open.maps_mut() {
            if let Some(shared) = self.maps.iter().find(|shared| shared.name() == map.name()) {
                map.reuse_fd(shared.as_fd())?;
            }
        }
        Ok(open)
    }

    fn set(&self, offset: usize, value: u32) {
        self.control.field(0, offset).store(value, SeqCst);
    }

    pub fn start(&self) {
        self.set(offset_of!(control, mode), mode::MODE_ON.0);
    }

    pub fn stop(&self) {
        self.set(offset_of!(control, mode), mode::MODE_OFF.0);
    }

    /// Covers the calling thread alone.
    pub fn calibrate(&self, measure: Measure) {
        let wanted = match measure {
            Measure::Off => mode::MODE_OFF,
            Measure::All => mode::MODE_MEASURE_ALL,
            Measure::None => mode::MODE_MEASURE_NONE,
        };
        self.set(offset_of!(control, tid), rustix::thread::gettid().as_raw_pid() as u32);
        self.set(offset_of!(control, mode), wanted.0);
    }

    pub fn set_prices(&self, probe: usize, calibration: &Calibration, stats_on: bool) {
        self.prices.store(probe * 2, &calibration.prices(stats_on));
        self.prices.store(probe * 2 + 1, &calibration.pinned().prices(stats_on));
    }

    pub fn set_cpus(&self, cpus: &[u32]) {
        let mut chosen = control::default().cpus;
        cpus.iter().for_each(|&cpu| chosen[cpu as usize % chosen.len()] = 1);
        for (at, four) in chosen.as_chunks().0.iter().enumerate() {
            self.set(offset_of!(control, cpus) + at * 4, u32::from_ne_bytes(*four));
        }
    }

    pub fn install(&self, counters: &Counters) -> Result<()> {
        counters.install(named(&self.maps, "brr_events")?, counters.events())?;
        self.turn_changed(counters);
        Ok(())
    }

    pub fn turn_changed(&self, counters: &Counters) {
        for (index, &since) in counters.since.iter().enumerate() {
            self.set(offset_of!(control, counting_since) + index * 4, since);
        }
        self.set(offset_of!(control, turn), counters.turn);
    }
}

/// How `-p` and `-- COMMAND` go into [`Needs::tracked`].
pub fn tracked(pids: &[u32], command: Option<u32>) -> Vec<(u32, u32)> {
    let family = tracking::TRACK_FROM_EXEC.0 | tracking::TRACK_CHILDREN.0;
    let alone = pids.iter().map(|&pid| (pid, tracking::TRACK_NOW.0));
    alone.chain(command.map(|pid| (pid, family))).collect()
}

fn attach_hook(hooks: &Object, name: &str) -> Result<Link> {
    let program = object::program(hooks, name)?;
    object::logged(|| program.attach()).context("cannot attach to the scheduler")
}

fn named<'a>(maps: &'a [MapHandle], name: &str) -> Result<&'a MapHandle> {
    maps.iter().find(|map| map.name() == name).context("no map")
}

fn lay_out(needs: &Needs, events: usize) -> Result<layout> {
    let lanes = (cpus::online()?.len() as u32).next_power_of_two().min(64);
    let key_lanes = (KEY_LANES / (needs.probes as u32).next_power_of_two()).clamp(1, lanes);
    Ok(layout {
        lanes,
        rows: if needs.by_process { (1024 / lanes).clamp(32, 128) } else { 0 },
        sets: needs.singles.div_ceil(c::set::default().singles.len() as u32),
        key_lanes: if needs.by_key { key_lanes } else { 0 },
        key_rows: if needs.by_key { KEY_ROWS } else { 0 },
        events: events as u32,
        probes: needs.probes as u32,
        slot_bytes: (size_of::<c::slot>() + events * size_of::<c::frame_count>()) as u32,
        pid_namespace: support::pid_namespace().unwrap_or(0) as u32,
        recorder_pid: std::process::id(),
        locked_down: support::locked_down().into(),
    })
}

/// Where a thread's state has its first slot.
fn slots_offset(layout: &layout) -> usize {
    size_of::<c::thread>() + layout.events as usize * size_of::<c::thread_count>()
}

fn open(config: &config) -> Result<OpenObject> {
    let layout { lanes, rows, sets, events, probes, slot_bytes, .. } = config.layout;
    let lanes = probes * 2 * lanes;
    let keys = probes * 2 * config.layout.key_lanes * (config.layout.key_rows + 1);
    let thread_bytes = slots_offset(&config.layout) as u32 + probes * slot_bytes;
    let frame_bytes = slot_bytes - offset_of!(c::slot, frame) as u32;
    // Hash tables are allocated up front, since a probe may fire where nothing can be allocated.
    let room = |bytes: u32| ((8 << 20) / bytes).clamp(1 << 12, 1 << 15);
    let mut open = object::open(brr_bpf::SPANS)?;
    for mut map in open.maps_mut() {
        let (entries, value_bytes) = match map.name().to_str().unwrap_or_default() {
            "brr_prices" => (probes * 2, None),
            "brr_rows" => (lanes * (rows + 1), None),
            "brr_counts" => (lanes * events, None),
            "brr_key_rows" => (keys, None),
            "brr_sets" => (lanes * sets + keys, None),
            "brr_threads" => (room(thread_bytes), Some(thread_bytes)),
            "brr_frames" => (room(frame_bytes), Some(frame_bytes)),
            "brr_zeros" => (1, Some(thread_bytes)),
            "brr_tracked" => (TRACKED_PROCESSES, None),
            "brr_heirs" if support::locked_down() => (TRACKED_PROCESSES, None),
            "brr_events" => (libbpf_rs::num_possible_cpus()? as u32 * events, None),
            ".rodata.config" => {
                map.set_initial_value(config.bytes())?;
                continue;
            }
            _ => continue,
        };
        map.set_max_entries(entries.max(1))?;
        value_bytes.map(|bytes| map.set_value_size(bytes)).transpose()?;
    }
    Ok(open)
}
