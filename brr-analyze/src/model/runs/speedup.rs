//! How much the windows of statistics slowed the work that they counted.
//!
//! Statistics add some time to each run. A process with time to spare absorbs that. One that
//! goes as fast as it can gets less done, by the share of its time that the additions take.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::estimate::Measure;
use super::timing::{Added, Setting, Timing};
use crate::model::Model;
use crate::model::attribution::Work;
use crate::model::pricing::Part;

/// A process that has a CPU for less of the time than the first has time to spare, and one that
/// has it for more than the second has none.
const SPARE_TO_FLAT_OUT: (f64, f64) = (0.4, 0.7);
/// On a host that is this busy, a process waits for a CPU however little of one it gets.
const CONTENDED: f64 = 0.9;
/// Processes with fewer samples are taken together. Alone, one that a sample happened to find in a
/// program would seem to do nothing else.
const FEWEST_SAMPLES: f64 = 50.0;
const POOLED: i64 = i64::MAX;
/// A larger share than this is more likely chance, and would be divided by nearly nothing.
const LARGEST_SHARE: f64 = 0.85;
const LARGEST_DOUBTED_SHARE: f64 = 0.98;

#[derive(Default)]
struct Process {
    cpu_ns: f64,
    /// The same, weighted by how surely it was going as fast as it could.
    flat_out_ns: f64,
    /// Its CPU time within the windows, and what statistics added to the runs in it.
    window_ns: f64,
    added: Added,
}

/// The CPU time of each process.
fn process_times(model: &Model) -> Result<FxHashMap<i64, f64>> {
    let mut cpu_ns = FxHashMap::default();
    model.tally()?.processes.iter().for_each(|(key, ns)| *cpu_ns.entry(key.1).or_default() += ns);
    Ok(cpu_ns)
}

/// By program, its share of the samples of the processes that it ran in.
pub fn densities(model: &Model) -> Result<FxHashMap<i64, f64>> {
    let (tally, cpu_ns) = (model.tally()?, process_times(model)?);
    let mut sums = FxHashMap::<_, (f64, f64)>::default();
    for (&(prog_id, pid), sampled_ns) in &tally.carriers {
        let (own_ns, all_ns) = sums.entry(prog_id).or_default();
        *own_ns += sampled_ns;
        *all_ns += cpu_ns.get(&pid).copied().unwrap_or(0.0);
    }
    let share = |(own_ns, all_ns): (f64, f64)| (own_ns / all_ns.max(1.0)).min(1.0);
    Ok(sums.into_iter().map(|(prog_id, sums)| (prog_id, share(sums))).collect())
}

/// From the CPU time by interval and process, the time that shows whether each had any to spare. One that
/// starts or ends there has only a part of the interval, so all of those count as one.
fn turns(mut times: BTreeMap<(i64, i64), f64>) -> BTreeMap<(i64, i64), f64> {
    // Intervals that were counted exactly are not among them, and say nothing of who was there.
    let known: FxHashSet<_> = times.keys().map(|key| key.0).collect();
    // The idle task's samples are of interrupts, whose work comes at its own rate.
    times.retain(|key, _| key.1 > 0);
    let mut lives = FxHashMap::default();
    times.keys().for_each(|&(id, pid)| lives.entry(pid).or_insert((id, id)).1 = id);
    let is_partial = |&(id, pid): &(i64, i64)| {
        let (first, last) = lives[&pid];
        first == id && known.contains(&(id - 1)) || last == id && known.contains(&(id + 1))
    };
    let mut together = FxHashMap::<_, f64>::default();
    for (key, cpu_ns) in times.iter().filter(|turn| is_partial(turn.0)) {
        *together.entry(key.0).or_default() += cpu_ns;
    }
    for (key, cpu_ns) in times.iter_mut().filter(|turn| is_partial(turn.0)) {
        *cpu_ns = together[&key.0];
    }
    times
}

/// By interval, for how much of it another tool had statistics on, so that a window changed nothing.
/// Samples then find the clock being read outside the windows, for well over a floor in each run.
fn timed_anyway(
    model: &Model,
    programs: impl Iterator<Item = i64>,
    floor_ns: f64,
) -> Result<FxHashMap<i64, f64>> {
    let (counts, mut floors_ns) = (model.counts()?, FxHashMap::<_, f64>::default());
    for row in programs.flat_map(|prog_id| counts.of(prog_id)) {
        let period = model.time.intervals[&row.interval_id];
        let runs = row.runs as f64 * period.length_ns() / period.on_ns;
        *floors_ns.entry(row.interval_id).or_default() += runs * floor_ns;
    }
    let mut parts = FxHashMap::<_, f64>::default();
    for (&(interval_id, payer), sum) in &model.tally()?.payers {
        if payer.part == Part::Dispatch(Work::Timing)
            && let Some(floors_ns) = floors_ns.get(&interval_id)
        {
            let part = parts.entry(interval_id).or_default();
            *part = (*part + sum.cpu_ns / floors_ns.max(1.0)).min(1.0);
        }
    }
    Ok(parts)
}

/// By program.
pub fn speedups(
    model: &Model,
    timing: Timing,
    densities: &FxHashMap<i64, f64>,
) -> Result<FxHashMap<i64, Measure>> {
    let (tally, counts, hooks) = (model.tally()?, model.counts()?, &model.attribution()?.hooks);
    let mut busy = FxHashMap::<_, (f64, f64)>::default();
    for (&(interval_id, _), busy_ns) in model.busy()? {
        let (all_ns, cpus) = busy.entry(interval_id).or_default();
        (*all_ns, *cpus) = (*all_ns + busy_ns, *cpus + 1.0);
    }
    let (times, least_ns) = (process_times(model)?, FEWEST_SAMPLES * model.time.tick_ns);
    let pooled = |pid: i64| match times.get(&pid) {
        Some(&cpu_ns) if pid > 0 && cpu_ns < least_ns => POOLED,
        _ => pid,
    };
    let mut processes = FxHashMap::<_, Process>::default();
    for ((interval_id, pid), turn_ns) in turns(tally.processes.clone()) {
        let cpu_ns = tally.processes[&(interval_id, pid)];
        let Some(period) = model.time.intervals.get(&interval_id) else { continue };
        let (length_ns, (spare, flat_out)) = (period.length_ns(), SPARE_TO_FLAT_OUT);
        let is_contended =
            busy.get(&interval_id).is_some_and(|b| b.0 >= CONTENDED * b.1 * length_ns);
        let surely =
            if is_contended { 1.0 } else { (turn_ns / length_ns - spare) / (flat_out - spare) };
        let process = processes.entry(pooled(pid)).or_default();
        process.cpu_ns += cpu_ns;
        process.flat_out_ns += cpu_ns * surely.clamp(0.0, 1.0);
        process.window_ns += cpu_ns * period.on_ns / length_ns;
    }

    let mut sampled_ns = FxHashMap::<_, f64>::default();
    tally.carriers.iter().for_each(|(key, ns)| *sampled_ns.entry(key.0).or_default() += ns);
    // Each program, a process that it ran in, and that process's share of its samples.
    let carrier = |(&(id, pid), ns): (&(i64, i64), &f64)| (id, pooled(pid), ns / sampled_ns[&id]);
    let carriers = || tally.carriers.iter().map(carrier);
    let timed_anyway = timed_anyway(model, sampled_ns.keys().copied(), timing.floor_ns.value)?;
    let windowed = |prog_id| {
        let rows = counts
            .of(prog_id)
            .iter()
            .filter(|row| model.time.intervals[&row.interval_id].off_ns > 0.0);
        let (runs, run_ns) = rows.fold((0.0, 0.0), |(runs, run_ns), row| {
            let ours = 1.0 - timed_anyway.get(&row.interval_id).unwrap_or(&0.0);
            (runs + ours * row.runs as f64, run_ns + ours * row.run_ns as f64)
        });
        let points = hooks.own(prog_id).map(|hook| &hooks.all[hook].points);
        let setting = Setting {
            density: densities[&prog_id],
            is_at_kernel_s_edge: points
                .is_some_and(|all| all.iter().all(|point| point.is_at_kernel_s_edge())),
        };
        (prog_id, timing.added(runs, run_ns, setting))
    };
    let added: FxHashMap<_, _> = sampled_ns.keys().copied().map(windowed).collect();
    for (prog_id, pid, share) in carriers() {
        processes.entry(pid).and_modify(|process| process.added.take_in(added[&prog_id], share));
    }

    let mut speedups = FxHashMap::default();
    for (prog_id, pid, share) in carriers() {
        let speedup = speedups.entry(prog_id).or_insert(Measure { value: 1.0, sigma: 0.0 });
        let Some(process) = processes.get(&pid).filter(|process| process.window_ns > 0.0) else {
            continue;
        };
        let added = process.added.share_of(process.window_ns);
        let lost = added.value.min(LARGEST_SHARE);
        let gain_at = |lost: f64| lost / (1.0 - lost);
        let (gain, surely) = (gain_at(lost), process.flat_out_ns / process.cpu_ns);
        // The gain rises steeply with the share, so the doubt is that of a share that is too low.
        let most_lost = (lost + added.sigma).min(LARGEST_DOUBTED_SHARE);
        let of_cost = surely * (gain_at(most_lost) - gain);
        speedup.value += share * surely * gain;
        speedup.sigma += share * of_cost.hypot((1.0 - surely) * gain / 2.0);
    }
    Ok(speedups)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_that_follow_each_other_count_as_one_and_those_that_stay_do_not() {
        let staying = [4, 5, 6].into_iter().flat_map(|id| [((id, 1), 0.2), ((id, 2), 0.2)]);
        let following =
            [((4, 7), 1.0), ((5, 7), 0.25), ((5, 8), 0.5), ((5, 9), 0.25), ((6, 9), 1.0)];
        for ((id, pid), turn) in turns(staying.chain(following).collect()) {
            assert_eq!(turn, if pid < 7 { 0.2 } else { 1.0 }, "{pid} in {id}");
        }
    }
}
