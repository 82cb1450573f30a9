//! USDT probes, from the notes that `sys/sdt.h` leaves in a binary.

use anyhow::{Context, Result, bail};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

use super::image::{Arch, Image};
use super::locate::Location;
use super::names::{Language, Name};
use super::{Argument, Place, UsdtSite, listed, select};

pub struct Note<'a> {
    /// `PROVIDER:NAME`.
    pub name: String,
    pub operands: Vec<&'a str>,
    address: u64,
    semaphore: Option<u64>,
}

pub fn notes(image: &Image) -> Vec<Note<'_>> {
    let mut found = Vec::new();
    let Some((_, data)) = image.section(".note.stapsdt") else { return found };
    let base = image.section(".stapsdt.base").map(|(address, _)| address);
    if let Ok(mut notes) = NoteIterator::<FileHeader64<_>>::new(LittleEndian, 4, data) {
        while let Ok(Some(note)) = notes.next() {
            found.extend(parse(note.desc(), base).filter(|_| note.name() == b"stapsdt"));
        }
    }
    found
}

fn parse(note: &[u8], base: Option<u64>) -> Option<Note<'_>> {
    let (words, texts) = note.split_at_checked(24)?;
    let [address, noted_base, semaphore] =
        [0, 1, 2].map(|n| u64::from_le_bytes(words.as_chunks().0[n]));
    // Prelinking moves the code and leaves the notes as they were.
    let moved = base.map_or(0, |base| base.wrapping_sub(noted_base));
    let mut texts = str::from_utf8(texts).ok()?.split('\0');
    Some(Note {
        name: format!("{}:{}", texts.next()?, texts.next()?),
        operands: split_operands(texts.next()?),
        address: address.wrapping_add(moved),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(moved)),
    })
}

/// Spaces part operands, except within arm64's `[sp, 8]`.
fn split_operands(text: &str) -> Vec<&str> {
    let mut bracketed = false;
    let parts = text.split(|c| {
        bracketed = c == '[' || bracketed && c != ']';
        c == ' ' && !bracketed
    });
    parts.filter(|part| !part.is_empty()).collect()
}

pub fn sites(location: &Location, image: &Image, wanted: &str) -> Result<Vec<UsdtSite>> {
    let shown = location.name.display();
    let notes = notes(image);
    if notes.is_empty() {
        bail!("{shown} has no USDT probes; it may have been built without sys/sdt.h");
    }
    // Providers write `query-start` for what the macro calls `query__start`.
    let spelt = wanted.replace('-', "__");
    let is_wanted = |note: &&Note| {
        let name = note.name.replace('-', "__");
        name == spelt || name.split_once(':').is_some_and(|(_, name)| name == spelt)
    };
    let matching: Vec<_> = notes.iter().filter(is_wanted).collect();
    let names: std::collections::BTreeSet<_> = matching.iter().map(|note| &note.name).collect();
    if names.len() > 1 {
        bail!("{wanted} is ambiguous in {shown}; name one of {}", listed(names));
    } else if names.is_empty() {
        let all = notes.iter().map(|note| Name::new(Language::C, note.name.clone()));
        let close = select::close_matches(all, wanted).join(", ");
        let close = if close.is_empty() { close } else { format!("; close matches: {close}") };
        bail!(
            "{shown} has no USDT probe {wanted}{close}\n`brr-record functions {shown} 'usdt:*'` \
             lists its probes."
        );
    }
    let offset = |address| {
        image
            .file_offset(address)
            .with_context(|| format!("{shown} has a damaged note for {wanted}"))
    };
    let site = |note: &&Note| {
        // The macro leaves a nop. Anything else means that the note is not about this code.
        let nops: [&[u8]; 3] = [&[0x90], &[0x0f, 0x1f], &[0x1f, 0x20, 0x03, 0xd5]];
        let code = image.bytes_from(note.address).filter(|_| image.is_code(note.address));
        if !code.is_some_and(|code| nops.iter().any(|nop| code.starts_with(nop))) {
            return None;
        }
        let argument = |text: &&str| argument(text, image.arch).ok_or_else(|| text.to_string());
        let site = || {
            Ok(UsdtSite {
                path: location.path.clone(),
                offset: offset(note.address)?,
                semaphore_offset: note.semaphore.map_or(Ok(0), offset)?,
                arguments: note.operands.iter().map(argument).collect(),
            })
        };
        Some(site())
    };
    let sites: Vec<_> = matching.iter().filter_map(site).collect::<Result<_>>()?;
    anyhow::ensure!(
        !sites.is_empty(),
        "{shown} names the probe {wanted} but does not hold its code"
    );
    Ok(sites)
}

/// Reads `SIZE@OPERAND`, where a negative size means a signed value.
fn argument(text: &str, arch: Arch) -> Option<Argument> {
    let (size, operand) = text.split_once('@').unwrap_or(("8", text));
    let size: i8 = size.parse().ok().filter(|s: &i8| [1, 2, 4, 8].contains(&s.unsigned_abs()))?;
    let place = match arch {
        Arch::X86_64 => x86_place(operand),
        Arch::Arm64 => arm64_place(operand),
    };
    Some(Argument { bytes: size.unsigned_abs(), signed: size < 0, place: place? })
}

fn x86_place(operand: &str) -> Option<Place> {
    if let Some(constant) = operand.strip_prefix('$') {
        return number(constant).map(Place::Constant);
    }
    let Some((offset, base)) = operand.split_once('(') else {
        return x86_register(operand).map(Place::Register);
    };
    let offset = if offset.is_empty() { 0 } else { number(offset)? };
    Some(Place::Memory { register: x86_register(base.strip_suffix(')')?)?, offset })
}

fn x86_register(name: &str) -> Option<u16> {
    const PT_REGS: [&str; 20] = [
        "r15", "r14", "r13", "r12", "bp", "bx", "r11", "r10", "r9", "r8", "ax", "cx", "dx", "si",
        "di", "", "", "", "", "sp",
    ];
    let name = name.strip_prefix('%')?;
    let is_named = |short: &&str| match short.strip_prefix('r') {
        _ if short.is_empty() => false,
        Some(_) => name.trim_end_matches(['d', 'w', 'b']) == *short,
        None => {
            name.trim_start_matches(['r', 'e']) == *short
                || name.strip_suffix('l') == Some(short.trim_end_matches('x'))
        }
    };
    PT_REGS.iter().position(is_named).map(|index| 8 * index as u16)
}

fn arm64_place(operand: &str) -> Option<Place> {
    let register = |name: &str| match name {
        "sp" => Some(8 * 31),
        _ => name.strip_prefix(['x', 'w'])?.parse::<u16>().ok().filter(|&n| n < 31).map(|n| 8 * n),
    };
    let Some(memory) = operand.strip_prefix('[') else {
        return register(operand).map(Place::Register).or(number(operand).map(Place::Constant));
    };
    let memory = memory.strip_suffix(']')?;
    let (base, offset) = memory.split_once(',').unwrap_or((memory, "0"));
    Some(Place::Memory { register: register(base)?, offset: number(offset.trim())? })
}

fn number(text: &str) -> Option<i64> {
    let text = text.trim_start_matches('#');
    let (digits, sign) = text.strip_prefix('-').map_or((text, 1), |digits| (digits, -1));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |digits| (digits, 16));
    Some((u64::from_str_radix(digits, radix).ok()? as i64).wrapping_mul(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(text: &str, arch: Arch) -> Vec<Option<Place>> {
        split_operands(text).iter().map(|text| Some(argument(text, arch)?.place)).collect()
    }

    #[test]
    fn x86_operands() {
        let memory = Place::Memory { register: 32, offset: -20 };
        let registers = [80, 112, 72, 104, 40].map(Place::Register);
        let known = registers.into_iter().chain([memory, Place::Constant(-5)]);
        assert_eq!(
            places("8@%rax -4@%edi 4@%r8d 1@%sil 1@%bl -4@-20(%rbp) -4@$-5", Arch::X86_64),
            known.map(Some).collect::<Vec<_>>()
        );
        assert_eq!(places("8@n(%rip) 8@(%rax,%rdx,8) 1@%ah 8f@%xmm0", Arch::X86_64), [None; 4]);
    }

    #[test]
    fn arm64_operands() {
        let memory = Place::Memory { register: 248, offset: 12 };
        let known = [Place::Register(152), memory, Place::Constant(7)];
        assert_eq!(places("8@x19 -4@[sp, 12] -4@7", Arch::Arm64), known.map(Some));
    }
}
