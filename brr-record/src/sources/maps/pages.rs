//! Keeps a fair selection of the pages that samples pointed at, as rows of `page_samples`.
//!
//! A page's place in an array would give away the key, and a slab page has only its address. So
//! pages are known by a keyed hash, which still shows when one comes up twice.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

use brr_format::Pending;
use brr_format::tables::PageSample;

use super::directory::Part;
use super::registers::Touch;

/// A short recording needs many pages from each interval, and a long one has enough from few.
const EARLY_INTERVALS: usize = 10;
const EARLY_ROWS: usize = 4096;
const LATER_ROWS: usize = 512;
const LINE_BYTES: u64 = 64;
/// There are at least this many hashes for each page, so that few pages share one.
const HASHES_PER_PAGE: u64 = 32;
/// The hashes for memory that is not one stretch.
const LOOSE_HASHES: u64 = 1 << 24;

/// A row of `page_samples`, in less than half the room.
pub struct KeptPage {
    interval_id: i64,
    map_id: Option<u32>,
    part: Part,
    page: u64,
    line: u16,
    stack_id: i64,
    cpu: u32,
}

pub struct Pages {
    page_bytes: u64,
    key: RandomState,
    chance: fastrand::Rng,
    kept: Vec<KeptPage>,
    /// The touches of this interval, and the intervals of this file that had any.
    offered: u64,
    intervals: usize,
}

impl Pages {
    pub fn new(page_bytes: u64) -> Self {
        let (key, chance) = (RandomState::new(), fastrand::Rng::new());
        Self { page_bytes, key, chance, kept: Vec::new(), offered: 0, intervals: 0 }
    }

    /// Reservoir sampling: each touch of the interval is as likely to stay as any other.
    pub fn add(&mut self, touch: Touch, stack_id: i64, cpu: u32) {
        let most = if self.intervals < EARLY_INTERVALS { EARLY_ROWS } else { LATER_ROWS };
        self.offered += 1;
        if self.kept.len() < most {
            return self.kept.push(self.keep(touch, stack_id, cpu));
        }
        let at = self.chance.u64(..self.offered) as usize;
        if at < self.kept.len() {
            self.kept[at] = self.keep(touch, stack_id, cpu);
        }
    }

    pub fn add_rows(&mut self, interval_id: i64, rows: &mut Vec<KeptPage>) {
        // In this order they take the least room.
        self.kept.sort_unstable_by_key(|kept| (kept.map_id, kept.part, kept.page));
        self.kept.iter_mut().for_each(|kept| kept.interval_id = interval_id);
        match rows.is_empty() {
            true => *rows = std::mem::take(&mut self.kept),
            false => rows.append(&mut self.kept),
        }
        self.intervals += usize::from(self.offered > 0);
        self.offered = 0;
    }

    pub fn new_file(&mut self) {
        self.intervals = 0;
    }

    /// Gives the touch what stands for its page, and for the line in that.
    fn keep(&self, touch: Touch, stack_id: i64, cpu: u32) -> KeptPage {
        let hash = self.key.hash_one(touch.address / self.page_bytes);
        let hashes = |bytes| (bytes / self.page_bytes + 2) * HASHES_PER_PAGE;
        let lines = self.page_bytes / LINE_BYTES;
        let page = hash % touch.part_bytes.map_or(LOOSE_HASHES, hashes);
        let line = ((touch.address / LINE_BYTES + (hash >> 48)) % lines) as u16;
        KeptPage {
            interval_id: 0,
            map_id: touch.map_id,
            part: touch.part,
            page,
            line,
            stack_id,
            cpu,
        }
    }
}

impl Pending for KeptPage {
    type Row = PageSample;

    fn rows(pending: &[Self]) -> Cow<'_, [PageSample]> {
        pending.iter().map(Self::row).collect()
    }
}

impl KeptPage {
    fn row(&self) -> PageSample {
        let part = match self.part {
            Part::Head | Part::Index => "index",
            Part::Data => "data",
            Part::Slab => "slab",
            Part::PerCpu => "per_cpu",
        };
        PageSample {
            interval_id: self.interval_id,
            stack_id: self.stack_id,
            map_id: self.map_id.map(i64::from),
            part: part.into(),
            cpu: matches!(self.part, Part::PerCpu | Part::Index).then_some(self.cpu.into()),
            page: self.page as i64,
            line: self.line.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn touch(map_id: u32, address: u64) -> Touch {
        Touch { map_id: Some(map_id), part: Part::Data, address, part_bytes: Some(1000 << 12) }
    }

    #[test]
    fn a_page_has_one_name_that_is_not_its_place() {
        let (mut pages, mut rows) = (Pages::new(4096), Vec::new());
        for page in 0..1000 {
            pages.add(touch(1, page << 12), page as i64, 0);
            pages.add(touch(1, page << 12 | 64), page as i64, 0);
        }
        pages.add_rows(0, &mut rows);
        let rows = KeptPage::rows(&rows);
        let named: HashSet<_> = rows.iter().map(|row| (row.stack_id, row.page)).collect();
        let lines: HashSet<_> = rows.iter().map(|row| (row.stack_id, row.line)).collect();
        let names: HashSet<_> = rows.iter().map(|row| row.page).collect();
        assert_eq!((named.len(), lines.len()), (1000, 2000));
        assert!(names.len() > 950, "{}", names.len());
        assert!(rows.iter().filter(|row| row.page == row.stack_id).count() < 10);
    }

    #[test]
    fn rows_of_several_intervals_wait_together() {
        let (mut pages, mut rows) = (Pages::new(4096), Vec::new());
        for interval_id in [3, 4, 5] {
            pages.add(touch(1, 0), 10 * interval_id, 0);
            pages.add_rows(interval_id, &mut rows);
        }
        let rows = KeptPage::rows(&rows);
        let found = Vec::from_iter(rows.iter().map(|row| (row.interval_id, row.stack_id)));
        assert_eq!(found, [(3, 30), (4, 40), (5, 50)]);
    }

    #[test]
    fn late_touches_are_kept_as_often_as_early_ones() {
        let (mut pages, mut rows) = (Pages::new(4096), Vec::new());
        (0..100_000).for_each(|index| pages.add(touch(index / 50_000, 0), 0, 0));
        pages.add_rows(0, &mut rows);
        let late = rows.iter().filter(|row| row.map_id == Some(1)).count();
        assert_eq!(rows.len(), EARLY_ROWS);
        assert!((1800..2300).contains(&late), "{late}");
    }
}
