//! The reader, for files from strangers and from recorders that were killed.
//!
//! Bytes are unwrapped into named entries, the commits among them say which entries make up each
//! flush, each of those is checked, and a ledger admits the flushes in order. The zip's directory
//! and the order of its entries play no part. Whatever a [`Recording`] holds is known to decode,
//! so a query engine meets no surprise in it.

mod check;
mod decode;
mod flush;
mod folder;
mod ids;
mod kind;
mod ledger;
mod limits;
mod live;
mod member;
mod own;
mod pages;
mod prune;
mod runs;
mod skim;
mod spill;
mod unwrap;
mod window;
mod zip;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

pub use self::live::Live;
pub use self::member::Member;
pub use self::own::OwnRecording;
pub use self::runs::{Run, RunBatch};
use crate::{Error, Manifest, Row, StopReason, Table};

/// The committed and intact part of a recording.
#[derive(Clone, Debug)]
pub struct Recording {
    manifest: Manifest,
    members: HashMap<&'static str, Vec<Member>>,
    end_ns: i64,
    stop_reason: Option<StopReason>,
    damage: Vec<String>,
}

impl Recording {
    /// Opens a file in any wrapping, an unpacked folder, or `-` for standard input.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if path == Path::new("-") {
            return Self::from_reader(io::stdin().lock());
        }
        if path.is_dir() {
            return ledger::assemble(folder::entries(path)?);
        }
        let file = File::open(path)?;
        match spill::whole(&file)? {
            Some(bytes) => Self::from_bytes(bytes),
            None => Self::from_reader(file),
        }
    }

    /// Whether this is the folder of one unpacked recording, rather than a folder of recordings.
    pub fn is_unpacked(path: &Path) -> bool {
        path.join(crate::manifest::MEMBER).is_file() && path.join(crate::commit::FOLDER).is_dir()
    }

    /// Reads to the end. A long stream goes to a temporary file.
    pub fn from_reader(reader: impl Read) -> Result<Self, Error> {
        Self::from_bytes(unwrap::spool(reader, &limits::Budget::unlimited())?)
    }

    pub fn from_bytes(bytes: Bytes) -> Result<Self, Error> {
        ledger::assemble(unwrap::entries(bytes)?)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The end of the last flush. Damage may have left gaps before it, which `intervals` shows.
    pub fn end_ns(&self) -> i64 {
        self.end_ns
    }

    /// `None` when the recording is incomplete: it was cut, or some of it was lost to damage.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    /// What was found damaged and left out: a sentence each, which starts with `damaged`.
    pub fn damage(&self) -> &[String] {
        &self.damage
    }

    /// A table's Parquet files, in the order written.
    pub fn members(&self, table: &Table) -> &[Member] {
        self.members.get(table.name).map_or(&[], Vec::as_slice)
    }

    /// All rows of a table.
    pub fn rows<R: Row>(&self) -> Result<Vec<R>, Error> {
        let mut rows = Vec::new();
        for member in self.members(R::TABLE) {
            let batches: Box<dyn Iterator<Item = _>> = match member.decoded {
                Some(_) => Box::new(member.batches()?.into_iter().map(Ok)),
                None => Box::new(member.stream()?),
            };
            for batch in batches {
                rows.extend(R::from_batch(&batch?)?);
            }
        }
        Ok(rows)
    }

    /// The same recording, whose [`rows`](Self::rows) decodes each small table of definitions only
    /// once. It starts with none decoded.
    pub fn remembering(mut self) -> Self {
        const SMALL_BYTES: usize = 64 << 10;
        for members in self.members.values_mut() {
            let bytes: usize = members.iter().map(|member| member.data.len()).sum();
            for member in members {
                let is_kept = bytes <= SMALL_BYTES && !member::is_measurement(member.table);
                member.decoded = is_kept.then(Default::default);
            }
        }
        self
    }
}

/// Text that came from the file, made safe and short enough for a message.
fn printable(text: impl ToString) -> String {
    const LONGEST: usize = 200;
    let safe = |c: char| if c == ' ' || c.is_ascii_graphic() { c } else { '?' };
    text.to_string().chars().take(LONGEST).map(safe).collect()
}
