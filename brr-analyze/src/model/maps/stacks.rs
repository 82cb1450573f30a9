//! The table `stack_maps`.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::class::{class, when_evicting};
use super::fullness::Fullness;
use super::places::Places;
use super::pointed::{Pointed, REGISTERS};
use super::sites::{Caller, Site, Sites};
use super::skipped::Skipped;
use crate::code::helpers::{FOR_EACH, UNKNOWN, is_named, map_helper};
use crate::model::attribution::{Owner, Stack};
use crate::model::{Model, derived};

derived! {
    /// The map operation behind a stack: at most one row for each stack and sampled event.
    stack_maps: struct StackMap from rows {
        /// The stack.
        stack_id: i64,
        /// The sampled event, whose precision decides the instruction.
        event_id: i64,
        /// The program. Null for map work that has no program's frame, such as that of `bpf()`.
        prog_id: Option<i64>,
        /// The function that holds the call or the access.
        function_id: Option<i64>,
        /// What was being done, such as `lookup`, `update`, or `read` through a value's pointer.
        operation: String,
        /// The map's name, the candidates with `|` between them, or `unknown`.
        map: String,
        /// The map's id, where only one map is possible.
        map_id: Option<i64>,
        /// The ids of all candidates, with commas between them.
        map_ids: Option<String>,
        /// `one` or `registers` for a map that the instructions or the sampled registers tell, else
        /// `candidates` or `unknown`.
        resolution: &'static str,
        /// The map of maps in which the program found the map.
        outer_map_id: Option<i64>,
        /// `hashing`, `search`, `copy`, `allocation`, `eviction`, `lock`, `locked`, `wakeup`,
        /// `access` or `other`.
        class: &'static str,
        /// Whether the sample names the next instruction, and was charged to this one.
        skid: bool,
        /// Where the call or the access starts in the function's native code.
        byte_offset: Option<i64>,
        /// The index of its translated instruction within the program.
        instruction: Option<i64>,
        /// Its source file.
        file: Option<String>,
        /// Its line. In inlined code, that of the innermost function.
        line: Option<i64>,
        /// Its column.
        col: Option<i64>,
        /// The text of that line.
        source: Option<String>,
        /// For inlined code, the file of the function that called it.
        caller_file: Option<String>,
        /// The line of that call.
        caller_line: Option<i64>,
        /// The text of that line.
        caller_source: Option<String>,
        /// `dwarf` when `--object` gave that line. `nearest` when it is only the outermost function's
        /// last line before the inlined code.
        caller_from: Option<&'static str>,
        /// With `--object`, the chain of inlined calls, innermost first.
        inlined: Option<String>,
    }
}

/// Operations that call the program back.
const CALLS_BACK: [&str; 2] = [FOR_EACH, "drain"];
/// The map functions that only `bpf()` calls.
const FROM_USER_SPACE: [(&str, &str); 3] = [
    ("*_get_next_key", "next_key"),
    ("*map_lookup_batch", "lookup"),
    ("*map_lookup_and_delete_*", "lookup_and_delete"),
];

pub struct StackMaps {
    /// In order of stack and event.
    rows: Vec<StackMap>,
    pointed: Pointed,
    sites: Sites,
    pub(super) fullness: FxHashMap<i64, Fullness>,
}

impl StackMaps {
    pub fn new(model: &Model) -> Result<Self> {
        let (recording, sampled) = (model.recording(), model.attribution()?.sampled_programs());
        let sites = Sites::new(recording, |prog_id| sampled.contains(&prog_id))?;
        let pointed = Pointed::new(recording)?;
        let mut rows = stack_maps(model, &sites, &pointed)?;
        let fullness = Fullness::of_all(model)?;
        let is_timer = |id| recording.manifest().events.iter().any(|e| e.event_id == id && !e.nmi);
        for row in rows.iter_mut().filter(|row| is_timer(row.event_id)) {
            if row.map_id.and_then(|id| fullness.get(&id)).is_some_and(|map| map.is_evicting()) {
                row.class = when_evicting(row.class);
            }
        }
        rows.sort_by_key(|row| (row.stack_id, row.event_id));
        Ok(Self { rows, pointed, sites, fullness })
    }

    /// The id and name of the map of a `bpf()` call, if the registers point at just one.
    pub fn of_call(&self, stack_id: i64) -> Option<(i64, String)> {
        let map_id = self.pointed.only(stack_id, |_| true)?;
        Some((map_id, self.sites.name(map_id)))
    }

    pub fn name(&self, map_id: i64) -> String {
        self.sites.name(map_id)
    }

    pub fn get(&self, stack_id: i64, event_id: i64) -> Option<&StackMap> {
        let found = self
            .rows
            .binary_search_by_key(&(stack_id, event_id), |row| (row.stack_id, row.event_id));
        found.ok().map(|index| &self.rows[index])
    }
}

fn rows(model: &Model) -> Result<&[StackMap]> {
    Ok(&model.stack_maps()?.rows)
}

/// The kernel's functions under a program's frame, or all of a stack that has none.
struct Called<'a> {
    /// Innermost first.
    names: Vec<&'a str>,
    /// What those that work on maps do, outermost first.
    operations: Vec<&'static str>,
    /// By the site's operation, and whether the event is an NMI.
    classes: FxHashMap<(String, bool), &'static str>,
}

impl<'a> Called<'a> {
    /// `known` has the operations of the functions seen so far.
    fn of(
        stack: Stack<'a>,
        frames: usize,
        known: &mut FxHashMap<&'a str, Option<&'static str>>,
    ) -> Self {
        let names = Vec::from_iter((0..frames).map(|depth| stack.function(depth).name.as_str()));
        let operation = |&name| *known.entry(name).or_insert_with(|| operation_of(name));
        let operations = names.iter().rev().filter_map(operation).collect();
        Self { names, operations, classes: FxHashMap::default() }
    }
}

fn stack_maps(model: &Model, sites: &Sites, pointed: &Pointed) -> Result<Vec<StackMap>> {
    let (recording, attribution) = (model.recording(), model.attribution()?);
    let places = Places::new(model)?;
    let skipped = Skipped::new(recording, &attribution.stacks)?;
    let mut named = FxHashMap::default();
    // Many stacks differ only in their offsets.
    let (mut rows, mut known) = (Vec::new(), FxHashMap::default());
    for (stack, owner) in attribution.owners() {
        let (prog_id, depth) = match owner {
            Owner::Program { prog_id, depth } => (Some(prog_id), depth),
            _ => (None, None),
        };
        let under = depth.unwrap_or(if prog_id.is_some() { 1 } else { stack.context_len() });
        let Called { names: callees, operations, classes } =
            known.entry(stack.path(under)).or_insert_with(|| Called::of(stack, under, &mut named));
        let frames = depth.map(|depth| own_frames(stack, depth)).unwrap_or_default();
        for event in &recording.manifest().events {
            let precise = event.precise >= 2;
            let site = depth.zip(frames.split_first()).and_then(|(depth, (frame, callers))| {
                sites.at(frame.0, stack.code_offset(depth, precise), callers)
            });
            let site = check(site, operations, || {
                skipped.site(sites, prog_id?, callees.first()?, &frames)
            });
            let Some(mut site) = site else { continue };
            let by_registers = pointed.narrow(&mut site, stack.id, prog_id);
            let place = site.place.map(|place| (place.function_id, place.instruction));
            let line = place.and_then(|(function, index)| places.line(function, index));
            let caller = place.and_then(|(function, index)| places.enclosing(function, index));
            let ids: Vec<_> = site.map_ids.iter().map(i64::to_string).collect();
            rows.push(StackMap {
                stack_id: stack.id,
                event_id: event.event_id,
                prog_id,
                function_id: site.place.map(|place| place.function_id),
                map: sites.label(&site),
                map_id: site.map_id(),
                map_ids: (!ids.is_empty()).then(|| ids.join(",")),
                resolution: if by_registers { REGISTERS } else { site.resolution() },
                outer_map_id: site.outer_map_id(),
                class: classes
                    .entry((site.operation.clone(), event.nmi))
                    .or_insert_with(|| class(&site.operation, callees, event.nmi)),
                skid: depth == Some(0) && !precise,
                byte_offset: site.place.map(|place| place.byte_offset),
                instruction: site.place.map(|place| place.instruction),
                operation: site.operation,
                file: line.map(|line| line.file.clone()),
                line: line.map(|line| line.line),
                col: line.map(|line| line.col),
                source: line.and_then(|line| Some(line.source.as_ref()?.trim().into())),
                caller_file: caller.as_ref().map(|caller| caller.file.clone()),
                caller_line: caller.as_ref().map(|caller| caller.line),
                caller_source: caller.as_ref().and_then(|c| Some(c.source.as_ref()?.trim().into())),
                caller_from: caller.as_ref().map(|caller| caller.from),
                inlined: place.and_then(|(function, index)| places.chain(function, index)),
            });
        }
    }
    Ok(rows)
}

/// The frame at `depth`, and those of the same program outside it.
fn own_frames(stack: Stack, depth: usize) -> Vec<Caller> {
    let own = |outer: &usize| stack.function(*outer).prog_id == stack.function(depth).prog_id;
    let frames = (depth..stack.context_len()).filter(own).map(|outer| &stack.frames[outer]);
    frames.map(|frame| (frame.function_id, frame.byte_offset)).collect()
}

fn operation_of(function: &str) -> Option<&'static str> {
    let from_user = FROM_USER_SPACE.iter().find(|entry| is_named(function, &[entry.0]));
    from_user.map(|entry| entry.1).or_else(|| Some(map_helper(function)?.operation))
}

/// Holds a site against the `operations` of the kernel's frames, outermost first. Where the
/// unwinder skipped a frame of the program's, a map function turns up under a call that is not its
/// own, or under none.
fn check(
    site: Option<Site>,
    operations: &[&'static str],
    skipped: impl Fn() -> Option<Site>,
) -> Option<Site> {
    let mut operations = operations.iter().copied();
    let recover = |operation| skipped().unwrap_or_else(|| Site::unknown(operation));
    match site {
        Some(site) if CALLS_BACK.contains(&site.operation.as_str()) => {
            Some(operations.find(|operation| *operation != site.operation).map_or(site, recover))
        }
        Some(site) if site.operation != UNKNOWN => Some(site),
        Some(site) => Some(operations.next().map_or(site, Site::unknown)),
        None => operations.next().map(recover),
    }
}
