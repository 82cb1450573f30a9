//! All maps of the host, and the slots of those that hold programs or other maps.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use brr_format::tables::{Map, MapSlot};

use crate::kernel::bpf::{self, Kind};
use crate::kernel::btf::BtfCache;
use crate::sources::programs::map_row;

/// Each slot takes a system call. Larger arrays are read this far.
const MOST_SLOTS: u32 = 1 << 17;

#[derive(Default)]
pub struct Maps {
    pub all: BTreeMap<u32, Map>,
    /// Their times are left at 0.
    pub slots: Vec<MapSlot>,
    /// Keys can be addresses or other secrets, so a slot is known by a salted hash of its key.
    salt: RandomState,
}

impl Maps {
    pub fn refresh(&mut self) {
        let Ok(ids) = bpf::ids(Kind::Map) else { return };
        self.all.retain(|id, _| ids.binary_search(id).is_ok());
        let mut btf = BtfCache::default();
        for id in ids {
            if !self.all.contains_key(&id)
                && let Ok(map) = bpf::map(id)
            {
                // Only a name that may have been cut is worth reading the BTF for.
                let cut = map.1.name[14] != 0;
                self.all.insert(id, map_row(&map, btf.get(if cut { map.1.btf_id } else { 0 })));
            }
        }
        self.slots = self.all.values().flat_map(|map| self.slots_of(map)).collect();
    }

    fn slots_of(&self, row: &Map) -> Vec<MapSlot> {
        let map_type = row.map_type.as_str();
        let holds_ids = matches!(map_type, "prog_array" | "array_of_maps" | "hash_of_maps");
        let opened = (holds_ids && row.value_bytes == 4).then(|| bpf::map(row.map_id as u32).ok());
        let Some((map, info)) = opened.flatten() else { return Vec::new() };
        let read = |slot: i64, key: &[u8]| {
            let id = i64::from(map.slot(&info, key)?);
            let (prog_id, inner_map_id) =
                if map_type == "prog_array" { (Some(id), None) } else { (None, Some(id)) };
            Some(MapSlot { time_ns: 0, map_id: row.map_id, slot, prog_id, inner_map_id })
        };
        if map_type == "hash_of_maps" {
            let keys = map.keys(&info);
            keys.iter()
                .filter_map(|key| read((self.salt.hash_one(key) >> 16) as i64, key))
                .collect()
        } else {
            let indexes = 0..info.max_entries.min(MOST_SLOTS);
            indexes.filter_map(|index| read(index.into(), &index.to_ne_bytes())).collect()
        }
    }
}
