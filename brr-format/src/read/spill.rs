//! Where bytes are kept: on the heap while they are few, else in a mapped file.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;

use bytes::Bytes;

use super::limits::{Budget, MIB};
use crate::Error;

const HEAP_BYTES: u64 = 16 * MIB;

/// A file's bytes, in a buffer that need not grow. `None` where that takes a [`Spill`], as for a pipe.
pub(super) fn whole(file: &File) -> io::Result<Option<Bytes>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || !(1..=HEAP_BYTES).contains(&metadata.len()) {
        return map_if_large(file);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes)?;
    Ok(Some(bytes.into()))
}

/// `None` for a small file, a pipe, or a file system that cannot map.
pub(super) fn map_if_large(file: &File) -> io::Result<Option<Bytes>> {
    let metadata = file.metadata()?;
    Ok((metadata.is_file() && metadata.len() > HEAP_BYTES).then(|| map(file).ok()).flatten())
}

fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the mapped bytes must not change. A recorder only appends, past the mapped length,
    // and nobody else can open a spill file.
    Ok(Bytes::from_owner(unsafe { memmap2::Mmap::map(file) }?))
}

/// An append-only buffer that moves to an unnamed temporary file once it is large.
#[derive(Default)]
pub(super) struct Spill {
    heap: Vec<u8>,
    file: Option<File>,
    len: usize,
}

/// What [`Spill::append`] took, and the error that ended the reader early, if one did.
pub(super) struct Appended {
    pub range: Range<usize>,
    pub failure: Option<io::Error>,
}

impl Spill {
    pub fn append(&mut self, mut reader: impl Read, budget: &Budget) -> Result<Appended, Error> {
        let start = self.len;
        loop {
            // This keeps what was read before an error.
            let before = self.heap.len();
            let result = reader.by_ref().take(MIB).read_to_end(&mut self.heap);
            let added = self.heap.len() - before;
            self.len += added;
            budget.spend(added as u64)?;
            if self.heap.len() as u64 > HEAP_BYTES {
                self.write_out()?;
            }
            if result.is_err() || (added as u64) < MIB {
                return Ok(Appended { range: start..self.len, failure: result.err() });
            }
        }
    }

    pub fn finish(mut self) -> Result<Bytes, Error> {
        if self.file.is_none() {
            self.heap.shrink_to_fit();
            return Ok(self.heap.into());
        }
        Ok(map(self.write_out()?)?)
    }

    fn write_out(&mut self) -> io::Result<&File> {
        let explain = |error: io::Error| {
            let folder = std::env::temp_dir();
            let text = format!("cannot unpack into {}: {error}; set TMPDIR", folder.display());
            io::Error::new(error.kind(), text)
        };
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(explain)?;
        let file = self.file.insert(file);
        file.write_all(&self.heap).map_err(explain)?;
        self.heap.clear();
        Ok(file)
    }
}
