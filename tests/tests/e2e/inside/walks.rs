//! The estimated cost of page walks, against the same chase over packed and spread values.

use anyhow::Result;
use brr_tests::{Kernel, Row, Run, Scenario, skip};
use libtest_mimic::Trial;

use super::is_estimated;

/// What spreading costs differs severalfold with the physical pages that a map gets, and a shared CPU's
/// speed wanders by more than the least of that. So each of these recordings has maps of its own, its two
/// programs take turns, and the median counts.
const RECORDINGS: usize = 7;

const SCRIPT: &str = r#"
for n in $(seq $RECORDINGS); do
    load wide$n run inside/chase --only chase_wide -n 80000
    load narrow$n run inside/chase --only chase_narrow -n 80000
    record $n --tlb -F 4999 --stats always
    for _ in $(seq 5); do go wide$n; go narrow$n; done
    for job in $n wide$n narrow$n; do stop $job; done
done
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("inside::walks", &[Kernel::Host], format!("RECORDINGS={RECORDINGS}{SCRIPT}"))
        .check("their_time_is_the_difference_between_packed_and_spread", |run| {
            against_spreading(run, |file| {
                let rows = run.report(&["tlb", file, "--prog", "chase_wide"])?;
                Ok(rows.find("map", "wide_array").float("walk_ns"))
            })
        })
        .check("the_advised_change_saves_what_was_promised", |run| {
            against_spreading(run, |file| {
                let found = run.report(&["findings", file, "--prog", "chase_wide"])?;
                // Where the walks are cheap, there is no finding, and nothing is promised.
                found.with("rule", "tlb").first().map_or(Ok(0.0), promised_ns)
            })
        })
        .trials()
}

/// Holds a time for each run to within a factor of two of what spreading the values adds, by the samples
/// of both programs.
fn against_spreading(run: &Run, estimate_ns: impl Fn(&str) -> Result<f64>) -> Result<()> {
    if !is_estimated(run, "1.brr")? {
        return skip("this machine counts TLB misses");
    }
    let pair = |number| {
        let file = format!("{number}.brr");
        let top = run.report(&["top", &file])?;
        let [wide, narrow] = ["chase_wide", "chase_narrow"].map(|name| {
            let row = top.find("program", name);
            row.float("cpu_ns") / row.float("runs")
        });
        Ok((estimate_ns(&file)?, wide - narrow))
    };
    let mut pairs = (1..=RECORDINGS).map(pair).collect::<Result<Vec<_>>>()?;
    pairs.sort_by(|one, other| (one.0 / one.1).total_cmp(&(other.0 / other.1)));
    let (estimate, truth) = pairs[RECORDINGS / 2];
    assert!((0.5..2.0).contains(&(estimate / truth)), "estimates and truths in ns: {pairs:.0?}");
    Ok(())
}

fn promised_ns(finding: &Row) -> Result<f64> {
    let next_step = finding.text("next_step");
    assert!(finding.text("map") == "wide_array" && next_step.contains("packed"), "{finding:?}");
    let rest = next_step.split("save about ").nth(1).unwrap_or_default();
    let (number, unit) = rest.split_once(' ').unwrap_or_default();
    Ok(number.parse::<f64>()? * if unit.starts_with("µs") { 1000.0 } else { 1.0 })
}
