//! The append-only writer.
//!
//! Nothing is ever rewritten, so the output may be a pipe, and whatever prefix of it survives a
//! crash is a valid recording up to its last commit member.

mod cells;
mod chunk;
mod encode;
mod rows;
mod run_pages;
mod runs;
mod zip;

use std::io::Write;

use arrow_array::RecordBatch;
use parquet::errors::ParquetError;

pub use self::cells::{Cells, Values};
use self::encode::Encoder;
pub(crate) use self::encode::parquet as encode_member;
pub use self::rows::{Pending, Rows};
use self::zip::ZipStream;
use crate::commit::{self, Commit, Listed};
use crate::tables::Sample;
use crate::{Error, Manifest, Row, StopReason, Table, manifest};

/// Larger members are smaller by the row and quicker to read, but wait in memory until they are full.
const MEMBER_SAMPLES: usize = 1 << 17;

/// Writes one recording. Dropping it without [`Writer::finish`] leaves what a killed recorder
/// would.
pub struct Writer<W: Write> {
    zip: ZipStream<W>,
    uncommitted: Vec<Listed>,
    /// The member of samples that is being filled.
    samples: Option<Encoder>,
    commits: u64,
    /// Members of each table so far.
    sequences: std::collections::HashMap<&'static str, u64>,
}

impl<W: Write> Writer<W> {
    /// Starts a recording with its manifest.
    pub fn new(output: W, manifest: &Manifest) -> Result<Self, Error> {
        let mut writer = Self {
            zip: ZipStream::new(output),
            uncommitted: Vec::new(),
            samples: None,
            commits: 0,
            sequences: Default::default(),
        };
        let json = serde_json::to_vec_pretty(manifest).map_err(std::io::Error::from)?;
        writer.add(manifest::MEMBER.into(), &json)?;
        Ok(writer)
    }

    /// Adds one member for each table that has rows.
    pub fn write(&mut self, rows: Rows) -> Result<(), Error> {
        for rows in rows.into_tables() {
            self.add_member(rows.table(), &rows.encode().map_err(unencodable(rows.table()))?)?;
        }
        Ok(())
    }

    /// Adds samples to a member that is written when it is full, or at the next commit. Until then
    /// they are encoded, and take a few bytes each.
    pub fn append(&mut self, samples: &[impl Pending<Row = Sample>]) -> Result<(), Error> {
        let failed = unencodable(Sample::TABLE);
        let encoder = self.samples.take().map_or_else(|| Encoder::new(Sample::TABLE, true), Ok);
        let encoder = self.samples.insert(encoder.map_err(failed)?);
        encoder.write_rows(samples).map_err(failed)?;
        if encoder.rows >= MEMBER_SAMPLES { self.close_samples() } else { Ok(()) }
    }

    /// Adds one member, from batches that have the table's schema.
    pub fn write_batches(
        &mut self,
        table: &'static Table,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<(), Error> {
        self.add_member(table, &encode::parquet(table, batches).map_err(unencodable(table))?)
    }

    /// Makes everything written so far count, as a recording that reaches to `end_ns`.
    pub fn commit(&mut self, end_ns: i64) -> Result<(), Error> {
        self.write_commit(end_ns, None)
    }

    /// Commits for the last time and ends the zip. With no reason, the recording stays incomplete.
    pub fn finish(mut self, end_ns: i64, reason: Option<StopReason>) -> Result<W, Error> {
        self.write_commit(end_ns, reason)?;
        Ok(self.zip.finish()?)
    }

    pub fn bytes_written(&self) -> u64 {
        self.zip.position()
    }

    fn close_samples(&mut self) -> Result<(), Error> {
        let Some(encoder) = self.samples.take() else { return Ok(()) };
        self.add_member(Sample::TABLE, &encoder.finish().map_err(unencodable(Sample::TABLE))?)
    }

    fn add_member(&mut self, table: &'static Table, parquet: &[u8]) -> Result<(), Error> {
        let sequence = self.sequences.entry(table.name).or_default();
        let name = format!("{}/{sequence:06}.parquet", table.name);
        *sequence += 1;
        self.add(name, parquet)
    }

    fn add(&mut self, name: String, data: &[u8]) -> Result<(), Error> {
        let crc32 = self.zip.add(&name, data)?;
        self.uncommitted.push(Listed { name, crc32 });
        Ok(())
    }

    fn write_commit(&mut self, end_ns: i64, stop_reason: Option<StopReason>) -> Result<(), Error> {
        self.close_samples()?;
        let members = std::mem::take(&mut self.uncommitted);
        let commit = Commit { sequence: self.commits, end_ns, members, stop_reason };
        let json = serde_json::to_vec(&commit).map_err(std::io::Error::from)?;
        self.zip.add(&format!("{}/{:06}.json", commit::FOLDER, self.commits), &json)?;
        self.commits += 1;
        Ok(self.zip.flush()?)
    }
}

fn unencodable(table: &'static Table) -> impl Fn(ParquetError) -> Error + Copy {
    |error| Error::Encode { table: table.name, reason: error.to_string() }
}
