//! A zip read by its local headers, so that a cut or damaged one gives up what it still has.
//!
//! The scan only moves forward and entries never overlap, so its work is linear in the input and
//! in what that inflates to.

use bytes::Bytes;
use flate2::bufread::DeflateDecoder;
use memchr::memmem;

use super::limits::{self, Budget};
use super::spill::Spill;
use crate::Error;

pub(super) const LOCAL: &[u8] = b"PK\x03\x04";
const DESCRIPTOR: &[u8] = b"PK\x07\x08";
const ENCRYPTED: u16 = 1;
const SIZES_FOLLOW_DATA: u16 = 1 << 3;
const STORED: u16 = 0;
const DEFLATED: u16 = 8;
const ZIP64_EXTRA: u16 = 1;

/// A file of a zip or a folder. Its name is only ever compared, never used as a path.
pub(super) struct Entry {
    pub name: String,
    pub data: Bytes,
    /// What the zip says that the data sums to.
    pub crc32: Option<u32>,
}

#[derive(Default)]
pub(super) struct Archive {
    pub entries: Vec<Entry>,
    /// Why some entry could not be read at all.
    pub obstacle: Option<&'static str>,
}

/// The fixed part of a local header.
pub(super) struct Header {
    flags: u16,
    method: u16,
    pub crc32: u32,
    pub size: u32,
    pub name_bytes: usize,
    pub extra_bytes: usize,
}

impl Header {
    pub const BYTES: usize = 30;

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        bytes.starts_with(LOCAL).then_some(Self {
            flags: u16::from_le_bytes(field(bytes, 6)?),
            method: u16::from_le_bytes(field(bytes, 8)?),
            crc32: u32::from_le_bytes(field(bytes, 14)?),
            size: u32::from_le_bytes(field(bytes, 18)?),
            name_bytes: u16::from_le_bytes(field(bytes, 26)?).into(),
            extra_bytes: u16::from_le_bytes(field(bytes, 28)?).into(),
        })
    }

    /// Whether it is as the recorder writes them.
    pub fn is_plain(&self) -> bool {
        self.flags == 0 && self.method == STORED && self.extra_bytes == 0
    }

    fn stored_size(&self, mut extra: &[u8]) -> Option<usize> {
        if self.size != u32::MAX {
            return self.size.try_into().ok();
        }
        while u16::from_le_bytes(field(extra, 0)?) != ZIP64_EXTRA {
            extra = extra.get(4 + usize::from(u16::from_le_bytes(field(extra, 2)?))..)?;
        }
        u64::from_le_bytes(field(extra, 4)?).try_into().ok()
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

pub(super) fn scan(bytes: &Bytes, budget: &Budget) -> Result<Archive, Error> {
    let mut archive = Archive::default();
    let mut spill = Spill::default();
    let mut inflated = Vec::new();
    let mut inflater = DeflateDecoder::new(&bytes[..0]);
    let finder = memmem::Finder::new(LOCAL);
    let mut at = 0;
    let mut headers = 0;
    while let Some(skipped) = finder.find(&bytes[at..]) {
        headers += 1;
        limits::check_members(headers)?;
        at += skipped;
        let Some((header, name, extra)) = header_at(&bytes[at..]) else {
            at += LOCAL.len();
            continue;
        };
        at += Header::BYTES + name.len() + extra.len();
        let rest = &bytes[at..];
        let mut data = Bytes::new();
        if header.flags & ENCRYPTED != 0 {
            archive.obstacle = Some("it is an encrypted zip; unpack it first");
            continue;
        } else if header.method == DEFLATED {
            inflater.reset(rest);
            inflated.push((archive.entries.len(), spill.append(&mut inflater, budget)?.range));
            at = bytes.len() - inflater.get_ref().len();
        } else if header.method == STORED {
            data = bytes.slice(at..at + stored_length(&header, extra, rest));
            at += data.len();
        } else {
            archive.obstacle =
                Some("it is a zip compressed by other than deflate; unpack it first");
            continue;
        }
        let crc32 = if header.flags & SIZES_FOLLOW_DATA == 0 {
            Some(header.crc32)
        } else {
            let descriptor = &bytes[at..];
            field(descriptor.strip_prefix(DESCRIPTOR).unwrap_or(descriptor), 0)
                .map(u32::from_le_bytes)
        };
        // Windows PowerShell writes names with backslashes.
        let name = String::from_utf8_lossy(name).replace('\\', "/");
        archive.entries.push(Entry { name, data, crc32 });
    }
    let spilled = spill.finish()?;
    for (entry, range) in inflated {
        archive.entries[entry].data = spilled.slice(range);
    }
    Ok(archive)
}

/// The header, its name and its extra field, unless they are cut or implausible.
fn header_at(bytes: &[u8]) -> Option<(Header, &[u8], &[u8])> {
    const LONGEST_NAME: usize = 1024;
    let header = Header::parse(bytes).filter(|header| header.name_bytes <= LONGEST_NAME)?;
    let (name, rest) = bytes[Header::BYTES..].split_at_checked(header.name_bytes)?;
    let extra = rest.get(..header.extra_bytes)?;
    Some((header, name, extra))
}

/// How much of `rest` belongs to a stored entry.
fn stored_length(header: &Header, extra: &[u8], rest: &[u8]) -> usize {
    if header.flags & SIZES_FOLLOW_DATA != 0 {
        let closes = |&at: &usize| field(rest, at + 8) == Some((at as u32).to_le_bytes());
        return memmem::find_iter(rest, DESCRIPTOR).find(closes).unwrap_or(rest.len());
    }
    let size = header.stored_size(extra).unwrap_or(usize::MAX).min(rest.len());
    if rest[size..].starts_with(b"PK") || rest.starts_with(LOCAL) {
        return size;
    }
    // The file is cut, or this size or the next header is damaged. A size that is too large must
    // not swallow the entries after it.
    memmem::find(&rest[..size], LOCAL).unwrap_or(size)
}
