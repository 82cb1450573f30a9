//! Finds programs that are busy now, and have so far run only between windows of statistics.
//!
//! A program's runs are estimated from its samples and its time per run, so each busy program needs
//! to be seen in at least one window.

use rustc_hash::FxHashMap;

const TELLING_SAMPLES: u32 = 10;
const MOST_TRIES: u32 = 3;
/// Programs come and go, so past this many we start afresh.
const MOST_FUNCTIONS: usize = 10_000;

#[derive(Default)]
struct Seen {
    samples: u32,
    latest_ns: i64,
    tries: u32,
    was_measured: bool,
}

/// By the id of a BPF function, for the current file.
#[derive(Default)]
pub struct Unmeasured(FxHashMap<i64, Seen>);

impl Unmeasured {
    pub fn note(&mut self, function_id: i64, time_ns: i64, stats_on: bool) {
        if self.0.len() > MOST_FUNCTIONS {
            self.0.clear();
        }
        let seen = self.0.entry(function_id).or_default();
        seen.samples = seen.samples.saturating_add(1);
        seen.latest_ns = seen.latest_ns.max(time_ns);
        seen.was_measured |= stats_on;
    }

    /// Whether a window should open now, for functions that were sampled after `since_ns`. If so,
    /// that counts as a try for each of them.
    pub fn ask_for_window(&mut self, since_ns: i64) -> bool {
        let wanting = self.0.values_mut().filter(|seen| {
            !seen.was_measured
                && seen.samples >= TELLING_SAMPLES
                && seen.tries < MOST_TRIES
                && seen.latest_ns > since_ns
        });
        wanting.map(|seen| seen.tries += 1).count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_function_gets_three_tries_unless_it_was_measured_or_has_stopped() {
        let windows = |samples: i64, measured_at: i64, since_ns| {
            let mut unmeasured = Unmeasured::default();
            (0..samples).for_each(|time_ns| unmeasured.note(1, time_ns, time_ns == measured_at));
            (0..10).filter(|_| unmeasured.ask_for_window(since_ns)).count()
        };
        assert_eq!(windows(20, -1, 15), 3);
        assert_eq!([windows(9, -1, 5), windows(20, 3, 15), windows(20, -1, 25)], [0; 3]);
    }
}
