//! The arithmetic of `latency`, on a synthetic recording whose every span is known.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Result, ensure};
use brr_format::manifest::Event;
use brr_format::tables::{
    Frame, Function, Interval, Program, Sample, Span, SpanBucket, SpanProbe, SpanStats,
};
use brr_format::{FORMAT_VERSION, Manifest, StopReason, Writer};
use brr_tests::{Folder, Rows, trial};
use libtest_mimic::Trial;

const SECOND: i64 = 1_000_000_000;
const PID: i64 = 100;

/// An interval, a process and a duration.
type Known = (i64, Option<i64>, i64);

pub fn trials() -> Vec<Trial> {
    type Check = fn(&Folder) -> Result<()>;
    let checks: [(&str, Check); 7] = [
        ("totals_and_quantiles", totals_and_quantiles),
        ("doubling_buckets_are_exact", doubling_buckets),
        ("linear_buckets_hold_every_span", linear_buckets),
        ("programs_join_by_thread_and_time", programs),
        ("warnings_and_notes", sentences),
        ("tables", tables),
        ("bad_flags", bad_flags),
    ];
    let run = |(name, check): (&str, Check)| {
        trial(format!("functions::report::{name}"), move || check(&recording()?))
    };
    checks.map(run).into()
}

/// Durations from 1 µs to 1 ms, longer in the second interval, in two processes and the overflow.
fn known() -> Vec<Known> {
    let mut random = fastrand::Rng::with_seed(4);
    let span = |n: i64| {
        let duration = 1000.0 * 500f64.powf(random.f64()) * (1 + n % 2) as f64;
        (n % 2, [Some(PID), Some(200), None][n as usize % 3], duration as i64)
    };
    (0..6000).map(span).collect()
}

fn recording() -> Result<Folder> {
    let mut rows = brr_format::Rows::default();
    for interval_id in 0..2 {
        let start_ns = interval_id * SECOND;
        rows.push(Interval { interval_id, start_ns, end_ns: start_ns + SECOND, stats_ns: 0 });
    }
    let probe = |probe_id, name: &str, floor_ns, cost_ns| SpanProbe {
        probe_id,
        kind: "pair".into(),
        name: Some(name.into()),
        every: 1,
        floor_ns: Some(floor_ns),
        cost_ns: Some(cost_ns),
        ..SpanProbe::default()
    };
    rows.push(probe(0, "wide", 100, 200));
    rows.push(probe(1, "tiny\x1b[2J", 900, 200_000));
    rows.push(probe(2, "silent", 100, 200));
    rows.push(probe(3, "slow", 100, 200));
    add_spans(&mut rows, 0, &known());
    add_spans(&mut rows, 1, &[(0, Some(PID), 1000); 1000]);
    add_spans(&mut rows, 3, &[(1, Some(PID), 10_000_000)]);
    // The one single span of `wide` is unlike the rest, and that of `slow` is in two intervals.
    let single = Span { interval_id: 1, pid: PID, tid: PID, ..Span::default() };
    rows.push(Span { probe_id: 0, start_ns: 3 * SECOND / 2, duration_ns: 1500, ..single });
    rows.push(Span {
        probe_id: 3,
        start_ns: SECOND - 5_000_000,
        duration_ns: 10_000_000,
        ..single
    });
    add_samples(&mut rows);

    let clock = Event { name: "cpu-clock".into(), measures: "time".into(), ..Event::default() };
    let manifest = Manifest {
        format_version: FORMAT_VERSION,
        events: vec![clock],
        synthetic: Some("all of it".into()),
        ..Manifest::default()
    };
    let folder = Folder::new()?;
    let mut writer = Writer::new(File::create(folder.path("a.brr"))?, &manifest)?;
    writer.write(rows)?;
    writer.finish(2 * SECOND, Some(StopReason::Duration))?;
    Ok(folder)
}

fn add_spans(rows: &mut brr_format::Rows, probe_id: i64, spans: &[Known]) {
    let mut groups: BTreeMap<_, Vec<i64>> = BTreeMap::new();
    spans
        .iter()
        .for_each(|&(interval, pid, ns)| groups.entry((interval, pid)).or_default().push(ns));
    for ((interval_id, pid), durations) in groups {
        let measured = durations.len() as i64;
        rows.push(SpanStats {
            interval_id,
            probe_id,
            pid,
            runs: measured + 2,
            measured,
            unmatched_begins: 2,
            unmatched_ends: 1,
            total_ns: durations.iter().sum(),
            min_ns: durations.iter().copied().min(),
            max_ns: durations.iter().copied().max(),
            ..SpanStats::default()
        });
        let mut buckets = BTreeMap::new();
        for ns in durations {
            let width = 1 << (ns.ilog2() - 4);
            *buckets.entry((ns / width * width, width)).or_default() += 1;
        }
        for ((low_ns, width), spans) in buckets {
            rows.push(SpanBucket {
                interval_id,
                probe_id,
                pid,
                low_ns,
                high_ns: low_ns + width,
                spans,
            });
        }
    }
}

/// `inside` is sampled three times within the slow span. `outside` only just misses it.
fn add_samples(rows: &mut brr_format::Rows) {
    let (start, end) = (SECOND - 5_000_000, SECOND + 5_000_000);
    let inside = [(start, PID), (SECOND, PID), (end - 1, PID)];
    let outside = [(start - 1, PID), (SECOND, PID + 1), (end, PID)];
    for (id, name, samples) in [(1, "inside", inside), (2, "outside", outside)] {
        rows.push(Program { prog_id: id, name: name.into(), selected: true, ..Program::default() });
        let (kind, name) = ("bpf".into(), name.into());
        let (prog_id, subprogram) = (Some(id), Some(0));
        rows.push(Function { function_id: id, kind, name, module: None, prog_id, subprogram });
        rows.push(Frame { stack_id: id, depth: 0, function_id: id, byte_offset: 8 });
        for (time_ns, tid) in samples {
            let sample = Sample { time_ns, tid, pid: PID, period: 1_000_000, ..Sample::default() };
            rows.push(Sample { interval_id: time_ns / SECOND, stack_id: id, ..sample });
        }
    }
}

fn wide(folder: &Folder, flags: &str) -> Result<Rows> {
    let command = format!("latency a.brr --pair wide {flags}");
    folder.report(&command.split_whitespace().collect::<Vec<_>>())
}

fn totals_and_quantiles(folder: &Folder) -> Result<()> {
    let check = |flags: &str, rows: usize, is_of: &dyn Fn(&brr_tests::Row, &Known) -> bool| {
        let report = wide(folder, flags)?;
        assert_eq!(
            (report.len(), report.sum("count")),
            (rows, 6000 / if flags.contains("from") { 2 } else { 1 })
        );
        for row in report.iter() {
            let mut own: Vec<_> = known().iter().filter(|k| is_of(row, k)).map(|k| k.2).collect();
            own.sort_unstable();
            let exact = [own.len() as i64, own.iter().sum(), own[0], own[own.len() - 1]];
            assert_eq!(["count", "total_ns", "min_ns", "max_ns"].map(|c| row.int(c)), exact);
            assert_eq!(row.float("avg_ns").round(), (exact[1] as f64 / exact[0] as f64).round());
            assert_eq!(row.int("unmatched"), 3 * exact[0] / 1000);
            for (column, percent) in [("p50_ns", 50), ("p90_ns", 90), ("p99_ns", 99)] {
                let truth = own[(own.len() * percent).div_ceil(100) - 1] as f64;
                ensure!(
                    (row.float(column) / truth - 1.0).abs() <= 0.032,
                    "{column} is {truth}: {row:?}"
                );
            }
        }
        Ok(())
    };
    check("", 1, &|_, _| true)?;
    check("--from 1s", 1, &|_, known| known.0 == 1)?;
    check("--by interval", 2, &|row, known| row.int("interval_id") == known.0)?;
    check("--by process", 3, &|row, known| row.get("pid").as_i64() == known.1)?;

    let all = folder.report(&["latency", "a.brr"])?;
    let silent = all.find("pair", "silent");
    ensure!(
        silent.int("count") == 0
            && silent.get("p50_ns").is_null()
            && silent.get("avg_ns").is_null()
    );
    // With equal spans the extremes leave the histogram no room for error.
    assert_eq!(all.find("probe_id", 1).int("p99_ns"), 1000);
    assert_eq!(all.find("pair", "slow").int("p50_ns"), 10_000_000);
    Ok(())
}

/// The buckets, each with its true count.
fn buckets(folder: &Folder, flags: &str) -> Result<Vec<(brr_tests::Row, i64)>> {
    let rows = wide(folder, &format!("--histogram {flags}"))?;
    assert_eq!(rows.sum("count"), 6000, "{rows:?}");
    let with_truth = |row: &brr_tests::Row| {
        let range = row.int("low_ns")..row.get("high_ns").as_i64().unwrap_or(i64::MAX);
        (row.clone(), known().iter().filter(|known| range.contains(&known.2)).count() as i64)
    };
    Ok(rows.iter().map(with_truth).collect())
}

fn doubling_buckets(folder: &Folder) -> Result<()> {
    let buckets = buckets(folder, "")?;
    let lows: Vec<_> = buckets.iter().map(|(row, _)| row.int("low_ns")).collect();
    assert_eq!(lows, (9..20).map(|power| 1 << power).collect::<Vec<_>>());
    for (row, truth) in buckets {
        ensure!(row.int("count") == truth && row.get("exact") == true, "{truth}: {row:?}");
    }
    Ok(())
}

fn linear_buckets(folder: &Folder) -> Result<()> {
    let ranged = buckets(folder, "--bucket-range 100us --min-latency 50us --max-latency 400us")?;
    let lows: Vec<_> = ranged.iter().map(|(row, _)| row.int("low_ns") / 1000).collect();
    assert_eq!(lows, [0, 50, 150, 250, 350, 400]);
    for (row, truth) in ranged {
        ensure!(
            (row.int("count") - truth).abs() <= 15 && row.get("exact") == false,
            "{truth}: {row:?}"
        );
    }
    let far = "--bucket-range 1ms --max-latency 5ms";
    assert_eq!(buckets(folder, far)?.len(), 5);
    assert_eq!(buckets(folder, &format!("{far} --hide-empty"))?.len(), 1);
    assert_eq!(buckets(folder, "--min-latency 1s")?.len(), 1);
    assert_eq!(buckets(folder, "--max-latency 1ns --hide-empty")?.len(), 1);
    assert_eq!(buckets(folder, "--bucket-range 1ns")?.len(), 61);
    Ok(())
}

fn programs(folder: &Folder) -> Result<()> {
    let row = folder.report(&["latency", "a.brr", "--inside"])?.one();
    assert_eq!((row.text("pair"), row.text("program"), row.int("samples")), ("slow", "inside", 3));
    assert_eq!(row.float("time_pct").round(), 30.0);
    let slowest = folder.report(&["latency", "a.brr", "--slowest"])?;
    assert_eq!(slowest.find("pair", "slow").text("programs"), "inside (3)");
    ensure!(slowest.find("pair", "wide").get("programs").is_null());
    Ok(())
}

fn sentences(folder: &Folder) -> Result<()> {
    let said = folder.analyze(&["latency", "a.brr"])?.stderr;
    let about =
        |pair: &str, phrase: &str| said.lines().any(|l| l.contains(pair) && l.contains(phrase));
    ensure!(
        about("tiny", "floor of 900 ns dominates") && about("tiny", "10% of one CPU"),
        "{said}"
    );
    ensure!(!about("wide", "floor") && !about("wide", "slowed"), "{said}");
    ensure!(about("wide", "begins without an end: 12") && about("wide", "not among"), "{said}");
    Ok(())
}

fn tables(folder: &Folder) -> Result<()> {
    let screen = folder.analyze(&["latency", "a.brr"])?;
    ensure!(!screen.stdout.contains('\x1b') && !screen.stderr.contains('\x1b'));
    let screen = screen.success()?;
    for phrase in ["p99", "floor", &"█".repeat(40), "Slowest spans", "inside (3)", "BPF inside"] {
        ensure!(screen.contains(phrase), "expected {phrase} in\n{screen}");
    }
    let in_unit =
        folder.analyze(&["latency", "a.brr", "--pair", "slow", "--unit", "us"])?.success()?;
    // When the span began is no duration, and keeps its own unit.
    let in_unit = in_unit.replace("995 ms", "");
    ensure!(
        in_unit.contains("p50 µs") && in_unit.contains("10,000") && !in_unit.contains(" ms"),
        "{in_unit}"
    );
    Ok(())
}

fn bad_flags(folder: &Folder) -> Result<()> {
    for (flags, phrase) in [
        ("--bucket-range 0s", "above 0"),
        ("--min-latency 2ms --max-latency 1ms", "above --min-latency"),
        ("--bucket-range 1ns --max-latency 1s", "1000 buckets"),
        ("--pair wdie", "did you mean wide"),
        ("--histogram --slowest", "cannot be used with"),
    ] {
        let command = format!("latency a.brr {flags}");
        let output = folder.analyze(&command.split(' ').collect::<Vec<_>>())?;
        ensure!(output.status == 2 && output.stderr.contains(phrase), "{flags}: {output:?}");
    }
    Ok(())
}
