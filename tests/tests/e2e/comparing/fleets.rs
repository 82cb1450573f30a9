//! Many recordings: in our own reports and SQL, and as a dataset in DuckDB and Spark.

use anyhow::Result;
use brr_tests::{Folder, Row, Rows, skip, trial};
use libtest_mimic::Trial;

use crate::reports::scene::{Scene, busy_host};

/// Runs the dataset's own SQL on a master with two workers, each in a process of its own.
const SPARK: &str = "
import json, os, sys
os.environ['SPARK_LOCAL_IP'] = '127.0.0.1'
import pyspark
os.environ['SPARK_HOME'] = os.path.dirname(pyspark.__file__)
os.environ['SPARK_SCALA_VERSION'] = '2.13'
os.environ['SPARK_WORKER_DIR'] = os.path.abspath('workers')
spark = (pyspark.sql.SparkSession.builder.master('local-cluster[2,1,1024]')
    .config('spark.ui.enabled', 'false').config('spark.sql.shuffle.partitions', '2')
    .config('brr.dataset', os.path.abspath('data')).getOrCreate())
for statement in open('data/_queries/spark.sql').read().split(';')[:-1]:
    spark.sql(statement)
print(json.dumps([dict(row.asDict(), report=name) for name in sys.argv[1:]
    for row in spark.sql(open(f'data/_queries/{name}.sql').read()).collect()]))";

/// Each report, and the columns that the engines must agree on.
const REPORTS: [(&str, &str); 3] = [
    ("top", "host program prog_id type cpu_pct runs runs_basis avg_ns samples self_samples"),
    ("lines", "host program prog_id function file line cpu_pct samples self_samples source"),
    ("maps", "host program prog_id pid map map_id map_type operation file line cpu_pct samples"),
];

pub fn trials() -> Vec<Trial> {
    vec![
        trial("comparing::fleets::folders_and_globs_keep_recordings_apart", folders),
        trial("comparing::fleets::sql_sees_all_recordings_at_once", sql),
        trial("comparing::fleets::duckdb_agrees_on_a_dataset", duckdb),
        trial("comparing::fleets::a_dataset_counts_a_recording_and_its_copies_once", copies),
        trial("comparing::fleets::a_part_of_a_recording_does_not_replace_the_whole", parts),
        trial("comparing::fleets::spark_agrees_on_a_dataset", spark),
    ]
}

/// Two hosts on which the same ids mean different things.
fn fleet() -> Result<Folder> {
    let folder = Folder::new()?;
    std::fs::create_dir_all(folder.path("fleet/rack [2]"))?;
    std::fs::write(folder.path("fleet/notes.txt"), "not a recording")?;
    let mut first = busy_host();
    first.manifest.recording_id = "first".into();
    first.write(&folder, "fleet/a.brr")?;
    let mut second = Scene::new();
    (second.manifest.recording_id, second.manifest.host.name) = ("second".into(), "007/b=c".into());
    second.attached(1, "firewall", "xdp:eth0", 1000);
    second.samples(40, "firewall poll");
    second.write(&folder, "fleet/rack [2]/b.brr")?;
    Ok(folder)
}

fn folders() -> Result<()> {
    let folder = fleet()?;
    for inputs in [&["fleet"][..], &["fleet/**/*.brr"], &["fleet/a.brr", "fleet"]] {
        let top = folder.report(&[&["top"], inputs].concat())?.with("prog_id", 1);
        assert_eq!(
            cells(&top, "host program samples"),
            ["007/b=c firewall 40", "alpha count_calls 260"]
        );
    }
    assert_eq!(
        folder.report(&["top", "fleet/rack [2]"])?.one().text("recording"),
        "fleet/rack [2]/b.brr"
    );
    let nothing = folder.analyze(&["top", "fleet/*.old"])?;
    assert!(
        nothing.status == 2 && nothing.stderr.contains("none matches fleet/*.old"),
        "{}",
        nothing.stderr
    );
    Ok(())
}

fn sql() -> Result<()> {
    let folder = fleet()?;
    assert_eq!(folder.sql("fleet", "select count(*) as n from samples")?.one().int("n"), 700);
    let query =
        "select host, program, count(*) as n from sample_details where prog_id = 1 group by 1, 2";
    assert_eq!(
        cells(&folder.sql("fleet", query)?, "host program n"),
        ["007/b=c firewall 40", "alpha count_calls 260"]
    );
    for (keys, rows, warned) in [("recording, prog_id", "3", false), ("prog_id", "5", true)] {
        let query = format!("select count(*) from programs join program_stats using ({keys})");
        let output = folder.analyze(&["sql", "fleet", "--format", "csv", "-q", &query])?;
        assert_eq!(output.stdout.lines().last(), Some(rows), "{}", output.stderr);
        assert_eq!(output.stderr.contains("prog_id holds only within one recording"), warned);
    }
    Ok(())
}

/// The fleet and a real recording, added one at a time, and one of them twice.
fn dataset() -> Result<Folder> {
    let folder = fleet()?;
    std::fs::copy(super::fixture(), folder.path("fleet/real.brr"))?;
    for input in ["fleet/a.brr", "fleet/real.brr", "fleet/rack [2]", "fleet/a.brr"] {
        folder.analyze(&["export", "dataset", input, "-o", "data"])?.success()?;
    }
    Ok(folder)
}

fn duckdb() -> Result<()> {
    let folder = dataset()?;
    let sql = |name| folder.text(&format!("data/_queries/{name}.sql"));
    agree(&folder, |report| {
        folder.duckdb(&format!(
            "set file_search_path = 'data'; {} {}",
            sql("duckdb")?,
            sql(report)?
        ))
    })
}

fn copies() -> Result<()> {
    let folder = Folder::new()?;
    std::fs::copy(super::fixture(), folder.path("a.brr"))?;
    folder.analyze(&["share", "a.brr", "-o", "shared.zip"])?.success()?;
    folder.analyze(&["share", "a.brr", "--from", "1s", "-o", "trimmed.zip"])?.success()?;
    let columns = "host program cpu_pct samples";
    let expected = cells(&folder.report(&["top", "a.brr", "shared.zip"])?, columns);
    for (data, order) in [
        ("one", ["a.brr", "shared.zip", "trimmed.zip"]),
        ("two", ["trimmed.zip", "shared.zip", "a.brr"]),
    ] {
        for file in order {
            folder.analyze(&["export", "dataset", file, "-o", data])?.success()?;
        }
        let [tables, top] =
            ["duckdb", "top"].map(|name| folder.text(&format!("{data}/_queries/{name}.sql")));
        let rows =
            folder.duckdb(&format!("set file_search_path = '{data}'; {} {}", tables?, top?))?;
        assert_eq!(cells(&rows, columns), expected, "{order:?}");
    }
    Ok(())
}

fn spark() -> Result<()> {
    if std::env::var_os("BRR_SPARK").is_none() {
        return skip("Spark is large and slow; `make test-spark` runs it");
    }
    let folder = dataset()?;
    let rows = folder.python("pyspark", SPARK, &REPORTS.map(|report| report.0))?;
    agree(&folder, |report| Ok(rows.with("report", report)))
}

fn agree(folder: &Folder, engine: impl Fn(&'static str) -> Result<Rows>) -> Result<()> {
    for (report, columns) in REPORTS {
        let ours = cells(&folder.report(&[report, "fleet"])?, columns);
        assert!(ours.len() >= 3, "{report}: {ours:?}");
        assert_eq!(cells(&engine(report)?, columns), ours, "{report}");
    }
    Ok(())
}

/// Each row as text, in order of that text, with numbers to six places.
fn cells(rows: &Rows, columns: &str) -> Vec<String> {
    let cell = |row: &Row, column| match row.get(column) {
        serde_json::Value::String(text) => text.clone(),
        value => value
            .as_f64()
            .map_or(value.to_string(), |number| ((number * 1e6).round() / 1e6).to_string()),
    };
    let line =
        |row| columns.split(' ').map(|column| cell(row, column)).collect::<Vec<_>>().join(" ");
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    lines.sort();
    lines
}

fn parts() -> Result<()> {
    let folder = Folder::new()?;
    std::fs::copy(super::fixture(), folder.path("a.brr"))?;
    let is_written = |flags: &[&str]| -> Result<bool> {
        let command = [&["export", "dataset", "a.brr", "-o", "data"], flags].concat();
        Ok(folder.analyze(&command)?.success()?.starts_with("Wrote 1 "))
    };
    let (narrow, short) = (["--prog", "xdp_nat"], ["--to", "1s"]);
    assert!(is_written(&narrow)? && is_written(&[])? && is_written(&[])?);
    assert!(!is_written(&narrow)? && !is_written(&short)?);
    Ok(())
}
