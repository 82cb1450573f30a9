//! Measures what probes add, by running them on something that does nothing.

use anyhow::Result;
use brr_bpf::spans::{brr_price, brr_prices};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::counters::{Counters, MOST_EVENTS};
use super::tally::{Series, Tally};
use crate::kernel::{bpf, clock};

/// Batches are short, so that most see no interrupt and the median is one of those.
pub const BATCHES: usize = 11;
pub const RUNS: u64 = 8;

/// The time, then each event.
pub type Figures = [Option<u64>; 1 + MOST_EVENTS];
pub type Prices = [Option<brr_price>; 1 + MOST_EVENTS];

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Off,
    All,
    /// Spans are counted only, as most are with `--every`.
    None,
}

/// Probes, and a stand-in for what they will measure.
pub trait Rig {
    /// Runs the stand-in once.
    fn run(&self) -> Result<()>;
    fn attach(&mut self) -> Result<()>;
    fn switch(&mut self, measure: Measure) -> Result<()>;
    fn turn_changed(&mut self, counters: &Counters) -> Result<()>;
    /// What was measured since the last call.
    fn take(&mut self) -> Result<Tally>;
}

/// The prices of time and of each event, with run-time statistics off and on. Then the same again
/// for a task that is pinned to its CPU already. The default is that none is known.
#[derive(Clone, Copy, Default)]
pub struct Calibration([Prices; 4]);

impl Calibration {
    /// From prices in the order of [`in_each_state`]. An event has one only in its own turn.
    pub fn of(states: &[Vec<Prices>]) -> Self {
        let merged = |turns: &Vec<Prices>| {
            std::array::from_fn(|index| turns.iter().find_map(|prices| prices[index]))
        };
        let [off, on] = [states.first(), states.last()].map(|s| s.map(merged).unwrap_or_default());
        Self([off, on, off, on])
    }

    pub fn time(&self, stats_on: bool) -> Option<brr_price> {
        self.0[usize::from(stats_on)][0]
    }

    pub fn event(&self, index: usize, stats_on: bool) -> Option<brr_price> {
        self.0[usize::from(stats_on)][1 + index]
    }

    pub fn with_pinned(self, pinned: Self) -> Self {
        Self([self.0[0], self.0[1], pinned.0[0], pinned.0[1]])
    }

    pub fn pinned(&self) -> Self {
        Self([self.0[2], self.0[3], self.0[2], self.0[3]])
    }

    pub fn prices(&self, stats_on: bool) -> brr_prices {
        brr_prices {
            time: self.time(stats_on).unwrap_or_default(),
            events: std::array::from_fn(|index| self.event(index, stats_on).unwrap_or_default()),
        }
    }
}

/// `with_stats` says that the recorder may switch run-time statistics on.
pub fn calibrate(
    rig: &mut dyn Rig,
    counters: &mut Counters,
    with_stats: bool,
) -> Result<Calibration> {
    let pinned = Pinned::here()?;
    let bare = in_each_state(counters, with_stats, |counters| {
        Ok(Bench::new(rig, counters, pinned.cpu)?.typical(Measure::Off)?.0)
    })?;
    rig.attach()?;
    let probed = in_each_state(counters, with_stats, |counters| {
        let mut bench = Bench::new(rig, counters, pinned.cpu)?;
        Ok((bench.typical(Measure::All)?, bench.typical(Measure::None)?.0))
    })?;

    let mut states = Vec::new();
    for (bare, probed) in bare.iter().zip(&probed) {
        let turns = bare.iter().zip(probed).map(|(bare, ((measured, floor), skipped))| {
            let per_run = |batch: u64| ((batch + RUNS / 2) / RUNS).try_into().ok();
            std::array::from_fn(|index| {
                let added = |probed: &Figures| per_run(probed[index]?.saturating_sub(bare[index]?));
                let floor = per_run(floor[index]?)?;
                Some(brr_price {
                    floor,
                    measured: added(measured)?.max(floor),
                    skipped: added(skipped)?,
                })
            })
        });
        states.push(turns.collect());
    }
    Ok(Calibration::of(&states))
}

/// Results by whether statistics were on, then by turn. A full round leaves the turn as it was.
pub fn in_each_state<T>(
    counters: &mut Counters,
    with_stats: bool,
    mut step: impl FnMut(&mut Counters) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut results = Vec::new();
    for stats_on in [false, true].into_iter().take(1 + usize::from(with_stats)) {
        let _stats = stats_on.then(bpf::enable_stats);
        let mut turns = Vec::new();
        for _ in 0..counters.turns() {
            turns.push(step(counters)?);
            counters.next_turn(|_| Ok(()))?;
        }
        results.push(turns);
    }
    Ok(results)
}

/// One figure of each series that the probes read.
pub fn figures(tally: &Tally, of: impl Fn(&Series) -> Option<u64>) -> Figures {
    std::array::from_fn(|index| match index {
        0 => tally.processes.values().find_map(|totals| of(&totals.times)),
        _ => of(&tally.events.get(&(index - 1))?.series),
    })
}

struct Bench<'a> {
    rig: &'a mut dyn Rig,
    counters: &'a mut Counters,
    cpu: u32,
}

impl<'a> Bench<'a> {
    fn new(rig: &'a mut dyn Rig, counters: &'a mut Counters, cpu: u32) -> Result<Self> {
        rig.turn_changed(counters)?;
        Ok(Self { rig, counters, cpu })
    }

    /// What a batch took as seen from outside, and as the probes read it.
    fn typical(&mut self, measure: Measure) -> Result<(Figures, Figures)> {
        let batches = (0..BATCHES).map(|_| self.time(measure)).collect::<Result<Vec<_>>>()?;
        let mut outside = Figures::default();
        outside[0] = median(batches.iter().map(|batch| batch.0));
        if self.counters.events() > 0 {
            let (mut short, mut long) = (Vec::new(), Vec::new());
            for round in 0..BATCHES {
                (0..padding(round)).try_for_each(|_| self.rig.run())?;
                short.push(self.count(measure, RUNS)?);
                long.push(self.count(measure, 3 * RUNS)?);
            }
            for (index, figure) in outside.iter_mut().enumerate().skip(1) {
                *figure = between(&short, &long, index);
            }
        }
        let inside = |index: usize| median(batches.iter().filter_map(|batch| batch.1[index]));
        Ok((outside, std::array::from_fn(inside)))
    }

    /// The nanoseconds of a batch, and what the probes read.
    fn time(&mut self, measure: Measure) -> Result<(u64, Figures)> {
        self.rig.switch(measure)?;
        let start_ns = clock::now_ns();
        (0..RUNS).try_for_each(|_| self.rig.run())?;
        let ns = clock::now_ns() - start_ns;
        let tally = self.end(measure)?;

        let scaled =
            |series: &Series| series.total.saturating_mul(RUNS).checked_div(series.count());
        Ok((ns as u64, figures(&tally, scaled)))
    }

    /// The events of a batch. Reading them may fire the probes, so what those read is dropped.
    fn count(&mut self, measure: Measure, runs: u64) -> Result<Figures> {
        self.rig.switch(measure)?;
        let before = self.counters.read(self.cpu)?;
        (0..runs).try_for_each(|_| self.rig.run())?;
        let after = self.counters.read(self.cpu)?;
        self.end(measure)?;

        let mut counts = Figures::default();
        for (index, (before, after)) in before.into_iter().zip(after).enumerate() {
            counts[1 + index] = after.zip(before).map(|(after, before)| after.wrapping_sub(before));
        }
        Ok(counts)
    }

    fn end(&mut self, measure: Measure) -> Result<Tally> {
        self.rig.switch(Measure::Off)?;
        if measure == Measure::All { self.rig.take() } else { Ok(Tally::default()) }
    }
}

pub fn median(values: impl Iterator<Item = u64>) -> Option<u64> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}

/// The idle runs before a round's batches. The kernel does some work every so many system calls:
/// on arm64 it draws new random numbers with every 48th. A padding that grows by less can keep step
/// with that for all rounds.
fn padding(round: usize) -> usize {
    5 * round
}

/// What an event counts in a batch's runs alone. It also sees its own reading, which a batch three
/// times as long has just as much of. Most long batches may be disturbed, so the least is taken.
fn between(short: &[Figures], long: &[Figures], index: usize) -> Option<u64> {
    let least = |batches: &[Figures]| batches.iter().filter_map(|batch| batch[index]).min();
    Some(least(long)?.saturating_sub(least(short)?) / 2)
}

/// Keeps this thread on one CPU, whose counters then count it.
pub struct Pinned {
    cpu: u32,
    allowed: CpuSet,
}

impl Pinned {
    pub fn here() -> Result<Self> {
        let (allowed, cpu) = (sched_getaffinity(None)?, sched_getcpu());
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only)?;
        Ok(Self { cpu: cpu as u32, allowed })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        _ = sched_setaffinity(None, &self.allowed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disturbances_in_most_batches_are_not_taken_for_the_probes() {
        let batches = |counts: [u64; 3]| counts.map(|count| [Some(count); 1 + MOST_EVENTS]);
        assert_eq!(between(&batches([600, 600, 900]), &batches([1100, 800, 1100]), 1), Some(100));
    }

    #[test]
    fn some_long_batches_miss_periodic_work_whatever_its_phase() {
        const PERIOD: usize = 48;
        // Reading the counters takes a few system calls too.
        let batch = 3 * RUNS as usize + 4;
        for unpadded in 0..PERIOD {
            for phase in 0..PERIOD {
                let starts = (0..BATCHES).scan(phase, |calls, round| {
                    *calls += padding(round) + unpadded;
                    Some(*calls % PERIOD)
                });
                let undisturbed = starts.filter(|start| start + batch <= PERIOD).count();
                assert!(undisturbed >= 2, "rounds of {unpadded} calls, from {phase}");
            }
        }
    }
}
