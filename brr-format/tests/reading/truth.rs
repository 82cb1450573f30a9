//! What must hold of whatever the reader returns.

use std::collections::HashSet;

use brr_format::tables::{
    Frame, Function, Interval, Line, Link, Map, Owner, Program, ProgramMap, ProgramStats, Sample,
    Thread, Unload,
};
use brr_format::{Error, Recording, Row};

use crate::synthetic::Synthetic;

pub fn open(bytes: &[u8]) -> Result<Recording, Error> {
    Recording::from_bytes(bytes.to_vec().into())
}

pub fn refusal(bytes: &[u8]) -> String {
    open(bytes).map(|recording| recording.damage().to_vec()).unwrap_err().to_string()
}

fn ids<R: Row>(recording: &Recording, id: impl Fn(R) -> Option<i64>) -> HashSet<i64> {
    recording.rows().unwrap().into_iter().filter_map(id).collect()
}

/// Asserts that every reference resolves and that the samples are exactly those written in the
/// intervals present. Returns the ids of those.
pub fn intervals(recording: &Recording, written: &Synthetic) -> Vec<i64> {
    let r = recording;
    let intervals: Vec<_> = r.rows::<Interval>().unwrap().iter().map(|i| i.interval_id).collect();
    let expected = intervals.iter().flat_map(|&id| &written.flushes[id as usize].1);
    assert!(r.rows::<Sample>().unwrap().iter().eq(expected), "the samples differ");
    assert_eq!(ids(r, |s: ProgramStats| Some(s.interval_id)), intervals.iter().copied().collect());

    let programs = ids(r, |p: Program| Some(p.prog_id));
    let functions = ids(r, |f: Function| Some(f.function_id));
    let threads = ids(r, |t: Thread| Some(t.tid));
    let maps = ids(r, |m: Map| Some(m.map_id));
    let references = [
        (ids(r, |s: Sample| Some(s.stack_id)), &ids(r, |f: Frame| Some(f.stack_id))),
        (ids(r, |s: Sample| Some(s.tid)), &threads),
        (ids(r, |o: Owner| o.pid), &threads),
        (ids(r, |f: Frame| Some(f.function_id)), &functions),
        (ids(r, |f: Function| f.prog_id), &programs),
        (ids(r, |s: ProgramStats| Some(s.prog_id)), &programs),
        (ids(r, |l: Link| Some(l.prog_id)), &programs),
        (ids(r, |u: Unload| u.prog_id), &programs),
        (ids(r, |u: Unload| u.map_id), &maps),
        (ids(r, |p: ProgramMap| Some(p.map_id)), &maps),
        // Each program has lines, in the function that shares its id.
        (programs.clone(), &ids(r, |l: Line| Some(l.function_id))),
    ];
    for (number, (used, defined)) in references.iter().enumerate() {
        assert!(used.is_subset(defined), "reference {number}: {used:?} is not in {defined:?}");
    }
    intervals
}

pub fn assert_whole(recording: &Recording, written: &Synthetic) {
    assert_eq!(recording.damage(), [""; 0]);
    assert!(recording.stop_reason().is_some());
    assert_eq!(intervals(recording, written).len(), written.flushes.len());
}

/// The members of a stored zip: name and data.
pub fn members(mut zip: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut members = Vec::new();
    while zip.starts_with(b"PK\x03\x04") {
        let size = u32::from_le_bytes(zip[18..22].try_into().unwrap()) as usize;
        let (name, rest) = zip[30..].split_at(zip[26].into());
        members.push((String::from_utf8(name.to_vec()).unwrap(), rest[..size].to_vec()));
        zip = &rest[size..];
    }
    members
}

/// A zip's local headers and data, as the recorder writes them.
pub fn stored(members: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut zip = Vec::new();
    for (name, data) in members {
        let size = (data.len() as u32).to_le_bytes();
        zip.extend(b"PK\x03\x04\x14\0\0\0\0\0\0\0\0\0");
        zip.extend([crc32fast::hash(data).to_le_bytes(), size, size].concat());
        zip.extend([name.len() as u8, 0, 0, 0]);
        zip.extend([name.as_bytes(), data].concat());
    }
    zip
}
