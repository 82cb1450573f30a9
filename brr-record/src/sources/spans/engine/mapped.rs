//! A BPF array that the recorder and the probes use at the same time.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use anyhow::{Context, Result};
use libbpf_rs::{MapCore, MapHandle};
use memmap2::{MmapOptions, MmapRaw};

use crate::sources::spans::object::Plain;

pub struct Mapped<T> {
    memory: MmapRaw,
    entries: PhantomData<T>,
}

impl<T: Plain> Mapped<T> {
    const STRIDE: usize = size_of::<T>().next_multiple_of(8);

    pub fn new(map: &MapHandle) -> Result<Self> {
        let bytes = map.max_entries() as usize * Self::STRIDE;
        let memory = MmapOptions::new().len(bytes).map_raw(map.as_fd().as_raw_fd());
        Ok(Self { memory: memory.context("cannot map a BPF array")?, entries: PhantomData })
    }

    /// # Safety
    /// `A` is an atomic integer.
    unsafe fn cells<A>(&self, index: usize) -> &[A] {
        assert!((index + 1) * Self::STRIDE <= self.memory.len());
        // SAFETY: the entry is within the mapping and aligned, and atomics may be shared.
        unsafe {
            let entry = self.memory.as_ptr().add(index * Self::STRIDE);
            std::slice::from_raw_parts(entry.cast(), size_of::<T>() / size_of::<A>())
        }
    }

    pub fn words(&self, index: usize) -> &[AtomicU64] {
        // SAFETY: it is an atomic integer.
        unsafe { self.cells(index) }
    }

    /// The four-byte field at this offset.
    pub fn field(&self, index: usize, offset: usize) -> &AtomicU32 {
        // SAFETY: it is an atomic integer.
        unsafe { &self.cells(index)[offset / 4] }
    }

    fn gather(&self, index: usize, read: impl Fn(usize, &AtomicU64) -> u64) -> T {
        let words = self.words(index).iter().enumerate();
        let words: Vec<_> = words.map(|(at, word)| read(at, word).to_ne_bytes()).collect();
        T::from_bytes(words.as_flattened())
    }

    pub fn peek(&self, index: usize) -> T {
        self.gather(index, |_, word| word.load(SeqCst))
    }

    /// Reads an entry and zeroes all but its first `kept` words. What a probe adds meanwhile is
    /// either in the result or left for the next time.
    pub fn take(&self, index: usize, kept: usize) -> T {
        self.gather(index, |at, word| match word.load(SeqCst) {
            value if value == 0 || at < kept => value,
            _ => word.swap(0, SeqCst),
        })
    }

    pub fn store(&self, index: usize, value: &T) {
        for (at, bytes) in value.bytes().as_chunks().0.iter().enumerate() {
            self.field(index, at * 4).store(u32::from_ne_bytes(*bytes), SeqCst);
        }
    }
}
