//! How often a program ran while statistics were off.
//!
//! There are two ways to tell, and each fails where the other does not:
//!
//! - **By time.** The rate within the windows of statistics holds for the rest. This is exact for
//!   steady work, however short the program, but it misses bursts, and the windows slow down work
//!   that goes as fast as it can.
//! - **By samples.** The program's sampled time is divided by the time of one run. This sees every
//!   burst, but needs many samples, and a run that is long beside the cost of timing it.
//!
//! The estimate is their mean, weighted by how uncertain each is.

use std::ops::Range;

/// Fewer samples than this say nothing of a count.
const FEWEST_SAMPLES: f64 = 3.0;
/// Fewer runs than this give an interval no average of its own.
const FEWEST_RUNS: f64 = 100.0;
/// A window whose runs take this many times as long as its neighbours' had a stall in it.
const STALL: f64 = 1.5;
/// How much the time of a run is taken to wander, where too few windows show it.
const UNKNOWN_SPREAD: f64 = 0.2;
/// How much a run's own time differs with statistics on and off.
const DRIFT: f64 = 0.02;
/// The clock reads keep the CPU from overlapping a run with the code around it, so a timed run is
/// longer than others. These are the middle of what the example programs show, from none to twice this.
const OVERLAP: f64 = 0.05;
const MOST_OVERLAP_NS: f64 = 12.0;
/// Amid other work, they also make a run wait for what the code before it had left unfinished.
/// This is the doubt about that, in floors.
const WAIT_FLOORS: f64 = 0.4;
/// A count by time whose relative error is below the first is of steady work, and above the second of bursts.
const STEADY_TO_BURSTY: (f64, f64) = (0.15, 0.3);
/// The start and end of a process's turns on a CPU leave some chance however dense its samples are.
const DENSEST: f64 = 0.75;

/// One interval of one program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub on_ns: f64,
    /// For how long statistics were off. Where they never were on, only the time in which the
    /// program was loaded counts.
    pub off_ns: f64,
    pub runs: f64,
    pub run_ns: f64,
    /// The time that samples show for it and the programs that it calls, with statistics off.
    pub sampled_ns: f64,
    pub samples: f64,
}

/// A figure and its standard deviation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Measure {
    pub value: f64,
    pub sigma: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sight {
    /// Samples show all of the program's time.
    Whole,
    /// They may miss some of it.
    Doubtful,
    None,
}

pub struct Conditions {
    /// The part of each run's time that is the cost of timing it.
    pub floor_ns: Measure,
    /// How many times as often the program runs outside a window as inside.
    pub speedup: Measure,
    /// The program's share of the samples of the processes that it ran in. The nearer that is to
    /// all, the less its number of samples is up to chance.
    pub density: f64,
    pub sight: Sight,
}

pub struct Estimate {
    /// For each reading, the runs with statistics off, and the average time of a run.
    pub steps: Vec<(f64, f64)>,
    /// The standard deviation of the sum of those runs.
    pub sigma: f64,
}

impl Estimate {
    /// Takes in another measure of the sum of some steps. They keep their proportions.
    pub fn refine(&mut self, steps: Range<usize>, other: Measure) {
        let sum = |steps: &[(f64, f64)]| steps.iter().map(|step| step.0).sum::<f64>();
        let (all, own) = (sum(&self.steps), sum(&self.steps[steps.clone()]));
        if own > 0.0 {
            let own_sigma = self.sigma * own / all;
            let [of_own, of_other] = [own_sigma / own, other.sigma / other.value].map(|it| it * it);
            let weight = of_own / (of_own + of_other).max(f64::MIN_POSITIVE);
            let factor = 1.0 - weight + weight * other.value / own;
            self.steps[steps].iter_mut().for_each(|step| step.0 *= factor);
            let refined = (weight * other.sigma).hypot((1.0 - weight) * own_sigma);
            self.sigma = refined.hypot(self.sigma - own_sigma);
        }
    }
}

/// The runs of each reading by one method, and the variance of their sum.
struct Method {
    runs: Vec<f64>,
    variance: f64,
}

impl Method {
    fn relative_variance(&self) -> f64 {
        self.variance / self.runs.iter().sum::<f64>().max(1.0).powi(2)
    }
}

/// `None` when no run was counted, so that nothing says how long one takes.
pub fn estimate(readings: &[Reading], conditions: &Conditions) -> Option<Estimate> {
    let averages = averages(readings)?;
    let by_time = by_time(readings, conditions.speedup);
    let (weight, by_samples) = match by_samples(readings, &averages, conditions) {
        Some((method, range)) => {
            let timed: f64 = by_time.runs.iter().sum();
            let (steady, bursty) = STEADY_TO_BURSTY;
            let burstiness = (by_time.relative_variance().sqrt() - steady) / (bursty - steady);
            let weight = match conditions.sight {
                // The windows missed the bursts.
                _ if timed < range.0 => 1.0,
                // They hit the only one or, if they agree, a run is shorter than its timing says.
                Sight::Whole if timed > range.1 => burstiness.clamp(0.0, 1.0),
                _ if timed > range.1 => 0.0,
                // Each variance is taken as a share of its own sum, or the lower sum would win.
                _ => {
                    let [of_time, of_samples] = [&by_time, &method].map(Method::relative_variance);
                    of_time / (of_time + of_samples).max(f64::MIN_POSITIVE)
                }
            };
            (weight, method)
        }
        None => (0.0, Method { runs: vec![0.0; readings.len()], variance: 0.0 }),
    };
    let step = |index: usize| {
        let runs = weight * by_samples.runs[index] + (1.0 - weight) * by_time.runs[index];
        let Reading { runs: counted, run_ns, off_ns, .. } = readings[index];
        let is_exact = off_ns == 0.0 && counted > 0.0;
        let is_sound = counted >= FEWEST_RUNS && run_ns / counted < STALL * averages[index];
        (runs, if is_exact || is_sound { run_ns / counted } else { averages[index] })
    };
    let variance = weight.powi(2) * by_samples.variance + (1.0 - weight).powi(2) * by_time.variance;
    Some(Estimate { steps: (0..readings.len()).map(step).collect(), sigma: variance.sqrt() })
}

/// The usual time of a run at each reading. One stall, as when a hypervisor takes the CPU, can double that
/// of a short window, so each takes the median of its own and its neighbours'.
fn averages(readings: &[Reading]) -> Option<Vec<f64>> {
    let pooled = |windowed_only: bool| {
        let pool = || readings.iter().filter(move |reading| !windowed_only || reading.off_ns > 0.0);
        let runs: f64 = pool().map(|reading| reading.runs).sum();
        (runs > 0.0).then(|| pool().map(|reading| reading.run_ns).sum::<f64>() / runs)
    };
    let mut averages = vec![pooled(true).or_else(|| pooled(false))?; readings.len()];
    let own = readings.iter().enumerate().filter(|(_, r)| r.off_ns > 0.0 && r.runs >= FEWEST_RUNS);
    let own: Vec<_> = own.map(|(index, reading)| (index, reading.run_ns / reading.runs)).collect();
    for (index, average) in averages.iter_mut().enumerate().filter(|_| own.len() >= 3) {
        let nearest = own.partition_point(|entry| entry.0 < index).clamp(1, own.len() - 2);
        let mut three = [own[nearest - 1].1, own[nearest].1, own[nearest + 1].1];
        three.sort_by(f64::total_cmp);
        *average = three[1];
    }
    Some(averages)
}

/// An interval without statistics has the rate of the last one that had them.
fn by_time(readings: &[Reading], speedup: Measure) -> Method {
    let rate = |reading: &Reading| (reading.on_ns > 0.0).then(|| reading.runs / reading.on_ns);
    let mut last = readings.iter().find_map(rate).unwrap_or(0.0);
    let runs = readings.iter().map(|reading| {
        last = rate(reading).unwrap_or(last);
        last * reading.off_ns * speedup.value
    });
    let runs: Vec<_> = runs.collect();

    // How much the rate differs from one window to the next shows how well each stands for its
    // interval. A few windows show little of that.
    let estimated = || readings.iter().filter(|reading| reading.off_ns > 0.0);
    let rates: Vec<_> = estimated().filter_map(rate).collect();
    let total: f64 = runs.iter().sum();
    let squares: f64 = estimated().map(|reading| (reading.off_ns * speedup.value).powi(2)).sum();
    let steps: f64 = rates.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum();
    let unsteady = match rates.len() as f64 {
        ..3.0 => (total / 2.0).powi(2),
        count => steps / (2.0 * (count - 1.0)) * (1.0 + 2.0 / count).powi(2) * squares,
    };
    let chance =
        estimated().filter(|r| r.on_ns > 0.0).map(|r| r.runs * (r.off_ns / r.on_ns).powi(2));
    // Even windows without a run leave room for one.
    let [off_ns, on_ns] =
        [|r: &Reading| r.off_ns, |r: &Reading| r.on_ns].map(|ns| estimated().map(ns).sum::<f64>());
    let one_more = if on_ns > 0.0 { (off_ns / on_ns).powi(2) } else { 1.0 };
    let slowed = (total * speedup.sigma / speedup.value).powi(2);
    Method { runs, variance: unsteady.max(chance.sum::<f64>() + one_more) + slowed }
}

/// How far the windows' time for a run may be from that of all runs, as a share of it. The median
/// of the steps between windows is not moved by one stall.
fn unsteadiness(readings: &[Reading]) -> f64 {
    let timed = readings.iter().filter(|reading| reading.runs >= FEWEST_RUNS);
    let averages: Vec<_> = timed.map(|reading| reading.run_ns / reading.runs).collect();
    let step = |pair: &[f64]| 2.0 * (pair[1] - pair[0]).abs() / (pair[1] + pair[0]).max(1.0);
    let mut steps: Vec<_> = averages.windows(2).map(step).collect();
    steps.sort_by(f64::total_cmp);
    match averages.len() as f64 {
        ..4.0 => UNKNOWN_SPREAD,
        count => steps[steps.len() / 2] * (1.0 + 2.0 / count) / count.sqrt(),
    }
}

/// Also gives the least and the most runs that the samples allow.
fn by_samples(
    readings: &[Reading],
    averages: &[f64],
    conditions: &Conditions,
) -> Option<(Method, (f64, f64))> {
    let samples: f64 = readings.iter().map(|reading| reading.samples).sum();
    let sampled_ns: f64 = readings.iter().map(|reading| reading.sampled_ns).sum();
    if conditions.sight == Sight::None || samples < FEWEST_SAMPLES || sampled_ns <= 0.0 {
        return None;
    }
    // Where the frequency changed, the samples that stand for the most time decide the doubt.
    let sampled = readings.iter().filter(|reading| reading.samples > 0.0);
    let squares: f64 = sampled.map(|reading| reading.sampled_ns.powi(2) / reading.samples).sum();
    let samples = samples.min(sampled_ns.powi(2) / squares);
    let floor = conditions.floor_ns;
    let net_ns = |average: f64| {
        // A time below the doubt about the floor is mostly chance, and would be divided by.
        let alone_ns = (average - floor.value).max(floor.sigma).min(average).max(1.0);
        alone_ns - (alone_ns * OVERLAP).min(MOST_OVERLAP_NS)
    };
    let runs = readings
        .iter()
        .zip(averages)
        .map(|(reading, &average)| reading.sampled_ns / net_ns(average));
    let runs: Vec<_> = runs.collect();
    let total: f64 = runs.iter().sum();
    let of_count = ((1.0 - conditions.density.min(DENSEST)) / samples).sqrt();
    let doubt_ns = floor.sigma.hypot((1.0 - conditions.density) * WAIT_FLOORS * floor.value);
    let of_run = (doubt_ns * total / sampled_ns).hypot(DRIFT).hypot(unsteadiness(readings));
    let least = total * (1.0 - 3.0 * of_count) / (1.0 + 3.0 * of_run);
    let most = total * (1.0 + 3.0 * of_count) / (1.0 - 3.0 * of_run).max(f64::MIN_POSITIVE);
    Some((Method { runs, variance: (total * of_count.hypot(of_run)).powi(2) }, (least, most)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOOR_NS: f64 = 40.0;

    /// Seconds with a window of 5 ms each. Each has its runs inside the window and outside it. A
    /// timed run loses some overlap.
    fn seconds(cost_ns: f64, runs: impl Iterator<Item = (f64, f64)>) -> Vec<Reading> {
        let timed_ns = cost_ns + f64::min(0.05 * cost_ns, 12.0) + FLOOR_NS;
        let reading = |(inside, outside): (f64, f64)| Reading {
            on_ns: 5e6,
            off_ns: 995e6,
            runs: inside,
            run_ns: inside * timed_ns,
            sampled_ns: outside * cost_ns,
            samples: outside * cost_ns / 1e6,
        };
        runs.map(reading).collect()
    }

    /// The estimate over the truth, and its relative standard deviation.
    fn ratio(readings: &[Reading], truth: f64, speedup: (f64, f64), sight: Sight) -> (f64, f64) {
        let floor_ns = Measure { value: FLOOR_NS, sigma: 10.0 };
        let speedup = Measure { value: speedup.0, sigma: speedup.1 };
        let found =
            estimate(readings, &Conditions { floor_ns, speedup, density: 0.0, sight }).unwrap();
        (found.steps.iter().map(|step| step.0).sum::<f64>() / truth, found.sigma / truth)
    }

    #[test]
    fn steady_work_is_counted_closely_however_short_its_program() {
        let readings = seconds(3.0, std::iter::repeat_n((5e3, 995e3), 10));
        let (ratio, sigma) = ratio(&readings, 9950e3, (1.0, 0.0), Sight::Whole);
        assert!((ratio - 1.0).abs() < 0.002 && sigma < 0.01, "{ratio} {sigma}");
    }

    #[test]
    fn work_that_the_windows_slow_is_not_undercounted_even_where_that_went_unnoticed() {
        let readings = seconds(400.0, std::iter::repeat_n((5e6 / 480.0, 995e6 / 400.0), 10));
        for speedup in [(1.2, 0.03), (1.0, 0.0)] {
            let (ratio, _) = ratio(&readings, 9950e6 / 400.0, speedup, Sight::Whole);
            assert!((ratio - 1.0).abs() < 0.005, "{ratio}");
        }
    }

    #[test]
    fn bursts_are_counted_whether_the_windows_hit_few_or_most_of_them() {
        for hit_every in [2, 20] {
            let runs = (0..20).map(|second| (if second % hit_every == 0 { 1e4 } else { 0.0 }, 2e5));
            let (ratio, sigma) = ratio(&seconds(500.0, runs), 4e6, (1.0, 0.0), Sight::Whole);
            // One window cannot show that all runs take the same time.
            let claimed = if hit_every == 2 { 0.0..0.05 } else { 0.15..0.25 };
            assert!((ratio - 1.0).abs() < 0.02 && claimed.contains(&sigma), "{ratio} {sigma}");
        }
    }

    #[test]
    fn many_samples_of_a_few_seconds_leave_the_doubt_about_the_others() {
        let sigma = |first_times: f64| {
            let runs = (0..20).map(|second| (if second % 2 == 0 { 1e4 } else { 0.0 }, 2e4));
            let mut readings = seconds(500.0, runs);
            readings[0].samples *= first_times;
            ratio(&readings, 4e5, (1.0, 0.0), Sight::Whole).1
        };
        assert!(sigma(1000.0) > 0.9 * sigma(1.0), "{} {}", sigma(1000.0), sigma(1.0));
    }

    #[test]
    fn a_program_that_samples_miss_is_counted_by_time() {
        let mut readings = seconds(500.0, std::iter::repeat_n((5e3, 995e3), 10));
        readings
            .iter_mut()
            .for_each(|r| (r.sampled_ns, r.samples) = (r.sampled_ns / 5.0, r.samples / 5.0));
        assert_eq!(ratio(&readings, 9950e3, (1.0, 0.0), Sight::Doubtful).0, 1.0);
    }

    #[test]
    fn steady_work_is_counted_by_time_where_timing_makes_its_runs_longer() {
        for timed_ns in (60..400).map(f64::from) {
            let mut readings = seconds(6.0, std::iter::repeat_n((5e3, 995e3), 10));
            readings.iter_mut().for_each(|reading| reading.run_ns = reading.runs * timed_ns);
            let (ratio, _) = ratio(&readings, 9950e3, (1.0, 0.05), Sight::Whole);
            assert!((ratio - 1.0).abs() < 0.03, "{ratio} at {timed_ns}");
        }
    }

    #[test]
    fn a_window_keeps_its_own_average_unless_it_stalled() {
        let mut readings = seconds(348.0, std::iter::repeat_n((5e3, 995e3), 7));
        readings[2].run_ns *= 1.25;
        readings[5].run_ns *= 3.0;
        let (floor_ns, speedup) = (Measure::default(), Measure { value: 1.0, sigma: 0.0 });
        let found = estimate(
            &readings,
            &Conditions { floor_ns, speedup, density: 0.0, sight: Sight::None },
        );
        let averages: Vec<_> = found.unwrap().steps.iter().map(|step| step.1).collect();
        assert_eq!(averages, [400.0, 400.0, 500.0, 400.0, 400.0, 400.0, 400.0]);
    }

    #[test]
    fn without_a_counted_run_there_is_no_estimate() {
        let readings = seconds(500.0, std::iter::repeat_n((0.0, 1e6), 3));
        let (floor_ns, speedup) = (Measure::default(), Measure { value: 1.0, sigma: 0.0 });
        assert!(
            estimate(
                &readings,
                &Conditions { floor_ns, speedup, density: 0.0, sight: Sight::Whole }
            )
            .is_none()
        );
    }
}
