//! Names addresses as of one moment. JIT addresses are reused within milliseconds, so the caller
//! applies loads and unloads in their order among the samples.

use std::collections::BTreeMap;

use brr_format::Rows;
use brr_format::kernel_roles::{self, Role};
use brr_format::tables::Function;
use rustc_hash::FxHashMap;

use crate::kernel::kallsyms::{Kallsyms, Symbol};

/// Stands in a kernel stack for the `[uprobes]` page. No kernel code has this address.
pub const UPROBES_ADDRESS: u64 = 1;
/// How the names of the functions that walk down a trie start.
const TRIE_WALKS: [&str; 2] = ["trie_lookup_elem", "longest_prefix_match"];

/// What a function means for keeping a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Program { selected: bool },
    Kernel(Role),
}

/// An address, named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub function_id: i64,
    pub byte_offset: u32,
    pub meaning: Meaning,
}

/// The stand-ins for code that has no name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Nameless {
    User,
    /// The page on which the kernel has a probed instruction executed, and the way back from a trap.
    Uprobes,
    Unknown,
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Address(u64),
    Nameless(Nameless),
}

struct ProgramCode {
    end: u64,
    prog_id: u32,
    function_id: i64,
    selected: bool,
    /// Unloaded, but its last runs may be under way until something else takes its place.
    retired: bool,
}

#[derive(Default)]
pub struct Symbols {
    kallsyms: Kallsyms,
    /// By start. They never overlap.
    programs: BTreeMap<u64, ProgramCode>,
    /// By start, with end and name. The kernel says that each fills a page, whatever its size, so
    /// they overlap each other and programs: a program wins, then the nearest start.
    generated: BTreeMap<u64, (u64, String)>,
    /// The functions, programs aside, that the current file has a row for.
    declared: FxHashMap<Key, (i64, Role)>,
    /// The ids of those that walk down a trie.
    trie_walks: Vec<i64>,
    next_id: i64,
    /// Rises whenever an address may have changed its name.
    generation: u64,
}

impl Symbols {
    pub fn new(mut kallsyms: Kallsyms) -> Self {
        let generated = kallsyms.take_generated();
        let mut symbols = Self { kallsyms, ..Self::default() };
        for (address, name) in generated {
            symbols.add_generated(address, rustix::param::page_size() as u32, name);
        }
        symbols
    }

    pub fn kallsyms(&mut self) -> &mut Kallsyms {
        &mut self.kallsyms
    }

    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn walks_trie(&self, function_id: i64) -> bool {
        self.trie_walks.contains(&function_id)
    }

    /// Modules came or went.
    pub fn replace_kallsyms(&mut self, kallsyms: Kallsyms) {
        self.kallsyms = kallsyms;
        self.new_file();
    }

    pub fn new_file(&mut self) {
        self.declared.clear();
        self.trie_walks.clear();
        self.generation += 1;
    }

    pub fn add_program(
        &mut self,
        prog_id: u32,
        function_id: i64,
        address: u64,
        bytes: u32,
        selected: bool,
    ) {
        if address != 0 && bytes != 0 {
            let end = address.saturating_add(bytes.into());
            self.evict(address, end, |_| true);
            self.programs.insert(
                address,
                ProgramCode { end, prog_id, function_id, selected, retired: false },
            );
        }
    }

    /// For the function that was added at this address, unless another has taken its place.
    pub fn retire_function(&mut self, prog_id: u32, address: u64) {
        if let Some(code) = self.programs.get_mut(&address) {
            code.retired |= code.prog_id == prog_id;
        }
    }

    pub fn retain_programs(&mut self, keep: impl Fn(u32) -> bool) {
        self.programs.retain(|_, code| keep(code.prog_id));
        self.generation += 1;
    }

    pub fn add_generated(&mut self, address: u64, bytes: u32, name: String) {
        let end = address.saturating_add(bytes.into());
        self.evict(address, end, |code| code.retired);
        self.declared.remove(&Key::Address(address));
        self.generated.insert(address, (end, name));
    }

    pub fn remove_generated(&mut self, address: u64) {
        self.generated.remove(&address);
        self.declared.remove(&Key::Address(address));
        self.generation += 1;
    }

    fn evict(&mut self, start: u64, end: u64, evictable: impl Fn(&ProgramCode) -> bool) {
        let overlapping = self.programs.range(..end).rev().take_while(|(_, code)| code.end > start);
        let starts: Vec<u64> =
            overlapping.filter(|(_, code)| evictable(code)).map(|(&at, _)| at).collect();
        for start in starts {
            self.programs.remove(&start);
        }
        self.generation += 1;
    }

    /// A return address may lie just past its function, after a call that never returns.
    pub fn place(&mut self, address: u64, is_return: bool, rows: &mut Rows) -> Place {
        if address == UPROBES_ADDRESS {
            return self.nameless(Nameless::Uprobes, rows);
        }
        if is_return && let Some(place) = self.find(address.wrapping_sub(1), rows) {
            return Place { byte_offset: place.byte_offset + 1, ..place };
        }
        self.find(address, rows).unwrap_or_else(|| self.nameless(Nameless::Unknown, rows))
    }

    fn find(&mut self, address: u64, rows: &mut Rows) -> Option<Place> {
        if let Some((start, code)) =
            self.programs.range(..=address).next_back().filter(|p| address < p.1.end)
        {
            let meaning = Meaning::Program { selected: code.selected };
            return Some(Place {
                function_id: code.function_id,
                byte_offset: (address - start) as u32,
                meaning,
            });
        }
        let generated = self.generated.range(..=address).next_back().filter(|g| address < g.1.0);
        let Symbol { address: start, name, module, is_generated } = match generated {
            Some((&address, (_, name))) => {
                Symbol { address, name, module: None, is_generated: true }
            }
            None => self.kallsyms.find(address)?,
        };
        let declare = || {
            if TRIE_WALKS.iter().any(|prefix| name.starts_with(prefix)) {
                self.trie_walks.push(self.next_id);
            }
            let kind = if is_generated { "trampoline" } else { "kernel" };
            declare(&mut self.next_id, kind, name, module, rows)
        };
        let (function_id, role) = *self.declared.entry(Key::Address(start)).or_insert_with(declare);
        Some(Place {
            function_id,
            byte_offset: (address - start) as u32,
            meaning: Meaning::Kernel(role),
        })
    }

    pub fn nameless(&mut self, which: Nameless, rows: &mut Rows) -> Place {
        let (kind, name) = match which {
            Nameless::User => ("user", "[user]"),
            Nameless::Uprobes => ("user", "[uprobes]"),
            Nameless::Unknown => ("unknown", "[unknown]"),
        };
        let declare = || declare(&mut self.next_id, kind, name, None, rows);
        let (function_id, role) =
            *self.declared.entry(Key::Nameless(which)).or_insert_with(declare);
        Place { function_id, byte_offset: 0, meaning: Meaning::Kernel(role) }
    }
}

fn declare(
    next_id: &mut i64,
    kind: &str,
    name: &str,
    module: Option<&str>,
    rows: &mut Rows,
) -> (i64, Role) {
    let function_id = *next_id;
    *next_id += 1;
    let module = module.map(Into::into);
    rows.push(Function {
        function_id,
        kind: kind.into(),
        name: name.into(),
        module,
        ..Function::default()
    });
    (function_id, kernel_roles::role(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(symbols: &mut Symbols, address: u64) -> String {
        let mut rows = Rows::default();
        symbols.new_file();
        let place = symbols.place(address, false, &mut rows);
        let declared = rows.of::<Function>().pop().map(|function| function.name);
        declared.unwrap_or_else(|| format!("{}+{}", place.function_id, place.byte_offset))
    }

    #[test]
    fn a_new_program_takes_all_of_an_old_one_that_it_overlaps() {
        let mut symbols = Symbols::default();
        symbols.add_program(1, 100, 0x1000, 0x100, true);
        symbols.retire_function(1, 0x1000);
        assert_eq!(name(&mut symbols, 0x1090), "100+144");
        symbols.add_program(2, 200, 0x1080, 0x100, true);
        assert_eq!(name(&mut symbols, 0x1090), "200+16");
        assert_eq!(name(&mut symbols, 0x1010), "[unknown]");
    }

    #[test]
    fn a_trampoline_yields_to_a_loaded_program_but_not_to_an_unloaded_one() {
        let mut symbols = Symbols::default();
        symbols.add_program(1, 100, 0x1000, 0x100, true);
        symbols.add_program(2, 200, 0x1200, 0x100, true);
        symbols.retire_function(1, 0x1000);
        symbols.add_generated(0x1000, 0x1000, "bpf_trampoline_1".into());
        assert_eq!(name(&mut symbols, 0x1010), "bpf_trampoline_1");
        assert_eq!(name(&mut symbols, 0x1210), "200+16");
    }
}
