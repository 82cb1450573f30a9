//! The functions of the kernel and its modules, by address.
//!
//! Listing them all takes the kernel longer than the rest of the recorder's start, and a recording
//! meets few of them. So it is asked for one at a time wherever that gives the same names.

mod listing;
mod lookup;

use anyhow::Result;
use libbpf_rs::libbpf_sys as sys;

pub use self::listing::{Listing, addresses_visible};
pub use self::lookup::Lookup;
use super::bpf::{self, Kind};

pub enum Kallsyms {
    Listed(Listing),
    Asked(Lookup),
}

pub struct Symbol<'a> {
    pub address: u64,
    pub name: &'a str,
    pub module: Option<&'a str>,
    /// Whether the kernel made its code while running.
    pub is_generated: bool,
}

/// Whether the host hides them from every process, whatever its privileges.
pub fn addresses_restricted() -> bool {
    super::procfs::sysctl("kernel.kptr_restrict") == Some(2)
}

/// Whether a trampoline may stand between some program and its hook. The kernel cannot be asked about
/// those: it names none of ftrace's, and mixes up BPF's where several share a page.
fn programs_have_trampolines() -> Result<bool> {
    let has_one = |id: &u32| {
        bpf::program(*id).is_ok_and(|(_, program)| {
            [
                sys::BPF_PROG_TYPE_KPROBE,
                sys::BPF_PROG_TYPE_LSM,
                sys::BPF_PROG_TYPE_EXT,
                sys::BPF_PROG_TYPE_STRUCT_OPS,
            ]
            .contains(&program.type_)
        })
    };
    // A kind of link that is newer than we are may have one too.
    let leads_through_one = |id: &u32| {
        bpf::link(*id).is_ok_and(|(_, link)| {
            link.type_ == sys::BPF_LINK_TYPE_TRACING || link.type_ >= sys::__MAX_BPF_LINK_TYPE
        })
    };
    Ok(bpf::ids(Kind::Link)?.iter().any(leads_through_one)
        || bpf::ids(Kind::Program)?.iter().any(has_one))
}

impl Default for Kallsyms {
    fn default() -> Self {
        Self::Listed(Listing::default())
    }
}

impl Kallsyms {
    /// The caller learns of trampolines that come later from the kernel's notices.
    pub fn new(lookup: Option<Lookup>) -> Result<Self> {
        match lookup {
            Some(lookup) if !programs_have_trampolines()? => Ok(Self::Asked(lookup)),
            _ => Listing::read().map(Self::Listed),
        }
    }

    /// The function that holds an address.
    pub fn find(&mut self, address: u64) -> Option<Symbol<'_>> {
        match self {
            Self::Listed(listing) => listing.find(address),
            Self::Asked(lookup) => lookup.find(address),
        }
    }

    /// Helper calls in translated code are relative to this.
    pub fn bpf_call_base(&self) -> u64 {
        match self {
            Self::Listed(listing) => listing.bpf_call_base,
            Self::Asked(lookup) => lookup.bpf_call_base,
        }
    }

    /// The trampolines and other generated code that [`Kallsyms::find`] does not know.
    pub fn take_generated(&mut self) -> Vec<(u64, String)> {
        match self {
            Self::Listed(listing) => std::mem::take(&mut listing.generated),
            Self::Asked(_) => Vec::new(),
        }
    }
}
