//! Asks the kernel for one symbol at a time, through a BPF program. That takes Linux 5.16.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use libbpf_rs::{Object, ProgramInput};

use super::Symbol;
use super::listing::{self, Listing};
use crate::kernel::{c_text, object};

const PROGRAM: &str = "brr_symbols";
/// The size of the text in `struct question`, which follows the address.
const TEXT_BYTES: usize = 448;
/// The one piece of generated code that no program's type gives away. It never goes again.
const DISPATCHER: &str = "bpf_dispatcher_xdp";

pub struct Lookup {
    object: Object,
    pub bpf_call_base: u64,
    /// The kernel's own code, with that which it ran to boot.
    image: Range<u64>,
    /// By start.
    known: BTreeMap<u64, Function>,
}

#[derive(Debug, PartialEq)]
struct Function {
    code: Range<u64>,
    name: Box<str>,
    module: Option<Box<str>>,
}

/// Returns both, with the one that was left empty filled in if the kernel knows it.
fn ask(object: &Object, address: u64, name: &str) -> Result<(u64, String)> {
    let mut question = [&address.to_ne_bytes(), name.as_bytes()].concat();
    question.resize(size_of::<u64>() + TEXT_BYTES, 0);
    let input = ProgramInput { context_in: Some(&mut question), ..ProgramInput::default() };
    object::program(object, PROGRAM)?.test_run(input)?;
    let (address, text) = question.split_first_chunk().context("no answer")?;
    Ok((u64::from_ne_bytes(*address), c_text(text)))
}

/// Reads what the kernel printed for an address: `NAME+0xOFFSET/0xSIZE [MODULE]`.
fn function(address: u64, text: &str) -> Option<Function> {
    let (place, module) = match text.strip_suffix(']') {
        Some(rest) => rest.split_once(" [").map(|(place, module)| (place, Some(module)))?,
        None => (text, None),
    };
    let (name, numbers) = place.rsplit_once("+0x")?;
    let (offset, bytes) = numbers.split_once("/0x")?;
    let start = address.checked_sub(u64::from_str_radix(offset, 16).ok()?)?;
    let code = start..start.checked_add(u64::from_str_radix(bytes, 16).ok()?)?;
    let name = listing::PADDING.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    Some(Function { code, name: name.into(), module: module.map(Into::into) })
}

impl Lookup {
    pub fn load() -> Result<Self> {
        ensure!(listing::addresses_visible()?, "the host hides its addresses");
        let mut open = object::open(brr_bpf::SYMBOLS)?;
        object::choose(&mut open, PROGRAM)?;
        let object = object::load(open)?;
        let address = |name| {
            let (address, _) = ask(&object, 0, name)?;
            Some(address).filter(|&address| address != 0).context("no such symbol")
        };
        let image = address("_stext")?..address("_einittext")?;
        let bpf_call_base = address(listing::BPF_CALL_BASE)?;
        Ok(Self { object, bpf_call_base, image, known: BTreeMap::new() })
    }

    pub fn find(&mut self, address: u64) -> Option<Symbol<'_>> {
        let known = self.known.range(..=address).next_back();
        let function = match known.filter(|(_, function)| function.code.contains(&address)) {
            Some((start, _)) => &self.known[start],
            None => {
                let function = self.ask_about(address)?;
                self.known.entry(function.code.start).insert_entry(function).into_mut()
            }
        };
        Some(Symbol {
            address: function.code.start,
            name: &function.name,
            module: function.module.as_deref(),
            is_generated: &*function.name == DISPATCHER,
        })
    }

    fn ask_about(&self, address: u64) -> Option<Function> {
        let mut function = function(address, &ask(&self.object, address, "").ok()?.1)?;
        // The kernel may call the first function by the marker at the same address.
        if function.code.start == self.image.start {
            function.name = Listing::read_start().ok()?.find(address)?.name.into();
        }
        // Programs and trampolines are named as of now, and the address may be of an earlier one.
        let is_lasting = self.image.contains(&address)
            || function.module.is_some()
            || &*function.name == DISPATCHER;
        (is_lasting && !listing::ENDS.contains(&&*function.name)).then_some(function)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_gives_the_function_s_code_and_a_bare_address_gives_nothing() {
        let named = |code, name: &str, module: Option<&str>| {
            Some(Function { code, name: name.into(), module: module.map(Into::into) })
        };
        let found = |text| function(0x1010, text);
        assert_eq!(found("walk.isra.0+0x10/0x40"), named(0x1000..0x1040, "walk.isra.0", None));
        assert_eq!(found("xmit+0x0/0x8 [veth]"), named(0x1010..0x1018, "xmit", Some("veth")));
        assert_eq!(found("__cfi_walk+0x4/0x10"), named(0x100c..0x101c, "walk", None));
        assert_eq!([found("0x1010"), found("a_name_that_was_cut_sh")], [None, None]);
    }
}
