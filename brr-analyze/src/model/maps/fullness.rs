//! What the readings of `map_occupancy` say about each map in the time analyzed.

use anyhow::Result;
use brr_format::Row;
use brr_format::tables::{Map, MapOccupancy};
use rustc_hash::FxHashMap;

use crate::model::{Model, Slice};

/// A full LRU map stays a little below its capacity, since each CPU keeps some free elements.
const FULL_SHARE: f64 = 0.85;

#[derive(Clone, Copy, Default)]
pub struct Fullness {
    pub most_entries: i64,
    /// The readings in which it was a full LRU map, less the others in which it had entries.
    evicting_lead: i64,
}

impl Fullness {
    /// By id, the maps whose entries were counted.
    pub fn of_all(model: &Model) -> Result<FxHashMap<i64, Self>> {
        let maps = model.recording().rows::<Map>()?.into_iter();
        let lru_maps = maps.filter(|map| map.map_type.starts_with("lru"));
        let full: FxHashMap<_, _> =
            lru_maps.map(|map| (map.map_id, FULL_SHARE * map.max_entries as f64)).collect();
        let mut all = FxHashMap::<_, Self>::default();
        for batch in model.stored(MapOccupancy::TABLE).batches(Slice::WHOLE) {
            for row in MapOccupancy::from_batch(&batch?)? {
                let Some(entries) = row.entries else { continue };
                let is_full = full.get(&row.map_id).is_some_and(|&full| entries as f64 >= full);
                let map = all.entry(row.map_id).or_default();
                map.most_entries = map.most_entries.max(entries);
                map.evicting_lead += if is_full { 1 } else { -i64::from(entries > 0) };
            }
        }
        Ok(all)
    }

    /// Whether it is an LRU map that was full for most of the time that it was in use.
    pub fn is_evicting(self) -> bool {
        self.evicting_lead > 0
    }
}
