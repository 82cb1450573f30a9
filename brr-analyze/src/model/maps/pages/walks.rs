//! What page walks add to a read, by the number of pages that the reads are spread over.
//!
//! The recorder timed random reads at several sizes. What is used of that is a share of a read's
//! time, to be applied to time that samples measured. So no count of reads is needed, and the
//! estimate can never exceed the time that the reads took.

use brr_format::tables::WalkCost;

/// The largest data TLB of every CPU that runs BPF holds this many pages with room to spare.
pub const SURELY_HELD_PAGES: f64 = 512.0;

pub struct Walks {
    /// In order of size.
    costs: Vec<WalkCost>,
    /// Up to this many pages, no read needs a walk.
    held_pages: f64,
    lines_per_page: f64,
}

impl Walks {
    /// `None` for a recording without the measurement.
    pub fn new(
        mut costs: Vec<WalkCost>,
        tlb_entries: Option<u64>,
        page_bytes: f64,
    ) -> Option<Self> {
        costs.retain(|cost| cost.pages.min(cost.spread_ps).min(cost.dense_ps) > 0);
        costs.sort_by_key(|cost| cost.pages);
        costs.dedup_by_key(|cost| cost.pages);
        // A TLB's sets fill unevenly, so misses start before it is full.
        let held_pages = SURELY_HELD_PAGES.max(tlb_entries.unwrap_or(0) as f64 / 2.0);
        let lines_per_page = (page_bytes / 64.0).max(2.0);
        (!costs.is_empty()).then_some(Self { costs, held_pages, lines_per_page })
    }

    /// Interpolates on the logarithm of the size. Beyond the largest size, that one holds.
    fn at(&self, pages: f64, figure: impl Fn(&WalkCost) -> f64) -> f64 {
        let above = self.costs.partition_point(|cost| (cost.pages as f64) < pages);
        let [low, high] =
            [above.saturating_sub(1), above.min(self.costs.len() - 1)].map(|at| &self.costs[at]);
        if low.pages == high.pages {
            return figure(low);
        }
        let along = (pages / low.pages as f64).ln() / (high.pages as f64 / low.pages as f64).ln();
        figure(low) + along * (figure(high) - figure(low))
    }

    /// The time that walks add to one read. Spreading also costs a little within the TLB's reach,
    /// in misses of its small first level; those are no walks, and are taken off.
    pub fn walk_ps(&self, pages: f64) -> f64 {
        let extra = |pages| self.at(pages, |cost| cost.spread_ps as f64 - cost.packed_ps as f64);
        if pages <= self.held_pages {
            return 0.0;
        }
        (extra(pages) - extra(SURELY_HELD_PAGES).max(0.0)).max(0.0)
    }

    /// That as a share of a read's time. The more lines of each page are in use, the more of the
    /// time goes to missing the caches instead.
    pub fn share(&self, pages: f64, lines_per_page: f64) -> f64 {
        let spread = self.at(pages, |cost| cost.spread_ps as f64);
        let dense = self.at(pages, |cost| cost.dense_ps as f64).max(spread);
        let density = (lines_per_page.max(1.0).ln() / self.lines_per_page.ln()).min(1.0);
        (self.walk_ps(pages) / (spread * (dense / spread).powf(density))).min(1.0)
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A synthetic host whose TLB holds 2,048 pages, and whose walks take 40 ns.
    pub fn host() -> Walks {
        let sizes = [(128, 4, 6, 7), (512, 4, 6, 10), (2048, 5, 7, 20), (8192, 5, 37, 120)];
        let cost = |(pages, packed, spread, dense): (i64, i64, i64, i64)| WalkCost {
            pages,
            packed_ps: packed * 1000,
            spread_ps: spread * 1000,
            dense_ps: dense * 1000,
        };
        Walks::new(sizes.map(cost).into(), Some(2048), 4096.0).unwrap()
    }

    #[test]
    fn pages_within_the_tlb_need_no_walks() {
        assert_eq!([1.0, 128.0, 1024.0, 2048.0].map(|pages| host().share(pages, 1.0)), [0.0; 4]);
    }

    #[test]
    fn walks_are_a_smaller_share_where_reads_miss_the_caches_too() {
        assert!((host().share(8192.0, 1.0) - 30.0 / 37.0).abs() < 1e-9);
        assert!((host().share(8192.0, 64.0) - 30.0 / 120.0).abs() < 1e-9);
        assert_eq!(host().share(1e6, 1.0), host().share(8192.0, 1.0));
        assert!((host().walk_ps(4096.0) - 15_000.0).abs() < 1e-6);
    }

    #[test]
    fn a_recording_without_the_measurement_has_no_estimate() {
        assert!(Walks::new(vec![WalkCost::default()], None, 4096.0).is_none());
    }
}
