//! The recorder and the analyzer together, held to workloads whose truth is known.

mod attach_points;
mod attachments;
mod flags;
mod kernel_hooks;
mod lifetimes;
mod losses;
mod peers;
mod profile;
mod refusals;
mod surveys;
mod symbols;
mod workloads;

use std::fs;

use anyhow::{Context, Result};
use brr_tests::{Kernel, Row, Rows, Run, Scenario, repository};
use libtest_mimic::Trial;

pub fn trials() -> Vec<Trial> {
    let groups = [
        attach_points::trials(),
        attachments::trials(),
        flags::trials(),
        kernel_hooks::trials(),
        lifetimes::trials(),
        losses::trials(),
        peers::trials(),
        profile::trials(),
        refusals::trials(),
        surveys::trials(),
        symbols::trials(),
        workloads::trials(),
    ];
    groups.into_iter().flatten().collect()
}

/// A scenario whose script has `./NAME`, built from `subjects/NAME.c`.
fn with_subject(subject: &'static str, name: &str, kernels: &[Kernel], script: &str) -> Scenario {
    Scenario::new(name, kernels, script).prepare(move |run| {
        let source = repository().join(format!("tests/tests/e2e/recording/subjects/{subject}.c"));
        let (cc, source) = (run.kernel.cc(), source.display());
        run.shell(&format!("{cc} -O1 -static -pthread '{source}' -o {subject}")).map(drop)
    })
}

/// A report on all of `a.brr`. Many checks want the same one, so it is saved in the folder.
fn whole(run: &Run, report: &str) -> Result<Rows> {
    let name = format!("{report}.json");
    if let Ok(rows) = run.text(&name).and_then(|json| Rows::parse(&json)) {
        return Ok(rows);
    }
    let json = run.analyze(&[report, "a.brr", "--format", "json"])?.success()?;
    fs::write(run.path(&name), &json)?;
    Rows::parse(&json)
}

/// Asserts that over 90% of a program's samples in `lines` are on the line of an example that has
/// this text, and gives that line's row.
fn assert_hot_line(lines: &Rows, example: &str, text: &str) -> Result<Row> {
    let file = format!("bpf/examples/{example}.bpf.c");
    let source = fs::read_to_string(repository().join(&file))?;
    let found = source.lines().zip(1..).find(|(line, _)| line.contains(text));
    let (line, number) = found.with_context(|| format!("{file} lacks `{text}`"))?;

    let hot = lines.find("line", number);
    assert!(hot.text("file").ends_with(&file), "{hot:?}");
    assert_eq!(hot.text("source").trim(), line.trim());
    assert!(hot.int("samples") * 10 > lines.sum("samples") * 9, "{lines:?}");
    Ok(hot)
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "expected `{word}` in:\n{text}");
    }
}
