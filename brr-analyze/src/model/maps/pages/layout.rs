//! The parts of a map's memory, and how large the kernel makes each.

use brr_format::tables::Map;

const NO_PREALLOC: i64 = 1;
const BUCKET_BYTES: f64 = 16.0;
/// What the kernel keeps before the key of a hash's element.
const ELEMENT_HEADER_BYTES: f64 = 48.0;

/// The values of `page_samples.part`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Index,
    Data,
    Slab,
    PerCpu,
}

impl Part {
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Index, Self::Data, Self::Slab, Self::PerCpu];
        let names = ["index", "data", "slab", "per_cpu"];
        names.into_iter().zip(all).find(|part| part.0 == name).map(|part| part.1)
    }
}

pub fn is_hash(map: &Map) -> bool {
    let types = ["hash", "percpu_hash", "lru_hash", "lru_percpu_hash", "hash_of_maps"];
    types.contains(&map.map_type.as_str())
}

pub fn is_per_cpu(map: &Map) -> bool {
    map.map_type.contains("percpu")
}

pub fn is_preallocated(map: &Map) -> bool {
    map.flags & NO_PREALLOC == 0
}

/// The buckets of a hash that is made for so many entries.
pub fn bucket_bytes(entries: f64) -> f64 {
    BUCKET_BYTES * entries.max(1.0).log2().ceil().exp2()
}

/// The most pages that a part can span, for one CPU.
pub fn pages(map: &Map, part: Part, page_bytes: f64) -> f64 {
    let padded = |bytes: i64| (bytes as f64 / 8.0).ceil() * 8.0;
    let (entries, value) = (map.max_entries as f64, padded(map.value_bytes));
    let bytes = match (part, map.map_type.ends_with("ringbuf")) {
        (Part::Index, true) => 2.0 * page_bytes,
        (_, true) => entries,
        (Part::Index, _) if is_hash(map) => bucket_bytes(entries),
        (Part::Index, _) => 8.0 * entries,
        (Part::Data, _) if is_hash(map) => {
            let value = if is_per_cpu(map) { 8.0 } else { value };
            (ELEMENT_HEADER_BYTES + padded(map.key_bytes) + value) * entries
        }
        (Part::Data | Part::PerCpu, _) => value * entries,
        // Each element can be on a page of its own, and a trie has as many inner nodes.
        (Part::Slab, _) => 2.0 * page_bytes * entries,
    };
    (bytes / page_bytes).ceil().max(1.0)
}
