//! A zip of stored members that never seeks.
//!
//! The zip crate either seeks back to fill in a member's size or puts it after the data. A reader
//! of a cut file needs it in the local header, and we have each member whole before writing it.

use std::io::{self, Write};

/// 1980-01-01, the earliest date of a zip. The manifest has the real one.
const DOS_DATE: u16 = 0x21;
const VERSION: u16 = 20;
const VERSION_ZIP64: u16 = 45;
const MADE_ON_UNIX: u16 = 3 << 8;
const OWNER_ONLY_FILE: u32 = 0o100600 << 16;

macro_rules! little_endian {
    ($out:expr; $($field:expr),+) => {{ $($out.extend_from_slice(&$field.to_le_bytes());)+ }};
}

pub(super) struct ZipStream<W> {
    output: W,
    position: u64,
    members: u64,
    /// The central directory, about 70 bytes a member.
    directory: Vec<u8>,
}

impl<W: Write> ZipStream<W> {
    pub fn new(output: W) -> Self {
        Self { output, position: 0, members: 0, directory: Vec::new() }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Appends a member and returns its CRC.
    pub fn add(&mut self, name: &str, data: &[u8]) -> io::Result<u32> {
        let size = u32::try_from(data.len()).ok().filter(|&size| size < u32::MAX);
        let size = size.ok_or_else(|| io::Error::other(format!("{name} would exceed 4 GiB")))?;
        let crc = crc32fast::hash(data);
        let offset = self.position.min(u32::MAX.into()) as u32;
        let zip64 = offset == u32::MAX;

        let mut shared = Vec::new();
        let version = if zip64 { VERSION_ZIP64 } else { VERSION };
        let (flags, method, time) = (0u16, 0u16, 0u16);
        little_endian!(shared; version, flags, method, time, DOS_DATE, crc, size, size);
        little_endian!(shared; name.len() as u16);

        let entry = &mut self.directory;
        let extra_bytes: u16 = if zip64 { 12 } else { 0 };
        little_endian!(entry; 0x0201_4b50u32, MADE_ON_UNIX | version);
        entry.extend_from_slice(&shared);
        little_endian!(entry; extra_bytes, 0u16, 0u16, 0u16, OWNER_ONLY_FILE, offset);
        entry.extend_from_slice(name.as_bytes());
        if zip64 {
            little_endian!(entry; 1u16, 8u16, self.position);
        }

        let header = [b"PK\x03\x04", &shared[..], &[0, 0], name.as_bytes()].concat();
        self.output.write_all(&header)?;
        self.output.write_all(data)?;
        self.position += (header.len() + data.len()) as u64;
        self.members += 1;
        Ok(crc)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    pub fn finish(mut self) -> io::Result<W> {
        let (start, size, members) = (self.position, self.directory.len() as u64, self.members);
        let end = &mut self.directory;
        let count = members.min(u16::MAX.into()) as u16;
        let [start32, size32] = [start, size].map(|value| value.min(u32::MAX.into()) as u32);
        if count == u16::MAX || start32 == u32::MAX || size32 == u32::MAX {
            little_endian!(end; 0x0606_4b50u32, 44u64, VERSION_ZIP64, VERSION_ZIP64, 0u32, 0u32);
            little_endian!(end; members, members, size, start);
            little_endian!(end; 0x0706_4b50u32, 0u32, start + size, 1u32);
        }
        little_endian!(end; 0x0605_4b50u32, 0u16, 0u16, count, count, size32, start32, 0u16);
        self.output.write_all(end)?;
        self.output.flush()?;
        Ok(self.output)
    }
}
