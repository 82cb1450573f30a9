//! Programs and `bpf()` calls whose map only the registers show.

use anyhow::Result;
use brr_tests::{Kernel, Rows, Run, Scenario};
use libtest_mimic::Trial;

use super::of_job;

const SCRIPT: &str = r#"
case $KERNEL in
    host) runs=3000000 keys=200000 rate=4999 ;;
    arm64) runs=200000 keys=60000 rate=4999 ;;
    *) runs=300000 keys=100000 rate=499 ;;
esac
load by_slot run inside/choosing --only by_slot -n $runs
load by_branch run inside/choosing --only by_branch -n $runs
load walking walk inside/choosing --only by_slot --fill second --map second -n $keys
record a -F $rate --stats off
for job in by_slot by_branch walking; do go $job; done
stop a
for job in by_slot by_branch walking; do stop $job; done
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("inside::exact", Kernel::ALL, SCRIPT)
        .check("inner_maps_get_their_own_shares", |run| {
            let rows = lookups(run, "by_slot")?;
            let [first, second, third] =
                ["first", "second", "third"].map(|map| rows.with("map", map).sum("samples"));
            assert!(first == 0 && second > 3 * third / 2 && second < 6 * third, "{rows:?}");
            assert!(second + third > rows.sum("samples") / 4, "{rows:?}");
            let named = rows.find("map", "second");
            assert_eq!(named.int("map_id"), run.workload("by_slot")?.map_id("second"));
            assert_eq!([named.text("resolution"), named.text("map_type")], ["registers", "hash"]);
            Ok(())
        })
        .check("a_map_chosen_at_run_time_is_named", |run| {
            let rows = lookups(run, "by_branch")?;
            assert!(rows.with("map", "first").sum("samples") > rows.sum("samples") * 9 / 10);
            assert!(rows.with("map", "third").is_empty(), "{rows:?}");
            Ok(())
        })
        .check("the_map_behind_a_system_call_is_named", |run| {
            let walker = run.workload("walking")?;
            let rows = run.report(&["maps", "a.brr"])?.with("pid", walker.pid());
            // The walker ends by looking up its globals, and a sample sometimes falls there.
            let rows = rows.filter(|row| row.get("map") != "choosing.bss");
            for command in ["map_get_next_key", "map_lookup_elem"] {
                let row = rows.with("operation", command).one();
                assert_eq!(row.int("map_id"), walker.map_id("second"), "{rows:?}");
            }
            Ok(())
        })
        .trials()
}

fn lookups(run: &Run, job: &str) -> Result<Rows> {
    let rows = of_job(run, job, &["maps", "a.brr", "--by", "operation"])?;
    Ok(rows.filter(|row| row.get("operation") == "lookup" && row.get("map") != "outer"))
}
