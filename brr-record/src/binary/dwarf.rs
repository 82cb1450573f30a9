//! What DWARF adds to the symbols: source locations, and the copies of inlined functions.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use gimli::{AttributeValue as Value, DebugInfoOffset, EndianSlice, LittleEndian};
use object::{Object, ObjectSection};
use rustc_hash::FxHashMap;

use super::debug_file;
use super::file::Binary;
use super::image::Image;
use super::names::{Language, Name};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a, 'b> = gimli::UnitRef<'b, Reader<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// A file and a line.
pub type Source = (String, u32);

#[derive(Default)]
pub struct Facts {
    pub present: bool,
    /// Where the function that starts at an address is defined.
    pub sources: FxHashMap<u64, Source>,
    pub inlined: Vec<Inlined>,
}

/// The copies that were made of one function.
pub struct Inlined {
    pub name: Name,
    /// Whether the name is known to be whole: DWARF may give it without its scopes.
    pub is_qualified: bool,
    pub source: Option<Source>,
    pub copies: Vec<Vec<Range<u64>>>,
}

/// Whether an entry is in the supplementary file, and its offset.
type Key = (bool, usize);

/// What an entry says of a function. The rest is said by the entry that it refers to.
#[derive(Clone, Default)]
struct Declaration {
    name: Option<(Name, bool)>,
    source: Option<(Option<String>, u32)>,
    refers_to: Option<Key>,
}

#[derive(Default)]
struct Scan<'k> {
    keyword: &'k str,
    declarations: FxHashMap<Key, Declaration>,
    starts: Vec<(u64, Key)>,
    copies: FxHashMap<Key, Vec<Vec<Range<u64>>>>,
}

/// Reads the facts on functions whose names contain `keyword`.
pub fn read(binary: &Binary, keyword: &str) -> Result<Facts> {
    with_dwarf(binary, |dwarf| {
        let mut scan = Scan { keyword, ..Scan::default() };
        let mut present = false;
        for (dwarf, is_shared) in [(Some(&dwarf), false), (dwarf.sup(), true)] {
            let Some(dwarf) = dwarf else { continue };
            let mut headers = dwarf.units();
            while let Some(header) = headers.next()? {
                present = true;
                scan.unit(dwarf.unit(header)?.unit_ref(dwarf), is_shared)?;
            }
        }
        Ok(Facts { present, ..scan.finish(&binary.image) })
    })
}

/// The file, line and column of each instruction that has them.
pub fn places(binary: &Binary, addresses: Vec<u64>) -> Result<FxHashMap<u64, (Source, u32)>> {
    if addresses.is_empty() {
        return Ok(FxHashMap::default());
    }
    with_dwarf(binary, |dwarf| {
        let lines = addr2line::Context::from_dwarf(dwarf)?;
        let place = |address| {
            let at = lines.find_location(address).ok()??;
            Some((address, ((at.file?.into(), at.line?), at.column.unwrap_or(0))))
        };
        Ok(addresses.into_iter().filter_map(place).collect())
    })
}

fn with_dwarf<T>(
    binary: &Binary,
    read: impl FnOnce(gimli::Dwarf<Reader>) -> Result<T>,
) -> Result<T> {
    let (name, image) = match &binary.debug.found {
        Some((name, image)) => (name, image),
        None => (&binary.location.name, &binary.image),
    };
    let supplement = debug_file::supplement(&binary.location, name, image);
    let own = sections(image)?;
    let shared = supplement.as_ref().map(sections).transpose()?;
    read(own.borrow_with_sup(shared.as_ref(), |data| Reader::new(data, LittleEndian)))
}

fn sections(image: &Image) -> Result<gimli::DwarfSections<Cow<'_, [u8]>>> {
    let elf = image.elf()?;
    gimli::DwarfSections::load(|id| match elf.section_by_name(id.name()) {
        Some(section) => Ok(section.uncompressed_data()?),
        None => Ok(Cow::default()),
    })
}

impl Scan<'_> {
    fn unit(&mut self, unit: Unit, is_shared: bool) -> Result<()> {
        let key = |offset: gimli::UnitOffset| (is_shared, unit.header.offset().0 + offset.0);
        let reference = |entry: &Entry| {
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
                Value::UnitRef(offset) => Some(key(offset)),
                Value::DebugInfoRef(DebugInfoOffset(offset)) => Some((is_shared, offset)),
                Value::DebugInfoRefSup(DebugInfoOffset(offset)) => Some((true, offset)),
                _ => None,
            }
        };
        let mut language = Language::C;
        let mut scopes: Vec<(isize, &str)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        let mut entry = Entry::null();
        while !entries.is_empty() {
            // Most entries are variables and types: look at the tag before reading the rest.
            let mut ahead = entries.clone();
            let depth = entries.next_depth();
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            scopes.truncate(scopes.partition_point(|&(outer, _)| outer < depth));
            let is_scope = matches!(
                abbreviation.tag(),
                gimli::DW_TAG_namespace | gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type
            );
            let is_function = matches!(
                abbreviation.tag(),
                gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine
            );
            if !(depth == 0 || is_function || is_scope && abbreviation.has_children()) {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            }
            ahead.read_entry(&mut entry)?;
            entries = ahead;
            if depth == 0 {
                language = language_of(&entry);
            } else if is_scope {
                let name = text(unit, &entry, gimli::DW_AT_name);
                scopes.push((depth, name.unwrap_or("(anonymous namespace)")));
            } else if entry.tag() == gimli::DW_TAG_subprogram {
                if let Some(declaration) = self.declaration(unit, &entry, language, &scopes) {
                    let key = key(entry.offset());
                    let refers_to = reference(&entry);
                    self.declarations.insert(key, Declaration { refers_to, ..declaration });
                    self.starts.extend(ranges(unit, &entry)?.iter().map(|r| (r.start, key)));
                }
            } else if let Some(origin) = reference(&entry) {
                let is_other = origin < key(entry.offset())
                    && origin.0 == is_shared
                    && !self.declarations.contains_key(&origin);
                if !is_other {
                    self.copies.entry(origin).or_default().push(ranges(unit, &entry)?);
                }
            }
        }
        Ok(())
    }

    /// Nothing, if the entry's name shows that it is of no interest.
    fn declaration<'a>(
        &self,
        unit: Unit<'a, '_>,
        entry: &Entry<'a>,
        language: Language,
        scopes: &[(isize, &str)],
    ) -> Option<Declaration> {
        let symbol = text(unit, entry, gimli::DW_AT_linkage_name)
            .or_else(|| text(unit, entry, gimli::DW_AT_MIPS_linkage_name));
        let name = text(unit, entry, gimli::DW_AT_name);
        if symbol.or(name).is_some_and(|name| !name.contains(self.keyword)) {
            return None;
        }
        let scoped = |name| {
            let path: Vec<_> = scopes.iter().map(|&(_, scope)| scope).chain([name]).collect();
            (Name::new(language, path.join("::")), matches!(language, Language::C | Language::Go))
        };
        let name = symbol.map(|s| (Name::of_symbol(s, false), true)).or_else(|| name.map(scoped));
        let line = entry.attr(gimli::DW_AT_decl_line).and_then(|line| line.udata_value());
        let source = line.map(|line| (file(unit, entry), line as u32));
        Some(Declaration { name, source, refers_to: None })
    }

    /// The name and source that an entry and those behind it give, the nearest first.
    fn resolve(&self, key: Key) -> Option<(Name, bool, Option<Source>)> {
        const LONGEST_CHAIN: usize = 8;
        let next = |d: &&Declaration| self.declarations.get(&d.refers_to?);
        let chain = std::iter::successors(self.declarations.get(&key), next).take(LONGEST_CHAIN);
        let names = chain.clone().filter_map(|declaration| declaration.name.as_ref());
        let (name, is_qualified) = names.min_by_key(|(_, is_qualified)| !is_qualified)?.clone();
        let mut sources = chain.filter_map(|declaration| declaration.source.clone()).peekable();
        let line = sources.peek().map(|&(_, line)| line);
        Some((name, is_qualified, sources.find_map(|(file, _)| file).zip(line)))
    }

    fn finish(mut self, image: &Image) -> Facts {
        let sources = self.starts.iter().filter_map(|&(at, key)| Some((at, self.resolve(key)?.2?)));
        let sources = sources.collect();
        // The linker leaves the entries of discarded code in place, at or near address 0.
        let text = image.section(".text").map_or(1, |(address, _)| address);
        let is_linked = |range: &Range<u64>| range.start >= text && image.is_code(range.start);
        let inlined =
            std::mem::take(&mut self.copies).into_iter().filter_map(|(key, mut copies)| {
                let (name, is_qualified, source) = self.resolve(key)?;
                copies.retain(|ranges| ranges.first().is_some_and(is_linked));
                (!copies.is_empty()).then_some(Inlined { name, is_qualified, source, copies })
            });
        Facts { present: true, sources, inlined: inlined.collect() }
    }
}

fn language_of(unit: &Entry) -> Language {
    match unit.attr_value(gimli::DW_AT_language) {
        Some(Value::Language(gimli::DW_LANG_Go)) => Language::Go,
        Some(Value::Language(gimli::DW_LANG_Rust)) => Language::Rust,
        Some(Value::Language(other)) if other.to_string().contains("plus") => Language::Cpp,
        _ => Language::C,
    }
}

fn text<'a>(unit: Unit<'a, '_>, entry: &Entry<'a>, name: gimli::DwAt) -> Option<&'a str> {
    unit.attr_string(entry.attr_value(name)?).ok()?.to_string().ok()
}

fn ranges<'a>(unit: Unit<'a, '_>, entry: &Entry<'a>) -> Result<Vec<Range<u64>>> {
    let mut found = Vec::new();
    let mut ranges = unit.die_ranges(entry)?;
    while let Some(range) = ranges.next()? {
        found.extend((range.begin < range.end).then_some(range.begin..range.end));
    }
    Ok(found)
}

fn file<'a>(unit: Unit<'a, '_>, entry: &Entry<'a>) -> Option<String> {
    let Value::FileIndex(index) = entry.attr_value(gimli::DW_AT_decl_file)? else { return None };
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    // Folder 0 is the unit's own.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    let parts = folder.into_iter().chain([file.path_name()]);
    let parts = unit.comp_dir.into_iter().chain(parts.filter_map(|p| unit.attr_string(p).ok()));
    let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
    Some(path.components().collect::<PathBuf>().to_string_lossy().into())
}
