//! What it costs the kernel's statistics to time a run.

use std::ops::Range;

use super::estimate::Measure;

/// The time that statistics give a program that does nothing, where the recorder did not measure it.
const USUAL_FLOOR_NS: Measure = Measure { value: 40.0, sigma: 20.0 };
/// How much a measured figure differs between kinds of hook.
const SPREAD: f64 = 0.15;
/// A run is timed by two clock reads, of which the floor is about one. These are what is added, in
/// floors, where the recorder did not measure it.
const USUAL_ADDED: Measure = Measure { value: 2.0, sigma: 0.5 };
/// A measurement of it outside this range was interrupted.
const CREDIBLE_FLOORS: Range<f64> = 0.75..4.5;
/// The clock reads also keep the CPU from overlapping a run with the next. In a loop that does nothing
/// else, the example programs lose about this part of their own time, and at most as much again as the
/// reads take.
const HELD_UP: f64 = 0.3;
/// Amid other work, the reads wait for what that has left unfinished. This is the usual wait, in times
/// their own cost. On the paths of packets and of memory allocation it was between 0.1 and 2.
const WAIT: Measure = Measure { value: 0.9, sigma: 0.5 };
/// Only about this part of a process's work can be unfinished when a run begins.
const MOST_UNFINISHED: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Timing {
    /// The part of each run's time, by the statistics, that is the cost of timing it.
    pub floor_ns: Measure,
    /// How much longer timing makes a run of an empty program, if that was measured.
    added_ns: Option<Measure>,
}

impl Timing {
    /// `added_ns` has the measurements of all intervals.
    pub fn new(floor_ns: Option<u64>, mut added_ns: Vec<i64>) -> Self {
        let measured = |ns| Measure { value: ns as f64, sigma: ns as f64 * SPREAD };
        let floor_ns = floor_ns.filter(|&ns| ns > 0).map_or(USUAL_FLOOR_NS, measured);
        added_ns.retain(|&ns| CREDIBLE_FLOORS.contains(&(ns as f64 / floor_ns.value)));
        added_ns.sort_unstable();
        // The recorder measures while the work goes on beside it, which slows it on a shared core, but it
        // sleeps through the windows. The very lowest had their untimed runs disturbed.
        let lower_quartile = added_ns.get((added_ns.len() + 1) / 4).map(|&ns| ns as f64);
        let spread = SPREAD * (1.0 + 1.0 / added_ns.len() as f64);
        Self {
            floor_ns,
            added_ns: lower_quartile.map(|value| Measure { value, sigma: value * spread }),
        }
    }

    /// What statistics added to so many runs, which took `run_ns` by them.
    pub fn added(&self, runs: f64, run_ns: f64, setting: Setting) -> Added {
        // No run is shorter than the floor, so then the host was slower when that was measured.
        let floors_ns = (runs * self.floor_ns.value).min(run_ns);
        let (reads_ns, doubt_ns) = match self.added_ns {
            Some(added_ns) => (runs * added_ns.value, runs * added_ns.sigma),
            None => {
                let Measure { value, sigma } = self.floor_ns;
                let doubt_ns = (USUAL_ADDED.sigma * value).hypot(USUAL_ADDED.value * sigma);
                (USUAL_ADDED.value * floors_ns, runs * doubt_ns)
            }
        };
        if setting.is_at_kernel_s_edge {
            return Added { in_runs_ns: reads_ns, doubt_ns, waiting_reads_ns: 0.0 };
        }
        let held_up_ns = (HELD_UP * (run_ns - floors_ns)).min(reads_ns);
        Added {
            // Other work between two runs keeps them apart anyway.
            in_runs_ns: reads_ns + held_up_ns * setting.density.powi(2),
            doubt_ns: doubt_ns.hypot(held_up_ns * setting.density / 2.0),
            waiting_reads_ns: reads_ns,
        }
    }
}

/// What lies around a program's runs.
#[derive(Clone, Copy)]
pub struct Setting {
    /// The program's share of the time of the processes that it ran in.
    pub density: f64,
    pub is_at_kernel_s_edge: bool,
}

/// What statistics added to some runs.
#[derive(Clone, Copy, Default)]
pub struct Added {
    in_runs_ns: f64,
    doubt_ns: f64,
    /// The cost of the clock reads that may have to wait.
    waiting_reads_ns: f64,
}

impl Added {
    pub fn take_in(&mut self, other: Self, share: f64) {
        self.in_runs_ns += share * other.in_runs_ns;
        self.doubt_ns += share * other.doubt_ns;
        self.waiting_reads_ns += share * other.waiting_reads_ns;
    }

    /// As a share of `cpu_ns`, the time of the process that the runs were in.
    pub fn share_of(&self, cpu_ns: f64) -> Measure {
        let unfinished_ns = MOST_UNFINISHED * (cpu_ns - self.in_runs_ns).max(0.0);
        let waited_ns = (WAIT.value * self.waiting_reads_ns).min(unfinished_ns);
        Measure {
            value: (self.in_runs_ns + waited_ns) / cpu_ns,
            sigma: self.doubt_ns.hypot(waited_ns * WAIT.sigma / WAIT.value) / cpu_ns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACER: Setting = Setting { density: 0.0, is_at_kernel_s_edge: true };

    /// For one run in each `cpu_ns`, on a host whose floor is 50 ns.
    fn added_ns(stats_added_ns: Option<i64>, run_ns: f64, cpu_ns: f64, setting: Setting) -> f64 {
        let timing = Timing::new(Some(50), Vec::from_iter(stats_added_ns));
        (timing.added(1.0, run_ns, setting).share_of(cpu_ns).value * cpu_ns).round()
    }

    #[test]
    fn what_the_host_measured_counts_in_place_of_two_floors() {
        assert_eq!([Some(80), None].map(|ns| added_ns(ns, 250.0, 900.0, TRACER)), [80.0, 100.0]);
    }

    #[test]
    fn disturbed_measurements_do_not_count() {
        let usual =
            |all_ns: &[i64]| Timing::new(Some(50), all_ns.into()).added_ns.map(|ns| ns.value);
        assert_eq!(usual(&[80, 100, 900, 80, -700, 100, 80, 55]), Some(80.0));
        assert_eq!(
            [&[3, 80][..], &[55, 80, 80], &[900]].map(usual),
            [Some(80.0), Some(80.0), None]
        );
    }

    #[test]
    fn only_runs_that_follow_each_other_closely_are_held_up() {
        let timing = Timing::new(Some(50), vec![80]);
        let at = |density, run_ns, is_at_kernel_s_edge| {
            timing.added(1.0, run_ns, Setting { density, is_at_kernel_s_edge }).in_runs_ns.round()
        };
        assert_eq!([0.2, 1.0].map(|density| at(density, 250.0, false)), [82.0, 140.0]);
        assert_eq!([false, true].map(|edge| at(1.0, 5000.0, edge)), [160.0, 80.0]);
    }

    #[test]
    fn reads_wait_only_for_work_that_is_there() {
        let amid = Setting { is_at_kernel_s_edge: false, ..TRACER };
        assert_eq!(
            [2000.0, 110.0].map(|cpu_ns| added_ns(Some(80), 55.0, cpu_ns, amid)),
            [152.0, 83.0]
        );
    }

    #[test]
    fn runs_shorter_than_the_floor_lower_only_what_is_taken_from_it() {
        assert_eq!([None, Some(70)].map(|ns| added_ns(ns, 38.0, 900.0, TRACER)), [76.0, 70.0]);
    }
}
