//! All maps of the host. They are listed at each survey, and read a slice of time at a time.

use std::collections::BTreeMap;

use brr_format::tables::Map;

use super::control::Deadline;
use super::slots::Slots;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::btf::BtfCache;
use crate::kernel::clock::{self, MILLISECOND};
use crate::sources::programs::map_row;

/// The longest that reading maps keeps a survey waiting.
const SLICE_NS: i64 = 100 * MILLISECOND;

#[derive(Default)]
pub struct Maps {
    /// Rising.
    pub ids: Vec<u32>,
    /// When the listing of `ids` began; 0 until one is complete.
    pub listed_ns: i64,
    pub rows: BTreeMap<u32, Map>,
    pub slots: Slots,
    /// The next to be read is last.
    unread: Vec<u32>,
}

impl Maps {
    pub fn list(&mut self, last: bool, deadline: Deadline) {
        let began_ns = clock::now_ns();
        let ids: Result<Vec<u32>, _> = deadline.limit(bpf::each_id_after(Kind::Map, 0)).collect();
        let Some(ids) = ids.ok().filter(|_| !deadline.has_passed()) else { return };
        self.rows.retain(|id, _| ids.binary_search(id).is_ok());
        self.slots.plan(|id| self.rows.contains_key(&id), last);
        self.unread = ids.iter().rev().copied().filter(|id| !self.rows.contains_key(id)).collect();
        (self.ids, self.listed_ns) = (ids, began_ns);
    }

    pub fn has_backlog(&self) -> bool {
        !self.unread.is_empty() || self.slots.has_backlog()
    }

    /// Does one slice of the backlog. Slots have their turn even while many maps wait.
    pub fn catch_up(&mut self, deadline: Deadline) {
        let (slice, mut btf) = (deadline.within(SLICE_NS), BtfCache::default());
        while !slice.has_passed()
            && let Some(id) = self.unread.pop()
        {
            let Ok(map) = bpf::map(id) else { continue };
            // Only a name that may have been cut is worth reading the BTF for.
            let cut = map.1.name[14] != 0;
            self.rows.insert(id, map_row(&map, btf.get(if cut { map.1.btf_id } else { 0 })));
            self.slots.add(&map.1);
        }
        self.slots.catch_up(deadline.within(SLICE_NS));
    }

    pub fn of_types(&self, types: &[&str]) -> impl Iterator<Item = u32> {
        self.rows.iter().filter(|(_, map)| types.contains(&&*map.map_type)).map(|(&id, _)| id)
    }

    /// What has not been read even once.
    pub fn unread(&self) -> impl Iterator<Item = String> {
        let maps = match (self.listed_ns, self.unread.len()) {
            (0, _) => Some("the maps that no program uses".into()),
            (_, 0) => None,
            (_, unread) => Some(format!("{unread} of {} maps", self.ids.len())),
        };
        let slots = match self.slots.unread() {
            0 => None,
            1 => Some("all the slots of 1 map".into()),
            maps => Some(format!("all the slots of {maps} maps")),
        };
        maps.into_iter().chain(slots)
    }
}
