//! How often the maps may be read. A reading's cost grows with the host, so it is paid for from
//! an allowance of CPU time.

use crate::kernel::clock::MILLISECOND;

/// Readings take at most one part in this many of one CPU, which leaves the rest of 0.1% for
/// writing their rows.
const SHARE: i64 = 1400;
/// What may be spent ahead.
const BURST_NS: i64 = 40 * MILLISECOND;

#[derive(Default)]
pub struct Allowance {
    /// When the readings so far will have been earned.
    paid_ns: i64,
}

impl Allowance {
    pub fn spend(&mut self, cost_ns: i64, now_ns: i64) {
        self.paid_ns = self.paid_ns.max(now_ns) + cost_ns * SHARE;
    }

    /// Whether the reading at an interval's end is affordable.
    pub fn covers_interval(&self, now_ns: i64) -> bool {
        self.paid_ns - now_ns < BURST_NS * SHARE
    }

    /// Whether one in between is. These stop first, so that they never crowd out the others.
    pub fn covers_extra(&self, now_ns: i64) -> bool {
        self.paid_ns - now_ns < BURST_NS * SHARE / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::clock::SECOND;

    /// Of an hour's intervals, how many get their reading, and the share of a CPU that all take.
    fn hour(cost_ns: i64) -> (i64, f64) {
        let (mut allowance, mut intervals, mut spent_ns) = (Allowance::default(), 0, 0);
        for tenth in 0..36_000 {
            let now_ns = tenth * SECOND / 10;
            let at_end = tenth % 10 == 0 && allowance.covers_interval(now_ns);
            if at_end || allowance.covers_extra(now_ns) {
                allowance.spend(cost_ns, now_ns);
                spent_ns += cost_ns;
                intervals += i64::from(at_end);
            }
        }
        (intervals, spent_ns as f64 / (3600 * SECOND) as f64)
    }

    #[test]
    fn extra_readings_never_cost_an_interval_its_own() {
        let (intervals, share) = hour(600_000);
        assert_eq!(intervals, 3600);
        assert!(share < 0.00075, "{share}");
    }

    #[test]
    fn a_large_host_is_read_less_often() {
        let (intervals, share) = hour(30 * MILLISECOND);
        assert!((80..90).contains(&intervals), "{intervals}");
        assert!(share < 0.00075, "{share}");
    }
}
