//! Files that travel: sharing them, and opening what arrives.

mod answers;
mod arriving;
mod folders;
pub mod hostile;
mod planted;
mod real;
mod sharing;
#[path = "../../../../brr-format/tests/reading/synthetic.rs"]
pub mod synthetic;
mod trimming;

use anyhow::Result;
use brr_tests::{Folder, trial};
use libtest_mimic::Trial;

type Test = (&'static str, fn(&Folder) -> Result<()>);

pub fn trials() -> Vec<Trial> {
    let tests = [
        arriving::TESTS,
        folders::TESTS,
        hostile::TESTS,
        planted::TESTS,
        sharing::TESTS,
        trimming::TESTS,
    ]
    .concat();
    let in_folder =
        |(name, test): Test| trial(format!("files::{name}"), move || test(&Folder::new()?));
    tests.into_iter().map(in_folder).chain(real::trials()).collect()
}

/// Runs the analyzer, which must refuse with exit code 2 and an error that has these words.
#[track_caller]
fn assert_refused(folder: &Folder, args: &[&str], words: &str) {
    let output = folder.analyze(args).unwrap();
    assert!(output.status == 2 && output.stderr.contains(words), "{args:?}: {output:?}");
}
