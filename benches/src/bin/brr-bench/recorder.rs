//! What recording costs, beside `perf record`.

use std::time::Duration;

use anyhow::Result;
use brr_tests::Folder;

use crate::figure::{Figure, rounds};
use crate::job::{Job, Usage, busy_host, bytes};
use crate::switching;

pub const PERF: &str = "perf record -a -g -z -o perf.data";
pub const FAST: &str = "--keep-all -F 9973";

/// How many of a kind, such as `SAMPLE`, the one event in perf's file has.
fn perf_count(folder: &Folder, kind: &str) -> Result<f64> {
    let statistics = Job::run(folder, "perf report --stats -i perf.data")?.printed;
    let label = format!("{kind} events:");
    let of_event = statistics.rsplit("stats:").next().unwrap_or_default();
    let line = of_event.lines().find_map(|line| line.trim().strip_prefix(&label));
    Ok(line.and_then(|line| line.split_whitespace().next()).unwrap_or("0").parse()?)
}

struct Fast {
    ours: Usage,
    theirs: Usage,
    sizes: [f64; 2],
    rings_mb: [f64; 2],
    /// The recorder that `cargo install` builds, and what its shared libraries take of its memory.
    installed: Usage,
    libraries_mb: f64,
    installed_bare: Usage,
    /// With `--stats off`, since perf counts no runs either.
    uncounted: Usage,
    /// A recording that ends at once, which is the floor of both CPU time and memory.
    bare: Usage,
    /// The same for perf, whose other time is that of copying and compressing the samples.
    their_bare: Usage,
    /// The kernel's time for switching statistics as often as the recorder does.
    switching_s: f64,
}

/// Runs a recording of some seconds, and also gives what a look at it under way showed.
fn watched(folder: &Folder, line: &str, look: fn(&Job) -> Result<f64>) -> Result<(Usage, f64)> {
    let job = Job::start(folder, line)?;
    std::thread::sleep(Duration::from_secs(2));
    let seen = look(&job)?;
    Ok((job.finish()?, seen))
}

pub fn fast(folder: &Folder) -> Result<Vec<Figure>> {
    let _load = busy_host(folder)?;
    // perf copies the binaries that it saw into a cache, once.
    Job::run(folder, &format!("{PERF} -- sleep 1"))?;
    let rounds = rounds(5, || {
        let line = |recorder, flags| format!("{recorder} --force -o a.brr {FAST} {flags}");
        let (installed, libraries_mb) =
            watched(folder, &line("installed-recorder", "-d 10s"), Job::libraries_mb)?;
        let with_rings = |line: String| watched(folder, &line, Job::uncounted_rings_mb);
        let (ours, our_rings_mb) = with_rings(line("brr-record", "-d 10s"))?;
        let (theirs, their_rings_mb) = with_rings(format!("{PERF} -F 9973 -- sleep 10"))?;
        let rings_mb = [our_rings_mb, their_rings_mb];
        let samples = folder.report(&["info", "a.brr"])?.one().float("samples");
        let sizes = [
            bytes(folder, "a.brr")? / samples,
            bytes(folder, "perf.data")? / perf_count(folder, "SAMPLE")?,
        ];
        let again = |flags| Job::run(folder, &line("brr-record", flags));
        let installed_bare = Job::run(folder, &line("installed-recorder", "-d 10ms"))?;
        let (uncounted, bare) = (again("-d 10s --stats off")?, again("-d 10ms")?);
        let their_bare = Job::run(folder, &format!("{PERF} -F 9973 -- sleep 0.01"))?;
        let switching_s = switching::cpu_s()?;
        Ok(Fast {
            ours,
            theirs,
            sizes,
            rings_mb,
            installed,
            libraries_mb,
            installed_bare,
            uncounted,
            bare,
            their_bare,
            switching_s,
        })
    })?;
    let figure = |name, unit, value: fn(&Fast) -> f64| Figure::new(name, unit, &rounds, value);
    Ok(vec![
        figure("CPU time, brr", "ms", |r| r.ours.cpu_s * 1e3),
        figure("CPU time, perf", "ms", |r| r.theirs.cpu_s * 1e3),
        figure("brr's share", "%", |r| 100.0 * r.ours.cpu_s / r.theirs.cpu_s).at_most(50.0),
        figure("without run counts", "%", |r| 100.0 * r.uncounted.cpu_s / r.theirs.cpu_s),
        figure("only to start and stop", "%", |r| 100.0 * r.bare.cpu_s / r.theirs.cpu_s),
        figure("only to switch statistics", "%", |r| 100.0 * r.switching_s / r.theirs.cpu_s),
        figure("perf's own time for the samples", "%", |r| {
            100.0 * (1.0 - r.their_bare.cpu_s / r.theirs.cpu_s)
        }),
        figure("peak memory, brr", "MB", |r| r.ours.peak_mb),
        figure("peak memory, perf", "MB", |r| r.theirs.peak_mb),
        figure("brr's share", "%", |r| 100.0 * r.ours.peak_mb / r.theirs.peak_mb).at_most(60.0),
        figure("only to start and stop", "%", |r| 100.0 * r.bare.peak_mb / r.theirs.peak_mb),
        figure("perf's own memory for the samples", "%", |r| {
            100.0 * (1.0 - r.their_bare.peak_mb / r.theirs.peak_mb)
        }),
        figure("rings beyond that, brr", "MB", |r| r.rings_mb[0]),
        figure("rings beyond that, perf", "MB", |r| r.rings_mb[1]),
        figure("brr's share with the rings", "%", |r| {
            100.0 * (r.ours.peak_mb + r.rings_mb[0]) / (r.theirs.peak_mb + r.rings_mb[1])
        }),
        figure("as `cargo install` builds it, CPU time", "%", |r| {
            100.0 * r.installed.cpu_s / r.theirs.cpu_s
        }),
        figure("its peak memory", "MB", |r| r.installed.peak_mb),
        figure("its share", "%", |r| 100.0 * r.installed.peak_mb / r.theirs.peak_mb).at_most(60.0),
        figure("only to start and stop", "%", |r| {
            100.0 * r.installed_bare.peak_mb / r.theirs.peak_mb
        }),
        figure("only its shared libraries", "%", |r| 100.0 * r.libraries_mb / r.theirs.peak_mb),
        figure("size of a sample, brr", "bytes", |r| r.sizes[0]),
        figure("size of a sample, perf", "bytes", |r| r.sizes[1]),
        figure("brr's share", "%", |r| 100.0 * r.sizes[0] / r.sizes[1]).at_most(50.0),
    ])
}

/// A minute. Starting is in the first interval's cost, and ending in none.
pub fn defaults(folder: &Folder) -> Result<Vec<Figure>> {
    let _load = busy_host(folder)?;
    let rounds = rounds(3, || {
        let usage = Job::run(folder, "brr-record --force -o minute.brr -d 60s")?;
        let first = folder.sql("minute.brr", "select cpu_ns from health where interval_id = 0")?;
        Ok((usage, bytes(folder, "minute.brr")?, first.one().float("cpu_ns") / 1e9))
    })?;
    let figure =
        |name, unit, value: fn(&(Usage, f64, f64)) -> f64| Figure::new(name, unit, &rounds, value);
    Ok(vec![
        figure("CPU time to start, with the first second", "ms", |r| r.2 * 1e3),
        figure("CPU after that, of one", "%", |r| 100.0 * (r.0.cpu_s - r.2) / 59.0).at_most(0.3),
        figure("CPU over the whole minute", "%", |r| 100.0 * r.0.cpu_s / r.0.wall_s),
        figure("peak memory", "MB", |r| r.0.peak_mb).at_most(25.0),
        figure("file", "MB", |r| r.1 / 1e6).at_most(1.0),
    ])
}

/// Starts a tool with a command, and returns when the tool has let that begin.
pub fn armed(folder: &Folder, tool: &str, then: &str) -> Result<Job> {
    let command = format!("echo is-armed; exec {then}");
    let mut job = Job::start_with(folder, &format!("{tool} -- sh -c"), &[&command])?;
    job.until("is-armed")?;
    Ok(job)
}

pub fn start(folder: &Folder) -> Result<Vec<Figure>> {
    let start_ms = |tool| {
        let job = armed(folder, tool, "true")?;
        let elapsed_s = job.elapsed_s();
        job.finish().map(|_| elapsed_s * 1e3)
    };
    let ours = || start_ms("brr-record --force -o a.brr");
    let hold = |copies| Job::workload(folder, &format!("hold xdp_drop --copies {copies}"));
    let _ten = hold(10)?;
    let of_ten = rounds(11, ours)?;
    let _ninety = hold(90)?;
    let rounds = rounds(11, || Ok([ours()?, start_ms(PERF)?]))?;
    let growth: Vec<_> = rounds.iter().zip(of_ten).map(|(r, of_ten)| r[0] / of_ten).collect();
    Ok(vec![
        Figure::new("brr", "ms", &rounds, |r| r[0]).at_most(300.0),
        Figure::new("perf", "ms", &rounds, |r| r[1]),
        Figure::new("brr's share", "%", &rounds, |r| 100.0 * r[0] / r[1]).at_most(100.0),
        Figure::new("100 programs against 10", "times", &growth, |&r| r).at_most(11.0),
    ])
}

/// The highest of some frequencies, up to the kernel's limit, at which a second loses nothing. For
/// both tools, a loss is what the kernel counts as one.
pub fn highest_rate(folder: &Folder) -> Result<Vec<Figure>> {
    let limit = std::fs::read_to_string("/proc/sys/kernel/perf_event_max_sample_rate")?;
    let limit: u32 = limit.trim().parse()?;
    let _load = busy_host(folder)?;
    let sweep = |lost_pct: &dyn Fn(u32) -> Result<f64>| {
        let at_limit = lost_pct(limit)?;
        for hz in [100, 50, 25, 10, 5, 1].map(|percent| limit / 100 * percent) {
            if (if hz == limit { at_limit } else { lost_pct(hz)? }) == 0.0 {
                return Ok((f64::from(hz) / 1e3, at_limit));
            }
        }
        anyhow::Ok((0.0, at_limit))
    };
    let share = |lost: f64, kept: f64| 100.0 * lost / (lost + kept);
    let ours = |hz| {
        Job::run(folder, &format!("brr-record --force -o a.brr --keep-all -F {hz} -d 1s"))?;
        let info = folder.report(&["info", "a.brr"])?;
        Ok(share(info.one().float("lost_samples"), info.one().float("samples")))
    };
    let theirs = |hz| {
        Job::run(folder, &format!("{PERF} -F {hz} -- sleep 1"))?;
        Ok(share(perf_count(folder, "LOST_SAMPLES")?, perf_count(folder, "SAMPLE")?))
    };
    let rounds = rounds(7, || Ok([sweep(&ours)?, sweep(&theirs)?]))?;
    Ok(vec![
        Figure::new("without loss, brr", "kHz", &rounds, |r| r[0].0),
        Figure::new("without loss, perf", "kHz", &rounds, |r| r[1].0),
        Figure::new("brr's lead", "kHz", &rounds, |r| r[0].0 - r[1].0).at_least(0.0),
        Figure::new("lost at the kernel's limit, brr", "%", &rounds, |r| r[0].1),
        Figure::new("lost at the kernel's limit, perf", "%", &rounds, |r| r[1].1),
    ])
}

pub fn memory(folder: &Folder) -> Result<Vec<Figure>> {
    let _load = busy_host(folder)?;
    let peak_mb = |seconds| {
        let line = format!("brr-record --force -o a.brr --keep-all -F 25000 -d {seconds}s");
        Job::run(folder, &line).map(|usage| usage.peak_mb)
    };
    let rounds = rounds(3, || Ok([peak_mb(3)?, peak_mb(30)?]))?;
    Ok(vec![
        Figure::new("peak, 3 s at 25 kHz", "MB", &rounds, |r| r[0]),
        Figure::new("peak, 30 s", "MB", &rounds, |r| r[1]),
        Figure::new("growth", "times", &rounds, |r| r[1] / r[0]).at_most(1.2),
    ])
}
