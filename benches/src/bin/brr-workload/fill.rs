//! Map contents that a program can hit without knowing more than the map's size.

use anyhow::Result;
use libbpf_rs::{Map, MapCore, MapFlags, MapType};

/// Fills a map. The entry numbered N has N as its key and as its value, in little-endian and
/// padded with zeros. In an LPM trie its key is the route 10.0.0.0/24 plus N.
pub fn fill(map: &Map<'_>) -> Result<()> {
    let cpus = libbpf_rs::num_possible_cpus()?;
    for index in 0..map.max_entries() {
        let key = if map.map_type() == MapType::LpmTrie {
            let network = (10u32 << 24).wrapping_add(index << 8);
            padded(&[24u32.to_ne_bytes(), network.to_be_bytes()].concat(), map.key_size())
        } else {
            padded(&index.to_le_bytes(), map.key_size())
        };
        let value = padded(&index.to_le_bytes(), map.value_size());
        if map.map_type().is_percpu() {
            map.update_percpu(&key, &vec![value; cpus], MapFlags::ANY)?;
        } else {
            map.update(&key, &value, MapFlags::ANY)?;
        }
    }
    Ok(())
}

fn padded(bytes: &[u8], size: u32) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.resize(size as usize, 0);
    bytes
}
