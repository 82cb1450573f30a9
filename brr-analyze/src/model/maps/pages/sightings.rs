//! How many pages a workload touches, from how often the sampled ones come up again.
//!
//! This is the problem of counting species from a catch: many seen once and few seen twice means
//! that many were not seen at all. Chao's estimator needs only those two counts, so a few hot
//! pages do not sway it, and neither does the samples' bias towards slow accesses.

use std::collections::BTreeMap;

/// A page seen this often has its own count for a popularity.
const OFTEN: u64 = 8;

/// For each count, how many pages were seen that often.
#[derive(Clone, Debug, Default)]
pub struct Sightings(BTreeMap<u64, u64>);

/// A number of pages, with the bounds of its 95% confidence interval.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Sightings {
    /// From one item for each sample, which names its page.
    pub fn of<T: Ord>(pages: impl IntoIterator<Item = T>) -> Self {
        let mut pages: Vec<_> = pages.into_iter().collect();
        pages.sort_unstable();
        let mut counts = BTreeMap::new();
        for same in pages.chunk_by(|one, other| one == other) {
            *counts.entry(same.len() as u64).or_default() += 1;
        }
        Self(counts)
    }

    fn samples(&self) -> u64 {
        self.0.iter().map(|(count, pages)| count * pages).sum()
    }

    fn seen(&self, count: u64) -> f64 {
        self.0.get(&count).copied().unwrap_or(0) as f64
    }

    /// The pages in use, of the `most` that there are. With few samples the bounds are wide.
    pub fn estimate(&self, most: f64) -> Estimate {
        let seen = self.0.values().sum::<u64>() as f64;
        let [once, twice, thrice] = [1, 2, 3].map(|count| self.seen(count));
        let unseen = once * (once - 1.0).max(0.0) / (2.0 * (twice + 1.0));
        // With a long tail of ever rarer pages that is too few. The counts then fall off more
        // slowly than chance would have them, and the same trend is carried on to "never seen".
        let trend = 3.0 * thrice * once / (2.0 * (twice + 1.0).powi(2));
        let tail = if thrice >= 10.0 { trend.clamp(1.0, 2.0) } else { 1.0 };
        // The interval is log-normal, since the two counts are Poisson and form a ratio.
        let spread = (1.96 * (4.0 / once.max(1.0) + 1.0 / (twice + 1.0)).ln_1p().sqrt()).exp();
        // Without a single repeat, nothing but the size bounds it from above.
        let has_repeats = seen > once;
        let high = if has_repeats { seen + unseen * tail * spread } else { most };
        let [value, low, high] = [seen + unseen * tail, seen + unseen / spread, high]
            .map(|pages| pages.min(most.max(seen)));
        Estimate { value, low, high }
    }

    /// The samples by how popular their page is: each item is a share of the samples, and the
    /// number of pages that, used evenly, would each come up as rarely as those.
    pub fn by_popularity(&self) -> impl Iterator<Item = (f64, f64)> {
        let samples = self.samples() as f64;
        self.0.iter().map(move |(&count, &pages)| {
            // Good and Turing: a page seen a few times was lucky, by as much as the next count says.
            let next = (count + 1) as f64 * (self.seen(count + 1) + 1.0) / (pages + 1) as f64;
            let expected = if count < OFTEN { next } else { count as f64 };
            ((count * pages) as f64 / samples, samples / expected)
        })
    }
}

impl std::ops::Add for Estimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            low: self.low + other.low,
            high: self.high + other.high,
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// Synthetic samples: `page` turns a uniform number below 1 into a page.
    pub fn draw(samples: usize, page: impl Fn(f64) -> f64) -> Vec<u64> {
        let mut state = 1u64;
        let mut uniform = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_041);
            (state >> 11) as f64 / (1u64 << 53) as f64
        };
        (0..samples).map(|_| page(uniform()) as u64).collect()
    }

    fn in_use(samples: usize, page: impl Fn(f64) -> f64) -> Estimate {
        Sightings::of(draw(samples, page)).estimate(1e9)
    }

    #[test]
    fn even_use_is_found_from_far_fewer_samples_than_pages() {
        for (pages, samples) in [(10.0, 100), (1000.0, 300), (8192.0, 1000), (100_000.0, 4000)] {
            let found = in_use(samples, |at| at * pages);
            assert!(found.low <= pages && pages <= found.high, "{pages}: {found:?}");
            assert!((0.7..1.4).contains(&(found.value / pages)), "{pages}: {found:?}");
        }
    }

    #[test]
    fn hot_pages_do_not_hide_the_others() {
        let one_hot = in_use(4000, |at| (at - 0.75).max(0.0) * 4.0 * 8192.0);
        let zipf = in_use(4000, |at| 8192f64.powf(at));
        for found in [one_hot, zipf] {
            assert!((4096.0..16384.0).contains(&found.value), "{found:?}");
        }
    }

    #[test]
    fn one_key_is_one_page() {
        assert_eq!(in_use(500, |_| 7.0), Estimate { value: 1.0, low: 1.0, high: 1.0 });
    }

    #[test]
    fn without_repeats_only_the_size_is_an_upper_bound() {
        let found = Sightings::of(0..50).estimate(1e6);
        assert!(found.low > 50.0 && found.high == 1e6, "{found:?}");
        assert_eq!(Sightings::of(0..50).estimate(200.0).value, 200.0);
    }
}
