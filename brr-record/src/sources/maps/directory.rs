//! Which map an address belongs to, and when that can be trusted.
//!
//! The kernel gives a freed map's memory to the next one at once, and announces neither. So a map
//! that may have taken another's place holds only for samples from after it was first seen.

use super::iterator::{Reading, shape};

/// The kinds of memory that a map has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The kernel's struct for the map.
    Head,
    /// Buckets, pointers to per-CPU values, or a ring's positions.
    Index,
    /// Elements or values that were allocated together.
    Data,
    /// Elements that were allocated one by one.
    Slab,
    /// One CPU's values.
    PerCpu,
}

/// A stretch of one map's memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Area {
    pub start: u64,
    pub end: u64,
    pub map_id: u32,
    pub part: Part,
    /// For a map whose elements are allocated one by one: the map's own address, which is in the
    /// same region as they are, and the remainder of an element's address by 32.
    pub slab: Option<(u64, u32)>,
    since_ns: i64,
}

#[derive(Default)]
pub struct Directory {
    /// In order of address.
    areas: Vec<Area>,
    /// Their starts, to search.
    starts: Vec<u64>,
    /// Every register of every sample is looked for, and most point at no map.
    pages: PageFilter,
    /// In order of id.
    known: Vec<Known>,
    pub highest_id: u32,
    pub has_per_cpu_map: bool,
    /// The same as an area's `slab`, for the trie that has most entries.
    pub any_trie: Option<(u64, u32)>,
}

/// A bit for each page that an area has. Pages that are a multiple of its size apart share one.
struct PageFilter(Box<[u64; Self::WORDS]>);

impl Default for PageFilter {
    fn default() -> Self {
        Self(Box::new([0; _]))
    }
}

impl PageFilter {
    const WORDS: usize = 4096;
    const SHIFT: u32 = 12;

    fn of(areas: &[Area]) -> Self {
        let pages = |area: &Area| area.start >> Self::SHIFT..=(area.end - 1) >> Self::SHIFT;
        let (mut filter, mut pages) = (Self::default(), areas.iter().flat_map(pages));
        for page in pages.by_ref().take(64 * Self::WORDS) {
            filter.0[page as usize / 64 % Self::WORDS] |= 1 << (page % 64);
        }
        // With more pages than bits, it would let most addresses through anyway.
        if pages.next().is_some() {
            filter.0.fill(u64::MAX);
        }
        filter
    }

    fn may_hold(&self, address: u64) -> bool {
        let page = address >> Self::SHIFT;
        self.0[page as usize / 64 % Self::WORDS] >> (page % 64) & 1 == 1
    }
}

#[derive(Clone, Copy)]
struct Known {
    id: u32,
    /// A trie's is learnt when it gets its first node.
    entry_remainder: u32,
    since_ns: i64,
}

impl Directory {
    /// `readings` are all maps, as of `now_ns`.
    pub fn update(&mut self, readings: &[Reading], now_ns: i64) {
        let tries = readings.iter().filter(|map| map.shape == shape::TRIE && map.entries > 0);
        let largest = tries.max_by_key(|trie| trie.entries);
        self.any_trie = largest.map(|trie| (trie.head.start, trie.entry_remainder));
        let current = readings.iter().map(|map| (map.id, map.entry_remainder));
        if current.eq(self.known.iter().map(|map| (map.id, map.entry_remainder))) {
            return;
        }
        // Ids are given out in order, so one that is missing was of a map that came and went.
        let highest_id = readings.last().map_or(0, |map| map.id).max(self.highest_id);
        let expected = self.known.len() + (highest_id - self.highest_id) as usize;
        let since_ns = if readings.len() == expected { i64::MIN } else { now_ns };
        let earlier = std::mem::take(&mut self.known);
        self.areas.clear();
        for map in readings {
            let at = earlier.binary_search_by_key(&map.id, |known| known.id);
            let since_ns = at.map_or(since_ns, |at| earlier[at].since_ns);
            self.known.push(Known { id: map.id, entry_remainder: map.entry_remainder, since_ns });
            self.areas.extend(areas(map, since_ns));
        }
        self.areas.sort_unstable_by_key(|area| area.start);
        self.starts = self.areas.iter().map(|area| area.start).collect();
        self.pages = PageFilter::of(&self.areas);
        self.highest_id = highest_id;
        self.has_per_cpu_map = readings.iter().any(|map| map.per_cpu_bytes != 0);
    }

    /// The area that holds an address, if it is known to have been its map's at that time.
    pub fn find(&self, address: u64, time_ns: i64) -> Option<&Area> {
        if !self.pages.may_hold(address) {
            return None;
        }
        let before = &self.areas[..self.starts.partition_point(|&start| start <= address)];
        before.last().filter(|area| address < area.end && area.since_ns <= time_ns)
    }
}

fn areas(map: &Reading, since_ns: i64) -> impl Iterator<Item = Area> {
    let slab = (map.entry_bytes != 0).then_some((map.head.start, map.entry_remainder));
    let parts = [(Part::Head, map.head), (Part::Index, map.index), (Part::Data, map.data)];
    parts.into_iter().filter(|(_, range)| range.start != 0 && range.bytes != 0).map(
        move |(part, range)| {
            // A ring's pages are mapped twice in a row, so that no record wraps.
            let copies = if (map.shape, part) == (shape::RING, Part::Data) { 2 } else { 1 };
            let end = range.start.saturating_add(copies * range.bytes);
            Area { start: range.start, end, map_id: map.id, part, slab, since_ns }
        },
    )
}

#[cfg(test)]
mod tests {
    use brr_bpf::maps::range;

    use super::*;

    fn map(id: u32, start: u64) -> Reading {
        Reading { id, head: range { start, bytes: 100 }, ..Reading::default() }
    }

    fn owner(directory: &Directory, address: u64, time_ns: i64) -> Option<u32> {
        directory.find(address, time_ns).map(|area| area.map_id)
    }

    #[test]
    fn a_new_map_holds_for_earlier_samples_unless_another_went() {
        let mut directory = Directory::default();
        directory.update(&[map(1, 1000)], 10);
        directory.update(&[map(1, 1000), map(2, 2000)], 20);
        assert_eq!([2099, 2100, 999].map(|at| owner(&directory, at, 15)), [Some(2), None, None]);

        directory.update(&[map(1, 1000), map(3, 2000)], 30);
        assert_eq!([25, 30].map(|time_ns| owner(&directory, 2000, time_ns)), [None, Some(3)]);
        assert_eq!(owner(&directory, 1000, 25), Some(1));
    }

    #[test]
    fn a_map_is_found_from_its_first_byte_to_its_last_however_large() {
        const START: u64 = 0xffff_c900_0000_0ff0;
        for bytes in [17, 3 << 12, 1 << 29, 1 << 36] {
            let mut directory = Directory::default();
            directory.update(&[Reading { data: range { start: START, bytes }, ..map(1, 8) }], 0);
            let places = [START - 1, START, START + bytes / 2, START + bytes - 1, START + bytes];
            assert_eq!(
                places.map(|at| owner(&directory, at, 1)),
                [None, Some(1), Some(1), Some(1), None]
            );
        }
    }

    #[test]
    fn a_map_that_was_never_seen_may_have_had_the_address() {
        let mut directory = Directory::default();
        directory.update(&[map(1, 1000)], 10);
        directory.update(&[map(1, 1000), map(3, 2000)], 20);
        assert_eq!([15, 20].map(|time_ns| owner(&directory, 2000, time_ns)), [None, Some(3)]);
    }
}
