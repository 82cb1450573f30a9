//! Recording on hardened hosts, on older kernels and on a PMU.

mod hardware;
mod settings;

use anyhow::Result;
use brr_tests::Run;
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    [settings::trials(), hardware::trials()].into_iter().flatten().collect()
}

/// Asserts that a job failed with these words before it recorded anything.
#[track_caller]
fn assert_refused(run: &Run, job: &str, words: &[&str]) -> Result<()> {
    let output = run.captured(job)?;
    let said = words.iter().all(|word| output.stderr.contains(word));
    assert!(output.status == 2 && said, "{job} should be refused with {words:?}: {output:?}");
    assert!(!run.path(&format!("{job}.brr")).exists(), "{job} left a file");
    Ok(())
}

/// The line of `brr-record check` that is about a feature.
fn line_of(run: &Run, job: &str, feature: &str) -> Result<String> {
    let output = run.captured(job)?.success()?;
    let is_about = |line: &&str| line.get(6..26).is_some_and(|name| name.trim_end() == feature);
    Ok(output.lines().find(is_about).unwrap_or_else(|| panic!("no {feature} in {output}")).into())
}
