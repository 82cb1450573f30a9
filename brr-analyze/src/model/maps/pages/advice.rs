//! The change to a map that would save most page walks.

use brr_format::tables::Map;

use super::layout::{self, Part};
use super::usage::{Memory, PartUsage, Usage};

/// A change that saves a smaller share of the walks is not worth naming.
const LEAST_SAVING: f64 = 0.25;
/// A value of fewer bytes has too little to leave out.
const LARGE_VALUE_BYTES: i64 = 256;

#[derive(Debug, PartialEq)]
pub struct Advice {
    /// `pack`, `shrink` or `no_prealloc`.
    pub change: &'static str,
    /// The share of the walks' time that it would save.
    pub saving: f64,
}

/// `entries` is the most that the map was seen to hold, and `walk` the cost of a read among so
/// many pages.
pub fn advise(
    map: &Map,
    entries: Option<i64>,
    usage: &Usage,
    others: &[f64],
    memory: Memory,
    walk: impl Fn(f64) -> f64,
) -> Option<Advice> {
    let cost = |factor: &dyn Fn(&PartUsage) -> f64| usage.average(others, factor, |_, p| walk(p));
    let now = cost(&|_| 1.0);
    let advice = |change, factor: &dyn Fn(&PartUsage) -> f64| {
        Some(Advice { change, saving: 1.0 - cost(factor) / now })
    };
    let holds_values = |part: &PartUsage| matches!(part.part, Part::Data | Part::PerCpu);

    // The lines in use would lie next to each other.
    let packed = |part: &PartUsage| match holds_values(part) {
        true => part.lines_per_page * 64.0 / memory.page_bytes,
        false => 1.0,
    };
    // Elements are handed out from one end, so only the buckets are spread over the whole.
    let shrunk = |part: &PartUsage| match (part.part, entries) {
        (Part::Index, Some(entries)) => {
            let pages = layout::bucket_bytes(2.0 * entries as f64) / memory.page_bytes;
            (pages / part.pages.value).min(1.0)
        }
        _ => 1.0,
    };
    let from_slab = |part: &PartUsage| if part.part == Part::Data { 0.0 } else { 1.0 };
    let can_use_slab = matches!(map.map_type.as_str(), "hash" | "percpu_hash")
        && layout::is_preallocated(map)
        && memory.slab_has_large_pages;
    let all = [
        advice("no_prealloc", &from_slab).filter(|_| can_use_slab),
        advice("shrink", &shrunk).filter(|_| layout::is_hash(map)),
        advice("pack", &packed).filter(|_| map.value_bytes >= LARGE_VALUE_BYTES),
    ];
    let worthwhile = all.into_iter().flatten().filter(|advice| advice.saving >= LEAST_SAVING);
    worthwhile.max_by(|one, other| one.saving.total_cmp(&other.saving))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::maps::pages::usage::Touch;
    use crate::model::maps::pages::usage::tests::{MEMORY, map, touches};
    use crate::model::maps::pages::walks::tests::host;

    fn change(map: &Map, entries: Option<i64>, touches: &[Touch]) -> Option<&'static str> {
        let usage = Usage::new(map, touches, MEMORY);
        advise(map, entries, &usage, &[], MEMORY, |pages| host().walk_ps(pages)).map(|a| a.change)
    }

    #[test]
    fn each_cause_has_its_own_change() {
        let spread = touches(Part::Data, 4160, |at| at * 8192.0);
        assert_eq!(change(&map("array", 4160, 8192), None, &spread), Some("pack"));

        let few_keys = touches(Part::Index, 4096, |at| at * 8192.0);
        assert_eq!(change(&map("lru_hash", 8, 1 << 22), Some(10_000), &few_keys), Some("shrink"));

        let dense = touches(Part::Data, 64, |at| at * 1e6);
        assert_eq!(change(&map("hash", 8, 1 << 20), Some(1_000_000), &dense), Some("no_prealloc"));
    }

    #[test]
    fn nothing_is_advised_that_cannot_be_done_or_would_not_help() {
        let dense = touches(Part::Data, 64, |at| at * 1e6);
        assert_eq!(change(&map("lru_hash", 8, 1 << 20), Some(1_000_000), &dense), None);
        assert_eq!(change(&map("array", 4096, 1 << 14), None, &dense), None);
        assert_eq!(
            change(&map("array", 4160, 8192), None, &touches(Part::Data, 64, |_| 1.0)),
            None
        );
    }
}
