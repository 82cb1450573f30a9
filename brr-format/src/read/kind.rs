//! What a file is, by its first bytes. Its name is never asked.

use super::zip;
use crate::{Error, manifest};

/// How much of a file [`Kind::of`] looks at.
pub(super) const HEAD_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Zip,
    Gzip,
    Zstd,
}

const PERF: &str = "it is a perf.data file, which lacks the programs' code and source lines; \
                    open it with `perf report`, or record again with brr-record";

/// What people send by mistake: where its mark is, the mark, and what to tell them.
const FOREIGN: &[(usize, &[u8], &str)] = &[
    (0, b"PERFILE2", PERF),
    (0, b"2ELIFREP", PERF),
    (0, b"PAR1", "it is a Parquet file; if it is from an unpacked recording, name the top folder"),
    (0, b"{", "it is JSON; if it is from an unpacked recording, name the top folder"),
    (0, b"\x7fELF", "it is an ELF file, such as a program or a BPF object"),
    (0, b"\xfd7zXZ", "it is compressed with xz; unpack it first"),
    (0, b"BZh", "it is compressed with bzip2; unpack it first"),
    (0, b"7z\xbc\xaf", "it is a 7-Zip archive; unpack it first"),
    (0, b"Rar!", "it is a RAR archive; unpack it first"),
    (257, b"ustar", "it is a tar archive; unpack it first"),
    (0, b"PK\x05\x06", "it is an empty zip"),
    (0, b"<", "it is a web page or XML, perhaps saved in place of the download"),
    (0, b"version https://git-lfs", "it is a Git LFS pointer; fetch it with `git lfs pull`"),
    (
        0,
        b"\xff\xfeP\0K\0",
        "it was turned into UTF-16 text, as by `>` in Windows PowerShell; copy it again as binary",
    ),
];

impl Kind {
    pub fn of(bytes: &[u8]) -> Result<Self, Error> {
        let head = &bytes[..bytes.len().min(HEAD_BYTES)];
        let marked = |at: usize, mark: &[u8]| head.get(at..).is_some_and(|h| h.starts_with(mark));
        let refuse = |what: &str| Err(Error::NotARecording(what.into()));
        match head {
            [] => refuse("it is empty"),
            [0x1f, 0x8b, ..] => Ok(Self::Gzip),
            // A frame, or the skippable one that pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Ok(Self::Zstd),
            _ if marked(0, zip::LOCAL) || zip::LOCAL.starts_with(head) => Ok(Self::Zip),
            _ => match FOREIGN.iter().find(|(at, mark, _)| marked(*at, mark)) {
                Some((.., what)) => refuse(what),
                None if has_first_header(head) => Ok(Self::Zip),
                None => refuse("it is not a zip, gzip or zstd file"),
            },
        }
    }
}

/// True for a recording whose first bytes are damaged, or that follows a login shell's greeting.
fn has_first_header(head: &[u8]) -> bool {
    let name = manifest::MEMBER.as_bytes();
    memchr::memmem::find(head, &[&[name.len() as u8, 0, 0, 0], name].concat()).is_some()
}
