//! The inside of maps: how full they are, which one a sample is in, and what their pages cost.

mod exact;
mod findings;
mod occupancy;
mod pages;
mod walks;

use anyhow::Result;
use brr_tests::{Rows, Run};
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    let all = [
        exact::trials(),
        findings::trials(),
        occupancy::trials(),
        pages::trials(),
        walks::trials(),
    ];
    all.into_iter().flatten().collect()
}

/// A report on a job's one program. The arguments start with the report and the file.
fn of_job(run: &Run, job: &str, arguments: &[&str]) -> Result<Rows> {
    let program = format!("--prog={}", run.workload(job)?.programs()[0].1);
    run.report(&[arguments, &[&program]].concat())
}

/// Whether the machine could not count TLB misses.
fn is_estimated(run: &Run, file: &str) -> Result<bool> {
    Ok(run.sql(file, "select name from events where measures = 'tlb_misses'")?.is_empty())
}

/// One section of the HTML page of `a.brr`.
fn section(run: &Run, id: &str) -> Result<String> {
    let name = format!("{id}.html");
    run.analyze(&["html", "a.brr", "-o", &name])?.success()?;
    let page = run.text(&name)?;
    let after = page.split(&format!("<section id=\"{id}\">")).nth(1).unwrap_or_default();
    Ok(after.split("</section>").next().unwrap_or_default().into())
}
