//! Folders as they are after a while: with copies and strays. The recordings are synthetic.

use std::fs;

use anyhow::Result;
use brr_format::Manifest;
use brr_tests::{Folder, find_program};

use super::{Test, assert_refused, synthetic};

pub const TESTS: &[Test] = &[
    ("a_stray_file_in_a_folder_is_named_and_skipped", strays),
    ("a_recording_and_its_copies_count_once", copies),
];

/// Writes a recording of eight seconds, and says how many samples it has.
fn write(folder: &Folder, name: &str, run_id: &str) -> Result<i64> {
    let (run_id, recording_id) = (run_id.into(), run_id.into());
    let manifest = Manifest { run_id, recording_id, ..synthetic::manifest() };
    let written = synthetic::edited(1, 8, &manifest, |_, _| {});
    fs::write(folder.path(name), written.bytes)?;
    Ok(written.flushes.iter().map(|flush| flush.1.len() as i64).sum())
}

fn strays(folder: &Folder) -> Result<()> {
    find_program("zip")?;
    folder.shell("mkdir in; : >in/empty.brr; echo a line >log; zip -q in/logs.zip log")?;
    assert_refused(folder, &["top", "in"], "none of the files");
    let samples = write(folder, "in/a.brr", "a")?;
    folder.shell("head -c 900 in/a.brr >in/cut.brr")?;
    for input in ["in", "in/*"] {
        let output = folder.analyze(&["top", input, "--format", "json"])?;
        for words in ["empty.brr: not a brr recording: it is empty", "logs.zip", "cut.brr"] {
            assert_eq!(output.stderr.matches(words).count(), 1, "{words}: {output:?}");
        }
        assert!(output.stderr.contains("it is a zip of one file, \"log\""), "{output:?}");
        assert_eq!(brr_tests::Rows::parse(&output.success()?)?.sum("samples"), samples);
    }
    assert_refused(folder, &["top", "in/a.brr", "in/empty.brr"], "it is empty");
    assert_refused(folder, &["top", "in", "in/empty.brr"], "it is empty");
    let wrote = folder.analyze(&["export", "dataset", "in", "-o", "data"])?.success()?;
    assert!(wrote.contains("Wrote 1 recording "), "{wrote}");
    Ok(())
}

fn copies(folder: &Folder) -> Result<()> {
    find_program("gzip")?;
    folder.shell("mkdir in parts")?;
    let samples = write(folder, "in/x.brr", "x")?;
    folder.shell("gzip -k in/x.brr")?;
    for (name, flags) in [
        ("in/a.zip", &[][..]),
        ("in/one-program.zip", &["--prog", "10"]),
        ("parts/early.zip", &["--to", "5s"]),
        ("parts/late.zip", &["--from", "3s"]),
    ] {
        folder.analyze(&[&["share", "in/x.brr", "-o", name], flags].concat())?.success()?;
    }
    let top = |inputs: &[&str]| folder.report(&[&["top"], inputs].concat());
    let counted = top(&["in", "parts"])?;
    assert_eq!(counted.with("recording", "in/x.brr").sum("samples"), samples);
    assert_eq!(counted.sum("samples"), samples);
    assert_eq!(top(&["in/a.zip", "in/x.brr"])?.sum("samples"), samples);
    assert_eq!(top(&["parts"])?.sum("samples"), samples, "two seconds are in both");
    let output = folder.analyze(&["export", "dataset", "in", "parts", "-o", "data"])?;
    assert!(output.stderr.contains("skipped in/a.zip: in/x.brr holds the same"), "{output:?}");
    assert!(output.success()?.contains("Wrote 1 recording "));

    // Another run at the same time is no copy, and a copy can be compared with its original.
    assert_eq!(write(folder, "in/y.brr", "y")? + samples, top(&["in"])?.sum("samples"));
    folder.analyze(&["diff", "in/x.brr", "in/a.zip"])?.success().map(drop)
}
