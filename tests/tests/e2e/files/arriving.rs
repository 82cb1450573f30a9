//! Recordings as mail, trackers and file managers deliver them. The recordings are synthetic.

use std::fs;

use anyhow::Result;
use brr_tests::{Folder, binary, find_program};

use super::{Test, assert_refused, synthetic};

pub const TESTS: &[Test] = &[
    ("any_name_and_wrapping_gives_the_same_answers", wrappings),
    ("shares_add_up_in_seeded_prefixes", prefixes),
    ("damage_is_reported_and_repaired", repair),
    ("other_files_are_named", other_files),
    ("sql_files_open_as_editors_save_them", sql_files),
];

const ODD_NAME: &str = "é [1] #2 100%.txt";

fn wrappings(folder: &Folder) -> Result<()> {
    for program in ["zip", "unzip", "gzip", "zstd"] {
        find_program(program)?;
    }
    let bytes = synthetic::recording(1, 3).bytes;
    fs::write(folder.path(ODD_NAME), &bytes)?;
    fs::write(folder.path("a.brr"), &bytes)?;
    folder.shell(
        "gzip -k a.brr; zstd -q a.brr; unzip -q a.brr -d unpacked
         mkdir __MACOSX; echo fork >__MACOSX/._a.brr; zip -qr held.zip __MACOSX a.brr
         zip -qr -fz again.zip unpacked; (cd unpacked; zip -qr - . | cat >../streamed.zip)",
    )?;
    let top = |name| folder.analyze(&["top", name, "--format", "json"]);
    let expected = top("a.brr")?;
    assert!(expected.stdout.contains("program_10"));
    for name in
        [ODD_NAME, "a.brr.gz", "a.brr.zst", "held.zip", "unpacked", "again.zip", "streamed.zip"]
    {
        let found = top(name)?;
        assert_eq!((&found.stdout, &found.stderr), (&expected.stdout, &expected.stderr), "{name}");
    }
    let piped =
        format!("cat a.brr.gz | '{}' top - --format json", binary("brr-analyze")?.display());
    assert_eq!(folder.shell(&piped)?, expected.stdout);
    Ok(())
}

fn prefixes(folder: &Folder) -> Result<()> {
    for seed in 0..4 {
        let written = synthetic::recording(seed, 5);
        let length =
            fastrand::Rng::with_seed(seed).usize(written.flushes[0].0..written.flushes[4].0);
        fs::write(folder.path("cut.brr"), &written.bytes[..length])?;
        let flushes = written.flushes.iter().filter(|flush| flush.0 <= length);
        let (seconds, samples) = (flushes.clone().count(), flushes.flat_map(|flush| &flush.1));
        for report in ["top", "lines"] {
            let output = folder.analyze(&[report, "cut.brr", "--format", "json"])?;
            assert!(output.stderr.contains("incomplete"), "{output:?}");
            let rows = brr_tests::Rows::parse(&output.success()?)?;
            assert_eq!(rows.sum("samples"), samples.clone().count() as i64, "{seed}: {rows:?}");
            // Each sample is a millisecond, and its process has the id of its program.
            for row in rows.iter().filter(|_| report == "top") {
                let own = samples.clone().filter(|s| *row.get("prog_id") == s.pid).count() as f64;
                let share = row.get("cpu_pct").as_f64().unwrap_or(0.0);
                assert!((share - own / 10.0 / seconds as f64).abs() < 0.01, "{seed}: {row:?}");
            }
        }
    }
    Ok(())
}

fn repair(folder: &Folder) -> Result<()> {
    find_program("unzip")?;
    let written = synthetic::recording(2, 5);
    let mut bytes = written.bytes[..written.flushes[3].0 + 700].to_vec();
    let name = b"samples/000001.parquet";
    let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
    bytes[at + 100] ^= 4;
    fs::write(folder.path("hurt.brr"), bytes)?;

    let hurt = folder.analyze(&["top", "hurt.brr", "--format", "json"])?;
    assert!(hurt.stderr.contains("damaged: samples/000001.parquet fails its checksum"), "{hurt:?}");
    let intact = [0, 2, 3].iter().flat_map(|&flush| &written.flushes[flush].1);
    let first = brr_tests::Rows::parse(&hurt.stdout)?.find("prog_id", 10);
    let own = intact.filter(|sample| sample.pid == 10).count();
    assert_eq!(first.int("samples"), own as i64);
    assert!((first.float("cpu_pct") - own as f64 / 30.0).abs() < 0.01, "the gap is no idle time");

    folder.analyze(&["repair", "hurt.brr", "-o", "clean.zip"])?.success()?;
    folder.shell("unzip -tq clean.zip")?;
    let clean = folder.analyze(&["top", "clean.zip", "--format", "json"])?;
    assert_eq!(clean.stdout, hurt.stdout);
    assert!(clean.stderr.contains("incomplete") && !clean.stderr.contains("damaged"), "{clean:?}");
    assert_refused(folder, &["repair", "hurt.brr", "-o", "./hurt.brr", "--force"], "itself");
    Ok(())
}

fn other_files(folder: &Folder) -> Result<()> {
    let newer = brr_format::Manifest { format_version: 2, ..synthetic::manifest() };
    for (bytes, words) in [
        (b"PERFILE2h\0\0\0\0\0\0\0".to_vec(), "perf.data"),
        (Vec::new(), "empty"),
        (synthetic::edited(3, 1, &newer, |_, _| {}).bytes, "format version 2"),
        (synthetic::recording(3, 1).bytes[..900].to_vec(), "incomplete"),
    ] {
        fs::write(folder.path("x.brr"), bytes)?;
        assert_refused(folder, &["x.brr"], words);
    }
    Ok(())
}

fn sql_files(folder: &Folder) -> Result<()> {
    fs::write(folder.path("a.brr"), synthetic::recording(4, 2).bytes)?;
    let sql = "\u{feff}-- Größe\r\nselect 'é' as e, count(*) as n\r\nfrom intervals;\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| sql.encode_utf16().flat_map(order).collect();
    for bytes in [sql.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] as [Vec<u8>; 3] {
        fs::write(folder.path("q.sql"), bytes)?;
        let row = folder.report(&["sql", "a.brr", "-f", "q.sql"])?.one();
        assert_eq!((row.text("e"), row.int("n")), ("é", 2));
    }
    Ok(())
}
