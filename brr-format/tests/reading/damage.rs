//! Cut files, flipped bits and missing members.

use brr_format::tables::{Frame, Function, Interval, Sample};
use brr_format::{Recording, Row};
use fastrand::Rng;

use crate::synthetic::{self, Synthetic};
use crate::truth::{self, members, open, refusal, stored};

/// Opens a prefix, which is refused only before the first commit. Gives the flushes it must have.
fn prefix(written: &Synthetic, length: usize) -> Option<(Recording, usize)> {
    let flushes = written.flushes.iter().filter(|flush| flush.0 <= length).count();
    match open(&written.bytes[..length]) {
        Ok(recording) => {
            assert!(flushes > 0 && recording.damage().is_empty(), "{length}");
            let directory = memchr::memmem::find(&written.bytes, b"PK\x01\x02").unwrap();
            assert_eq!(recording.stop_reason().is_some(), length >= directory, "{length}");
            Some((recording, flushes))
        }
        Err(error) => {
            let word = if length == 0 { "empty" } else { "incomplete" };
            assert!(flushes == 0 && error.to_string().contains(word), "{length}: {error}");
            None
        }
    }
}

#[test]
fn every_prefix_gives_its_committed_flushes() {
    // Few tables, since it is opened once for each of its bytes.
    let written = synthetic::edited(1, 2, &synthetic::manifest(), |flush, rows| {
        let mut all = std::mem::take(rows);
        std::mem::swap(rows.of::<Interval>(), all.of());
        rows.push(Frame { stack_id: flush, function_id: 1, ..Default::default() });
        rows.push(Sample { interval_id: flush, stack_id: flush, ..Default::default() });
        rows.of::<Function>().extend(all.of().drain(..).filter(|f: &Function| f.function_id == 1));
    });
    for length in 0..=written.bytes.len() {
        if let Some((recording, flushes)) = prefix(&written, length) {
            for table in [Interval::TABLE, Frame::TABLE, Sample::TABLE] {
                assert_eq!(recording.members(table).len(), flushes, "{length}");
            }
        }
    }
}

#[test]
fn seeded_prefixes_have_consistent_references() {
    for seed in 0..6 {
        let written = synthetic::recording(seed, 5);
        let mut rng = Rng::with_seed(seed);
        let edges = written.flushes.iter().flat_map(|flush| [flush.0 - 1, flush.0]);
        for length in edges.chain((0..10).map(|_| rng.usize(..written.bytes.len()))) {
            if let Some((recording, flushes)) = prefix(&written, length) {
                assert_eq!(
                    truth::intervals(&recording, &written).len(),
                    flushes,
                    "{seed}, {length}"
                );
            }
        }
    }
}

#[test]
fn any_damage_is_harmless_or_reported() {
    let (mut whole, mut gaps, mut ended, mut refused) = (0, 0, 0, 0);
    for seed in 0..4 {
        let written = synthetic::recording(seed, 4);
        let mut rng = Rng::with_seed(seed);
        for _ in 0..30 {
            let mut bytes = written.bytes.clone();
            let at = rng.usize(..bytes.len());
            let span = at..bytes.len().min(at + rng.usize(1..600));
            match rng.u8(..5) {
                0 | 1 => bytes[at] ^= 1 << rng.u8(..8),
                2 => bytes[span].fill(0),
                3 => drop(bytes.drain(span)),
                _ => drop(bytes.splice(at..at, written.bytes[span].to_vec())),
            }
            let recording = match open(&bytes) {
                Ok(recording) => recording,
                Err(error) => {
                    assert!(at < written.flushes[0].0, "seed {seed}, byte {at}: {error}");
                    refused += 1;
                    continue;
                }
            };
            let kept = truth::intervals(&recording, &written);
            let before = written.flushes.iter().filter(|flush| flush.0 <= at).count();
            assert!(kept.iter().copied().take(before).eq(0..before as i64), "{seed}, {at}");
            if kept.len() == 4 {
                whole += 1;
                continue;
            }
            assert!(recording.stop_reason().is_none(), "seed {seed}, byte {at}");
            assert!(!recording.damage().is_empty(), "seed {seed}, byte {at}");
            *(if kept.last() == Some(&3) { &mut gaps } else { &mut ended }) += 1;
        }
    }
    assert!([whole, gaps, ended, refused].iter().all(|&outcomes| outcomes > 2));
}

#[test]
fn a_missing_member_costs_its_flush_or_all_that_could_depend_on_it() {
    let written = synthetic::recording(5, 4);
    let all = members(&written.bytes);
    let mut flush = 0;
    for (index, (name, _)) in all.iter().enumerate() {
        let mut rest = all.clone();
        rest.remove(index);
        let table = brr_format::tables::named(name.split('/').next().unwrap());
        let measured = table.is_some_and(|t| t.columns.iter().any(|c| c.name == "interval_id"));
        if flush == 0 && !measured {
            let error = refusal(&stored(&rest));
            assert!(error.contains("damaged") && error.contains(name), "{name}: {error}");
        } else {
            let recording = open(&stored(&rest)).unwrap();
            let expected = (0..4).filter(|&id| id < flush || measured && id > flush);
            assert_eq!(truth::intervals(&recording, &written), expected.collect::<Vec<_>>());
            assert!(recording.stop_reason().is_none());
            let said = recording.damage().concat();
            assert!(
                flush == 4 || said.starts_with(&format!("damaged: {name} is missing")),
                "{said}"
            );
        }
        flush += i64::from(name.starts_with("commit/"));
    }
}

#[test]
fn many_gaps_are_summed_up() {
    let written = synthetic::recording(6, 12);
    let mut all = members(&written.bytes);
    all.retain(|(name, _)| !name.starts_with("samples/") || name.ends_with("03.parquet"));
    let recording = open(&stored(&all)).unwrap();
    assert_eq!(truth::intervals(&recording, &written), [3]);
    assert!(recording.damage()[0].ends_with("the time from 0.0 s to 1.0 s is left out"));
    assert_eq!(recording.damage()[5..], ["damaged: 11 flushes in all are left out"]);
}

#[test]
fn two_recordings_are_never_mixed() {
    let (short, long) = (synthetic::recording(7, 2), synthetic::recording(8, 5));
    assert!(refusal(&[&short.bytes[..], &long.bytes].concat()).contains("several"));

    // One unzipped over the other.
    let mut mixed = members(&short.bytes);
    let stale = |name: &String| !members(&short.bytes).iter().any(|member| member.0 == *name);
    mixed.extend(members(&long.bytes).into_iter().filter(|(name, _)| stale(name)));
    let recording = open(&stored(&mixed)).unwrap();
    assert_eq!(truth::intervals(&recording, &short), [0, 1]);
    assert!(recording.damage()[0].contains("not of this recording"));
}

#[test]
fn an_edited_manifest_is_noticed() {
    let written = synthetic::recording(9, 1);
    let with = |from: &str, to: &str| {
        let mut all = members(&written.bytes);
        all[0].1 = String::from_utf8_lossy(&all[0].1).replace(from, to).into();
        stored(&all)
    };
    assert!(open(&with("x86_64", "aarch64")).unwrap().damage()[0].contains("manifest.json was"));
    let newer = with("\"format_version\": 1", "\"format_version\": 7");
    assert!(refusal(&newer).contains("format version 7"));
    let alone = stored(&[("manifest.json".into(), br#"{"format_version": 2}"#.into())]);
    assert!(refusal(&alone).contains("format version 2"));
}
