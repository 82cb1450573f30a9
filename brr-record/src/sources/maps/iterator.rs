//! The BPF iterator that describes every map of the host.
//!
//! The kernel holds a map only while the iterator visits it, so nothing is kept alive. The work
//! grows with the number of maps and of CPUs, and not with their entries.

use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use anyhow::{Context, Result};
pub use brr_bpf::maps::reading as Reading;
use libbpf_rs::{Iter, Link};

use crate::kernel::clock;
use crate::kernel::object::{self, Plain};

/// The values of `enum shape` in `maps.bpf.c`.
pub mod shape {
    pub const HASH: u32 = 2;
    pub const TRIE: u32 = 3;
    pub const QUEUE: u32 = 4;
    pub const RING: u32 = 5;
}

/// The most that the kernel gives for one `read`, with pages of 4 KiB.
const CHUNK_BYTES: u64 = 32 << 10;

/// The iterator of this process, while there is one.
static LOADED: Mutex<Weak<Link>> = Mutex::new(Weak::new());

// SAFETY: it is a struct of integers, and the skeleton makes padding a field.
unsafe impl Plain for Reading {}

pub struct MapIterator(Arc<Link>);

/// One walk over the maps, which can be done a part at a time.
pub struct Pass {
    file: Iter,
    bytes: Vec<u8>,
    pub began_ns: i64,
    /// The CPU time that it has taken so far.
    pub cost_ns: i64,
    pub is_done: bool,
}

impl MapIterator {
    /// Without `addresses`, every range starts at 0, and no address leaves the kernel.
    pub fn load(addresses: bool) -> Result<Self> {
        let name = if addresses { "brr_maps" } else { "brr_map_counts" };
        let mut open = object::open(brr_bpf::MAPS)?;
        object::choose(&mut open, name)?;
        let loaded = object::load(open)?;
        let program = object::program(&loaded, name)?;
        let link = Arc::new(object::logged(|| program.attach())?);
        *LOADED.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&link);
        Ok(Self(link))
    }

    pub fn begin(&self) -> Result<Pass> {
        let (began_ns, cpu_ns) = (clock::now_ns(), clock::thread_cpu_ns());
        let file = Iter::new(&self.0).context("cannot start the map iterator")?;
        let cost_ns = clock::thread_cpu_ns() - cpu_ns;
        Ok(Pass { file, bytes: Vec::new(), began_ns, cost_ns, is_done: false })
    }
}

impl Pass {
    /// Goes on until it is done, or has used about so much more CPU time.
    pub fn advance(&mut self, most_ns: i64) -> Result<()> {
        let (cpu_ns, mut spent_ns) = (clock::thread_cpu_ns(), 0);
        while !self.is_done && spent_ns < most_ns {
            self.bytes.reserve(CHUNK_BYTES as usize);
            let read = self.file.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.bytes);
            self.is_done = read.context("cannot read the map iterator")? < CHUNK_BYTES as usize;
            spent_ns = clock::thread_cpu_ns() - cpu_ns;
        }
        self.cost_ns += spent_ns;
        Ok(())
    }

    /// The maps visited, in order of id.
    pub fn readings(&self) -> Vec<Reading> {
        self.bytes.chunks_exact(size_of::<Reading>()).map(Reading::from_bytes).collect()
    }
}

/// Every map, with its kernel addresses. Empty where the host hides addresses or refused the
/// iterator.
pub fn readings() -> Result<Vec<Reading>> {
    let link = LOADED.lock().unwrap_or_else(PoisonError::into_inner).upgrade();
    let Some(link) = link else { return Ok(Vec::new()) };
    let mut pass = MapIterator(link).begin()?;
    pass.advance(i64::MAX)?;
    Ok(pass.readings().into_iter().filter(|map| map.head.start != 0).collect())
}
