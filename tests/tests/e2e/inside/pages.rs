//! Programs that touch a known number of pages.

use anyhow::Result;
use brr_tests::{Kernel, Run, Scenario, skip};
use libtest_mimic::Trial;

use super::{is_estimated, of_job, section};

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
        .check("few_pages_cost_no_walks", few_pages)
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

fn few_pages(run: &Run) -> Result<()> {
    if !is_estimated(run, "a.brr")? {
        return skip("this machine counts TLB misses");
    }
    let rows = run.report(&["tlb", "a.brr"])?;
    assert!(rows.iter().all(|row| row.get("basis") == "estimated" && row.get("misses").is_null()));
    for (job, map) in [("narrow", "narrow_array"), ("wide1", "wide_array")] {
        let row = rows.find("map_id", run.workload(job)?.map_id(map));
        assert_eq!(row.float("walk_ns"), 0.0, "{job}: {row:?}");
        assert!(of_job(run, job, &["findings", "a.brr"])?.with("rule", "tlb").is_empty());
    }
    Ok(())
}
