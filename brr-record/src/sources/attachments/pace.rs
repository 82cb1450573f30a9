//! When to survey. A survey's cost grows with the host, so each pause is a multiple of it.

use crate::kernel::clock::{MILLISECOND, SECOND};

/// Programs are attached some time after they are loaded: we look at once, and then after pauses
/// that grow from the first of these to the last.
const FIRST_FOLLOW_UP_NS: i64 = 2 * MILLISECOND;
const LAST_FOLLOW_UP_NS: i64 = 2 * SECOND;
/// Without news, surveys take at most one part in this many of one CPU.
const ROUTINE_SHARE: i64 = 4000;
/// With news, they take this share, after a burst of at most this much.
const NEWS_SHARE: i64 = 100;
const BURST_NS: i64 = 300 * MILLISECOND;

pub struct Pace {
    thorough_due_ns: i64,
    routine_due_ns: i64,
    /// The next follow-up, and the pause after it.
    follow_up: Option<(i64, i64)>,
    /// When the cost of the surveys so far will have been earned at `NEWS_SHARE`.
    paid_ns: i64,
}

impl Pace {
    pub fn new(now_ns: i64) -> Self {
        Self { thorough_due_ns: now_ns, routine_due_ns: now_ns, follow_up: None, paid_ns: now_ns }
    }

    pub fn news(&mut self, now_ns: i64) {
        self.follow_up = Some((now_ns, FIRST_FOLLOW_UP_NS));
    }

    pub fn due_ns(&self) -> i64 {
        let affordable_ns = self.paid_ns - BURST_NS * NEWS_SHARE;
        let follow_up = self.follow_up.map_or(i64::MAX, |(due_ns, _)| due_ns.max(affordable_ns));
        follow_up.min(self.routine_due_ns).min(self.thorough_due_ns)
    }

    pub fn is_thorough(&self, now_ns: i64) -> bool {
        self.thorough_due_ns <= now_ns
    }

    pub fn surveyed(&mut self, thorough: bool, cost_ns: i64, now_ns: i64) {
        if thorough {
            self.thorough_due_ns = now_ns + (cost_ns * ROUTINE_SHARE).max(5 * SECOND);
            self.routine_due_ns = now_ns + SECOND;
        } else {
            self.routine_due_ns = now_ns + (cost_ns * ROUTINE_SHARE).max(SECOND);
            self.paid_ns = self.paid_ns.max(now_ns) + cost_ns * NEWS_SHARE;
        }
        let pause = self
            .follow_up
            .map(|(_, pause_ns)| pause_ns)
            .filter(|&pause_ns| pause_ns <= LAST_FOLLOW_UP_NS);
        self.follow_up = pause.map(|pause_ns| (now_ns + pause_ns, pause_ns * 3));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of an hour spent on surveys that cost 20 ms each.
    fn share(with_news: bool) -> f64 {
        let (mut pace, mut now_ns, mut spent_ns) = (Pace::new(0), 0, 0);
        while now_ns < 3600 * SECOND {
            if with_news {
                pace.news(now_ns);
            }
            now_ns = pace.due_ns().max(now_ns) + 20 * MILLISECOND;
            spent_ns += 20 * MILLISECOND;
            pace.surveyed(pace.is_thorough(now_ns), 20 * MILLISECOND, now_ns);
        }
        spent_ns as f64 / now_ns as f64
    }

    #[test]
    fn costly_surveys_stay_a_small_share_even_under_endless_churn() {
        assert!((0.0002..0.0006).contains(&share(false)), "{}", share(false));
        assert!((0.009..0.012).contains(&share(true)), "{}", share(true));
    }
}
