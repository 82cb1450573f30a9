//! Finds the sections of a loaded program, from its maps, its BTF and its instructions.

use anyhow::{Context, Result};
use libbpf_rs::btf::types::DataSec;
use libbpf_rs::btf::{Btf, BtfType};
use libbpf_rs::libbpf_sys as sys;

use crate::kernel::btf::BtfCache;
use crate::sources::programs::Dump;

const CONTROL_MAP: &str = ".data.brr";
const GATE_PREFIX: &str = ".brr_gate_";

/// The maps that `brr.h` gives an object, by id.
#[derive(Clone, Copy, PartialEq)]
pub struct Maps {
    pub control: u32,
    /// Where `brr_control` is in that.
    pub control_offset: usize,
    pub sections: u32,
    pub counters: Option<u32>,
}

/// A program with sections.
pub struct Marked {
    pub id: u32,
    pub name: String,
    pub maps: Maps,
    /// Each section's name, and where its gate is in the control map. A name can recur.
    pub gates: Vec<(String, usize)>,
    /// It runs with bottom halves off.
    pub undisturbed: bool,
}

/// `None` also for a program that is gone.
pub fn marked(id: u32, btf: &mut BtfCache) -> Result<Option<Marked>> {
    let Ok(Dump { name, details: Some(details), .. }) = Dump::read(id, btf) else {
        return Ok(None);
    };
    let map =
        |name: &str| details.maps.iter().find(|map| map.name == name).map(|m| m.map_id as u32);
    let (Some(control), Some(sections)) = (map(CONTROL_MAP), map("brr_sections")) else {
        return Ok(None);
    };
    let variables = variables(id).with_context(|| {
        format!("`{name}` has sections, but no BTF to tell their names; compile it with -g")
    })?;
    let offset_of = |wanted| variables.iter().find(|(name, _)| name == wanted).map(|found| found.1);
    let Some(control_offset) = offset_of("brr_control") else { return Ok(None) };

    // The programs of one object share the map, so only the code tells whose a gate is.
    let used = offsets_used(&details.translated, control);
    let gate = |(variable, offset): &(String, usize)| {
        // Where one function declares a name twice, the compiler appends a dot and a number.
        let name = variable.split_once(GATE_PREFIX)?.1.split('.').next()?;
        (used.is_empty() || used.contains(offset)).then(|| (name.to_owned(), *offset))
    };
    let types =
        [sys::BPF_PROG_TYPE_XDP, sys::BPF_PROG_TYPE_SCHED_CLS, sys::BPF_PROG_TYPE_SCHED_ACT];
    Ok(Some(Marked {
        id,
        name,
        maps: Maps { control, control_offset, sections, counters: map("brr_counters") },
        gates: variables.iter().filter_map(gate).collect(),
        undisturbed: types.contains(&details.prog_type),
    }))
}

/// The names and offsets of the control map's variables.
fn variables(id: u32) -> Option<Vec<(String, usize)>> {
    let btf = Btf::from_prog_id(id).ok()?;
    let section: DataSec = btf.type_by_name(CONTROL_MAP)?;
    let variables = section.iter().filter_map(|entry| {
        let variable: BtfType = btf.type_by_id(entry.ty)?;
        Some((variable.name()?.to_str()?.to_owned(), entry.offset as usize))
    });
    Some(variables.collect())
}

/// The kernel shows the address of a variable as its map's id and, in the next slot, its offset.
fn offsets_used(translated: &[u8], map_id: u32) -> Vec<usize> {
    const LOAD_ADDRESS: u8 = (sys::BPF_LD | sys::BPF_DW | sys::BPF_IMM) as u8;
    let constant = |slot: &[u8; 8]| u32::from_le_bytes([slot[4], slot[5], slot[6], slot[7]]);
    let is_ours = |slot: &[u8; 8]| {
        slot[0] == LOAD_ADDRESS
            && u32::from(slot[1] >> 4) == sys::BPF_PSEUDO_MAP_VALUE
            && constant(slot) == map_id
    };
    let pairs = translated.as_chunks().0.windows(2);
    pairs.filter(|pair| is_ours(&pair[0])).map(|pair| constant(&pair[1]) as usize).collect()
}
