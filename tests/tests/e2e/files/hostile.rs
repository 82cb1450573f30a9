//! Text from a stranger's recording stays text, in every output. The recording is synthetic.

use std::fs;

use anyhow::Result;
use brr_format::Manifest;
use brr_format::manifest::Unavailable;
use brr_format::tables::{Function, Line, Link, Map, Owner, Program, Thread};
use brr_tests::Folder;

use super::{Test, answers, synthetic};

pub const TESTS: &[Test] = &[("hostile_text_stays_text", hostile)];

const TEXT: &str =
    "=1+1\u{1b}]0;x\u{7}\u{9b}2J\u{202e}\r\n@A1,\"</script><img src=x>'); drop table maps;--";

/// Writes `x.brr`.
pub fn write(folder: &Folder) -> Result<()> {
    let text = || TEXT.to_owned();
    let mut manifest =
        Manifest { note: Some(text()), synthetic: Some(text()), ..synthetic::manifest() };
    (manifest.host.name, manifest.host.kernel) = (text(), text());
    manifest.options.command_line = vec![text()];
    manifest.unavailable.push(Unavailable { feature: text(), reason: text() });
    let written = synthetic::edited(1, 1, &manifest, |_, rows| {
        rows.of().iter_mut().for_each(|row: &mut Program| row.name = text());
        rows.of().iter_mut().for_each(|row: &mut Function| row.name = text());
        rows.of().iter_mut().for_each(|row: &mut Map| row.name = text());
        rows.of().iter_mut().for_each(|row: &mut Link| row.interface = Some(text()));
        rows.of().iter_mut().for_each(|row: &mut Owner| row.process = Some(text()));
        rows.of().iter_mut().for_each(|row: &mut Thread| row.name = Some(text()));
        for line in rows.of::<Line>() {
            (line.file, line.source) = (text(), Some(text()));
        }
    });
    Ok(fs::write(folder.path("x.brr"), written.bytes)?)
}

fn hostile(folder: &Folder) -> Result<()> {
    write(folder)?;
    let run = |args: &[&str]| {
        let output = folder.analyze(args)?;
        let all = output.stdout.clone() + &output.stderr;
        let acts = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(!all.contains(acts) && !all.contains("\n@A1"), "{args:?}: {all:?}");
        output.success()
    };
    assert!(run(&["x.brr"])?.contains("=1+1"));
    run(&["share", "x.brr", "-o", "x.zip"])?;
    run(&["annotate", "x.brr", "--prog", "10"])?;
    for report in answers::reports()? {
        run(&[&report, "x.brr", "--wide"])?;
    }

    let query = ["sql", "x.brr", "-q", "select name from threads"];
    for command in [&["lines", "x.brr"][..], &["top", "x.brr", "--by", "owner"], &query] {
        let format = |format| run(&[command, &["--format", format]].concat());
        let rows = brr_tests::Rows::parse(&format("json")?)?;
        assert!(rows[0].0.as_object().unwrap().values().any(|value| value == TEXT), "{rows:?}");
        let csv = format("csv")?;
        let formula = [",=", "\"=", "\n="].iter().any(|start| csv.contains(start));
        assert!(csv.contains("'=1+1") && !formula, "{csv}");
        assert!(!format("markdown")?.contains("<img"));
    }
    assert_eq!(
        folder.report(&["top", "x.brr", "--prog", "*'); drop table maps;--"])?[0].text("program"),
        TEXT
    );
    Ok(())
}
