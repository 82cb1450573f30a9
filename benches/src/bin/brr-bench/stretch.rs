//! Synthetic recordings of any length, made by repeating a real one.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;
use brr_format::tables::{self, CounterDelta, Health, Interval, LeafCount};
use brr_format::tables::{ProgramStats, Sample, SampleCount, TestRun};
use brr_format::{Recording, Row, Rows, StopReason, Writer};

/// Writes a recording with at least so many samples, in members of the sizes that the recorder
/// made. Its programs and stacks are those of `from`.
pub fn stretch(from: &Path, to: &Path, samples: usize) -> Result<()> {
    let real = Recording::open(from)?;
    let mut manifest = real.manifest().clone();
    manifest.synthetic = Some("a benchmark repeated a short recording".into());
    // Recordings of one run would count as copies of each other.
    manifest.run_id = to.display().to_string();
    let mut writer = Writer::new(BufWriter::new(File::create(to)?), &manifest)?;
    for table in tables::all() {
        let is_repeated = table.columns.iter().any(|column| column.name == "interval_id");
        if !is_repeated && !real.members(table).is_empty() {
            writer.write_batches(table, real.batches(table).collect::<Result<Vec<_>, _>>()?)?;
        }
    }
    let (intervals, length_ns) = (real.rows::<Interval>()?, real.end_ns() - manifest.start_ns);
    let repeats = samples.div_ceil(real.rows::<Sample>()?.len()) as i64;
    for repeat in 0..repeats {
        let (ids, ns) = (repeat * intervals.len() as i64, repeat * length_ns);
        let mut copy = Copier { real: &real, writer: &mut writer };
        copy.table(|row: &mut Interval| {
            row.interval_id += ids;
            row.start_ns += ns;
            row.end_ns += ns;
        })?;
        copy.table(|row: &mut Sample| {
            row.interval_id += ids;
            row.time_ns += ns;
        })?;
        copy.table(|row: &mut SampleCount| row.interval_id += ids)?;
        copy.table(|row: &mut LeafCount| row.interval_id += ids)?;
        copy.table(|row: &mut ProgramStats| row.interval_id += ids)?;
        copy.table(|row: &mut TestRun| row.interval_id += ids)?;
        copy.table(|row: &mut CounterDelta| row.interval_id += ids)?;
        copy.table(|row: &mut Health| row.interval_id += ids)?;
        writer.commit(real.end_ns() + ns)?;
    }
    writer.finish(manifest.start_ns + repeats * length_ns, Some(StopReason::Duration))?;
    Ok(())
}

struct Copier<'a> {
    real: &'a Recording,
    writer: &'a mut Writer<BufWriter<File>>,
}

impl Copier<'_> {
    fn table<R: Row>(&mut self, shift: impl Fn(&mut R)) -> Result<()> {
        for member in self.real.members(R::TABLE) {
            let mut rows = Rows::default();
            for batch in member.batches()? {
                rows.of().extend(R::from_batch(&batch)?);
            }
            rows.of().iter_mut().for_each(&shift);
            self.writer.write(rows)?;
        }
        Ok(())
    }
}
