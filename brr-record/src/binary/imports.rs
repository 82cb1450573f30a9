//! What the dynamic loader will put in a binary's slots, and which libraries it will look in.

use std::path::PathBuf;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};

use super::image::Image;
use super::locate::Location;

pub enum Slot {
    /// An address in the same file.
    Address(u64),
    Symbol(String),
}

/// What the word at `address` will hold, if that is settled before the program runs.
pub fn slot(image: &Image, address: u64) -> Option<Slot> {
    let elf = image.elf().ok()?;
    let (_, relocation) = elf.dynamic_relocations()?.find(|(at, _)| *at == address)?;
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
    match relocation.target() {
        RelocationTarget::Symbol(index) => {
            let symbol = elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            Some(Slot::Symbol(symbol.name().ok()?.into()))
        }
        _ if [elf::R_X86_64_RELATIVE, elf::R_AARCH64_RELATIVE].contains(&r_type) => {
            Some(Slot::Address(relocation.addend() as u64))
        }
        _ => None,
    }
}

/// Whether `address` is in the loader's own tables, and not a pointer that the program may change.
pub fn is_fixed(image: &Image, address: u64) -> bool {
    let mut tables = [".got", ".got.plt"].into_iter().filter_map(|name| image.section(name));
    tables.any(|(start, data)| address.checked_sub(start).is_some_and(|at| at < data.len() as u64))
}

/// The libraries that a binary names, in order, as far as they can be found.
pub fn libraries(location: &Location, image: &Image) -> Vec<Location> {
    let Some(table) = image.elf().ok().and_then(|elf| elf.elf_dynamic_table().ok()) else {
        return Vec::new();
    };
    let texts = |tag| {
        let entries = table.iter().filter(move |entry| entry.tag == tag);
        entries.filter_map(|entry| str::from_utf8(table.string(entry).ok()?).ok())
    };
    let origin = location.name.parent().unwrap_or(&location.name).to_string_lossy();
    let runpath: Vec<PathBuf> = (texts(elf::DT_RUNPATH).chain(texts(elf::DT_RPATH)))
        .flat_map(|list| list.split(':'))
        .map(|folder| folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into())
        .collect();
    texts(elf::DT_NEEDED).filter_map(|name| location.view.library(name, &runpath)).collect()
}
