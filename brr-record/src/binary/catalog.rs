//! A binary's functions as its author knows them: one entry for all that was made from one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use super::dwarf::{self, Source};
use super::file::Binary;
use super::go;
use super::names::{Language, Name};
use super::symbols::Symbol;

#[derive(Default)]
pub struct Catalog<'a> {
    /// By plain name.
    pub entries: BTreeMap<String, Entry<'a>>,
    /// Whether inlined copies are known.
    pub has_dwarf: bool,
    /// Why DWARF that is there could not be read.
    pub dwarf_error: Option<String>,
}

#[derive(Default)]
pub struct Entry<'a> {
    /// Instances of a generic, overloads, clones and cold pieces.
    pub instances: Vec<Instance<'a>>,
    pub copies: Vec<InlinedCopy>,
}

pub struct Instance<'a> {
    pub name: Name,
    pub symbol: &'a Symbol,
    pub source: Option<Source>,
}

pub struct InlinedCopy {
    pub name: Name,
    /// Never empty.
    pub ranges: Vec<Range<u64>>,
    pub source: Option<Source>,
}

impl<'a> Catalog<'a> {
    /// The functions whose symbols contain `keyword`, and that `wanted` accepts by name or symbol.
    /// An inlined copy has no symbol.
    pub fn new(
        binary: &'a Binary,
        keyword: &str,
        wanted: impl Fn(&Name, Option<&Symbol>) -> bool,
    ) -> Self {
        let mut catalog = Self::default();
        let facts = dwarf::read(binary, keyword).unwrap_or_else(|error| {
            catalog.dwarf_error = Some(format!("{error:#}"));
            dwarf::Facts::default()
        });
        catalog.has_dwarf = facts.present;
        let go = go::Table::of(&binary.image);
        for symbol in binary.symbols.iter().filter(|symbol| symbol.text.contains(keyword)) {
            let name = symbol.name();
            if wanted(&name, Some(symbol)) {
                let start = symbol.addresses.start;
                let source = (go.as_ref().and_then(|go| go.source(&go.function_at(start)?)))
                    .or_else(|| facts.sources.get(&start).cloned());
                let entry = catalog.entries.entry(name.plain.clone()).or_default();
                entry.instances.push(Instance { name, symbol, source });
            }
        }
        for inlined in facts.inlined {
            let name = match inlined.is_qualified {
                true => inlined.name,
                false => catalog.qualify(inlined.name, &inlined.source),
            };
            if wanted(&name, None) {
                let source = inlined.source;
                let copy =
                    |ranges| InlinedCopy { name: name.clone(), ranges, source: source.clone() };
                let entry = catalog.entries.entry(name.plain.clone()).or_default();
                entry.copies.extend(inlined.copies.into_iter().map(copy));
            }
        }
        catalog.entries.values_mut().for_each(Entry::tidy);
        catalog
    }

    /// The whole name, from the instance that is defined in the same place.
    fn qualify(&self, name: Name, source: &Option<Source>) -> Name {
        if self.entries.contains_key(&name.plain) {
            return name;
        }
        let mut instances = self.entries.values().flat_map(|entry| &entry.instances);
        let same = instances.find(|i| i.source == *source && i.name.matches(&name.plain));
        same.map_or(name, |instance| instance.name.clone())
    }
}

impl Entry<'_> {
    /// Leaves out what would count a call twice.
    fn tidy(&mut self) {
        if self.instances.iter().any(|i| !i.symbol.secondary && !i.name.is_cold()) {
            self.instances.retain(|instance| !instance.symbol.secondary);
        }
        self.instances.dedup_by_key(|instance| instance.symbol.addresses.start);
        self.copies.sort_by_key(|copy| copy.ranges[0].start);
        self.copies.dedup_by(|a, b| a.ranges == b.ranges);
    }

    /// Leaves what is defined in a source file whose path ends with `file`.
    pub fn keep_from(&mut self, file: &str) {
        let is_in = |source: &Option<Source>| {
            source.as_ref().is_some_and(|(path, _)| Path::new(path).ends_with(file))
        };
        self.instances.retain(|instance| is_in(&instance.source) || instance.name.is_cold());
        self.copies.retain(|copy| is_in(&copy.source));
    }

    /// The instances that can be called.
    pub fn callable(&self) -> impl Iterator<Item = &Instance<'_>> {
        self.instances.iter().filter(|instance| !instance.name.is_cold())
    }

    /// The name and source of each instance and copy.
    pub fn members(&self) -> impl Iterator<Item = (&Name, Option<&Source>)> {
        let copies = self.copies.iter().map(|copy| (&copy.name, copy.source.as_ref()));
        self.callable().map(|instance| (&instance.name, instance.source.as_ref())).chain(copies)
    }

    pub fn source(&self) -> Option<&Source> {
        self.members().find_map(|(_, source)| source)
    }

    pub fn language(&self) -> Option<Language> {
        self.members().next().map(|(name, _)| name.language)
    }
}
