//! The function table that the Go runtime needs for itself, and that stripping therefore leaves.
//! Its layout is that of `pcHeader` and `_func` in Go's `runtime` package, from Go 1.18 on.

use std::ffi::CStr;
use std::ops::Range;

use object::{Object, ObjectSymbol};

use super::image::Image;
use super::imports::{self, Slot};

const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;

pub struct Table<'a> {
    /// Where `_func` has its id and flags.
    id_at: usize,
    count: usize,
    text: u64,
    names: &'a [u8],
    units: &'a [u8],
    files: &'a [u8],
    values: &'a [u8],
    functions: &'a [u8],
}

pub struct Function<'a> {
    pub name: &'a str,
    pub addresses: Range<u64>,
    pub is_assembly: bool,
    /// What kind of special function it is, in a numbering that changes between versions.
    pub kind: u8,
    record: &'a [u8],
}

pub fn is_go(image: &Image) -> bool {
    [".go.buildinfo", ".gopclntab"].iter().any(|name| image.section(name).is_some())
}

impl<'a> Table<'a> {
    pub fn of(image: &'a Image) -> Option<Self> {
        if !is_go(image) {
            return None;
        }
        // An external linker merges the table into a section of its own choice.
        let sections = [".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"];
        sections.iter().filter_map(|name| image.section(name)).find_map(|(address, data)| {
            let mut starts = (0..data.len()).step_by(8);
            starts.find_map(|at| Self::parse(image, address.checked_add(at as u64)?, &data[at..]))
        })
    }

    fn parse(image: &Image, address: u64, data: &'a [u8]) -> Option<Self> {
        let id_at = match (u32_at(data, 0)?, data.get(4..8)?) {
            (GO_1_18, [0, 0, 1 | 4, 8]) => 36,
            (GO_1_20, [0, 0, 1 | 4, 8]) => 40,
            _ => return None,
        };
        let word = |n: usize| Some(u64::from_le_bytes(*data.get(8 + 8 * n..)?.first_chunk()?));
        let part = |n| data.get(word(n)? as usize..);
        let relocated = || match imports::slot(image, address.checked_add(24)?)? {
            Slot::Address(text) => Some(text),
            _ => None,
        };
        let text = (word(2).filter(|&text| text != 0))
            .or_else(relocated)
            .or_else(|| Some(image.elf().ok()?.symbol_by_name("runtime.text")?.address()))
            .or_else(|| Self::text_of_module(image, address))?;
        let functions = part(7)?;
        let count = (word(0)? as usize).min(functions.len() / 8);
        let (names, units, files, values) = (part(3)?, part(4)?, part(5)?, part(6)?);
        Some(Self { id_at, count, text, names, units, files, values, functions })
    }

    /// Newer linkers leave the start of the code to `moduledata`, which begins with the table's
    /// address and has the start as its 23rd word.
    fn text_of_module(image: &Image, table: u64) -> Option<u64> {
        let sections = [".go.module", ".noptrdata"].iter().filter_map(|name| image.section(name));
        sections.into_iter().find_map(|(_, data)| {
            let words = data.as_chunks().0;
            let at = words.iter().position(|&word| u64::from_le_bytes(word) == table)?;
            Some(u64::from_le_bytes(*words.get(at + 22)?)).filter(|&text| image.is_code(text))
        })
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'a>> {
        (0..self.count).filter_map(|index| self.function(index))
    }

    fn start(&self, index: usize) -> Option<u64> {
        self.text.checked_add(u32_at(self.functions, 8 * index)?.into())
    }

    fn function(&self, index: usize) -> Option<Function<'a>> {
        const ASSEMBLY: u8 = 4;
        let record = self.functions.get(u32_at(self.functions, 8 * index + 4)? as usize..)?;
        Some(Function {
            name: text_at(self.names, u32_at(record, 4)?)?,
            addresses: self.start(index)?..self.start(index + 1)?,
            is_assembly: record.get(self.id_at + 1)? & ASSEMBLY != 0,
            kind: *record.get(self.id_at)?,
            record,
        })
    }

    pub fn function_at(&self, address: u64) -> Option<Function<'a>> {
        let entries = &self.functions.as_chunks::<8>().0[..self.count];
        let offset = u32::try_from(address.checked_sub(self.text)?).ok()?;
        let after = entries.partition_point(|entry| u32_at(entry, 0) <= Some(offset));
        self.function(after.checked_sub(1)?).filter(|f| f.addresses.contains(&address))
    }

    /// The names of all functions, including those that exist only as inlined copies.
    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        let length = self.names.len().saturating_sub(self.units.len());
        self.names[..length].split(|&byte| byte == 0).filter_map(|name| str::from_utf8(name).ok())
    }

    /// The file and line of a function's first instruction.
    pub fn source(&self, function: &Function) -> Option<(String, u32)> {
        let field = |at| u32_at(function.record, at);
        let file = field(32)?.checked_add(self.first_value(field(20)?)?)?;
        let file = text_at(self.files, u32_at(self.units, 4 * file as usize)?)?;
        Some((file.into(), self.first_value(field(24)?)?))
    }

    /// A table of values by address starts with a zigzag varint: the difference from -1.
    fn first_value(&self, table: u32) -> Option<u32> {
        let mut bytes =
            gimli::EndianSlice::new(self.values.get(table as usize..)?, gimli::LittleEndian);
        let zigzag = gimli::Reader::read_uleb128(&mut bytes).ok().filter(|value| value % 2 == 0)?;
        u32::try_from(zigzag / 2).ok()?.checked_sub(1)
    }
}

fn u32_at(data: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?))
}

fn text_at(data: &[u8], at: u32) -> Option<&str> {
    CStr::from_bytes_until_nul(data.get(at as usize..)?).ok()?.to_str().ok()
}
