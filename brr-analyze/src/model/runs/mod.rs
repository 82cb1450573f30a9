//! Each program's runs in each interval, counted or estimated, and the time that only the kernel's
//! statistics can see.

mod counts;
mod estimate;
mod speedup;
mod tables;
mod test_runs;
mod timing;

use std::collections::BTreeMap;

use anyhow::Result;
use brr_format::tables::Health;
use rustc_hash::FxHashMap;

pub use self::counts::Counts;
use self::estimate::{Conditions, Measure, Reading, Sight};
pub use self::tables::{IntervalRun, ProgramRun};
use self::test_runs::Loops;
use self::timing::Timing;
use super::Model;
use super::pricing::Part;
use super::programs::Known;

/// With more than this share of the samples lost, they are no measure of a program's time.
const MOST_LOST: f64 = 0.02;

pub struct Runs(FxHashMap<i64, History>);

/// One program.
#[derive(Default)]
pub struct History {
    /// The intervals in which it is known to have run.
    pub steps: BTreeMap<i64, Step>,
    /// The standard deviation of its runs, where some are estimated.
    pub sigma: Option<f64>,
    /// The sampled time of it and of the programs that it called.
    pub chain_ns: f64,
    pub chain_samples: f64,
    /// Whether its CPU time is that of the statistics.
    pub by_stats: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Step {
    pub runs: i64,
    /// Their time by the kernel's statistics.
    pub run_ns: f64,
    /// The part of that which no sample shows.
    pub unsampled_ns: f64,
}

/// Sampled time and samples, by entry program and interval.
type Chains = FxHashMap<i64, BTreeMap<i64, (f64, f64)>>;

impl History {
    pub fn runs(&self) -> i64 {
        self.steps.values().map(|step| step.runs).fold(0, i64::saturating_add)
    }

    pub fn run_ns(&self) -> f64 {
        self.steps.values().map(|step| step.run_ns).sum()
    }
}

impl Runs {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let added_ns = model.rows::<Health>()?.into_iter().filter_map(|row| row.stats_added_ns);
        let timing =
            Timing::new(model.recording().manifest().host.stats_floor_ns, added_ns.collect());
        let (floor_ns, densities) = (timing.floor_ns, speedup::densities(model)?);
        let (speedups, mut chains) =
            (speedup::speedups(model, timing, &densities)?, chains(model)?);
        let is_lossy = model.lost_share()? > MOST_LOST;
        let (mut histories, mut loops) = (FxHashMap::default(), test_runs::loops(model)?);
        for program in model.programs.iter().filter(|program| program.present) {
            let prog_id = program.row.prog_id;
            let chain = chains.remove(&prog_id).unwrap_or_default();
            let sight = sight(model, program)?;
            let conditions = Conditions {
                floor_ns,
                speedup: speedups
                    .get(&prog_id)
                    .copied()
                    .unwrap_or(Measure { value: 1.0, sigma: 0.0 }),
                density: densities.get(&prog_id).copied().unwrap_or(0.0),
                sight: if is_lossy || !model.samples_whole_host() { Sight::None } else { sight },
            };
            let loops = loops.remove(&prog_id).unwrap_or_default();
            let mut history = history(model, program, &chain, &loops, &conditions)?;
            let may_use_stats = program.row.selected
                && (model.samples_whole_host() || model.spares_cpus() || !model.is_timed()?);
            history.by_stats =
                may_use_stats && history.is_undersampled(sight, floor_ns.value, model.time.tick_ns);
            if history.by_stats {
                let unsampled = 1.0 - history.chain_ns / history.run_ns();
                history
                    .steps
                    .values_mut()
                    .for_each(|step| step.unsampled_ns = step.run_ns * unsampled);
            }
            histories.insert(prog_id, history);
        }
        Ok(Self(histories))
    }

    pub fn of(&self, prog_id: i64) -> Option<&History> {
        self.0.get(&prog_id)
    }

    /// A program's runs in each interval.
    pub fn steps(&self, prog_id: i64) -> impl Iterator<Item = (i64, Step)> {
        self.of(prog_id)
            .into_iter()
            .flat_map(|history| history.steps.iter().map(|(&id, &step)| (id, step)))
    }
}

impl History {
    /// Whether the statistics show time that the samples lack, beyond chance and beyond the cost of
    /// measuring. Only a program that a timer can miss is judged so, since statistics also count the
    /// time for which a program was preempted.
    fn is_undersampled(&self, sight: Sight, floor_ns: f64, tick_ns: f64) -> bool {
        let expected = (self.run_ns() - 2.0 * floor_ns * self.runs() as f64) / tick_ns;
        let (found, margin) =
            (self.chain_ns / tick_ns, self.sigma.unwrap_or(0.0) / self.runs() as f64);
        match sight {
            Sight::Whole => false,
            Sight::Doubtful => {
                expected > found * (1.25 + 2.0 * margin) && expected - found > 3.0 * expected.sqrt()
            }
            Sight::None => self.run_ns() > self.chain_ns,
        }
    }
}

/// How much of a program's time the samples can show.
fn sight(model: &Model, program: &Known) -> Result<Sight> {
    let hooks = &model.attribution()?.hooks;
    let hook = hooks.own(program.row.prog_id).map(|hook| &hooks.all[hook]);
    let may_hide = hook.is_some_and(|hook| hook.points.iter().any(|point| point.may_hide()));
    let is_interpreted = program.row.native_bytes == Some(0);
    Ok(if !model.is_timed()? || model.spares_cpus() || is_interpreted || !program.row.selected {
        Sight::None
    } else if model.timing_event().is_some_and(|event| event.nmi) || !may_hide {
        Sight::Whole
    } else if hook.is_some_and(|hook| model.cannot_sample(hook)) {
        Sight::None
    } else {
        Sight::Doubtful
    })
}

fn history(
    model: &Model,
    program: &Known,
    chain: &BTreeMap<i64, (f64, f64)>,
    loops: &Loops,
    conditions: &Conditions,
) -> Result<History> {
    let counted = model.counts()?.of(program.row.prog_id);
    let (chain_ns, chain_samples) =
        chain.values().fold((0.0, 0.0), |all, one| (all.0 + one.0, all.1 + one.1));
    let mut history = History { chain_ns, chain_samples, ..History::default() };
    if counted.iter().all(|row| row.runs <= 0) {
        return Ok(history);
    }
    let (load_ns, unload_ns) = (program.row.load_ns, program.unload_ns.unwrap_or(i64::MAX));
    let mut readings = BTreeMap::new();
    for (&id, period) in &model.time.intervals {
        let loaded_ns = period.end_ns.min(unload_ns).saturating_sub(period.start_ns.max(load_ns));
        let (sampled_ns, samples) = chain.get(&id).copied().unwrap_or_default();
        let off = period.off_ns / period.length_ns().max(1.0);
        if loaded_ns > 0 || counted.binary_search_by_key(&id, |row| row.interval_id).is_ok() {
            let off_ns = if period.on_ns > 0.0 { period.off_ns } else { loaded_ns as f64 };
            let (sampled_ns, samples) = (sampled_ns * off, samples * off);
            readings.insert(
                id,
                Reading { on_ns: period.on_ns, off_ns, sampled_ns, samples, ..Reading::default() },
            );
        }
    }
    for row in counted {
        readings.entry(row.interval_id).and_modify(|reading| {
            reading.runs += row.runs.max(0) as f64;
            reading.run_ns += row.run_ns.max(0) as f64;
        });
    }
    let in_order: Vec<_> = readings.values().copied().collect();
    let Some(mut estimate) = estimate::estimate(&in_order, conditions) else { return Ok(history) };
    if let Some(ids) = loops.intervals() {
        let first = readings.range(..ids.start()).count();
        let looped = first..first + readings.range(ids).count();
        let on_runs = in_order[looped.clone()].iter().map(|reading| reading.runs).sum();
        if let Some(off_runs) = loops.off_runs(on_runs, model.time.tick_ns) {
            estimate.refine(looped, off_runs);
        }
    }
    for ((id, reading), (off_runs, avg_ns)) in readings.into_iter().zip(estimate.steps) {
        let runs = (reading.runs + off_runs).round();
        if runs > 0.0 {
            history
                .steps
                .insert(id, Step { runs: runs as i64, run_ns: runs * avg_ns, unsampled_ns: 0.0 });
        }
    }
    history.sigma = in_order.iter().any(|reading| reading.off_ns > 0.0).then_some(estimate.sigma);
    Ok(history)
}

/// The kernel counts a tail-called program's time as that of the program that was entered, so its
/// samples are split between those that can reach it, by their time.
fn chains(model: &Model) -> Result<Chains> {
    let (hooks, counts) = (&model.attribution()?.hooks, model.counts()?);
    let calls = &model.programs.calls;
    let mut hooked = calls.leading_where(|id| hooks.own(id).is_some());
    let mut entries = |prog_id: i64, hook: Option<usize>| {
        let mut leading = if hook.is_some() { hooked(prog_id) } else { calls.leading_to(prog_id) };
        leading.retain(|&id| hook.is_none() || hooks.own(id) == hook);
        let times: Vec<_> =
            leading.iter().map(|&id| counts.total(id, |row| row.run_ns).max(0) as f64).collect();
        let (all, count) = (times.iter().sum::<f64>(), times.len() as f64);
        let shares = times.into_iter().map(|ns| if all > 0.0 { ns / all } else { 1.0 / count });
        leading.into_iter().zip(shares).collect::<Vec<_>>()
    };
    let (mut chains, mut known) = (Chains::default(), FxHashMap::default());
    for (&(interval_id, payer), sum) in &model.tally()?.payers {
        let (Part::Program | Part::Probes, Some(prog_id)) = (payer.part, payer.prog_id) else {
            continue;
        };
        for &(entry, share) in
            known.entry(payer).or_insert_with(|| entries(prog_id, payer.hook)).iter()
        {
            let sampled = chains.entry(entry).or_default().entry(interval_id).or_default();
            *sampled = (sampled.0 + share * sum.cpu_ns, sampled.1 + share * sum.samples as f64);
        }
    }
    Ok(chains)
}
