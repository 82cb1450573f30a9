//! Maps that get one entry for each run of their program.

use anyhow::Result;
use brr_tests::{Kernel, Row, Run, Scenario};
use libtest_mimic::Trial;

/// A round of 1,000 runs comes before the recording, and two within it.
const SCRIPT: &str = r#"
load filling run inside/filling -n 1000 --batch 100
go filling
record a --flush 200ms
go filling
sleep 0.5
go filling
stop a
cat /proc/"$(pid filling)"/fdinfo/* | grep -E '^(memlock|map_id)' >fdinfo
record b
stop filling
sleep 1.5
stop b
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("inside::occupancy", Kernel::EVERY, SCRIPT)
        .check("entries_are_exact_or_null", entries)
        .check("bytes_are_the_kernel_s_own_figure", bytes)
        .check("a_ring_has_its_bytes_and_its_peak", |run| {
            let ring = reported(run, "unread")?;
            assert_eq!(ring.float("peak_full_pct"), 100.0 * 3000.0 * 16.0 / 65536.0);
            let query = format!(
                "select sum(written_bytes) as bytes, sum(elapsed_ns) as ns from map_occupancy
                where map_id = {}",
                ring.int("map_id")
            );
            let written = run.sql("a.brr", &query)?.one();
            assert_eq!(written.int("bytes"), 2000 * 16);
            assert!((ring.float("bytes_per_s") - 32e12 / written.float("ns")).abs() < 0.01);
            assert!(ring.get("entries").is_null());
            Ok(())
        })
        .check("arrays_and_older_recordings_have_no_counts", |run| {
            let old = brr_tests::repository().join("fixtures/format-1.brr");
            let rows = run.report(&["occupancy", &old.to_string_lossy()])?;
            assert!(!rows.is_empty() && rows.iter().all(|row| row.get("entries").is_null()));
            assert!(reported(run, "fixed")?.get("full_pct").is_null());
            Ok(())
        })
        .check("the_iterator_is_the_recorder_s_and_keeps_no_map_alive", |run| {
            let own = run.sql("a.brr", "select name from programs where recorder")?;
            assert_eq!(own.with("name", "brr_maps").len(), 1);
            let query = format!(
                "select count(*) as rows from map_occupancy where map_id = {}
                and interval_id = (select max(interval_id) from intervals)",
                run.workload("filling")?.map_id("roomy")
            );
            assert_eq!(run.sql("a.brr", &query)?.one().int("rows"), 1);
            assert_eq!(run.sql("b.brr", &query)?.one().int("rows"), 0);
            Ok(())
        })
        .trials()
}

/// Whether the kernel counts the entries of every hash, and the memory that maps really take.
fn counts_all(run: &Run) -> Result<bool> {
    let release = run.sql("a.brr", "select kernel from recording")?.one().text("kernel").to_owned();
    let version: Vec<u32> = release.split('.').map_while(|part| part.parse().ok()).collect();
    Ok(version[..] >= [6, 6][..])
}

fn reported(run: &Run, map: &str) -> Result<Row> {
    let rows = run.report(&["occupancy", "a.brr"])?;
    Ok(rows.find("map_id", run.workload("filling")?.map_id(map)))
}

fn entries(run: &Run) -> Result<()> {
    let all = counts_all(run)?;
    for (map, always, entries, change) in [
        ("roomy", false, 3000, 2000),
        ("cramped", false, 1000, 0),
        ("roomy_lru", false, 3000, 2000),
        ("per_cpu", false, 3000, 2000),
        ("growing", false, 3000, 2000),
        ("few", true, 50, 0),
        ("routes", true, 3000, 2000),
        ("waiting", true, 3000, 2000),
    ] {
        let row = reported(run, map)?;
        let found = row.get("entries").as_i64().zip(row.get("entries_change").as_i64());
        let expected = Some((entries, change));
        assert!(found == expected || found.is_none() && !all && !always, "{map}: {row:?}");
    }
    Ok(())
}

fn bytes(run: &Run) -> Result<()> {
    if !counts_all(run)? {
        return brr_tests::skip("this kernel's `memlock` is a formula, not the memory in use");
    }
    let fdinfo = run.text("fdinfo")?;
    let numbers: Vec<i64> =
        fdinfo.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    for map in ["roomy", "roomy_lru", "per_cpu", "growing", "routes", "waiting", "unread"] {
        let id = run.workload("filling")?.map_id(map);
        let lines = fdinfo.lines().collect::<Vec<_>>();
        let at = lines.iter().position(|line| *line == format!("map_id:\t{id}")).unwrap();
        let (kernel, ours) = (numbers[at - 1], reported(run, map)?.int("bytes"));
        assert!((ours - kernel).abs() < kernel / 50, "{map}: {ours} against {kernel}");
    }
    Ok(())
}
