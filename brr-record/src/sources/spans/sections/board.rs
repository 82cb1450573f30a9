//! The switches and sums of one object that includes `brr.h`.

use std::mem::offset_of;

use anyhow::{Context, Result, ensure};
use brr_bpf::sections::{brr_control, brr_half, brr_prices, brr_section, brr_sums};
use libbpf_rs::{MapCore, MapFlags, MapHandle};

use super::find::Maps;
use super::lease::{Lease, ONLY_KEY};
use crate::kernel::object::Plain;
use crate::sources::spans::calibrate::Calibration;
use crate::sources::spans::counters::{Counters, MOST_EVENTS};
use crate::sources::spans::tally::{Series, Tally, occupied};

/// That of `brr_control` in `brr.h`.
const VERSION: u32 = 1;

/// What has been reported of one section. The programs' own sums only ever rise.
#[derive(Default)]
struct Reported {
    gates: Vec<usize>,
    runs: u64,
    unmatched: u64,
    /// Summed over CPUs.
    halves: [brr_half; 2],
}

pub struct Board {
    pub maps: Maps,
    pub lease: Lease,
    control_bytes: usize,
    sums: MapHandle,
    counters: Option<MapHandle>,
    pub control: brr_control,
    sections: Vec<Reported>,
    pub on: bool,
}

impl Board {
    /// When the lease that a recorder holds on the object ends.
    pub fn leased_until(maps: &Maps) -> Result<i64> {
        let bytes = MapHandle::from_map_id(maps.control)?.lookup(&ONLY_KEY, MapFlags::ANY)?;
        let bytes = bytes.as_ref().and_then(|bytes| bytes.get(maps.control_offset..));
        let control = brr_control::from_bytes(bytes.unwrap_or_default());
        ensure!(control.version == VERSION, "it was built with another version of brr.h");
        Ok(control.lease_ns as i64)
    }

    /// Takes the lease, with all sections off.
    pub fn claim(maps: Maps, every: u32, counters: &Counters) -> Result<Self> {
        let control = brr_control {
            version: VERSION,
            interval: 1,
            every,
            undisturbed: 1,
            ..Default::default()
        };
        let (switches, sums) =
            (MapHandle::from_map_id(maps.control)?, MapHandle::from_map_id(maps.sections)?);
        let fits = maps.control_offset + size_of::<brr_control>() <= switches.value_size() as usize
            && sums.value_size() as usize > offset_of!(brr_section, halves);
        ensure!(fits, "its maps are not those of brr.h");
        let control_bytes = switches.value_size() as usize;
        let lease =
            Lease::take(switches, encode(&control, &maps, control_bytes), maps.control_offset)?;
        let mut board = Self {
            maps,
            lease,
            control_bytes,
            sums,
            counters: maps.counters.map(MapHandle::from_map_id).transpose()?,
            control,
            sections: Vec::new(),
            on: false,
        };
        board.install(counters)?;
        Ok(board)
    }

    /// How many sections can be on.
    pub fn room(&self) -> usize {
        self.sums.max_entries() as usize - 1
    }

    /// Returns the section's number. It is on from the next [`Board::write`].
    pub fn add_section(&mut self) -> Result<usize> {
        let (number, room) = (self.sections.len(), self.room());
        ensure!(
            number < room,
            "only {room} of its sections can be on; name fewer, or raise BRR_MAX_SECTIONS"
        );
        let zeros = vec![vec![0; self.sums.value_size() as usize]; libbpf_rs::num_possible_cpus()?];
        self.sums.update_percpu(&key(number), &zeros, MapFlags::ANY)?;
        self.sections.push(Reported::default());
        Ok(number)
    }

    pub fn add_gate(&mut self, section: usize, offset: usize) {
        self.sections[section].gates.push(offset);
    }

    pub fn section_of(&self, gate: usize) -> Option<usize> {
        self.sections.iter().position(|section| section.gates.contains(&gate))
    }

    pub fn install(&mut self, counters: &Counters) -> Result<()> {
        self.turn_changed(counters);
        self.counters.as_ref().map_or(Ok(()), |map| counters.install(map, MOST_EVENTS))
    }

    pub fn turn_changed(&mut self, counters: &Counters) {
        self.control.events = if self.counters.is_some() { counters.counting() } else { 0 };
    }

    pub fn set_prices(&mut self, calibration: &Calibration, stats_on: bool) {
        self.control.prices = brr_prices::from_bytes(calibration.prices(stats_on).bytes());
    }

    /// Hands `control` and the gates to the programs.
    pub fn write(&self) -> Result<()> {
        let mut bytes = encode(&self.control, &self.maps, self.control_bytes);
        for (number, section) in self.sections.iter().enumerate().filter(|_| self.on) {
            for &gate in &section.gates {
                bytes
                    .get_mut(gate..gate + 4)
                    .context("a gate is outside its map")?
                    .copy_from_slice(&key(number));
            }
        }
        self.lease.write(bytes)
    }

    /// What each section has gathered on these CPUs since the last call.
    pub fn take(&mut self, covers: impl Fn(u32) -> bool) -> Result<Vec<Tally>> {
        let closed = self.control.interval;
        self.control.interval += 1;
        self.write()?;
        let mut tallies = Vec::new();
        for (number, reported) in self.sections.iter_mut().enumerate() {
            let all = self.sums.lookup_percpu(&key(number), MapFlags::ANY)?.unwrap_or_default();
            let covered = (0..).zip(all).filter(|&(cpu, _)| covers(cpu));
            let entries: Vec<_> = covered.map(|(_, bytes)| parse(&bytes)).collect();
            tallies.push(reported.advance(&entries, closed, self.on));
        }
        Ok(tallies)
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        self.on = false;
        _ = self.write();
    }
}

/// The control map's value, with all gates shut.
fn encode(control: &brr_control, maps: &Maps, bytes: usize) -> Vec<u8> {
    let mut value = vec![0; bytes];
    value[maps.control_offset..][..size_of::<brr_control>()].copy_from_slice(control.bytes());
    value
}

fn key(section: usize) -> [u8; 4] {
    (section as u32 + 1).to_ne_bytes()
}

/// Without counters in line, the halves are shorter.
fn parse(bytes: &[u8]) -> brr_section {
    let (head, halves) = bytes.split_at(offset_of!(brr_section, halves));
    let (first, second) = halves.split_at(halves.len() / 2);
    brr_section {
        halves: [first, second].map(brr_half::from_bytes),
        ..brr_section::from_bytes(head)
    }
}

impl Reported {
    /// `entries` are the section's on each CPU. While it is `on`, the half that is being filled
    /// is left for later.
    fn advance(&mut self, entries: &[brr_section], closed: u32, on: bool) -> Tally {
        let mut tally = Tally::default();
        let sum = |of: fn(&brr_section) -> u64| entries.iter().map(of).sum::<u64>();
        let runs = sum(|entry| entry.runs.saturating_sub(entry.skip)).saturating_sub(self.runs);
        let unended = sum(|entry| {
            entry.chosen.saturating_sub(entry.halves.iter().map(|half| half.times.sums.count).sum())
        });
        // Each CPU may be in the middle of a run.
        let under_way = if on { entries.len() as u64 } else { 0 };
        let unmatched = unended.saturating_sub(under_way + self.unmatched);
        (self.runs, self.unmatched) = (self.runs + runs, self.unmatched + unmatched);
        let totals = tally.processes.entry(None).or_default();
        (totals.runs, totals.unmatched_begins) = (runs, unmatched);

        for (index, seen) in self.halves.iter_mut().enumerate() {
            if on && index != closed as usize % 2 {
                continue;
            }
            let halves = || entries.iter().map(|entry| &entry.halves[index]);
            let is_fresh = |half: &brr_half| half.interval >= closed.into();
            let times = halves().map(|h| (&h.times.sums, &h.times.buckets, is_fresh(h)));
            catch_up(&mut totals.times, (&mut seen.times.sums, &mut seen.times.buckets), times);
            for (event, seen) in seen.counts.iter_mut().enumerate() {
                if halves()
                    .all(|half| half.counts[event].sums.count + half.counts[event].discarded == 0)
                {
                    continue;
                }
                let counts = tally.events.entry(event).or_default();
                let now = halves()
                    .map(|h| (&h.counts[event].sums, &h.counts[event].buckets, is_fresh(h)));
                catch_up(&mut counts.series, (&mut seen.sums, &mut seen.buckets), now);
                let discarded = halves().map(|half| half.counts[event].discarded).sum::<u64>();
                counts.discarded += discarded.saturating_sub(seen.discarded);
                seen.discarded = discarded;
            }
        }
        tally
    }
}

/// Adds to `series` what the CPUs have beyond `seen`. Each says whether its extremes are fresh.
fn catch_up<'a, const N: usize>(
    series: &mut Series,
    (seen, seen_buckets): (&mut brr_sums, &mut [u32; N]),
    cpus: impl Iterator<Item = (&'a brr_sums, &'a [u32; N], bool)>,
) {
    let (mut now, mut buckets) = (brr_sums::default(), [0u32; N]);
    for (sums, own, is_fresh) in cpus.filter(|(sums, ..)| sums.count > 0) {
        now.total = now.total.wrapping_add(sums.total);
        now.overhead = now.overhead.wrapping_add(sums.overhead);
        occupied(own).for_each(|(at, own)| buckets[at] = buckets[at].wrapping_add(own));
        if is_fresh {
            series.widen(sums.inverted_min, sums.max);
        }
    }
    let mut added = buckets;
    occupied(seen_buckets).for_each(|(at, seen)| added[at] = added[at].wrapping_sub(seen));
    series.add(
        now.total.wrapping_sub(seen.total),
        now.overhead.wrapping_sub(seen.overhead),
        &added,
    );
    (*seen, *seen_buckets) = (now, buckets);
}
