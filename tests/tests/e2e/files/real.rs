//! From a live host to a tracker that takes a zip of 25 MB: one command, and the same answers.

use std::fs;

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Code, Line};
use brr_tests::{Kernel, Run, Scenario, find_program};
use libtest_mimic::Trial;

use super::answers::{answer, contents, holds, reports};

const SCRIPT: &str = r#"
cp "$(command -v brr-workload)" secret-daemon
spawn work ./secret-daemon run xdp_nat -d 1s --wait
await work '"ready"'
record host --note secret-note --stats always --prog xdp_nat
go work
stop host
stop work
"#;

pub fn trials() -> Vec<Trial> {
    Scenario::new("files::real", &[Kernel::Host], SCRIPT)
        .check("a_shared_copy_has_the_answers_and_no_secrets", shared)
        .check("a_copy_without_source_keeps_lines_and_maps", without_source)
        .trials()
}

fn shared(run: &Run) -> Result<()> {
    find_program("unzip")?;
    run.analyze(&["share", "host.brr", "-o", "report.zip", "--key", "key"])?.success()?;
    run.shell("unzip -tq report.zip")?;
    assert!(fs::metadata(run.path("report.zip"))?.len() <= 25_000_000);
    let own = run.workload("work")?.prog_id("xdp_nat").to_string();
    for report in reports()? {
        let expected = answer(run, &[&report, "host.brr", "--prog", &own])?;
        assert_eq!(answer(run, &[&report, "report.zip", "--prog", &own])?, expected, "{report}");
    }

    let recording = Recording::open(&run.path("host.brr"))?;
    let host = format!("\"{}\"", recording.manifest().host.name);
    let mut secrets: Vec<Vec<u8>> = vec!["secret-daemon".into(), "secret-note".into(), host.into()];
    let folders = recording.rows::<Line>()?.into_iter().filter_map(|line| {
        line.file.rsplit_once('/').map(|(folder, _)| format!("{folder}/")).filter(|f| f.len() > 8)
    });
    secrets.extend(folders.map(String::into_bytes));
    let mut pointers = 0;
    for code in recording.rows::<Code>()? {
        secrets.extend(code.address.map(|address| address.to_le_bytes().into()));
        // On x86, a map's address is loaded by a REX.W mov with a 64-bit immediate.
        for bytes in code.native.unwrap_or_default().windows(10) {
            if matches!(bytes, [0x48 | 0x49, 0xb8..=0xbf, .., 0xff]) {
                secrets.push(bytes[2..].into());
                pointers += 1;
            }
        }
    }
    assert!(pointers > 0 || recording.manifest().host.arch != "x86_64");
    secrets.sort_unstable();
    secrets.dedup();
    let (original, copy) = (contents(run, "host.brr")?, contents(run, "report.zip")?);
    for secret in secrets {
        assert!(holds(&original, &secret) && !holds(&copy, &secret), "{}", secret.escape_ascii());
    }
    Ok(())
}

fn without_source(run: &Run) -> Result<()> {
    run.analyze(&["share", "host.brr", "-o", "bare.zip", "--no-source"])?.success()?;
    let bare = Recording::open(&run.path("bare.zip"))?;
    assert!(bare.rows::<Line>()?.iter().all(|line| line.source.is_none()));
    assert!(
        bare.rows::<Code>()?.iter().all(|code| code.translated.is_none() && code.native.is_none())
    );
    for query in [
        "select program, file, line, count(*) from sample_details group by 1, 2, 3",
        "select stack_id, map, map_id, operation from stack_maps",
    ] {
        let expected = answer(run, &["sql", "host.brr", "-q", query])?;
        assert!(expected.len() > 1, "{query}");
        assert_eq!(answer(run, &["sql", "bare.zip", "-q", query])?, expected, "{query}");
    }
    Ok(())
}
