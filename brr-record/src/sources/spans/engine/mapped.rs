//! A BPF array that the recorder and the probes use at the same time.

use std::marker::PhantomData;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use anyhow::{Context, Result};
use libbpf_rs::{MapCore, MapHandle};
use memmap2::{MmapOptions, MmapRaw};

use crate::kernel::object::Plain;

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

    /// A copy, which a probe may have been in the middle of changing.
    pub fn peek(&self, index: usize) -> T {
        std::sync::atomic::fence(SeqCst);
        // SAFETY: the entry is mapped and aligned, no thread of ours writes it meanwhile, and any
        // bytes make a valid `T`.
        unsafe { self.words(index).as_ptr().cast::<T>().read() }
    }

    pub fn is_blank(&self, index: usize) -> bool {
        self.peek(index).bytes() == T::default().bytes()
    }

    /// Reads an entry and zeroes all but its first `kept` words. What a probe adds meanwhile is
    /// either in the result or left for the next time.
    pub fn take(&self, index: usize, kept: usize) -> T {
        const BLANK: [u8; 128] = [0; 128];
        let (mut bytes, words) = (self.peek(index).bytes().to_vec(), self.words(index));
        let stretches =
            bytes[kept * 8..].chunks_mut(BLANK.len()).zip(words[kept..].chunks(BLANK.len() / 8));
        for (copy, words) in stretches.filter(|(copy, _)| *copy != BLANK) {
            for (copy, word) in copy.as_chunks_mut().0.iter_mut().zip(words) {
                *copy = word.swap(0, SeqCst).to_ne_bytes();
            }
        }
        T::from_bytes(&bytes)
    }

    pub fn store(&self, index: usize, value: &T) {
        for (at, bytes) in value.bytes().as_chunks().0.iter().enumerate() {
            self.field(index, at * 4).store(u32::from_ne_bytes(*bytes), SeqCst);
        }
    }
}
