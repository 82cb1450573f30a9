//! What it costs the kernel's statistics to time a run.

use brr_format::manifest::Host;

use super::estimate::Measure;

/// The time that statistics give a program that does nothing, where the recorder did not measure it.
const USUAL_FLOOR_NS: Measure = Measure { value: 40.0, sigma: 20.0 };
/// How much a measured figure differs between kinds of hook.
const SPREAD: f64 = 0.15;
/// A run is timed by two clock reads, of which the floor is about one. These are what is added, in
/// floors, where the recorder did not measure it.
const USUAL_ADDED: Measure = Measure { value: 2.0, sigma: 0.5 };
/// The clock reads also keep the CPU from overlapping a run with the next. In a loop that does nothing
/// else, the example programs lose about this part of their own time, and at most as much again as the
/// reads take.
const HELD_UP: f64 = 0.3;

#[derive(Clone, Copy)]
pub struct Timing {
    /// The part of each run's time, by the statistics, that is the cost of timing it.
    pub floor_ns: Measure,
    /// How much longer timing makes a run of an empty program.
    added_ns: Measure,
}

impl Timing {
    pub fn of(host: &Host) -> Self {
        let measured = |ns: Option<u64>| {
            ns.filter(|&ns| ns > 0)
                .map(|ns| Measure { value: ns as f64, sigma: ns as f64 * SPREAD })
        };
        let floor_ns = measured(host.stats_floor_ns).unwrap_or(USUAL_FLOOR_NS);
        let added_ns = measured(host.stats_added_ns).unwrap_or(Measure {
            value: USUAL_ADDED.value * floor_ns.value,
            sigma: (USUAL_ADDED.sigma * floor_ns.value).hypot(USUAL_ADDED.value * floor_ns.sigma),
        });
        Self { floor_ns, added_ns }
    }

    /// What statistics added to so many runs, which took `run_ns` by them. `density` is the program's
    /// share of the time of the processes that it ran in.
    pub fn added_ns(&self, runs: f64, run_ns: f64, density: f64) -> Measure {
        // No run is shorter than the floor, so then the host was slower when that was measured.
        let floors = runs.min(run_ns / self.floor_ns.value);
        let (reads_ns, own_ns) =
            (floors * self.added_ns.value, run_ns - floors * self.floor_ns.value);
        // Other work between two runs keeps them apart anyway, as it does those of a tracer.
        let most_held_up_ns = (HELD_UP * own_ns).min(reads_ns);
        Measure {
            value: reads_ns + most_held_up_ns * density * density,
            sigma: (runs * self.added_ns.sigma).hypot(most_held_up_ns / 2.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added_ns(stats_added_ns: Option<u64>, avg_ns: f64, density: f64) -> f64 {
        let host = Host { stats_floor_ns: Some(50), stats_added_ns, ..Host::default() };
        Timing::of(&host).added_ns(1000.0, 1000.0 * avg_ns, density).value / 1000.0
    }

    #[test]
    fn what_the_host_measured_counts_in_place_of_two_floors() {
        assert_eq!([Some(80), None].map(|measured| added_ns(measured, 250.0, 0.0)), [80.0, 100.0]);
    }

    #[test]
    fn only_runs_that_follow_each_other_closely_are_held_up() {
        assert!(added_ns(Some(80), 250.0, 0.2) < 83.0);
        assert_eq!([250.0, 5000.0].map(|avg_ns| added_ns(Some(80), avg_ns, 1.0)), [140.0, 160.0]);
    }

    #[test]
    fn runs_shorter_than_the_floor_show_a_faster_host() {
        assert_eq!(added_ns(Some(80), 25.0, 1.0), 40.0);
    }
}
