//! What `.eh_frame` tells: where functions start and end, and how deep the stack is in them.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EhFrameOffset, EndianSlice, LittleEndian,
    UnwindContext, UnwindSection,
};

use super::image::{Arch, Image};

type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

pub struct Unwind(Vec<Entry>);

pub struct Entry {
    pub addresses: Range<u64>,
    /// Whether the unwinder may resume it at code that nothing jumps to.
    pub has_handlers: bool,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The stack pointer is this far below its value at the function's entry.
    Bytes(u32),
    /// The function has a frame, and finds it through another register.
    Framed,
    Unknown,
}

fn section(image: &Image) -> Option<(Section<'_>, BaseAddresses)> {
    let (address, data) = image.section(".eh_frame")?;
    let mut section = EhFrame::new(data, LittleEndian);
    if image.arch == Arch::Arm64 {
        section.set_vendor(gimli::Vendor::AArch64);
    }
    Some((section, BaseAddresses::default().set_eh_frame(address)))
}

impl Unwind {
    pub fn read(image: &Image) -> Self {
        let mut found = Vec::new();
        if let Some((section, bases)) = section(image) {
            let mut entries = section.entries(&bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(fde) = partial.parse(Section::cie_from_offset)
                {
                    let addresses = fde.initial_address()..fde.end_address();
                    let has_handlers = fde.lsda().is_some();
                    found.push(Entry { addresses, has_handlers, offset: fde.offset() });
                }
            }
        }
        found.sort_by_key(|entry| entry.addresses.start);
        Self(found)
    }

    pub fn entry(&self, address: u64) -> Option<&Entry> {
        let after = self.0.partition_point(|entry| entry.addresses.start <= address);
        self.0[..after].last().filter(|entry| entry.addresses.contains(&address))
    }

    pub fn depth(&self, image: &Image, address: u64) -> Depth {
        let (stack_pointer, at_entry) = match image.arch {
            Arch::X86_64 => (gimli::X86_64::RSP, 8),
            Arch::Arm64 => (gimli::AArch64::SP, 0),
        };
        let depth = || {
            let (section, bases) = section(image)?;
            let offset = EhFrameOffset(self.entry(address)?.offset);
            let fde = section.fde_from_offset(&bases, offset, Section::cie_from_offset).ok()?;
            let mut context = UnwindContext::new();
            match *fde.unwind_info_for_address(&section, &bases, &mut context, address).ok()?.cfa()
            {
                CfaRule::RegisterAndOffset { register, offset } if register == stack_pointer => {
                    u32::try_from(offset.checked_sub(at_entry)?).ok().map(Depth::Bytes)
                }
                _ => Some(Depth::Framed),
            }
        };
        depth().unwrap_or(Depth::Unknown)
    }
}
