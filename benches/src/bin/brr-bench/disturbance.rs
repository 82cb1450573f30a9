//! What recording does to the work that it records, and how well it counts that work.

use std::thread::available_parallelism;

use anyhow::Result;
use brr_tests::Folder;

use crate::figure::{Figure, rounds};
use crate::job::Job;
use crate::recorder::{PERF, armed};

/// Starts a tool.
type Tool<'a> = &'a dyn Fn() -> Result<Job>;

/// Turns with each tool and without any. The results are in percent.
fn turns<const TOOLS: usize>(
    count: usize,
    load: &mut Job,
    measure: fn(&mut Job) -> Result<f64>,
    tools: [Tool; TOOLS],
) -> Result<Vec<[f64; TOOLS]>> {
    let mut before = measure(load)?;
    rounds(count, || {
        let mut results = [0.0; TOOLS];
        for (start, result) in tools.iter().zip(&mut results) {
            let tool = start()?;
            // The recorder finds the load, and perf finishes starting.
            load.round()?;
            let with = measure(load)?;
            tool.stop()?;
            let after = measure(load)?;
            let without = f64::midpoint(std::mem::replace(&mut before, after), after);
            *result = 100.0 * (with / without - 1.0);
        }
        Ok(results)
    })
}

/// The CPU time of four rounds of `brr-workload delays`, over the time that they would have taken
/// undisturbed.
fn stretch(load: &mut Job) -> Result<f64> {
    let rounds = rounds(4, || load.round())?;
    let sum = |name| rounds.iter().map(|round| round.float(name)).sum::<f64>();
    Ok(sum("cpu_ns") / sum("undisturbed_ns"))
}

/// NAT runs flat out on one CPU.
pub fn slowdown(folder: &Folder) -> Result<Vec<Figure>> {
    let recorder = |flags: &str| Job::recorder(folder, &format!("-o a.brr {flags}"));
    let mut nat = Job::workload(folder, "delays xdp_nat -d 250ms --wait")?;
    let perf = || armed(folder, &format!("{PERF} -F 997"), "sleep 60");
    let tools: [Tool; _] = [&|| recorder(""), &|| recorder("--stats off"), &perf];
    let lost = turns(21, &mut nat, stretch, tools)?;
    // On a shared machine, one round is off by about twice the target.
    let at_defaults = turns(121, &mut nat, stretch, [tools[0]])?;
    // This slows every run alike, which only the plain time of a run shows.
    let mut nat = Job::workload(folder, "run xdp_nat -d 250ms --wait")?;
    let always = turns(9, &mut nat, Job::round_ns, [&|| recorder("--stats always")])?;
    Ok(vec![
        Figure::new("brr at its defaults", "%", &at_defaults, |r| r[0]).at_most(1.0),
        Figure::new("the same, in turns with the next two", "%", &lost, |r| r[0]),
        Figure::new("without run counts", "%", &lost, |r| r[1]),
        Figure::new("perf at 997 Hz", "%", &lost, |r| r[2]),
        Figure::new("brr's excess over perf", "%", &lost, |r| r[0] - r[2]).at_most(0.0),
        Figure::new("statistics always on", "%", &always, |r| r[0]),
    ])
}

/// For each second of so many recordings, what the load loses and what the recorder's own CPU time is, in
/// percent of all CPUs.
fn overheads(
    folder: &Folder,
    load: &mut Job,
    count: usize,
    seconds: usize,
) -> Result<Vec<Vec<[f64; 2]>>> {
    let quiet = |load: &mut Job| anyhow::Ok(mean(rounds(5, || stretch(load))?.into_iter()));
    let (mut before, cpus) = (quiet(load)?, available_parallelism()?.get() as f64);
    rounds(count, || {
        let recorder = Job::recorder(folder, "-o a.brr --budget 1")?;
        // The recorder finds the load, and finishes its first survey.
        load.round()?;
        let with = rounds(seconds, || {
            let (cpu_s, wall_s) = (recorder.cpu_s()?, recorder.elapsed_s());
            let stretch = stretch(load)?;
            Ok((stretch, (recorder.cpu_s()? - cpu_s) / (recorder.elapsed_s() - wall_s)))
        })?;
        recorder.stop()?;
        let after = quiet(load)?;
        let without = std::mem::replace(&mut before, after).midpoint(after);
        Ok(with.iter().map(|it| [100.0 * (it.0 / without - 1.0), 100.0 * it.1 / cpus]).collect())
    })
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

/// NAT runs flat out on every CPU. The overhead is what it loses, and the recorder's own CPU time.
pub fn budget(folder: &Folder) -> Result<Vec<Figure>> {
    let cpus = available_parallelism()?.get();
    let mut nat =
        Job::workload(folder, &format!("delays xdp_nat --threads {cpus} -d 250ms --wait"))?;
    // On a shared machine, one round is off by about as much as the target is wide.
    let (short, long) =
        (overheads(folder, &mut nat, 41, 10)?, overheads(folder, &mut nat, 21, 30)?);
    let part = |seconds: &[[f64; 2]], which: usize| mean(seconds.iter().map(|it| it[which]));
    let total = |seconds: &[[f64; 2]]| part(seconds, 0) + part(seconds, 1);
    Ok(vec![
        Figure::new("overhead of 10 s", "%", &short, |r| total(r)).within(0.5..=1.2),
        Figure::new("of that, the recorder's own CPU", "%", &short, |r| part(r, 1)),
        Figure::new("overhead of the first 3 s", "%", &short, |r| total(&r[..3])),
        Figure::new("overhead of 30 s", "%", &long, |r| total(r)).within(0.5..=1.2),
    ])
}

/// How far the estimated runs are from the workloads' own counts, in ten seconds at the defaults.
pub fn runs(folder: &Folder) -> Result<Vec<Figure>> {
    let loads = [
        ("veth xdp_nat", "xdp_nat"),
        ("veth xdp_drop", "xdp_drop"),
        ("syscalls syscall_tracer", "trace_syscall_enter"),
        ("delays xdp_nat", "xdp_nat"),
        ("run xdp_nat", "xdp_nat"),
        ("run xdp_router", "xdp_router"),
        ("run xdp_sketch", "xdp_sketch"),
        ("run xdp_drop", "xdp_drop"),
    ];
    let figure = |(arguments, program): (&str, &str)| {
        let mut load = Job::workload(folder, &format!("{arguments} -d 10s --wait"))?;
        let errors = rounds(5, || {
            let recorder = Job::recorder(folder, "-o a.brr")?;
            let truth = load.round()?.float("count");
            recorder.stop()?;
            let top = folder.report(&["top", "a.brr"])?.find("program", program);
            Ok(100.0 * (top.float("runs") / truth - 1.0))
        })?;
        Ok(Figure::new(arguments, "%", &errors, |&r| r).within(-5.0..=5.0))
    };
    loads.into_iter().map(figure).collect()
}
