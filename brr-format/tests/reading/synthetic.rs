//! Seeded, synthetic recordings in which programs, maps and processes come and go.

use brr_format::manifest::{Event, Host, Options};
use brr_format::tables::{
    CounterDelta, Frame, Function, Health, Interval, LeafCount, Line, Link, Map, Owner, Program,
    ProgramMap, ProgramStats, Sample, SampleCount, Thread, Unload,
};
use brr_format::{FORMAT_VERSION, Manifest, Rows, StopReason, Writer};
use fastrand::Rng;

const SECOND: i64 = 1_000_000_000;
const START_NS: i64 = 500 * SECOND;
const PERIOD: i64 = 1_000_000;
/// The ids of the two kernel functions. A program's function has the id of the program.
const HOOK: i64 = 1;
const HELPER: i64 = 2;

/// Each flush has one interval of a second, whose id is the flush's number.
pub struct Synthetic {
    pub bytes: Vec<u8>,
    /// For each flush, the length of the file once it was committed, and its samples.
    pub flushes: Vec<(usize, Vec<Sample>)>,
}

pub fn manifest() -> Manifest {
    Manifest {
        format_version: FORMAT_VERSION,
        recording_id: "0123456789abcdef".into(),
        start_ns: START_NS,
        start_unix_ns: 1_800_000_000 * SECOND,
        host: Host { arch: "x86_64".into(), cpus: vec![0, 1], ..Default::default() },
        events: vec![Event {
            name: "cpu-clock".into(),
            measures: "time".into(),
            frequency_hz: Some(1000),
            ..Default::default()
        }],
        options: Options { stats: "always".into(), flush_ns: SECOND, ..Default::default() },
        synthetic: Some("all of it, by a seeded generator".into()),
        ..Default::default()
    }
}

pub fn recording(seed: u64, flushes: usize) -> Synthetic {
    edited(seed, flushes, &manifest(), |_, _| {})
}

/// `edit` sees each flush's number and rows before they are written.
pub fn edited(
    seed: u64,
    flushes: usize,
    manifest: &Manifest,
    mut edit: impl FnMut(i64, &mut Rows),
) -> Synthetic {
    let mut host = Machine { rng: Rng::with_seed(seed), loaded: Vec::new(), next_id: 10 };
    let mut writer = Writer::new(Vec::new(), manifest).unwrap();
    let mut written = Vec::new();
    for flush in 0..flushes as i64 {
        let mut rows = host.flush(flush);
        edit(flush, &mut rows);
        let samples = rows.of::<Sample>().clone();
        writer.write(rows).unwrap();
        writer.commit(START_NS + (flush + 1) * SECOND).unwrap();
        written.push((writer.bytes_written() as usize, samples));
    }
    let end_ns = START_NS + flushes as i64 * SECOND;
    Synthetic {
        bytes: writer.finish(end_ns, Some(StopReason::Duration)).unwrap(),
        flushes: written,
    }
}

struct Machine {
    rng: Rng,
    /// Each program's id, which its map, link and process have too, and its stacks.
    loaded: Vec<(i64, Vec<i64>)>,
    next_id: i64,
}

impl Machine {
    fn flush(&mut self, interval_id: i64) -> Rows {
        let start_ns = START_NS + interval_id * SECOND;
        let mut rows = Rows::default();
        if interval_id == 0 {
            for (function_id, name) in [(HOOK, "do_xdp_generic"), (HELPER, "bpf_ktime_get_ns")] {
                let (kind, name) = ("kernel".into(), name.into());
                rows.push(Function { function_id, kind, name, ..Default::default() });
            }
            self.load(start_ns, &mut rows);
        }
        // The first program stays throughout.
        if self.loaded.len() > self.rng.usize(1..4) {
            let id = Some(self.loaded.remove(self.rng.usize(1..self.loaded.len())).0);
            let gone = Unload { time_ns: start_ns, ..Default::default() };
            rows.push(Unload { prog_id: id, ..gone.clone() });
            rows.push(Unload { map_id: id, ..gone.clone() });
            rows.push(Unload { attachment_id: id, ..gone });
        }
        if self.rng.bool() {
            self.load(start_ns, &mut rows);
        }

        let samples = self.rng.i64(20..120);
        for sample in 0..samples {
            let (pid, stacks) = &self.loaded[self.rng.usize(..self.loaded.len())];
            rows.push(Sample {
                time_ns: start_ns + sample * (SECOND / samples) + self.rng.i64(0..1000),
                interval_id,
                pid: *pid,
                tid: *pid,
                period: PERIOD,
                stack_id: stacks[self.rng.usize(..stacks.len())],
                stats_on: true,
                ..Default::default()
            });
        }
        for &(prog_id, _) in &self.loaded {
            let runs = self.rng.i64(1000..2000);
            let run_ns = samples * PERIOD / self.loaded.len() as i64;
            rows.push(ProgramStats { interval_id, prog_id, runs, run_ns, ..Default::default() });
        }
        let (pid, period) = (self.loaded[0].0, 7 * PERIOD);
        let counted = SampleCount { interval_id, pid, samples: 7, period, ..Default::default() };
        rows.push(SampleCount { stats_on: true, ..counted });
        rows.push(LeafCount { interval_id, function_id: HOOK, samples: 7, period, event_id: 0 });
        rows.push(CounterDelta {
            interval_id,
            event: "busy".into(),
            mode: "all".into(),
            value: (samples + 7) * PERIOD,
            enabled_ns: SECOND,
            running_ns: SECOND,
            ..Default::default()
        });
        rows.push(Health { interval_id, ..Default::default() });
        rows.push(Interval { interval_id, start_ns, end_ns: start_ns + SECOND, stats_ns: SECOND });
        rows
    }

    fn load(&mut self, time_ns: i64, rows: &mut Rows) {
        let id = self.next_id;
        self.next_id += 10;
        let (name, process) = (format!("program_{id}"), Some(format!("daemon{id}")));
        rows.push(Program {
            prog_id: id,
            name: name.clone(),
            prog_type: Some("xdp".into()),
            tag: format!("{id:016x}"),
            load_ns: time_ns,
            selected: true,
            ..Default::default()
        });
        let function = Function { function_id: id, kind: "bpf".into(), name, ..Default::default() };
        rows.push(Function { prog_id: Some(id), subprogram: Some(0), ..function });
        let map = Map { map_id: id, name: format!("map_{id}"), ..Default::default() };
        rows.push(Map { map_type: "hash".into(), ..map });
        rows.push(ProgramMap { prog_id: id, map_id: id });
        let link = Link { attachment_id: id, time_ns, prog_id: id, ..Default::default() };
        rows.push(Link { hook_type: "xdp".into(), interface: Some("eth0".into()), ..link });
        let owner = Owner { prog_id: id, relation: "loader".into(), ..Default::default() };
        rows.push(Owner { pid: Some(id), process: process.clone(), ..owner });
        rows.push(Thread { time_ns, pid: id, tid: id, name: process, ..Default::default() });
        for line in 0..3 {
            rows.push(Line {
                function_id: id,
                instruction: line,
                byte_offset: Some(line * 16),
                file: "/src/filter.bpf.c".into(),
                line: 10 + line,
                source: Some(format!("step({line});")),
                ..Default::default()
            });
            let frames = [(HELPER, 4), (id, line * 16 + 8), (HOOK, 64)];
            let frames = frames.into_iter().skip(usize::from(line > 0));
            for (depth, (function_id, byte_offset)) in (0..).zip(frames) {
                rows.push(Frame { stack_id: id + line, depth, function_id, byte_offset });
            }
        }
        self.loaded.push((id, (id..id + 3).collect()));
    }
}
