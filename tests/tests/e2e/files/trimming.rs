//! A trimmed copy answers as the original does under the same flags. The recordings are synthetic.

use std::fs;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Interval, Line, Sample};
use brr_tests::Folder;

use super::answers::answer;
use super::{Test, synthetic};

pub const TESTS: &[Test] = &[
    ("a_copy_trimmed_by_time_or_program_answers_the_same", filters),
    ("a_copy_is_cut_to_its_size", size),
];

fn filters(folder: &Folder) -> Result<()> {
    fs::write(folder.path("x.brr"), synthetic::recording(1, 8).bytes)?;
    let share = |flags: &[&str]| {
        let args = ["share", "x.brr", "-o", "x.zip", "--key", "key", "--force", "--source"];
        folder.analyze(&[&args, flags].concat())?.success()
    };
    let time = ["--from", "3s", "--to", "6s"];
    share(&time)?;
    for report in ["top", "lines"] {
        let expected = answer(folder, &[&[report, "x.brr"][..], &time].concat())?;
        assert_eq!(answer(folder, &[report, "x.zip"])?, expected, "{report}");
    }

    share(&["--prog", "program_10"])?;
    for report in ["top", "lines"] {
        let expected = answer(folder, &[report, "x.brr", "--prog", "10"])?;
        assert_eq!(answer(folder, &[report, "x.zip", "--prog", "10"])?, expected, "{report}");
    }
    let [original, copy] =
        ["x.brr", "x.zip"].map(|name| Recording::open(&folder.path(name)).unwrap());
    assert!(copy.rows::<Line>()?.iter().all(|line| line.function_id == 10));
    assert_eq!(copy.rows::<Sample>()?, original.rows()?);
    assert_ne!(copy.manifest().recording_id, original.manifest().recording_id);
    Ok(())
}

fn size(folder: &Folder) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(2);
    let written = synthetic::edited(2, 20, &synthetic::manifest(), |_, rows| {
        rows.of().iter_mut().for_each(|sample: &mut Sample| sample.period = rng.i64(1..1 << 40));
    });
    fs::write(folder.path("x.brr"), &written.bytes)?;
    folder.analyze(&["share", "x.brr", "-o", "whole.zip"])?.success()?;
    let whole = fs::metadata(folder.path("whole.zip"))?.len();
    assert!(whole < written.bytes.len() as u64 / 3, "a copy is compacted");

    let limit = whole * 3 / 4;
    let output =
        folder.analyze(&["share", "x.brr", "-o", "x.zip", "--max-size", &limit.to_string()])?;
    assert!(output.status == 0 && output.stderr.contains("only the last"), "{output:?}");
    assert!((limit * 8 / 10..=limit).contains(&fs::metadata(folder.path("x.zip"))?.len()));
    let copy = Recording::open(&folder.path("x.zip"))?;
    let last = &written.flushes[20 - copy.rows::<Interval>()?.len()..];
    assert!(copy.rows::<Sample>()?.iter().eq(last.iter().flat_map(|flush| &flush.1)));
    Ok(())
}
