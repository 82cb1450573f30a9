//! How quickly recordings are analyzed, beside `perf report` and DuckDB. Files are in the page
//! cache, and times are those of whole processes.

use anyhow::{Result, ensure};
use brr_tests::{Folder, binary};

use crate::figure::{Figure, rounds};
use crate::inputs;
use crate::job::{Job, Usage};

/// A query that needs the model of every recording.
const FLEET_QUERY: &str = "select program, sum(cpu_ns), sum(samples) from costs group by program";

fn analyze(folder: &Folder, arguments: &str) -> Result<Usage> {
    Job::run(folder, &format!("brr-analyze {arguments}"))
}

fn query(folder: &Folder, files: &str) -> Result<Usage> {
    Job::start_with(folder, &format!("brr-analyze sql {files} -q"), &[FLEET_QUERY])?.finish()
}

pub fn lines(folder: &Folder) -> Result<Vec<Figure>> {
    inputs::fast(folder)?;
    let info = folder.report(&["info", "fast.brr"])?;
    let rounds = rounds(15, || {
        // Each runs twice in a row. A virtual machine may have given its free memory back to its host,
        // and the first run waits for that.
        let twice = |line| rounds(2, || Ok(Job::run(folder, line)?.wall_s));
        let theirs = twice("perf report --stdio -i perf.data")?;
        let ours = twice("brr-analyze lines fast.brr")?;
        Ok([ours[1], theirs[1], analyze(folder, "--version")?.wall_s, ours[0]])
    })?;
    Ok(vec![
        Figure::new("samples", "", &info, |info| info.float("samples")),
        Figure::new("lines", "ms", &rounds, |r| r[0] * 1e3),
        Figure::new("its first run", "ms", &rounds, |r| r[3] * 1e3),
        Figure::new("only to start", "ms", &rounds, |r| r[2] * 1e3),
        Figure::new("perf report", "ms", &rounds, |r| r[1] * 1e3),
        Figure::new("faster by", "times", &rounds, |r| r[1] / r[0]).at_least(50.0),
    ])
}

pub fn summary(folder: &Folder) -> Result<Vec<Figure>> {
    inputs::minute(folder)?;
    let rounds = rounds(21, || analyze(folder, "minute.brr"))?;
    Ok(vec![Figure::new("summary of a minute", "ms", &rounds, |r| r.wall_s * 1e3).at_most(300.0)])
}

/// Each report's grouping, as DuckDB does it: the columns, and where they come from.
const GROUPINGS: [(&str, &str, &str); 3] = [
    ("top", "a.prog_id", ""),
    ("lines", "a.prog_id, a.function_id, a.file, a.line", ""),
    ("maps", "a.prog_id, m.map, m.operation", "join 'stack_maps.csv' m using (stack_id, event_id)"),
];

/// Prints the seconds that a query takes, without Python's start, and the sum of its last column.
const TIME_QUERY: &str = "\
import duckdb, sys, time
duckdb.sql('set enable_progress_bar = false')
start = time.perf_counter()
rows = duckdb.sql(sys.argv[1]).fetchall()
print(time.perf_counter() - start, sum(row[-1] for row in rows))";

/// DuckDB is given the unpacked members, and what brr concluded about each stack.
fn duckdb(folder: &Folder, columns: &str, join: &str) -> Result<(f64, i64)> {
    let query = format!(
        "with sums as (
             select stack_id, event_id, count(*) as samples,
                 sum(period * if(stats_on, on_weight, off_weight)) as weight
             from 'samples/*.parquet' join 'interval_weights.csv' using (interval_id)
             group by all)
         select {columns}, sum(weight) as weight, sum(samples)
         from sums join 'attribution.csv' a using (stack_id, event_id) {join}
         where a.category = 'program' group by all order by weight desc"
    );
    let printed = Job::start_with(folder, "python -c", &[TIME_QUERY, &query])?.finish()?.printed;
    let (seconds, samples) = printed.trim().split_once(' ').unwrap_or_default();
    Ok((seconds.parse()?, samples.parse()?))
}

pub fn large(folder: &Folder) -> Result<Vec<Figure>> {
    inputs::large(folder)?;
    const WEIGHTS: &str = "select interval_id, cast(stats_ns = 0 or stats_ns = length_ns as int) as on_weight, \
        coalesce(1.0 * length_ns / nullif(length_ns - stats_ns, 0), 1) as off_weight \
        from (select *, end_ns - start_ns as length_ns from intervals)";
    const OWNERS: &str =
        "select distinct stack_id, event_id, category, prog_id, function_id, file, line from costs";
    for (table, query) in [
        ("interval_weights", WEIGHTS),
        ("attribution", OWNERS),
        ("stack_maps", "select * from stack_maps"),
    ] {
        let csv = folder.analyze(&["sql", "large.brr", "-q", query, "--format", "csv"])?;
        std::fs::write(folder.path(&format!("{table}.csv")), csv.success()?)?;
    }
    let mut figures = Vec::new();
    for (report, columns, join) in GROUPINGS {
        let rows = folder.report(&[report, "large.brr"])?;
        let samples = rows.filter(|row| !row.get("prog_id").is_null()).sum("samples");
        let rounds = rounds(7, || {
            let (theirs_s, counted) = duckdb(folder, columns, join)?;
            ensure!(counted == samples, "{report} has {samples} samples, and DuckDB {counted}");
            let tenth_s = analyze(folder, &format!("{report} tenth.brr"))?.wall_s;
            Ok((analyze(folder, &format!("{report} large.brr"))?, theirs_s, tenth_s))
        })?;
        let figure = |name, unit, value: fn(&(Usage, f64, f64)) -> f64| {
            Figure::new(&format!("{report}, {name}"), unit, &rounds, value)
        };
        figures.extend([
            figure("brr", "s", |r| r.0.wall_s),
            figure("DuckDB", "s", |r| r.1),
            figure("brr's against DuckDB's", "times", |r| r.0.wall_s / r.1).at_most(1.0),
            figure("peak memory", "MB", |r| r.0.peak_mb).at_most(2000.0),
            figure("against a tenth of the samples", "times", |r| r.0.wall_s / r.2).at_most(11.0),
        ]);
    }
    Ok(figures)
}

/// The time of one command line against that of another, which has a tenth of the work.
fn growth(folder: &Folder, name: &str, tenth: &str, whole: &str) -> Result<[Figure; 2]> {
    let rounds =
        rounds(5, || Ok([analyze(folder, tenth)?.wall_s, analyze(folder, whole)?.wall_s]))?;
    Ok([
        Figure::new(name, "ms", &rounds, |r| r[1] * 1e3),
        Figure::new(&format!("{name}, against a tenth"), "times", &rounds, |r| r[1] / r[0])
            .at_most(11.0),
    ])
}

pub fn files(folder: &Folder) -> Result<Vec<Figure>> {
    inputs::hundred(folder)?;
    let [top, against_a_tenth] = growth(folder, "top of 100 files", "top 10", "top 100")?;
    let rounds = rounds(3, || query(folder, "100"))?;
    let sql = Figure::new("SQL on the costs of 100 files", "ms", &rounds, |r| r.wall_s * 1e3);
    Ok(vec![top.at_most(1500.0), against_a_tenth, sql.at_most(1500.0)])
}

/// The cap is on all memory that a process can write to, whether or not it does.
pub fn thousand(folder: &Folder) -> Result<Vec<Figure>> {
    inputs::thousand(folder)?;
    let analyzer = binary("brr-analyze")?.display().to_string();
    let mut figures = Vec::new();
    for arguments in [&["top", "1000"][..], &["sql", "1000", "-q", FLEET_QUERY]] {
        let line = [&[&*analyzer], arguments].concat();
        let used = [Job::start_with(folder, "prlimit --data=500000000", &line)?.finish()?];
        let name = |what| format!("{} of 1,000 files under a cap, {what}", arguments[0]);
        figures.extend([
            Figure::new(&name("peak memory"), "MB", &used, |it| it.peak_mb).at_most(500.0),
            Figure::new(&name("time"), "s", &used, |it| it.wall_s),
        ]);
    }
    Ok(figures)
}

pub fn programs(folder: &Folder) -> Result<Vec<Figure>> {
    inputs::programs(folder)?;
    Ok(growth(folder, "summary of 1,000 programs", "100.brr", "1000.brr")?.into())
}
