//! `--prog`: the recording as the recorder's own `--prog` would have made it.
//!
//! The other programs stay in the inventory, and their samples stay counted, so that the chosen
//! ones keep their share of the CPU. Their stacks, code, source and spans go. Their run counts
//! stay, since dispatch that hooks share is split by them.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use brr_format::tables::{
    self, Frame, Function, LeafCount, Program, Sample, SampleCount, SpanProbe,
};
use brr_format::{Error, Recording, Row, Table};
use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Int64Type;

use crate::session::Session;

/// `recording` is the session's, or a window of it.
pub fn choose(session: &Session, recording: &mut Recording) -> Result<()> {
    let mut programs = recording.rows::<Program>()?;
    let mut others = HashSet::new();
    for program in programs.iter_mut().filter(|p| !p.recorder && !session.filters().chooses(p)) {
        program.selected = false;
        others.insert(program.prog_id);
    }
    recording.set(&programs)?;
    count_samples(session, recording)?;

    let is_other = |prog_id: Option<i64>| prog_id.is_some_and(|id| others.contains(&id));
    let functions = recording.rows::<Function>()?.into_iter().filter(|f| is_other(f.prog_id));
    let functions = functions.map(|function| function.function_id).collect();
    let probes = recording.rows::<SpanProbe>()?.into_iter().filter(|p| is_other(p.prog_id));
    let probes = probes.map(|probe| probe.probe_id).collect();
    for table in tables::all() {
        remove(recording, table, "probe_id", &probes)?;
        if ![Function::TABLE, Frame::TABLE, LeafCount::TABLE].iter().any(|t| t.name == table.name) {
            remove(recording, table, "function_id", &functions)?;
        }
    }
    Ok(())
}

/// Turns the samples that other programs own into counts.
fn count_samples(session: &Session, recording: &mut Recording) -> Result<()> {
    let owned = session.query(
        "select stack_id, event_id from attribution where category = 'program' and not chosen(prog_id)",
    )?;
    let key =
        |row: crate::rows::Row| row.get("stack_id").as_i64().zip(row.get("event_id").as_i64());
    let owned: HashSet<_> = owned.iter().filter_map(key).collect();
    let frames = recording.rows::<Frame>()?.into_iter().filter(|frame| frame.depth == 0);
    let leaves: HashMap<_, _> = frames.map(|frame| (frame.stack_id, frame.function_id)).collect();

    let (mut by_process, mut by_leaf) = (BTreeMap::new(), BTreeMap::new());
    let add = |(samples, period): &mut (i64, i64), sample: &Sample| {
        (*samples, *period) = (*samples + 1, period.saturating_add(sample.period));
    };
    let before = recording.clone();
    let kept = before.batches(Sample::TABLE).map(|batch| {
        let samples = Sample::from_batch(&batch?)?.into_iter();
        let (counted, kept): (Vec<_>, Vec<_>) =
            samples.partition(|sample| owned.contains(&(sample.stack_id, sample.event_id)));
        for s in &counted {
            add(
                by_process
                    .entry((s.interval_id, s.cpu, s.pid, s.event_id, s.stats_on))
                    .or_default(),
                s,
            );
            if let Some(&leaf) = leaves.get(&s.stack_id) {
                add(by_leaf.entry((s.interval_id, s.event_id, leaf)).or_default(), s);
            }
        }
        Ok(Sample::to_batch(&kept))
    });
    recording.replace(Sample::TABLE, kept)?;

    let mut counts = recording.rows()?;
    for ((interval_id, cpu, pid, event_id, stats_on), (samples, period)) in by_process {
        let user_mode = false;
        counts.push(SampleCount {
            interval_id,
            cpu,
            pid,
            event_id,
            user_mode,
            stats_on,
            samples,
            period,
        });
    }
    recording.set(&counts)?;
    let mut counts = recording.rows()?;
    for ((interval_id, event_id, function_id), (samples, period)) in by_leaf {
        counts.push(LeafCount { interval_id, event_id, function_id, samples, period });
    }
    Ok(recording.set(&counts)?)
}

/// Removes the rows with one of these ids, if the table has the column.
fn remove(
    recording: &mut Recording,
    table: &'static Table,
    column: &str,
    ids: &HashSet<i64>,
) -> Result<()> {
    let Some(index) = table.columns.iter().position(|c| c.name == column) else { return Ok(()) };
    let before = recording.clone();
    let kept = before.batches(table).map(|batch| {
        let batch = batch?;
        let values = batch.column(index).as_primitive::<Int64Type>().iter();
        let keep: BooleanArray =
            values.map(|id| Some(id.is_none_or(|id| !ids.contains(&id)))).collect();
        filter_record_batch(&batch, &keep).map_err(|error| Error::Damaged(error.to_string()))
    });
    Ok(recording.replace(table, kept)?)
}
