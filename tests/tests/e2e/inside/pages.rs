//! Programs that touch a known number of pages, and the same chase over packed and spread values.

use anyhow::Result;
use brr_tests::{Kernel, Row, Run, Scenario, skip};
use libtest_mimic::Trial;

use super::{of_job, section};

/// A job that ends in 1 looks up one key only.
const SCRIPT: &str = r#"
job() {
    _name=$1 _program=chase_$2 _runs=$3
    shift 3
    load "$_name" run inside/chase --only "$_program" -n "$_runs" "$@"
    jobs="${jobs:-} $_name"
}
job wide wide 300000
job narrow narrow 300000
job wide1 wide 400000 --set keys=1
job eighth wide 400000 --set keys=1024
job skewed wide 400000 --set hot=12
job per_cpu per_cpu 200000
job per_cpu1 per_cpu 400000 --set keys=1
for map in hash:hash lru:lru growing:growing_hash trie:trie; do
    job ${map%:*} ${map%:*} 40000 --fill ${map#*:}
    job ${map%:*}1 ${map%:*} 60000 --fill ${map#*:} --set keys=1
done
record a --tlb -F 4999 --stats always
for job in $jobs; do go "$job"; done
stop a
for job in $jobs; do stop "$job"; done
"#;

/// The job, its map, and the pages of 4 KiB that it touches, at least and at most. A hash has 32
/// pages of buckets and 256 of elements. The way to one key can pass other elements of its bucket,
/// and in the trie it passes 14 nodes, of which the oldest lie together.
const TRUTH: &[(&str, &str, i64, i64)] = &[
    ("wide", "wide_array", 8192, 8192),
    ("narrow", "narrow_array", 128, 129),
    ("wide1", "wide_array", 1, 1),
    ("eighth", "wide_array", 1024, 1024),
    ("skewed", "wide_array", 8192, 8192),
    ("per_cpu", "per_cpu_array", 160, 160),
    ("per_cpu1", "per_cpu_array", 2, 2),
    ("hash", "hash", 288, 288),
    ("hash1", "hash", 2, 6),
    ("lru", "lru", 288, 288),
    ("lru1", "lru", 2, 6),
    ("growing", "growing_hash", 288, 288),
    ("growing1", "growing_hash", 2, 6),
    ("trie", "trie", 192, 256),
    ("trie1", "trie", 8, 14),
];

pub fn trials() -> Vec<Trial> {
    Scenario::new("inside::pages", &[Kernel::Host], SCRIPT)
        .check("pages_in_use_are_within_a_factor_of_two", pages_in_use)
        .check("walk_time_is_the_difference_between_packed_and_spread", walk_time)
        .check("the_advised_change_saves_what_was_promised", advice)
        .check("the_page_shows_the_walks", |run| {
            let tlb = section(run, "tlb")?;
            assert!(tlb.contains("wide_array") && tlb.contains("basis"), "{tlb}");
            Ok(())
        })
        .trials()
}

fn pages_in_use(run: &Run) -> Result<()> {
    if run.sql("a.brr", "select page_bytes from recording")?.one().int("page_bytes") != 4096 {
        return skip("the known figures are for pages of 4 KiB");
    }
    let rows = run.report(&["maps", "a.brr", "--by", "map"])?;
    for &(job, map, least, most) in TRUTH {
        let row = rows.find("map_id", run.workload(job)?.map_id(map));
        let [low, pages, high] =
            ["pages_in_use_low", "pages_in_use", "pages_in_use_high"].map(|name| row.int(name));
        assert!(2 * pages >= least && pages <= 2 * most, "{job}: {row:?}");
        assert!(low <= pages && pages <= high, "{job}: {row:?}");
    }
    Ok(())
}

/// What spreading the values adds to a run, by the samples of both programs.
fn spreading_ns(run: &Run) -> Result<f64> {
    let top = run.report(&["top", "a.brr"])?;
    let run_ns = |job| {
        let row = top.find("prog_id", run.workload(job)?.programs()[0].1);
        anyhow::Ok(row.float("cpu_ns") / row.float("runs"))
    };
    Ok(run_ns("wide")? - run_ns("narrow")?)
}

fn is_estimated(run: &Run) -> Result<bool> {
    Ok(run.sql("a.brr", "select name from events where measures = 'tlb_misses'")?.is_empty())
}

fn walk_time(run: &Run) -> Result<()> {
    if !is_estimated(run)? {
        return skip("this machine counts TLB misses");
    }
    let rows = run.report(&["tlb", "a.brr"])?;
    assert!(rows.iter().all(|row| row.get("basis") == "estimated" && row.get("misses").is_null()));
    let walk_ns = |job, map| {
        let row = rows.find("map_id", run.workload(job)?.map_id(map));
        anyhow::Ok(row.float("walk_ns"))
    };
    let (estimate, truth) = (walk_ns("wide", "wide_array")?, spreading_ns(run)?);
    assert!((0.5..2.0).contains(&(estimate / truth)), "{estimate} ns against {truth}");
    for (job, map) in [("narrow", "narrow_array"), ("wide1", "wide_array")] {
        assert!(walk_ns(job, map)? < truth / 20.0, "{job}: {rows:?}");
    }
    Ok(())
}

fn advice(run: &Run) -> Result<()> {
    if !is_estimated(run)? {
        return skip("this machine counts TLB misses");
    }
    let found = |job| anyhow::Ok(of_job(run, job, &["findings", "a.brr"])?.with("rule", "tlb"));
    assert!(found("narrow")?.is_empty() && found("wide1")?.is_empty());
    let finding = found("wide")?.one();
    assert!(finding.text("map") == "wide_array" && finding.text("next_step").contains("packed"));
    let (promised, saved) = (promised_ns(&finding)?, spreading_ns(run)?);
    assert!((0.5..2.0).contains(&(promised / saved)), "{finding:?} against {saved} ns");
    Ok(())
}

fn promised_ns(finding: &Row) -> Result<f64> {
    let rest = finding.text("next_step").split("save about ").nth(1).unwrap_or_default();
    let (number, unit) = rest.split_once(' ').unwrap_or_default();
    Ok(number.parse::<f64>()? * if unit.starts_with("µs") { 1000.0 } else { 1.0 })
}
