//! `/proc/kallsyms`, which lists every symbol of the kernel and its modules.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result};

use super::Symbol;

pub const BPF_CALL_BASE: &str = "__bpf_call_base";
/// How the names of the padding before each function start.
pub const PADDING: [&str; 2] = ["__pfx_", "__cfi_"];
/// The markers after which there is no code.
pub const ENDS: [&str; 2] = ["_etext", "_einittext"];
/// Only per-CPU variables come before the first function, and they take less than this.
const START_BYTES: u64 = 64 << 10;
/// The kernel gives no sizes. A function ends where the next starts, except the last of a module,
/// after which anything may follow.
const LAST_FUNCTION_BYTES: u64 = 4096;

#[derive(Default)]
pub struct Listing {
    /// By address, one per address.
    entries: Vec<Entry>,
    names: String,
    /// Index 0 stands for the kernel itself.
    modules: Vec<String>,
    pub bpf_call_base: u64,
    /// Trampolines and other code that the kernel generated, programs aside.
    pub generated: Vec<(u64, String)>,
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    name_start: u32,
    name_bytes: u16,
    module: u16,
}

fn open() -> Result<impl BufRead> {
    let file = File::open("/proc/kallsyms")
        .context("cannot read /proc/kallsyms; mount /proc, on a kernel with CONFIG_KALLSYMS")?;
    Ok(BufReader::with_capacity(64 << 10, file))
}

/// Whether the kernel shows this process its addresses. It hides them as zeros, not errors.
pub fn addresses_visible() -> Result<bool> {
    for line in open()?.split(b'\n') {
        if let Some((address, ..)) = function(&line?) {
            return Ok(address != 0);
        }
    }
    Ok(false)
}

/// The address, name and module on a line, if it is a function's.
fn function(line: &[u8]) -> Option<(u64, &str, &str)> {
    let (digits, [b' ', b't' | b'T' | b'w' | b'W', b' ', rest @ ..]) =
        line.split_first_chunk::<16>()?
    else {
        return None;
    };
    // The padding before each function, which never runs, is half of the file.
    if PADDING.iter().any(|prefix| rest.starts_with(prefix.as_bytes())) {
        return None;
    }
    let rest = str::from_utf8(rest.trim_ascii_end()).ok()?;
    let (name, module) = match rest.strip_suffix(']') {
        Some(rest) => rest.split_once("\t[")?,
        None => (rest, ""),
    };
    // Without a branch, which these digits would defeat.
    let value = |digit: &u8| u64::from((digit & 15) + 9 * (digit >> 6));
    Some((digits.iter().fold(0, |address, digit| address << 4 | value(digit)), name, module))
}

impl Listing {
    pub fn read() -> Result<Self> {
        Self::parse(open()?).context("cannot read /proc/kallsyms")
    }

    /// Reads only as far as the kernel's first functions.
    pub fn read_start() -> Result<Self> {
        Ok(Self::parse(open()?.take(START_BYTES))?)
    }

    fn parse(mut input: impl BufRead) -> std::io::Result<Self> {
        let mut symbols = Self { modules: vec![String::new()], ..Self::default() };
        let mut line = Vec::new();
        while input.read_until(b'\n', &mut line)? > 0 {
            if let Some((address, name, module)) = function(&line) {
                symbols.add(address, name, module);
            }
            line.clear();
        }
        // Of several names for one address, a section marker is the worst and the plainest is best.
        let mut entries = std::mem::take(&mut symbols.entries);
        let rank = |entry: &Entry| {
            let name = symbols.name(entry);
            let marker = ["_text", "_stext", "_text_start", "_text_end"]
                .iter()
                .any(|end| name.ends_with(end));
            (marker, name.len() - name.trim_start_matches('_').len())
        };
        entries.sort_by_key(|entry| entry.address);
        for aliases in entries.chunk_by_mut(|a, b| a.address == b.address) {
            aliases.sort_by_key(rank);
        }
        entries.dedup_by_key(|entry| entry.address);
        Ok(Self { entries, ..symbols })
    }

    fn add(&mut self, address: u64, name: &str, module: &str) {
        // The kernel hides an address as zero.
        if address == 0 {
            return;
        }
        if module == "bpf" || module.starts_with("__builtin__") {
            if !name.starts_with("bpf_prog_") {
                self.generated.push((address, name.into()));
            }
            return;
        }
        if name == BPF_CALL_BASE {
            self.bpf_call_base = address;
        }
        if !module.is_empty() && self.modules.last().is_some_and(|last| last != module) {
            self.modules.push(module.into());
        }
        self.entries.push(Entry {
            address,
            name_start: self.names.len() as u32,
            name_bytes: name.len() as u16,
            module: if module.is_empty() { 0 } else { self.modules.len() as u16 - 1 },
        });
        self.names.push_str(name);
    }

    fn name(&self, entry: &Entry) -> &str {
        &self.names[entry.name_start as usize..][..entry.name_bytes.into()]
    }

    /// The function that holds an address.
    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        let next = self.entries.partition_point(|entry| entry.address <= address);
        let entry = self.entries.get(next.checked_sub(1)?)?;
        let name = self.name(entry);
        let bounded = self.entries.get(next).is_some_and(|next| next.module == entry.module);
        let inside = bounded || address - entry.address < LAST_FUNCTION_BYTES;
        (inside && !ENDS.contains(&name)).then(|| Symbol {
            address: entry.address,
            name,
            module: (entry.module > 0).then(|| self.modules[usize::from(entry.module)].as_str()),
            is_generated: false,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "\
ffffffff81000000 T _stext
ffffffff81000000 T __softirqentry_text_start
ffffffff81000000 T __do_softirq
ffffffff810000f0 T __pfx_memcpy
ffffffff81000100 T __memcpy
ffffffff81000100 T memcpy
ffffffff81000200 T _etext
ffffffff82000000 D jiffies
ffffffffc0000000 t veth_xmit\t[veth]
ffffffffc0200000 t bpf_prog_0123456789abcdef_main\t[bpf]
ffffffffc0300000 t bpf_trampoline_42\t[bpf]
";

    #[test]
    fn addresses_get_the_best_name_and_gaps_get_none() {
        let symbols = Listing::parse(LISTING.as_bytes()).unwrap();
        let find = |address| symbols.find(address).map(|symbol| (symbol.name, symbol.module));
        assert_eq!(find(0xffffffff81000010), Some(("__do_softirq", None)));
        assert_eq!(find(0xffffffff810001ff), Some(("memcpy", None)));
        assert_eq!(find(0xffffffffc0000010), Some(("veth_xmit", Some("veth"))));
        for gap in [0x1000, 0xffffffff81000208, 0xffffffff82000000, 0xffffffffc0200010] {
            assert_eq!(find(gap), None, "{gap:x}");
        }
        assert_eq!(symbols.generated, [(0xffffffffc0300000, "bpf_trampoline_42".to_string())]);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        let hidden = "0000000000000000 T memcpy\n0000000000000000 t bpf_trampoline_42\t[bpf]\n";
        let symbols = Listing::parse(hidden.as_bytes()).unwrap();
        assert!(symbols.find(0).is_none() && symbols.generated.is_empty());
    }
}
