//! A cost per run or per second, and how far noise alone could move it.

use std::collections::BTreeMap;

/// Sampling noise counts at three standard deviations, since a diff has many rows.
const DEVIATIONS: f64 = 3.0;
/// Caches, clock speeds and neighbours move any figure by about this much between two recordings,
/// which neither of them can see by itself.
const DRIFT: f64 = 0.05;
/// Student's t at 95%, for 2, 3, 4… batches; the last serves for any more.
const STUDENT: [f64; 9] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26];
/// Fewer spans than this say nothing of their spread.
const FEWEST_SPANS: f64 = 5.0;

/// A number for each batch of intervals.
pub type Series = BTreeMap<i64, f64>;

/// Where the chance in an amount comes from.
#[derive(Clone, Copy)]
pub enum Chance {
    /// It was counted whole.
    None,
    /// It is so many samples, each worth about so much.
    Samples { count: f64, worth: f64 },
    /// It is the sum of so many spans, which lay within a range.
    Spans { count: f64, least: f64, most: f64 },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub margin: f64,
}

impl Estimate {
    /// The ratio of the two sums. `None` when the divisors are all zero.
    pub fn new(amounts: &Series, divisors: &Series, chance: Chance) -> Option<Self> {
        let divisor: f64 = divisors.values().sum();
        if divisor <= 0.0 {
            return None;
        }
        let value = amounts.values().sum::<f64>() / divisor;
        let by_chance = match chance {
            Chance::None => 0.0,
            // Even no samples leave room for a few.
            Chance::Samples { count, worth } => (count + 1.0).sqrt() * worth / divisor,
            Chance::Spans { count, .. } if count < FEWEST_SPANS => f64::INFINITY,
            // No distribution within a range varies more than this (Bhatia and Davis).
            Chance::Spans { count, least, most } => {
                let mean = value.clamp(least, most.max(least));
                ((most - mean) * (mean - least) / count).max(0.0).sqrt()
            }
        };
        let batches: Vec<_> = divisors.iter().filter(|batch| *batch.1 > 0.0).collect();
        let residual =
            |&(batch, divisor): &(&i64, &f64)| amounts.get(batch).unwrap_or(&0.0) - value * divisor;
        let squares: f64 = batches.iter().map(|batch| residual(batch).powi(2)).sum();
        let over_time = match batches.len() {
            0 | 1 => 0.0,
            n => {
                STUDENT[(n - 2).min(STUDENT.len() - 1)]
                    * (squares * n as f64 / (n - 1) as f64).sqrt()
                    / divisor
            }
        };
        // The spread between batches includes chance, so the two are not added.
        Some(Self { value, margin: over_time.max(DEVIATIONS * by_chance) })
    }

    /// The largest difference from `after` that noise could explain.
    pub fn noise(self, after: Self) -> f64 {
        self.margin.hypot(after.margin).hypot(DRIFT * self.value.min(after.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(values: &[f64]) -> Series {
        (0..).zip(values.iter().copied()).collect()
    }

    #[test]
    fn load_cancels_out_and_leaves_only_sampling_noise() {
        let chance = Chance::Samples { count: 899.0, worth: 10.0 };
        let estimate = Estimate::new(&series(&[1000.0, 8000.0]), &series(&[10.0, 80.0]), chance);
        assert_eq!(estimate, Some(Estimate { value: 100.0, margin: 10.0 }));
    }

    #[test]
    fn a_figure_that_wanders_is_uncertain_however_many_samples_it_has() {
        let chance = Chance::Samples { count: 1e9, worth: 3e-7 };
        let estimate =
            Estimate::new(&series(&[80.0, 100.0, 120.0]), &series(&[1.0; 3]), chance).unwrap();
        // A standard deviation of 20 over three batches.
        assert!((estimate.margin - 4.30 * 20.0 / 3f64.sqrt()).abs() < 1e-9, "{estimate:?}");
    }

    #[test]
    fn a_few_spans_prove_nothing_and_no_runs_give_no_figure() {
        let few = Chance::Spans { count: 2.0, least: 5.0, most: 5.0 };
        assert_eq!(
            Estimate::new(&series(&[10.0]), &series(&[2.0]), few).unwrap().margin,
            f64::INFINITY
        );
        assert_eq!(Estimate::new(&series(&[10.0]), &series(&[0.0]), Chance::None), None);
    }
}
