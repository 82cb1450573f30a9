//! A real recording of `scattered` to which made-up TLB events are added, by rules simple enough
//! to give the right answers. `fixtures/synthetic-tlb.brr` is one.

use std::fs::{self, File};

use anyhow::Result;
use brr_format::manifest::Event;
use brr_format::tables::{self, Sample, SampleCount};
use brr_format::{Recording, Row, Rows, Writer};
use brr_tests::{Folder, repository, trial};
use libtest_mimic::Trial;

use super::assert_near;

const NAME: &str = "synthetic-tlb.brr";
const MEASURES: [&str; 4] = ["cycles", "tlb_misses", "tlb_walk_cycles", "instructions"];

pub fn trials() -> Vec<Trial> {
    vec![trial("counters::synthetic::the_fixture_has_its_answers_and_its_label", || {
        let folder = Folder::new()?;
        fs::copy(repository().join("fixtures").join(NAME), folder.path(NAME))?;
        check(&folder)
    })]
}

/// Makes the file from a recording of cpu-clock in the same folder, and checks it.
pub fn make_and_check(folder: &Folder, real: &str) -> Result<()> {
    let real = Recording::open(&folder.path(real))?;
    let mut manifest = real.manifest().clone();
    let clock = manifest.events[0].clone();
    let event = |(event_id, measures): (i64, &str)| {
        let (name, measures) = (format!("made-up {measures}"), measures.into());
        Event { event_id, name, measures, encoding: "none".into(), ..clock.clone() }
    };
    manifest.events = (0..).zip(MEASURES).map(event).collect();
    manifest.synthetic = Some("its cycles, instructions and TLB events are made up".into());
    manifest.unavailable.clear();

    // Each event's id, and its period for a sample of the clock.
    let made_up = |period: i64| [(0, period), (1, 100), (1, 900), (2, period / 4), (3, 2_000_000)];
    let mut rows = Rows::default();
    for sample in real.rows::<Sample>()? {
        for &(event_id, period) in &made_up(sample.period)[..4] {
            rows.push(Sample { event_id, period, ..sample.clone() });
        }
    }
    for count in real.rows::<SampleCount>()? {
        let events = if count.user_mode { 5 } else { 4 };
        for &(event_id, period) in &made_up(count.period / count.samples)[..events] {
            rows.push(SampleCount { event_id, period: period * count.samples, ..count.clone() });
        }
    }

    let mut writer = Writer::new(File::create(folder.path(NAME))?, &manifest)?;
    let replaced = [Sample::TABLE.name, SampleCount::TABLE.name];
    for table in tables::all().filter(|table| !replaced.contains(&table.name)) {
        if !real.members(table).is_empty() {
            writer.write_batches(table, real.batches(table).collect::<Result<Vec<_>, _>>()?)?;
        }
    }
    writer.write(rows)?;
    writer.finish(real.end_ns(), real.stop_reason())?;
    check(folder)
}

fn check(folder: &Folder) -> Result<()> {
    let tlb = folder.report(&["tlb", NAME])?;
    let maps = folder.report(&["maps", NAME])?;
    let runs = folder.report(&["top", NAME])?.find("program", "scattered").float("runs");
    for map in ["huge_table", "tiny_table"] {
        let (row, timed) = (tlb.find("map", map), maps.with("map", map));
        assert_eq!(row.int("misses"), 1000 * timed.sum("samples"));
        assert_eq!(row.int("samples"), 2 * timed.sum("samples"));
        assert_near(row.float("misses_per_run"), row.float("misses") / runs, 1e-9);
        match timed.sum("samples") {
            20.. => assert_near(row.float("walk_pct"), 25.0, 0.01),
            _ => assert!(row.get("walk_pct").is_null()),
        }
        for column in ["program", "map_id", "operation", "file", "line", "offset"] {
            assert_eq!(row.get(column), timed[0].get(column), "{column}");
        }
    }
    let all = folder.sql(NAME, "select samples from event_totals where times")?.one();
    assert_eq!(tlb.sum("misses"), 1000 * all.int("samples"));
    assert_near(tlb.iter().map(|row| row.float("misses_pct")).sum(), 100.0, 1e-6);
    let impact = folder.report(&["impact", NAME])?;
    let spinner = impact.find("cgroup", "/system.slice/cron.service");
    assert_near(spinner.float("user_mpki"), 0.5, 1e-9);

    for report in ["", "info", "top", "lines", "maps", "tlb", "impact", "counters", "timeline"] {
        let words: Vec<_> = [report, NAME].into_iter().filter(|word| !word.is_empty()).collect();
        let output = folder.analyze(&words)?;
        let said =
            [&output.stdout, &output.stderr].iter().any(|text| text.contains("is synthetic"));
        assert!(output.status == 0 && said, "{report}: {output:?}");
    }
    Ok(())
}
