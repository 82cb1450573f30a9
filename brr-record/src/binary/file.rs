//! A binary with everything that is known about its code.

use std::ops::Range;

use anyhow::Result;

use super::Stack;
use super::debug_file::{self, Search};
use super::image::Image;
use super::locate::Location;
use super::symbols::{self, Kind, Symbol};
use super::unwind::Unwind;

pub struct Binary {
    pub location: Location,
    pub image: Image,
    pub debug: Search,
    /// By address.
    pub symbols: Vec<Symbol>,
    pub unwind: Unwind,
}

impl Binary {
    pub fn open(location: Location) -> Result<Self> {
        let image = Image::open(&location.path)?;
        let debug = match image.section(".debug_info") {
            Some(_) => Search::default(),
            None => debug_file::separate(&location, &image),
        };
        let symbols = symbols::read(&image, debug.found.as_ref().map(|(_, image)| image));
        let unwind = Unwind::read(&image);
        Ok(Self { location, image, debug, symbols, unwind })
    }

    /// The file's name without its folders, for messages.
    pub fn short_name(&self) -> String {
        self.location.name.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The symbol that holds an address; of aliases, the one that users are likeliest to know.
    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        let before =
            &self.symbols[..self.symbols.partition_point(|s| s.addresses.start <= address)];
        let start = before.last()?.addresses.start;
        let aliases = before.iter().rev().take_while(|symbol| symbol.addresses.start == start);
        aliases
            .filter(|symbol| symbol.addresses.contains(&address) || start == address)
            .min_by_key(|symbol| (symbol.addresses.is_empty(), !symbol.exported, symbol.text.len()))
    }

    /// What to call the code at an address.
    pub fn name_at(&self, address: u64) -> String {
        match self.symbol_at(address) {
            Some(symbol) => symbol.name().plain,
            None => format!("{}+{address:#x}", self.short_name()),
        }
    }

    /// The function, or the piece of one, that holds an address.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let named = self.symbol_at(address).map(|symbol| &symbol.addresses);
        let unwound = || self.unwind.entry(address).map(|entry| &entry.addresses);
        named.filter(|addresses| !addresses.is_empty()).or_else(unwound).cloned()
    }

    /// Go's assembly functions may use the goroutine's register for something else.
    pub fn stack_at(&self, address: u64) -> Stack {
        match self.symbol_at(address).map(|symbol| symbol.kind) {
            Some(Kind::Go) => Stack::Goroutine,
            _ => Stack::Thread,
        }
    }
}
