//! Stacks as other profilers show them, with the program, its line and the map as frames.

use std::collections::BTreeMap;
use std::hash::Hash;

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::report::Report;
use crate::rows::Row;
use crate::session::Session;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: String,
    /// The file and line, for the frame of a source line.
    pub place: Option<(String, i64)>,
}

pub struct Path {
    pub stack_id: i64,
    /// Outermost first.
    pub frames: Vec<Frame>,
    pub samples: i64,
    pub cpu_ns: i64,
}

/// Numbers things from 1, in the order first seen.
pub struct Interner<T>(FxHashMap<T, u64>);

impl<T: Eq + Hash> Interner<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub fn id(&mut self, item: T) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(item).or_insert(next)
    }

    pub fn into_items(self) -> impl Iterator<Item = (u64, T)> {
        self.0.into_iter().map(|(item, id)| (id, item)).collect::<BTreeMap<_, _>>().into_iter()
    }
}

fn named(name: impl Into<String>) -> Frame {
    Frame { name: name.into(), place: None }
}

/// Each stack's functions, innermost first, each with its program, if it has one.
type Functions = FxHashMap<i64, Vec<(String, Option<i64>)>>;

/// With `labelled`, each path starts with its recording and host.
pub fn paths(session: &Session, all: bool, labelled: bool) -> Result<Vec<Path>> {
    let frames = session.query(
        "select stack_id, name, prog_id from stacks join functions using (function_id) order by stack_id, depth",
    )?;
    let mut functions = Functions::default();
    for row in frames.iter() {
        let frame = (row.text("name").unwrap_or_default().into(), row.get("prog_id").as_i64());
        functions.entry(row.int("stack_id")).or_default().push(frame);
    }
    let filtered = !session.filters().programs.is_empty();
    let stacks = Report::named("export_stacks")?
        .with("all", all)
        .with("programs-only", filtered)
        .rows(session)?;
    let origin = format!("{} ({})", session.name(), session.recording().manifest().host.name);
    let path = |row: Row| Path {
        stack_id: row.int("stack_id"),
        frames: labelled
            .then(|| named(&origin))
            .into_iter()
            .chain(frames_of(row, &functions))
            .collect(),
        samples: row.int("samples"),
        cpu_ns: row.number("cpu_ns").round() as i64,
    };
    Ok(stacks.iter().map(path).collect())
}

fn frames_of(row: Row, functions: &Functions) -> Vec<Frame> {
    let stack = functions.get(&row.int("stack_id")).map_or(&[][..], Vec::as_slice);
    let outward = |frames: &[(String, Option<i64>)]| {
        frames.iter().rev().map(|frame| named(&frame.0)).collect::<Vec<_>>()
    };
    let (category, program) = (row.text("category").unwrap_or_default(), row.text("program"));
    let Some(program) = program.filter(|_| category == "program") else {
        let root = [Some(named(format!("[{category}]"))), row.text("hook").map(named)];
        return root.into_iter().flatten().chain(outward(stack)).collect();
    };
    // Where the stack lacks the program's frame, only the function that it called is known.
    let (called, callers) =
        stack.split_at((row.get("depth").as_u64().unwrap_or(1) as usize).min(stack.len()));
    let prog_id = callers.first().and_then(|frame| frame.1);
    let own = callers.iter().take_while(|frame| prog_id.is_some() && frame.1 == prog_id).count();
    let mut frames = vec![named(program)];
    frames.extend(
        outward(&callers[..own])
            .into_iter()
            .filter(|frame| frame.name != program && !frame.name.is_empty()),
    );
    if let (Some(file), Some(line)) = (row.text("file"), row.get("line").as_i64()) {
        let name = format!("{}:{line}", file.rsplit('/').next().unwrap_or(file));
        frames.push(Frame { name, place: Some((file.into(), line)) });
    }
    if let (Some(map), Some(operation)) = (row.text("map"), row.text("operation")) {
        frames.push(named(format!("map {map} {operation}")));
    }
    frames.extend(outward(called));
    frames
}
