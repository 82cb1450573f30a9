//! Picks the one function that a user's name means, or says why there is none.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};
use object::{Object, ObjectSymbol};

use super::catalog::{Catalog, Entry};
use super::file::Binary;
use super::names::{self, Language, Name};
use super::symbols::{self, Symbol};
use super::{debug_file, go, listed};

pub struct Selected<'a> {
    pub name: String,
    pub entry: Entry<'a>,
    pub notes: Vec<String>,
}

/// `wanted` is a source name or a symbol. `@FILE` after it chooses by source file, and `@VERSION`
/// one of the versions that a library exports.
pub fn function<'a>(binary: &'a Binary, wanted: &str) -> Result<Selected<'a>> {
    let shown = binary.location.name.display();
    let (name, file) = wanted.split_once('@').map_or((wanted, None), |(n, f)| (n, Some(f)));
    ensure!(!name.is_empty(), "no function is named; `brr-record functions {shown}` lists them");
    let versions = file.map(|_| symbols::versions(&binary.image, name)).unwrap_or_default();
    let is_asked = |version: &str| file.is_some_and(|text| text.trim_start_matches('@') == version);
    let address = versions.iter().find(|(version, _)| is_asked(version)).map(|found| found.1);
    let is_wanted = |own: &Name, symbol: Option<&Symbol>| match address {
        Some(at) => symbol.is_some_and(|s| s.text == name && s.addresses.start == at),
        None => symbol.is_some_and(|symbol| symbol.text == name) || own.matches(name),
    };
    let Catalog { mut entries, has_dwarf, dwarf_error } =
        Catalog::new(binary, &names::keyword(name), is_wanted);
    entries.retain(|_, entry| entry.members().next().is_some());
    if entries.is_empty() {
        return Err(unknown(binary, name, has_dwarf));
    }
    if let Some(file) = file.filter(|_| address.is_none()) {
        entries.values_mut().for_each(|entry| entry.keep_from(file));
        entries.retain(|_, entry| entry.members().next().is_some());
        let versions = listed(versions.iter().map(|(version, _)| version));
        let known =
            if versions.is_empty() { versions } else { format!("; its versions are {versions}") };
        ensure!(
            !entries.is_empty(),
            "{shown} has no {name} that is known to be from {file}{known}"
        );
    }
    for entry in entries.values_mut().filter(|entry| entry.language() == Some(Language::C)) {
        // The exported function is meant, and not a static one of the same name.
        let exported = entry.callable().find(|instance| instance.symbol.exported);
        if let Some((file, _)) = exported.and_then(|instance| instance.source.clone()) {
            entry.keep_from(&file);
        }
    }
    if entries.contains_key(name) {
        entries.retain(|plain, _| plain == name);
    }
    let is_wrapper = |entry: &Entry| {
        entry.copies.is_empty() && entry.instances.iter().all(|i| i.symbol.secondary)
    };
    if !entries.values().all(is_wrapper) {
        entries.retain(|_, entry| !is_wrapper(entry));
    }
    let is_exact = |entry: &Entry| entry.members().any(|(own, _)| own.is_exactly(name));
    if entries.values().any(is_exact) {
        entries.retain(|_, entry| is_exact(entry));
    }
    let mut candidates: Vec<_> = entries.iter().flat_map(|(name, e)| choices(name, e)).collect();
    let Some((name, entry)) = entries.pop_first().filter(|_| candidates.len() == 1) else {
        const MOST: usize = 30;
        if candidates.len() > MOST {
            let more = candidates.len() - MOST;
            candidates.truncate(MOST);
            candidates.push(format!("and {more} more, which `brr-record functions` lists"));
        }
        bail!("{wanted} is ambiguous in {shown}; name one of:\n  {}", candidates.join("\n  "));
    };
    let notes = notes(binary, &name, &entry, has_dwarf, dwarf_error);
    Ok(Selected { name, entry, notes })
}

fn notes(
    binary: &Binary,
    name: &str,
    entry: &Entry,
    has_dwarf: bool,
    dwarf_error: Option<String>,
) -> Vec<String> {
    let mut notes = Vec::new();
    let is_exported = entry.instances.iter().any(|instance| instance.symbol.exported);
    if let Some(error) = dwarf_error {
        let binary = binary.short_name();
        notes.push(format!(
            "The DWARF of {binary} is unreadable ({error}), so inlined copies are not timed."
        ));
    } else if !is_exported && (!has_dwarf || entry.source().is_none()) {
        notes.push(format!(
            "{name} has no debug information, so any calls that were inlined are not counted."
        ));
    }
    let overloads: BTreeSet<_> = entry.callable().map(|instance| &*instance.name.full).collect();
    if entry.language() == Some(Language::Cpp) && overloads.len() > 1 {
        notes.push(format!(
            "These are timed together; name one to time it alone: {}.",
            listed(overloads)
        ));
    }
    let namesakes =
        entry.callable().filter(|i| i.name.suffix.is_empty() && i.source.is_none()).count();
    if entry.language() == Some(Language::C) && namesakes > 1 {
        notes.push(format!(
            "Several functions are called {name}, and are timed together: without debug \
             information they cannot be told apart."
        ));
    }
    notes
}

/// How to ask for an entry. C's static functions can share a name, and then go by their files.
fn choices(name: &str, entry: &Entry) -> Vec<String> {
    let files: BTreeSet<_> = entry.members().filter_map(|(_, source)| Some(&source?.0)).collect();
    if entry.language() == Some(Language::C) && files.len() > 1 {
        return files.iter().map(|file| format!("{name}@{file}")).collect();
    }
    let source = entry.source().map(|(file, line)| format!("  ({file}:{line})"));
    vec![format!("{name}{}", source.unwrap_or_default())]
}

fn unknown(binary: &Binary, wanted: &str, has_dwarf: bool) -> anyhow::Error {
    let shown = binary.location.name.display();
    let library = super::imports::libraries(&binary.location, &binary.image)
        .into_iter()
        .filter_map(|location| Binary::open(location).ok())
        .find(|library| library.symbols.iter().any(|s| s.exported && is_named(&s.text, wanted)))
        .map(|library| library.location.name.display().to_string());
    if is_imported(binary, wanted) {
        let library = library.as_deref().unwrap_or("LIBRARY");
        return anyhow!(
            "{shown} only calls {wanted}, which is in a library; use {library}:{wanted}"
        );
    }
    // Such as libpthread, which glibc has emptied into libc.
    if let Some(library) = library {
        return anyhow!(
            "{shown} has no function {wanted}, but a library that it needs has; use {library}:{wanted}"
        );
    }
    let is_in = |go: go::Table| go.names().any(|name| Name::of_symbol(name, true).matches(wanted));
    if go::Table::of(&binary.image).is_some_and(is_in) {
        return anyhow!(
            "{wanted} is inlined everywhere in {shown}, which has no DWARF to tell where; mark it \
             //go:noinline, or build without -ldflags=-w and -s"
        );
    }
    let mut message = format!("{shown} has no function {wanted}");
    let close = close_matches(binary.symbols.iter().map(|symbol| symbol.name()), wanted);
    if !close.is_empty() {
        message += &format!("; close matches: {}", close.join(", "));
    }
    let advice = stripped_advice(binary).unwrap_or_else(|| match has_dwarf {
        true => format!(
            "`brr-record functions {shown} PATTERN` lists what there is. The compiler may have \
             removed it, merged it with an identical function, or inlined it in code that was \
             built without -g."
        ),
        false => {
            "It may have been inlined: with debug information (-g, or debug = true for Cargo) brr \
             finds inlined copies too."
                .into()
        }
    });
    anyhow!("{message}\n{advice}")
}

fn is_named(symbol: &str, wanted: &str) -> bool {
    Name::of_symbol(symbol, false).is_exactly(wanted)
}

fn is_imported(binary: &Binary, wanted: &str) -> bool {
    binary.image.elf().is_ok_and(|elf| {
        let mut imports = elf.dynamic_symbols().filter(|symbol| symbol.is_undefined());
        imports.any(|symbol| symbol.name().is_ok_and(|symbol| is_named(symbol, wanted)))
    })
}

pub fn close_matches(names: impl Iterator<Item = Name>, wanted: &str) -> Vec<String> {
    let limit = (names::keyword(wanted).len() / 3).clamp(1, 4);
    let scored = names.map(|name| (name.distance(wanted), name.plain.len(), name.plain));
    let close: BTreeSet<_> = scored.filter(|(distance, ..)| *distance <= limit).collect();
    close.into_iter().take(5).map(|(.., name)| name).collect()
}

/// What would help, if the binary has lost its symbols.
pub fn stripped_advice(binary: &Binary) -> Option<String> {
    let has_symbols = binary.image.section(".symtab").is_some() || binary.debug.found.is_some();
    if has_symbols || go::Table::of(&binary.image).is_some() {
        return None;
    }
    let name = binary.location.name.display();
    let mut advice = format!(
        "It is stripped, so only the functions that it exports are known. Use a build that is not \
         stripped, install its debug package (-dbgsym or -debuginfo), or put its debug file at \
         {name}.debug."
    );
    if let Some(id) = debug_file::build_id(&binary.image) {
        advice += &format!(" `debuginfod-find debuginfo {id}` may fetch it.");
    }
    if let Some(stale) = &binary.debug.stale {
        advice += &format!(" {} is from another build.", stale.display());
    }
    Some(advice)
}
