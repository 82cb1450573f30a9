//! The reader. It goes by local headers and commit members, never by the zip's directory, so a
//! file whose recorder was killed opens like any other.

use std::collections::HashMap;
use std::path::Path;

use arrow_array::RecordBatch;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::commit::{self, Commit};
use crate::{Error, FORMAT_VERSION, Manifest, Row, StopReason, Table, manifest};

/// The committed part of a recording.
#[derive(Clone, Debug)]
pub struct Recording {
    manifest: Manifest,
    members: HashMap<String, Vec<Member>>,
    end_ns: i64,
    stop_reason: Option<StopReason>,
    damage: Vec<String>,
}

/// One Parquet file of a table.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub data: Bytes,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::from_bytes(std::fs::read(path)?.into())
    }

    pub fn from_bytes(mut bytes: Bytes) -> Result<Self, Error> {
        let first = next_member(&mut bytes).filter(|member| member.name == manifest::MEMBER);
        let first = first.ok_or_else(|| Error::NotARecording("it has no manifest".into()))?;
        let damaged = |error: serde_json::Error| Error::Damaged(error.to_string());
        let manifest: Manifest = serde_json::from_slice(&first.data).map_err(damaged)?;
        if manifest.format_version > FORMAT_VERSION {
            return Err(Error::NewerVersion { found: manifest.format_version.into() });
        }
        let mut recording = Self {
            end_ns: manifest.start_ns,
            manifest,
            members: HashMap::new(),
            stop_reason: None,
            damage: Vec::new(),
        };
        let mut pending = vec![first];
        while let Some(member) = next_member(&mut bytes) {
            if !member.name.starts_with(commit::FOLDER) {
                pending.push(member);
                continue;
            }
            let commit: Commit = serde_json::from_slice(&member.data).map_err(damaged)?;
            let found = pending.iter().map(|m| (&m.name, crc32fast::hash(&m.data)));
            if !found.eq(commit.members.iter().map(|m| (&m.name, m.crc32))) {
                recording.damage.push(format!("flush {} fails its checksum", commit.sequence));
                break;
            }
            for member in pending.drain(..) {
                if let Some((table, _)) = member.name.split_once('/') {
                    recording.members.entry(table.into()).or_default().push(member);
                }
            }
            recording.end_ns = commit.end_ns;
            recording.stop_reason = commit.stop_reason;
        }
        Ok(recording)
    }

    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The time up to which the recording is whole.
    pub fn end_ns(&self) -> i64 {
        self.end_ns
    }

    /// `None` when the recording is incomplete.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stop_reason
    }

    /// What was found damaged and left out, a sentence each.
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
            for batch in member.batches()? {
                rows.extend(R::from_batch(&batch)?);
            }
        }
        Ok(rows)
    }
}

impl Member {
    pub fn batches(&self) -> Result<Vec<RecordBatch>, Error> {
        let damaged = |error: String| Error::Damaged(format!("{}: {error}", self.name));
        ParquetRecordBatchReaderBuilder::try_new(self.data.clone())
            .and_then(|builder| builder.build())
            .map_err(|error| damaged(error.to_string()))?
            .map(|batch| batch.map_err(|error| damaged(error.to_string())))
            .collect()
    }
}

fn next_member(bytes: &mut Bytes) -> Option<Member> {
    let header = bytes.get(..30).filter(|header| header.starts_with(b"PK\x03\x04"))?;
    let field = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    let (size, name_end) = (field(18) | field(20) << 16, 30 + field(26));
    let start = name_end + field(28);
    bytes.get(..start + size)?;
    let name = String::from_utf8_lossy(&bytes[30..name_end]).into_owned();
    Some(Member { name, data: bytes.split_to(start + size).slice(start..) })
}
