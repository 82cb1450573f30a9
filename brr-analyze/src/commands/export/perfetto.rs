//! A Perfetto trace: each program's CPU and runs as counters, single spans as slices, and samples
//! with their stacks. Times are UTC, so that several recordings line up.

use std::io::Write;

use anyhow::Result;
use prost::Message;
use rustc_hash::FxHashMap;

use super::profile::{Interner, Path};
use super::trace::{self, Packet, Track, TrackEvent};
use crate::report::Report;
use crate::rows::Row;
use crate::session::{self, Session};

const SPANS: &str = "select coalesce(p.name, p.user_name) as name, s.start_ns, s.duration_ns, s.tid \
    from spans s join span_probes p using (probe_id) where p.prog_id is null or chosen(p.prog_id) \
    order by 1, s.start_ns, s.tid";
const SAMPLES: &str = "select time_ns, cpu, pid, tid, stack_id from samples \
    where event_id in (select event_id from events where times)";

/// One recording's packets. Track ids are unique in the trace by `sequence_id`.
pub struct Sequence<'a> {
    out: &'a mut dyn Write,
    session: &'a Session,
    sequence_id: u32,
    tracks: u64,
}

impl<'a> Sequence<'a> {
    pub fn write(
        out: &'a mut dyn Write,
        session: &'a Session,
        sequence_id: u32,
        paths: &[Path],
    ) -> Result<()> {
        let mut sequence = Self { out, session, sequence_id, tracks: 0 };
        let callstacks = sequence.intern(paths)?;
        let name = format!("{} ({})", session.name(), session.recording().manifest().host.name);
        let root = sequence.track(Track { name, ..Track::default() })?;
        sequence.counters(root)?;
        sequence.spans(root)?;
        sequence.samples(&callstacks)
    }

    fn packet(&mut self, time_ns: Option<i64>, packet: Packet) -> Result<()> {
        let manifest = self.session.recording().manifest();
        let utc = |time_ns: i64| {
            manifest.start_unix_ns.saturating_add(time_ns.saturating_sub(manifest.start_ns)).max(0)
                as u64
        };
        let packet =
            Packet { timestamp: time_ns.map(utc), sequence_id: self.sequence_id, ..packet };
        Ok(self.out.write_all(&trace::Trace { packet }.encode_to_vec())?)
    }

    fn track(&mut self, track: Track) -> Result<u64> {
        self.tracks += 1;
        let uuid = u64::from(self.sequence_id) << 32 | self.tracks;
        self.packet(None, Packet { track: Some(Track { uuid, ..track }), ..Packet::default() })?;
        Ok(uuid)
    }

    fn event(&mut self, time_ns: i64, event: TrackEvent) -> Result<()> {
        self.packet(Some(time_ns), Packet { event: Some(event), ..Packet::default() })
    }

    /// Returns each stack's callstack id.
    fn intern(&mut self, paths: &[Path]) -> Result<FxHashMap<i64, u64>> {
        let (mut names, mut interned) = (Interner::new(), trace::Interned::default());
        for (path, id) in paths.iter().zip(1..) {
            let frames = path.frames.iter().map(|frame| names.id(&frame.name)).collect();
            interned.callstacks.push(trace::List { id, frames });
        }
        for (id, name) in names.into_items() {
            interned.function_names.push(trace::Text { id, text: name.clone() });
            interned.frames.push(trace::Frame { id, function_name: id, mapping: 1 });
        }
        interned.mapping_paths.push(trace::Text { id: 1, text: "kernel".into() });
        interned.mappings.push(trace::Mapping { id: 1, path: vec![1] });
        self.packet(
            None,
            Packet {
                interned: Some(interned),
                sequence_flags: trace::STATE_CLEARED,
                ..Packet::default()
            },
        )?;
        Ok(paths.iter().map(|path| path.stack_id).zip(1..).collect())
    }

    fn counters(&mut self, root: u64) -> Result<()> {
        let timeline = Report::named("timeline")?.rows(self.session)?;
        let mut steps: Vec<Row> = timeline.iter().collect();
        steps.sort_by_key(|step| (step.int("prog_id"), step.int("time_ns")));
        for steps in steps.chunk_by(|a, b| a.int("prog_id") == b.int("prog_id")) {
            for (column, what, unit) in
                [("cpu_pct", "CPU", "% of 1 CPU"), ("runs_per_second", "runs", "/s")]
            {
                if steps.iter().all(|step| step.get(column).is_null()) {
                    continue;
                }
                let name = format!(
                    "{} ({}): {what}",
                    steps[0].text("program").unwrap_or_default(),
                    steps[0].int("prog_id")
                );
                let counter = Some(trace::Counter { unit: unit.into() });
                let track_uuid =
                    self.track(Track { name, parent_uuid: root, counter, ..Track::default() })?;
                let point = |value| TrackEvent {
                    kind: trace::COUNTER,
                    track_uuid,
                    value: Some(value),
                    ..TrackEvent::default()
                };
                for (index, step) in steps.iter().enumerate() {
                    let Some(value) = step.get(column).as_f64() else { continue };
                    self.event(step.int("time_ns"), point(value))?;
                    // A counter holds its value, and a step in which the program did not run has no row.
                    let end_ns = step.int("time_ns").saturating_add(step.int("duration_ns"));
                    if steps.get(index + 1).is_none_or(|next| next.int("time_ns") > end_ns) {
                        self.event(end_ns, point(0.0))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Slices of one track must nest, and spans need not, so overlapping ones get further tracks.
    fn spans(&mut self, root: u64) -> Result<()> {
        let rows = self.session.query(SPANS)?;
        let spans: Vec<Row> = rows.iter().collect();
        for spans in spans.chunk_by(|a, b| a.get("name") == b.get("name")) {
            let name = spans[0].text("name").unwrap_or_default();
            let mut lanes: Vec<(u64, i64)> = Vec::new();
            for span in spans {
                let start_ns = span.int("start_ns");
                let lane = lanes.iter().position(|lane| lane.1 <= start_ns).unwrap_or(lanes.len());
                if lane == lanes.len() {
                    lanes.push((
                        self.track(Track {
                            name: name.into(),
                            parent_uuid: root,
                            ..Track::default()
                        })?,
                        0,
                    ));
                }
                lanes[lane].1 = start_ns.saturating_add(span.int("duration_ns"));
                let (track_uuid, end_ns) = lanes[lane];
                let name = format!("{name} (thread {})", span.int("tid"));
                self.event(
                    start_ns,
                    TrackEvent { kind: trace::SLICE_BEGIN, track_uuid, name, value: None },
                )?;
                self.event(
                    end_ns,
                    TrackEvent { kind: trace::SLICE_END, track_uuid, ..TrackEvent::default() },
                )?;
            }
        }
        Ok(())
    }

    fn samples(&mut self, callstacks: &FxHashMap<i64, u64>) -> Result<()> {
        // A trace has one space of pids, and Linux uses 22 bits of it.
        let base = i64::from(self.sequence_id - 1) << 22;
        let id = |row: Row, column| base + row.int(column).clamp(0, (1 << 22) - 1);
        let threads = "select pid, tid, name from thread_names where tid in (select tid from samples) order by pid, tid";
        for row in self.session.query(threads)?.iter() {
            let name = row.text("name").unwrap_or_default().into();
            let thread = trace::Thread { pid: id(row, "pid") as i32, tid: id(row, "tid"), name };
            self.track(Track { thread: Some(thread), ..Track::default() })?;
        }
        for statement in session::parse(SAMPLES)? {
            let (mut rows, batches) = self.session.stream(statement)?;
            for batch in batches {
                rows.values.clear();
                rows.append(&batch?)?;
                for row in rows.iter() {
                    let Some(&callstack) = callstacks.get(&row.int("stack_id")) else { continue };
                    let (cpu, pid, tid) =
                        (row.int("cpu") as u32, id(row, "pid") as u32, id(row, "tid") as u32);
                    let sample = Some(trace::PerfSample { cpu, pid, tid, callstack });
                    self.packet(
                        Some(row.int("time_ns")),
                        Packet { sample, sequence_flags: trace::NEEDS_STATE, ..Packet::default() },
                    )?;
                }
            }
        }
        Ok(())
    }
}
