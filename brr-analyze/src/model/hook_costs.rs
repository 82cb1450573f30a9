//! What each hook costs, in all and for each event.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attribution::{Hook, Work};
use super::pricing::Part;
use super::tally::Sum;
use super::{Model, derived};

/// Among fewer samples than this, having none in one part of a hook says nothing about that part.
const FEW_SAMPLES: i64 = 30;

derived! {
    /// One row for each hook that the selection has. The recorder's own are left out.
    hook_costs: struct HookCost from hook_costs {
        /// An id that holds within this recording.
        hook_id: i64,
        /// Its name.
        hook: String,
        /// The first part of that name.
        hook_type: String,
        /// For XDP, `native`, `generic` or `offloaded`.
        mode: Option<String>,
        /// The names of the programs that it runs, and of those that they call.
        programs: String,
        /// How many programs those are.
        instances: i64,
        /// The program, where there is only one.
        prog_id: Option<i64>,
        /// How often it fired. Null where that was not counted.
        events: Option<i64>,
        /// `exact`, `scaled` or `lower_bound`.
        events_basis: Option<&'static str>,
        /// For scaled events, how far they may be from the truth.
        events_error: Option<f64>,
        /// Whether the recorder's `--prog` left some of its programs out.
        partly: bool,
        /// Whether its figures include programs that the analyzer's `--prog` or `--owner` leaves out.
        has_others: bool,
        /// Whether some of its samples were split from a cost that several hooks share.
        shared: bool,
        /// Whether it traces single system calls, so that all the others pay for its dispatch too.
        taxes_others: bool,
        /// Its samples.
        samples: i64,
        /// Those in dispatch.
        dispatch_samples: i64,
        /// `samples`, or `stats` where its programs' time is that of the kernel's statistics.
        cpu_basis: Option<&'static str>,
        /// Its programs' CPU time, as a percentage of one CPU.
        program_cpu_pct: Option<f64>,
        /// That of its dispatch. Null where samples cannot see it.
        dispatch_cpu_pct: Option<f64>,
        /// The part of that in which XDP's packets were copied. Null where it has no samples.
        packet_copy_cpu_pct: Option<f64>,
        /// Likewise, the part that segmentation offload would have saved.
        lost_offload_cpu_pct: Option<f64>,
        /// Likewise, the detour that all system calls take.
        slow_path_cpu_pct: Option<f64>,
        /// Likewise, an iterator's walk.
        walk_cpu_pct: Option<f64>,
        /// The samples in those four parts.
        caused_samples: i64,
        /// The part of dispatch that another tool's run statistics take. Null where it has no samples.
        timing_cpu_pct: Option<f64>,
        /// The samples of dispatch that are in none of those parts.
        calling_samples: i64,
        /// Its programs' time for each event.
        program_ns: Option<f64>,
        /// Its dispatch for each event.
        dispatch_ns: Option<f64>,
        /// Their sum.
        total_ns: Option<f64>,
        /// Its programs' time for each event by the kernel's statistics.
        stats_ns: Option<f64>,
    }

    /// Each hook's whole cost in the intervals for which all its events are known.
    interval_hooks: struct IntervalHook from interval_hooks {
        /// The interval.
        interval_id: i64,
        /// The hook.
        hook_id: i64,
        /// How often it fired.
        events: i64,
        /// Its samples.
        samples: i64,
        /// The CPU time of its programs and its dispatch.
        cpu_ns: f64,
    }
}

/// A hook in one interval.
#[derive(Clone, Copy, Default)]
struct Step {
    events: i64,
    stats_ns: f64,
    programs: Sum,
    dispatch: Sum,
    /// False where one of its programs unloaded, and took its last counts with it.
    is_whole: bool,
}

type Steps = BTreeMap<i64, Step>;

/// Each hook that is shown, with its position among all.
fn steps(model: &Model) -> Result<Vec<(usize, &Hook, Steps)>> {
    let (counts, runs) = (model.counts()?, model.runs()?);
    let mut costs = FxHashMap::<_, Steps>::default();
    for (&(interval_id, payer), &sum) in &model.ledger()?.payers {
        let step = costs.entry(payer.hook).or_default().entry(interval_id).or_default();
        let is_dispatch = matches!(payer.part, Part::Dispatch(_));
        *if is_dispatch { &mut step.dispatch } else { &mut step.programs } += sum;
    }
    let is_present = |id: &i64| model.programs.get(*id).is_some_and(|program| program.present);
    let hooks = model.attribution()?.hooks.all.iter().enumerate();
    let shown = hooks.filter(|(_, hook)| {
        !hook.recorder && model.has_hook(hook) && hook.programs.iter().any(is_present)
    });
    let with_steps = shown.map(|(index, hook)| {
        let mut steps = costs.remove(&Some(index)).unwrap_or_default();
        let entered = || hook.entries.iter().flat_map(|&prog_id| runs.steps(prog_id));
        entered().for_each(|(id, step)| steps.entry(id).or_default().stats_ns += step.run_ns);
        for (id, events) in hook.events(entered().map(|(id, step)| (id, step.runs))) {
            steps.entry(id).or_default().events = events;
        }
        let entries = hook.entries.iter().filter_map(|&prog_id| model.programs.get(prog_id));
        let ended: Vec<_> =
            entries.filter_map(|program| Some((&program.row, program.unload_ns?))).collect();
        for (id, step) in &mut steps {
            let Some(period) = model.time.intervals.get(id) else { continue };
            step.is_whole = !ended.iter().any(|&(program, unload_ns)| {
                let was_read =
                    counts.of(program.prog_id).last().is_some_and(|row| row.interval_id >= *id);
                let was_loaded = period.start_ns < unload_ns && program.load_ns < period.end_ns;
                was_loaded && (period.end_ns > unload_ns || !was_read)
            });
        }
        (index, hook, steps)
    });
    Ok(with_steps.collect())
}

fn total<'a>(steps: impl Iterator<Item = &'a Step>) -> Step {
    steps.fold(Step::default(), |mut all, step| {
        all.events = all.events.saturating_add(step.events);
        all.stats_ns += step.stats_ns;
        all.programs += step.programs;
        all.dispatch += step.dispatch;
        all
    })
}

fn hook_costs(model: &Model) -> Result<Vec<HookCost>> {
    let (mut split, mut caused) = (FxHashSet::default(), FxHashMap::<_, Sum>::default());
    for &(ref charge, sum) in model.ledger()?.timed() {
        if let (Some(hook), Part::Dispatch(work)) = (charge.payer.hook, charge.payer.part) {
            *caused.entry((hook, work)).or_default() += sum;
        }
        if model.is_split(charge)? {
            split.extend(charge.payer.hook);
        }
    }
    let all_programs: FxHashMap<_, _> =
        model.program_runs()?.iter().map(|row| (row.prog_id, row)).collect();
    let (is_timed, mut rows) = (model.is_timed()?, Vec::new());
    for (index, hook, steps) in steps(model)? {
        let programs: Vec<_> = hook.programs.iter().filter_map(|id| all_programs.get(id)).collect();
        let entries = || programs.iter().filter(|program| hook.entries.contains(&program.prog_id));
        let (all, whole) =
            (total(steps.values()), total(steps.values().filter(|step| step.is_whole)));
        let events = entries().any(|program| program.runs.is_some()).then_some(all.events);
        let events_basis = events.map(|_| match () {
            _ if entries().any(|program| program.runs_basis == "scaled") => "scaled",
            _ if entries().any(|program| program.unload_ns.is_some()) => "lower_bound",
            _ => "exact",
        });
        let error = entries().filter_map(|program| program.runs_error).reduce(|a, b| a + b);
        let runs: f64 = entries().filter_map(|program| program.runs).map(|runs| runs as f64).sum();

        let by_stats = entries().any(|program| program.cpu_basis == Some("stats"));
        let is_measured = programs.iter().any(|program| program.cpu_basis.is_some());
        let has_dispatch = is_timed && is_measured && !by_stats && !hook.is_test_run();
        let samples = all.programs.samples.saturating_add(all.dispatch.samples);
        // Samples of part of the host cannot be divided by the events of all of it.
        let divisor = Some(whole.events as f64).filter(|&events| events > 0.0);
        let per_event = |all: Sum, whole: Sum| {
            let is_telling = samples >= FEW_SAMPLES || all.samples > 0;
            let is_known = by_stats || is_timed && is_telling && model.samples_whole_host();
            divisor.filter(|_| is_known).map(|events| whole.cpu_ns / events)
        };
        let taxes_others = hook.taxes_others();
        let caused = |work| caused.get(&(index, work));
        let samples_in = |work| caused(work).map_or(0, |sum| sum.samples);
        let caused_pct =
            |work| model.time.percent(caused(work).filter(|_| is_timed).map(|sum| sum.cpu_ns));
        let modes = Vec::from_iter(hook.setup.xdp_modes.iter().map(String::as_str));
        let program_ns = per_event(all.programs, whole.programs);
        let dispatch_ns =
            per_event(all.dispatch, whole.dispatch).filter(|_| has_dispatch && !taxes_others);
        let names: BTreeSet<_> = programs.iter().map(|program| program.program.as_str()).collect();
        rows.push(HookCost {
            hook_id: index as i64,
            hook: hook.name.clone(),
            hook_type: hook.hook_type().into(),
            mode: (!modes.is_empty()).then(|| modes.join(" and ")),
            programs: Vec::from_iter(names).join(", "),
            instances: programs.len() as i64,
            prog_id: programs
                .first()
                .filter(|_| programs.len() == 1)
                .map(|program| program.prog_id),
            events,
            events_basis,
            events_error: error.map(|error| error * all.events as f64 / runs.max(1.0)),
            partly: programs.iter().any(|program| program.runs_basis == "not_selected"),
            has_others: programs.iter().any(|program| {
                !model.programs.is_chosen(program.prog_id) && program.runs_basis != "not_selected"
            }),
            shared: split.contains(&index),
            taxes_others,
            samples,
            dispatch_samples: all.dispatch.samples,
            cpu_basis: is_measured.then_some(if by_stats { "stats" } else { "samples" }),
            program_cpu_pct: model.time.percent(is_measured.then_some(all.programs.cpu_ns)),
            dispatch_cpu_pct: model.time.percent(
                (has_dispatch || is_timed && all.dispatch.samples > 0)
                    .then_some(all.dispatch.cpu_ns),
            ),
            packet_copy_cpu_pct: caused_pct(Work::PacketCopy),
            lost_offload_cpu_pct: caused_pct(Work::LostOffload),
            slow_path_cpu_pct: caused_pct(Work::SlowPath),
            walk_cpu_pct: caused_pct(Work::Walk),
            caused_samples: all.dispatch.samples
                - samples_in(Work::Calling)
                - samples_in(Work::Timing),
            timing_cpu_pct: caused_pct(Work::Timing),
            calling_samples: samples_in(Work::Calling),
            program_ns,
            dispatch_ns,
            total_ns: program_ns
                .zip(dispatch_ns.or(hook.is_test_run().then_some(0.0)))
                .map(|ns| ns.0 + ns.1),
            stats_ns: divisor.map(|events| whole.stats_ns / events),
        });
    }
    Ok(rows)
}

fn interval_hooks(model: &Model) -> Result<Vec<IntervalHook>> {
    let mut rows = Vec::new();
    for (index, _, steps) in steps(model)? {
        let known = steps.into_iter().filter(|(_, step)| step.is_whole && step.events > 0);
        rows.extend(known.map(|(interval_id, step)| IntervalHook {
            interval_id,
            hook_id: index as i64,
            events: step.events,
            samples: step.programs.samples.saturating_add(step.dispatch.samples),
            cpu_ns: step.programs.cpu_ns + step.dispatch.cpu_ns,
        }));
    }
    Ok(rows)
}
