//! Any bytes as a member whose checksums are right, which `zip_scan` cannot stumble on.

#![no_main]

use brr_format::{FORMAT_VERSION, Manifest, Recording, tables};
use serde_json::json;

fn stored(name: &str, data: &[u8]) -> Vec<u8> {
    let size = (data.len() as u32).to_le_bytes();
    let sums = [crc32fast::hash(data).to_le_bytes(), size, size].concat();
    let lengths = [name.len() as u8, 0, 0, 0];
    [b"PK\x03\x04\x14\0\0\0\0\0\0\0\0\0", &sums[..], &lengths, name.as_bytes(), data].concat()
}

libfuzzer_sys::fuzz_target!(|member: &[u8]| {
    // The table with the most column names in it, so that any recording's members are seeds.
    let text = String::from_utf8_lossy(member);
    let matches = |table: &&brr_format::Table| {
        table.columns.iter().map(|c| if text.contains(c.name) { 1 } else { -1 }).sum::<i32>()
    };
    let table = tables::all().max_by_key(matches).unwrap();

    let manifest = Manifest { format_version: FORMAT_VERSION, ..Default::default() };
    let manifest = serde_json::to_vec(&manifest).unwrap();
    let name = format!("{}/000000.parquet", table.name);
    let members = [("manifest.json", &manifest[..]), (&name, member)];
    let listed = members.map(|(name, data)| json!({"name": name, "crc32": crc32fast::hash(data)}));
    let commit = json!({"sequence": 0, "end_ns": 0, "members": listed}).to_string();
    let zip = members.into_iter().chain([("commit/000000.json", commit.as_bytes())]);
    let zip: Vec<u8> = zip.flat_map(|(name, data)| stored(name, data)).collect();

    if let Ok(recording) = Recording::from_bytes(zip.into()) {
        assert!(recording.batches(table).all(|batch| batch.is_ok()), "what opened must decode");
    }
});
