//! The same recording in other shapes, and things that are none.

use std::fs;
use std::io::Write;

use brr_format::Recording;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};

use crate::synthetic;
use crate::truth::{self, members, open, refusal, stored};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

/// A zip whose sizes follow the data, as from macOS's Finder or any streaming writer.
fn streamed(members: &[(String, Vec<u8>)], deflate: bool) -> Vec<u8> {
    let mut zip = Vec::new();
    for (name, data) in members {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(data).unwrap();
        let packed = if deflate { encoder.finish().unwrap() } else { data.clone() };
        let mut header = stored(&[(name.clone(), Vec::new())]);
        (header[6], header[8]) = (8, if deflate { 8 } else { 0 });
        let sizes = [crc32fast::hash(data), packed.len() as u32, data.len() as u32];
        zip.extend([header, packed, b"PK\x07\x08".into()].concat());
        zip.extend(sizes.map(u32::to_le_bytes).concat());
    }
    zip
}

#[test]
fn every_wrapping_gives_the_same_rows() {
    let written = synthetic::recording(1, 3);
    let bytes = &written.bytes;
    let holder = [
        ("__MACOSX/._x.brr".to_owned(), b"\0\x05\x16\x07".to_vec()),
        ("dmesg.gz".into(), gzip(b"[0.0] Linux")),
        ("x.brr".into(), bytes.clone()),
    ];
    let mut shuffled = members(bytes);
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let renamed = |rename: fn(&str) -> String| -> Vec<_> {
        shuffled.iter().map(|(name, data)| (rename(name), data.clone())).collect()
    };
    let forks = renamed(|name| format!("__MACOSX/é [1]/{name}"));
    let (front, back) = bytes.split_at(5000);
    for wrapped in [
        gzip(bytes),
        [gzip(front), gzip(back)].concat(),
        zstd(bytes),
        stored(&holder),
        streamed(&holder, true),
        streamed(&holder, false),
        streamed(&shuffled, false),
        streamed(&[forks, renamed(|name| format!("é [1]/{name}"))].concat(), true),
        stored(&renamed(|name| format!("x\\{}", name.replace('/', "\\")))),
        gzip(&zstd(&stored(&[("x.gz".into(), gzip(bytes))]))),
        [b"Welcome to the host\n", &bytes[..]].concat(),
    ] {
        truth::assert_whole(&Recording::from_reader(&wrapped[..]).unwrap(), &written);
    }
}

#[test]
fn a_cut_wrapping_gives_the_flushes_before_the_cut() {
    let written = synthetic::recording(2, 40);
    let holder = [("x.brr".to_owned(), written.bytes.clone())];
    let bytes = &written.bytes;
    for wrapped in [gzip(bytes), zstd(bytes), stored(&holder), streamed(&holder, true)] {
        let recording = open(&wrapped[..wrapped.len() * 2 / 3]).unwrap();
        assert!((10..40).contains(&truth::intervals(&recording, &written).len()));
        assert!(recording.stop_reason().is_none());
    }
    assert!(refusal(&gzip(bytes)[..10]).contains("damaged"));
}

#[test]
fn large_files_are_mapped_and_large_streams_spilled() {
    let written = synthetic::recording(3, 2);
    let mut noise = vec![0; 17 << 20];
    fastrand::Rng::with_seed(3).fill(&mut noise[..1 << 20]);
    let bytes =
        stored(&[vec![("later/000000.parquet".into(), noise)], members(&written.bytes)].concat());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &bytes).unwrap();
    truth::assert_whole(&Recording::open(file.path()).unwrap(), &written);
    truth::assert_whole(&Recording::from_reader(&zstd(&bytes)[..]).unwrap(), &written);
}

#[test]
fn a_folder_opens_and_follows_no_link() {
    let written = synthetic::recording(4, 3);
    let outer = tempfile::tempdir().unwrap();
    let folder = outer.path().join("x");
    for (name, data) in members(&written.bytes) {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, data).unwrap();
    }
    fs::write(folder.join("samples/.DS_Store"), "").unwrap();
    assert!(Recording::is_unpacked(&folder) && !Recording::is_unpacked(outer.path()));
    truth::assert_whole(&Recording::open(&folder).unwrap(), &written);
    #[cfg(unix)]
    {
        let (member, outside) = (folder.join("samples/000001.parquet"), outer.path().join("moved"));
        fs::rename(&member, &outside).unwrap();
        std::os::unix::fs::symlink(&outside, &member).unwrap();
        assert_eq!(truth::intervals(&Recording::open(&folder).unwrap(), &written), [0, 2]);
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let written = synthetic::recording(5, 1).bytes;
    let perf = b"PERFILE2\x68\0\0\0".to_vec();
    let mut encrypted = stored(&[("x.brr".into(), vec![7; 100])]);
    encrypted[6] = 1;
    for (bytes, name) in [
        (Vec::new(), "empty"),
        (gzip(b""), "empty"),
        (zstd(&perf), "perf.data"),
        (stored(&[("perf.data".into(), perf.clone())]), "perf.data"),
        (perf, "perf.data"),
        (b"<!DOCTYPE html>".into(), "web page"),
        (b"select 1".into(), "not a zip"),
        (members(&written).swap_remove(1).1, "Parquet"),
        (encrypted, "encrypted"),
        (stored(&[("a.txt".into(), b"a".into()), ("b.txt".into(), b"b".into())]), "holds none"),
        (stored(&[("manifest.json".into(), br#"{"name":1}"#.into())]), "no format version"),
        (stored(&[("a.brr".into(), written.clone()), ("b.brr".into(), written)]), "\"b.brr\""),
    ] {
        let said = refusal(&bytes);
        assert!(said.starts_with("not a brr recording") && said.contains(name), "{name}: {said}");
    }
    let endless = Recording::from_reader(std::io::repeat(0)).unwrap_err();
    assert!(endless.to_string().contains("not a zip"));
}

#[test]
fn nesting_expansion_and_members_are_limited() {
    let written = synthetic::recording(6, 1).bytes;
    assert!(refusal(&(0..5).fold(written.clone(), |bytes, _| gzip(&bytes))).contains("4 layers"));

    let terabyte = [zstd(&written), zstd(&vec![0; 64 << 20]).repeat(16 << 10)].concat();
    assert!(refusal(&zstd(&terabyte)).contains("its compression expands to over"));

    let crowd = stored(&[("a".into(), Vec::new())]).repeat(2_000_001);
    assert!(refusal(&crowd).contains("over 2000000 members"));
}
