//! The functions that a file's symbol tables name.

use std::ops::Range;
use std::path::Path;

use object::read::elf::Sym;
use object::{LittleEndian, Object, ObjectSymbol, elf};

use super::go;
use super::image::{Elf, Image};
use super::names::Name;

#[derive(Clone, Debug)]
pub struct Symbol {
    /// As the table has it, without a version.
    pub text: String,
    /// Empty where the table gives no size.
    pub addresses: Range<u64>,
    pub kind: Kind,
    /// Whether other files can call it.
    pub exported: bool,
    /// It only passes calls on to a function of the same name, if there is one: an old version
    /// in a library, or a wrapper that Go generated.
    pub secondary: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Native,
    /// An IFUNC: the address is that of the code that chooses an implementation.
    Resolver,
    Go,
    GoAssembly,
}

impl Symbol {
    pub fn name(&self) -> Name {
        Name::of_symbol(&self.text, matches!(self.kind, Kind::Go | Kind::GoAssembly))
    }
}

/// All functions of a binary and its debug file, by address.
pub fn read(image: &Image, debug: Option<&Image>) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    if let Some(table) = go::Table::of(image) {
        // The runtime gives this function the kind that wrappers have.
        let wrapper = table.functions().find(|f| f.name == "runtime.deferreturn").map(|f| f.kind);
        symbols.extend(table.functions().map(|function| Symbol {
            text: function.name.into(),
            kind: if function.is_assembly { Kind::GoAssembly } else { Kind::Go },
            exported: false,
            secondary: Some(function.kind) == wrapper,
            addresses: function.addresses,
        }));
    }
    let go_code = symbols.first().zip(symbols.last());
    let go_code = go_code.map_or(0..0, |(first, last)| first.addresses.start..last.addresses.end);
    for elf in [Some(image), debug].into_iter().flatten().filter_map(|image| image.elf().ok()) {
        let versions = elf.elf_section_table().versions(LittleEndian, elf.data()).ok().flatten();
        let tables =
            elf.dynamic_symbols().map(|s| (s, true)).chain(elf.symbols().map(|s| (s, false)));
        for (symbol, exported) in tables {
            let (Some((addresses, kind)), Ok(text)) = (code(symbol.elf_symbol()), symbol.name())
            else {
                continue;
            };
            let (text, version) = text.split_once('@').unwrap_or((text, "@"));
            let is_hidden = |versions: &object::read::elf::VersionTable<_>| {
                exported && versions.version_index(LittleEndian, symbol.index()).is_hidden()
            };
            let secondary = !version.starts_with('@') || versions.as_ref().is_some_and(is_hidden);
            if !go_code.contains(&addresses.start) && !text.is_empty() {
                symbols.push(Symbol { text: text.into(), addresses, kind, exported, secondary });
            }
        }
    }
    // The sort is stable, so of equal symbols the exported one stays.
    symbols.sort_by(|a, b| (a.addresses.start, &a.text).cmp(&(b.addresses.start, &b.text)));
    symbols.dedup_by(|a, b| a.addresses.start == b.addresses.start && a.text == b.text);
    symbols
}

/// The versions in which a library exports a function, each with its address.
pub fn versions(image: &Image, name: &str) -> Vec<(String, u64)> {
    let Ok(elf) = image.elf() else { return Vec::new() };
    let Ok(Some(table)) = elf.elf_section_table().versions(LittleEndian, elf.data()) else {
        return Vec::new();
    };
    let named = elf.dynamic_symbols().filter(|symbol| symbol.name() == Ok(name));
    named
        .filter_map(|symbol| {
            let index = table.version_index(LittleEndian, symbol.index());
            let version = String::from_utf8_lossy(table.version(index.index()).ok()??.name());
            Some((version.into_owned(), code(symbol.elf_symbol())?.0.start))
        })
        .collect()
}

fn code(symbol: &elf::Sym64<LittleEndian>) -> Option<(Range<u64>, Kind)> {
    let kind = match symbol.st_type() {
        _ if symbol.is_undefined(LittleEndian) => return None,
        elf::STT_FUNC => Kind::Native,
        elf::STT_GNU_IFUNC => Kind::Resolver,
        _ => return None,
    };
    let start = symbol.st_value(LittleEndian);
    Some((start..start.checked_add(symbol.st_size(LittleEndian))?, kind))
}

/// The name of the function that holds each of these file offsets, where the file has one.
///
/// This runs while recording, so it makes one pass over the symbol tables and reads only the
/// names that it returns.
pub fn symbols_at(path: &Path, file_offsets: &[u64]) -> Vec<Option<String>> {
    let mut names = vec![None; file_offsets.len()];
    let Ok(image) = Image::open(path) else { return names };
    let addresses = file_offsets.iter().enumerate();
    let mut addresses: Vec<_> =
        addresses.filter_map(|(i, &at)| Some((image.address(at)?, i))).collect();
    addresses.sort_unstable();
    if let Some(table) = go::Table::of(&image) {
        for &(address, index) in &addresses {
            names[index] = table.function_at(address).map(|function| function.name.into());
        }
    }
    if let Ok(elf) = image.elf() {
        name_natives(&elf, &addresses, &mut names);
    }
    names
}

fn name_natives(elf: &Elf, addresses: &[(u64, usize)], names: &mut [Option<String>]) {
    let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
    for table in [elf.elf_dynamic_symbol_table(), elf.elf_symbol_table()] {
        for symbol in table.symbols() {
            let Some((range, _)) = code(symbol) else { continue };
            let first = addresses.partition_point(|&(address, _)| address < range.start);
            let within = |&&(at, _): &&(u64, usize)| at < range.end || at == range.start;
            for &(_, index) in addresses[first..].iter().take_while(within) {
                let Ok(text) = table.symbol_name(LittleEndian, symbol) else { continue };
                let name = Name::of_symbol(&String::from_utf8_lossy(text), false).plain;
                // Of aliases such as `malloc` and `__libc_malloc`, users know the plainest.
                if names[index].as_ref().is_none_or(|old| underscores(&name) < underscores(old)) {
                    names[index] = Some(name);
                }
            }
        }
    }
}
