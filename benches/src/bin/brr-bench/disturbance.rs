//! What recording does to the work that it records, and how well it counts that work.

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
    after_each: &mut dyn FnMut() -> Result<()>,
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
            after_each()?;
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
    let lost = turns(21, &mut nat, stretch, tools, &mut || Ok(()))?;
    // This slows every run alike, which only the plain time of a run shows.
    let mut nat = Job::workload(folder, "run xdp_nat -d 250ms --wait")?;
    let always =
        turns(9, &mut nat, Job::round_ns, [&|| recorder("--stats always")], &mut || Ok(()))?;
    Ok(vec![
        Figure::new("brr at its defaults", "%", &lost, |r| r[0]).at_most(1.0),
        Figure::new("without run counts", "%", &lost, |r| r[1]),
        Figure::new("perf at 997 Hz", "%", &lost, |r| r[2]),
        Figure::new("brr's excess over perf", "%", &lost, |r| r[0] - r[2]).at_most(0.0),
        Figure::new("statistics always on", "%", &always, |r| r[0]),
    ])
}

/// NAT runs flat out on every CPU. The overhead is what it loses, and the recorder's own CPU time.
pub fn budget(folder: &Folder) -> Result<Vec<Figure>> {
    let cpus = std::thread::available_parallelism()?.get();
    let mut nat =
        Job::workload(folder, &format!("delays xdp_nat --threads {cpus} -d 250ms --wait"))?;
    let (mut own, mut frequencies) = (Vec::new(), Vec::new());
    let mut note_own = || {
        // The first interval has the cost of starting in it.
        let query = "select 100.0 * sum(cpu_ns) / sum(end_ns - start_ns) as pct, \
            min(frequency_hz) as hz from health join intervals using (interval_id) \
            cross join events where health.interval_id > 0";
        let row = folder.sql("a.brr", query)?.one();
        own.push(row.float("pct") / cpus as f64);
        frequencies.push(row.float("hz"));
        Ok(())
    };
    let thrice = |nat: &mut Job| Ok(rounds(3, || stretch(nat))?.iter().sum::<f64>() / 3.0);
    let start = || Job::recorder(folder, "-o a.brr --budget 1");
    let lost = turns(9, &mut nat, thrice, [&start], &mut note_own)?;
    let both: Vec<_> = lost.into_iter().flatten().zip(own).collect();
    Ok(vec![
        Figure::new("frequency", "Hz", &frequencies, |&hz| hz),
        Figure::new("lost by the load", "%", &both, |r| r.0),
        Figure::new("the recorder's own CPU, of all", "%", &both, |r| r.1),
        Figure::new("overhead with --budget 1", "%", &both, |r| r.0 + r.1).within(0.5..=1.2),
    ])
}

/// How far the estimated runs are from the workloads' own counts, in ten seconds at the defaults.
pub fn runs(folder: &Folder) -> Result<Vec<Figure>> {
    let loads = [
        ("veth xdp_nat", "xdp_nat"),
        ("veth xdp_drop", "xdp_drop"),
        ("syscalls syscall_tracer", "trace_syscall_enter"),
        ("run xdp_nat", "xdp_nat"),
        ("run xdp_router", "xdp_router"),
        ("run xdp_sketch", "xdp_sketch"),
        ("run xdp_drop", "xdp_drop"),
    ];
    let figure = |(arguments, program): (&str, &str)| {
        let mut load = Job::workload(folder, &format!("{arguments} -d 10s --wait"))?;
        let errors = rounds(3, || {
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
