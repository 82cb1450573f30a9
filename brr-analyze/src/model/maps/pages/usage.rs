//! One user's samples of one map's pages, and what follows from them.

use std::collections::BTreeMap;

use brr_format::tables::Map;

use super::layout::{self, Part};
use super::sightings::{Estimate, Sightings};
use super::walks::Walks;

/// With fewer samples in the accesses themselves, all of the map's samples stand in for them.
const FEWEST_IN_ACCESSES: usize = 50;

/// One sampled place.
#[derive(Clone, Copy)]
pub struct Touch {
    pub part: Part,
    pub cpu: Option<i64>,
    pub page: i64,
    pub line: i64,
    /// Whether the sample's time went to searching or accessing this map.
    pub in_access: bool,
}

pub struct PartUsage {
    pub part: Part,
    pub pages: Estimate,
    pub lines_per_page: f64,
    /// Whether it lies under large pages, of which the TLB needs very few.
    pub is_large: bool,
    /// Shares of the time in the map, each with the pages that would come up as rarely as its own.
    popularity: Vec<(f64, f64)>,
}

pub struct Usage {
    pub parts: Vec<PartUsage>,
    pub samples: usize,
}

/// What of the host decides how a map lies in memory.
#[derive(Clone, Copy)]
pub struct Memory {
    pub page_bytes: f64,
    pub slab_has_large_pages: bool,
}

impl Usage {
    pub fn new(map: &Map, touches: &[Touch], memory: Memory) -> Self {
        let mut groups = BTreeMap::<_, Vec<Touch>>::new();
        for touch in touches {
            groups
                .entry((touch.part, touch.cpu.filter(|_| touch.part == Part::PerCpu)))
                .or_default()
                .push(*touch);
        }
        let in_accesses = touches.iter().filter(|touch| touch.in_access).count();
        let is_timed = |touch: &&Touch| touch.in_access || in_accesses < FEWEST_IN_ACCESSES;
        let timed = touches.iter().filter(is_timed).count() as f64;
        // Each CPU has its own values and its own TLB, so the busiest stands for them all.
        let mut busiest = BTreeMap::<Part, (Vec<Touch>, usize)>::new();
        for ((part, _), group) in groups {
            let entry = busiest.entry(part).or_default();
            entry.1 += group.iter().filter(is_timed).count();
            if group.len() > entry.0.len() {
                entry.0 = group;
            }
        }
        let part_usage = |(part, (group, part_timed)): (Part, (Vec<Touch>, usize))| {
            let most = layout::pages(map, part, memory.page_bytes);
            let pages = Sightings::of(group.iter().map(|touch| touch.page)).estimate(most);
            let lines = Sightings::of(group.iter().map(|touch| (touch.page, touch.line)))
                .estimate(pages.value * memory.page_bytes / 64.0);
            let by_time = Sightings::of(group.iter().filter(is_timed).map(|touch| touch.page));
            let weigh = |(share, even): (f64, f64)| {
                (share * part_timed as f64 / timed, even.min(pages.value))
            };
            PartUsage {
                part,
                pages,
                lines_per_page: lines.value / pages.value,
                is_large: part == Part::Slab && memory.slab_has_large_pages,
                popularity: by_time.by_popularity().map(weigh).collect(),
            }
        };
        Self { parts: busiest.into_iter().map(part_usage).collect(), samples: touches.len() }
    }

    pub fn pages(&self) -> Estimate {
        self.parts.iter().fold(Estimate::default(), |sum, part| sum + part.pages)
    }

    /// The parts that take an entry of the TLB for each page.
    pub fn small_parts(&self) -> impl Iterator<Item = &PartUsage> + Clone {
        self.parts.iter().filter(|part| !part.is_large)
    }

    /// The share of the time in this map that goes to page walks. `others` are the pages of each
    /// part of the program's other maps.
    pub fn walk_share(&self, walks: &Walks, others: &[f64]) -> f64 {
        self.average(others, |_| 1.0, |part, pages| walks.share(pages, part.lines_per_page))
    }

    /// The average of `cost` over the time in the map, were each part's pages scaled by `factor`.
    /// It gets the pages that come up between two uses of a page, since those are what can push
    /// that page out of the TLB. No other part is taken to add more than the page's own does.
    pub fn average(
        &self,
        others: &[f64],
        factor: impl Fn(&PartUsage) -> f64,
        cost: impl Fn(&PartUsage, f64) -> f64,
    ) -> f64 {
        let own = self.small_parts().map(|part| part.pages.value * factor(part));
        let all: Vec<_> = own.chain(others.iter().copied()).collect();
        let between = |even: f64| all.iter().map(|pages| pages.min(even)).sum();
        let each =
            self.small_parts().flat_map(|part| part.popularity.iter().map(move |p| (part, p)));
        each.map(|(part, (share, even))| share * cost(part, between(even * factor(part))))
            .fold(0.0, |sum, cost| sum + cost)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::model::maps::pages::sightings::tests::draw;
    use crate::model::maps::pages::walks::tests::host;

    pub const MEMORY: Memory = Memory { page_bytes: 4096.0, slab_has_large_pages: true };

    pub fn map(map_type: &str, value_bytes: i64, max_entries: i64) -> Map {
        Map { map_type: map_type.into(), key_bytes: 4, value_bytes, max_entries, ..Map::default() }
    }

    /// Synthetic samples of places that lie `stride` bytes apart.
    pub fn touches(part: Part, stride: u64, place: impl Fn(f64) -> f64) -> Vec<Touch> {
        let touch = |place: u64| {
            let (page, line) = ((place * stride / 4096) as i64, (place * stride / 64 % 64) as i64);
            Touch { part, cpu: None, page, line, in_access: true }
        };
        draw(4000, place).into_iter().map(touch).collect()
    }

    fn share(part: Part, place: impl Fn(f64) -> f64, others: &[f64]) -> f64 {
        let usage = Usage::new(&map("array", 4160, 65536), &touches(part, 4160, place), MEMORY);
        usage.walk_share(&host(), others)
    }

    #[test]
    fn only_the_time_on_rarely_used_pages_has_walks() {
        let even = share(Part::Data, |at| at * 8192.0, &[]);
        let half_hot = share(Part::Data, |at| (at - 0.5).max(0.0) * 2.0 * 8192.0, &[]);
        assert!((0.7..0.82).contains(&even), "{even}");
        assert!((0.4..0.6).contains(&(half_hot / even)), "{half_hot}");
        assert_eq!(share(Part::Data, |_| 5.0, &[1e6]), 0.0);
        assert_eq!(share(Part::Slab, |at| at * 8192.0, &[]), 0.0);
    }

    #[test]
    fn maps_that_each_fit_can_outgrow_the_tlb_together() {
        assert_eq!(share(Part::Data, |at| at * 900.0, &[]), 0.0);
        assert!(share(Part::Data, |at| at * 900.0, &[900.0; 8]) > 0.5);
    }

    #[test]
    fn per_cpu_values_count_for_one_cpu() {
        let on = |cpu| {
            let all = touches(Part::PerCpu, 4096, move |at| (at + cpu as f64) * 100.0);
            all.into_iter().map(move |touch| Touch { cpu: Some(cpu), ..touch })
        };
        let all: Vec<_> = (0..4).flat_map(on).collect();
        assert_eq!(Usage::new(&map("percpu_array", 4096, 1000), &all, MEMORY).pages().value, 100.0);
    }
}
