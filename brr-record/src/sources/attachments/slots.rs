//! The slots of the maps that hold programs or other maps.
//!
//! Each slot takes a system call. Before Linux 6.8 that call waits for a grace period of RCU if
//! the map holds maps, which is some 10 ms for a slot, filled or not. So a reading can be left and
//! taken up again, threads wait side by side, and a map that was slow to read is read seldom.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use brr_format::tables::MapSlot;
use libbpf_rs::libbpf_sys as sys;
use rustc_hash::FxHashSet;

use super::control::Deadline;
use crate::kernel::bpf::{self, Object};
use crate::kernel::clock::{self, MILLISECOND};

/// Larger maps are read this far.
const MOST_SLOTS: u32 = 1 << 17;
/// When this many lookups in a row take this long, they are waiting, and not working.
const TELLING_WAITS: usize = 2;
const WAIT_NS: i64 = MILLISECOND / 2;
/// One grace period serves all who wait for it.
const THREADS: usize = 32;
/// Reading maps of maps again keeps a thread busy for one part of the time in this many.
const SHARE: i64 = 10;
/// A map that took longer is not read again when the recording ends.
const LAST_READING_NS: i64 = 500 * MILLISECOND;

#[derive(Default)]
pub struct Slots {
    outer: BTreeMap<u32, Outer>,
    /// Keys can be addresses or other secrets, so a slot is known by a salted hash of its key.
    salt: RandomState,
}

#[derive(Default)]
struct Outer {
    holds_programs: bool,
    max_entries: u32,
    /// The id in each filled slot, as last seen.
    ids: BTreeMap<i64, u32>,
    reading: Option<Reading>,
    is_due: bool,
    /// When the last whole reading ended, and what it took.
    last: Option<(i64, Effort)>,
}

#[derive(Clone, Copy, Default)]
struct Effort {
    elapsed_ns: i64,
    /// The same, summed over the threads.
    threads_ns: i64,
}

struct Reading {
    /// Each key of a hash, with its slot. An array's keys are its indexes.
    keys: Option<Vec<(i64, Vec<u8>)>>,
    length: usize,
    next: AtomicUsize,
    waits: usize,
    effort: Effort,
}

impl Slots {
    /// Takes note of a new map, if it has slots.
    pub fn add(&mut self, info: &sys::bpf_map_info) {
        let holds_programs = info.type_ == sys::BPF_MAP_TYPE_PROG_ARRAY;
        let holds_maps =
            matches!(info.type_, sys::BPF_MAP_TYPE_ARRAY_OF_MAPS | sys::BPF_MAP_TYPE_HASH_OF_MAPS);
        if (holds_programs || holds_maps) && info.value_size == 4 {
            let max_entries = info.max_entries;
            let outer = Outer { holds_programs, max_entries, is_due: true, ..Outer::default() };
            self.outer.insert(info.id, outer);
        }
    }

    /// Forgets the maps that are gone, and chooses those to read again.
    pub fn plan(&mut self, exists: impl Fn(u32) -> bool, last: bool) {
        self.outer.retain(|&id, _| exists(id));
        let sharing = self.outer.values().filter(|outer| !outer.holds_programs).count() as i64;
        let now_ns = clock::now_ns();
        for outer in self.outer.values_mut() {
            let Some((read_ns, effort)) = outer.last else { continue };
            let has_rested = now_ns - read_ns >= effort.threads_ns.saturating_mul(SHARE * sharing);
            if last {
                (outer.reading, outer.is_due) = (None, effort.elapsed_ns < LAST_READING_NS);
            } else if outer.reading.is_none() {
                outer.is_due |= outer.holds_programs || has_rested;
            }
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.outer.values().any(Outer::is_wanted)
    }

    /// How many maps have not been read to their end even once.
    pub fn unread(&self) -> usize {
        self.outer.values().filter(|outer| outer.last.is_none()).count()
    }

    /// Quick readings go before slow ones.
    pub fn catch_up(&mut self, deadline: Deadline) {
        let mut wanted: Vec<_> =
            self.outer.iter_mut().filter(|entry| entry.1.is_wanted()).collect();
        wanted.sort_by_key(|(_, outer)| {
            let spent_ns = outer.reading.as_ref().map(|reading| reading.effort.elapsed_ns);
            (spent_ns, !outer.holds_programs, outer.max_entries)
        });
        for (&id, outer) in deadline.limit(wanted) {
            match bpf::map(id) {
                Ok((map, info)) => outer.read(&map, &info, &self.salt, deadline),
                Err(_) => *outer = Outer { last: Some(Default::default()), ..Outer::default() },
            }
        }
    }

    /// Their times are left at 0.
    pub fn rows(&self) -> Vec<MapSlot> {
        let mut rows = Vec::new();
        for (&map_id, outer) in &self.outer {
            rows.extend(outer.ids.iter().map(|(&slot, &id)| {
                let [prog_id, inner_map_id] = [true, false]
                    .map(|programs| (programs == outer.holds_programs).then_some(id.into()));
                MapSlot { time_ns: 0, map_id: map_id.into(), slot, prog_id, inner_map_id }
            }));
        }
        rows
    }
}

impl Outer {
    fn is_wanted(&self) -> bool {
        self.is_due || self.reading.is_some()
    }

    fn read(&mut self, map: &Object, info: &sys::bpf_map_info, salt: &RandomState, end: Deadline) {
        let began_ns = clock::now_ns();
        let mut reading = self.reading.take().unwrap_or_else(|| self.begin(map, info, salt));
        let (found, threads) = reading.advance(map, info, end);
        for (slot, id) in found {
            match id {
                Some(id) => self.ids.insert(slot, id),
                None => self.ids.remove(&slot),
            };
        }
        let now_ns = clock::now_ns();
        reading.effort.elapsed_ns += now_ns - began_ns;
        reading.effort.threads_ns += (now_ns - began_ns) * threads as i64;
        match reading.left() {
            0 => self.last = Some((now_ns, reading.effort)),
            _ => self.reading = Some(reading),
        }
    }

    fn begin(&mut self, map: &Object, info: &sys::bpf_map_info, salt: &RandomState) -> Reading {
        self.is_due = false;
        let most = info.max_entries.min(MOST_SLOTS) as usize;
        let keys = (info.type_ == sys::BPF_MAP_TYPE_HASH_OF_MAPS).then(|| {
            let with_slot = |key| ((salt.hash_one(&key) >> 16) as i64, key);
            let keys: Vec<_> = map.keys(info).take(most).map(with_slot).collect();
            let slots: FxHashSet<i64> = keys.iter().map(|key| key.0).collect();
            self.ids.retain(|slot, _| slots.contains(slot));
            keys
        });
        let length = keys.as_ref().map_or(most, Vec::len);
        Reading { keys, length, next: 0.into(), waits: 0, effort: Effort::default() }
    }
}

impl Reading {
    fn left(&self) -> usize {
        self.length.saturating_sub(self.next.load(Relaxed))
    }

    /// The next slot that no thread has taken, and the id in it.
    fn step(&self, map: &Object, info: &sys::bpf_map_info) -> Option<(i64, Option<u32>)> {
        let index = Some(self.next.fetch_add(1, Relaxed)).filter(|&index| index < self.length)?;
        Some(match &self.keys {
            Some(keys) => (keys[index].0, map.slot(info, &keys[index].1)),
            None => (index as i64, map.slot(info, &(index as u32).to_ne_bytes())),
        })
    }

    /// What it found, and with how many threads.
    fn advance(
        &mut self,
        map: &Object,
        info: &sys::bpf_map_info,
        deadline: Deadline,
    ) -> (Vec<(i64, Option<u32>)>, usize) {
        let mut found = Vec::new();
        while self.waits < TELLING_WAITS {
            let began_ns = clock::now_ns();
            let step = (!deadline.has_passed()).then(|| self.step(map, info));
            let Some(slot) = step.flatten() else { return (found, 1) };
            found.push(slot);
            self.waits = if clock::now_ns() - began_ns > WAIT_NS { self.waits + 1 } else { 0 };
        }
        let work =
            || -> Vec<_> { deadline.limit(0..).map_while(|_| self.step(map, info)).collect() };
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..self.left().min(THREADS)).map_while(spawn).collect();
            let threads = others.len() + 1;
            found.extend(work());
            found.extend(others.into_iter().flat_map(|other| other.join().unwrap_or_default()));
            (found, threads)
        })
    }
}
