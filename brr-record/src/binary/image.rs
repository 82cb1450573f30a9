//! An ELF file, mapped into memory.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{Architecture, LittleEndian, Object, ObjectKind, ObjectSection, ObjectSegment};

pub type Elf<'a> = ElfFile64<'a, LittleEndian>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Arm64,
}

impl Arch {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::X86_64 };

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::Arm64 => "arm64",
        }
    }
}

/// A device and an inode: uprobes belong to these, whatever the path.
pub type FileId = (u64, u64);

pub struct Image {
    pub id: FileId,
    pub arch: Arch,
    map: Mmap,
    segments: Vec<Segment>,
}

/// The part of a loaded segment that the file holds.
struct Segment {
    addresses: Range<u64>,
    file_offset: u64,
    executable: bool,
}

impl Image {
    /// Opens an executable or a shared library.
    pub fn open(path: &Path) -> Result<Self> {
        let image = Self::open_any(path)?;
        ensure!(
            matches!(image.elf()?.kind(), ObjectKind::Executable | ObjectKind::Dynamic),
            "{} is not linked; name the executable or shared library that is made from it",
            path.display()
        );
        Ok(image)
    }

    pub fn open_any(path: &Path) -> Result<Self> {
        let shown = path.display();
        let metadata = path.metadata().with_context(|| format!("cannot open {shown}"))?;
        ensure!(metadata.is_file(), "{shown} is not a file");
        let file = File::open(path).with_context(|| format!("cannot open {shown}"))?;
        // SAFETY: the mapping is only read, and every parser checks its bounds. Package managers
        // and linkers replace a binary rather than write to it.
        let map = unsafe { Mmap::map(&file) }.with_context(|| format!("cannot read {shown}"))?;
        match &map[..] {
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => {}
            [0x7f, b'E', b'L', b'F', _, _, ..] => {
                bail!("{shown} is a 32-bit or big-endian binary; brr probes x86-64 and arm64 code")
            }
            [b'#', b'!', ..] => bail!("{shown} is a script; name the binary that it runs"),
            _ => bail!("{shown} is not an ELF executable or shared library"),
        }
        let elf = Elf::parse(&map[..]).with_context(|| format!("{shown} is damaged"))?;
        let arch = match elf.architecture() {
            Architecture::X86_64 => Arch::X86_64,
            Architecture::Aarch64 => Arch::Arm64,
            other => bail!("{shown} holds {other:?} code; brr probes x86-64 and arm64 code"),
        };
        let segments = elf.segments().filter_map(|segment| {
            let (file_offset, size) = segment.file_range();
            file_offset.checked_add(size)?;
            let addresses = segment.address()..segment.address().checked_add(size)?;
            Some(Segment { addresses, file_offset, executable: segment.permissions().executable() })
        });
        let segments = segments.collect();
        Ok(Self { id: (metadata.dev(), metadata.ino()), arch, map, segments })
    }

    pub fn data(&self) -> &[u8] {
        &self.map
    }

    pub fn elf(&self) -> Result<Elf<'_>> {
        Ok(Elf::parse(self.data())?)
    }

    /// The address and the bytes of a section.
    pub fn section(&self, name: &str) -> Option<(u64, &[u8])> {
        let elf = self.elf().ok()?;
        let section = elf.section_by_name(name)?;
        Some((section.address(), section.data().ok().filter(|data| !data.is_empty())?))
    }

    fn segment(&self, address: u64) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.addresses.contains(&address))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.segment(address).is_some_and(|segment| segment.executable)
    }

    pub fn file_offset(&self, address: u64) -> Option<u64> {
        self.segment(address).map(|s| address - s.addresses.start + s.file_offset)
    }

    pub fn address(&self, file_offset: u64) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.executable).find_map(|segment| {
            let within = file_offset.checked_sub(segment.file_offset)?;
            segment.addresses.start.checked_add(within).filter(|a| segment.addresses.contains(a))
        })
    }

    /// The bytes from an address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let start = self.file_offset(address)?;
        let end = start + (self.segment(address)?.addresses.end - address);
        self.map.get(start as usize..end as usize)
    }
}
