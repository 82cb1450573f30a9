//! An object's integer globals, found through its BTF.

use std::ops::Range;

use anyhow::Result;
use libbpf_rs::btf::types::{DataSec, Var};
use libbpf_rs::btf::{Btf, BtfKind};
use libbpf_rs::{AsRawLibbpf, MapCore, MapFlags, Object, OpenObject, libbpf_sys};
use serde_json::{Map, Value};

struct Global {
    name: String,
    /// Such as `.bss`, which is also the end of its map's name.
    section: String,
    bytes: Range<usize>,
}

fn list(object: &libbpf_sys::bpf_object) -> Result<Vec<Global>> {
    let Some(btf) = Btf::from_bpf_object(object)? else {
        return Ok(Vec::new());
    };
    let text = |name: Option<&std::ffi::OsStr>| name.unwrap_or_default().to_string_lossy().into();
    let mut globals = Vec::new();
    for section in btf.type_by_kind::<DataSec<'_>>() {
        for place in section.iter().filter(|place| place.size <= 8) {
            let Some(variable) = btf.type_by_id::<Var<'_>>(place.ty) else {
                continue;
            };
            let inner = variable.next_type().map(|inner| inner.skip_mods_and_typedefs().kind());
            if inner == Some(BtfKind::Int) {
                let start = place.offset as usize;
                let (name, section) = (text(variable.name()), text(section.name()));
                globals.push(Global { name, section, bytes: start..start + place.size });
            }
        }
    }
    Ok(globals)
}

/// Sets a global's first value, and tells whether the object has it.
pub fn set(object: &mut OpenObject, name: &str, value: u64) -> Result<bool> {
    // SAFETY: the pointer is valid for as long as the object is.
    let globals = list(unsafe { object.as_libbpf_object().as_ref() })?;
    let Some(global) = globals.into_iter().find(|global| global.name == name) else {
        return Ok(false);
    };
    for mut map in object.maps_mut() {
        if map.name().to_string_lossy().ends_with(&global.section)
            && let Some(data) = map.initial_value_mut()
        {
            data[global.bytes.clone()].copy_from_slice(&value.to_le_bytes()[..global.bytes.len()]);
        }
    }
    Ok(true)
}

/// The present values of the writable globals, in which a program can count its own runs.
pub fn read(object: &Object) -> Result<Map<String, Value>> {
    // SAFETY: the pointer is valid for as long as the object is.
    let globals = list(unsafe { object.as_libbpf_object().as_ref() })?;
    let mut values = Map::new();
    for global in globals.iter().filter(|global| matches!(&*global.section, ".bss" | ".data")) {
        let map = object.maps().find(|map| map.name().to_string_lossy().ends_with(&global.section));
        if let Some(map) = map
            && let Some(data) = map.lookup(&[0; 4], MapFlags::ANY)?
        {
            let mut value = [0; 8];
            value[..global.bytes.len()].copy_from_slice(&data[global.bytes.clone()]);
            values.insert(global.name.clone(), u64::from_le_bytes(value).into());
        }
    }
    Ok(values)
}
