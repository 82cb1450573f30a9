//! What is left of the programs that `--prog` leaves out.
//!
//! A chosen program's figures depend on the others: they share hooks and dispatch code with it, and
//! may call it. So no measurement goes, and every attachment and call between programs stays,
//! however a report may use them. What goes is all that says which programs they were.

use std::collections::HashSet;

use anyhow::Result;
use brr_format::tables::{
    Access, Call, Code, Frame, Function, Jump, Line, Link, Map, MapSlot, Owner, Program,
    ProgramMap, SpanProbe,
};
use brr_format::{Recording, Row, tables};

use super::key::Key;
use super::renaming::Renamed;
use super::rows;

/// What each pseudonym of this module starts with.
const KIND: &str = "other";

/// Turns the `others` into stand-ins, and says how many of them the recording has.
pub fn make(
    recording: &mut Recording,
    others: &HashSet<i64>,
    key: &mut Key,
    renamed: &mut Renamed,
) -> Result<usize> {
    let count = recording.rows::<Program>()?.iter().filter(|p| others.contains(&p.prog_id)).count();
    if count == 0 {
        return Ok(0);
    }
    let functions = recording.rows::<Function>()?;
    let sampled = functions.iter().filter(|function| function.prog_id.is_none());
    let sampled: HashSet<_> = sampled.map(|function| function.name.as_str()).collect();
    let theirs = functions.iter().filter(|f| f.prog_id.is_some_and(|id| others.contains(&id)));

    code(recording, &theirs.map(|function| function.function_id).collect(), &sampled)?;
    maps(recording, others, key)?;
    links(recording, others, &sampled, key)?;
    renamed.rename(recording, others, KIND, key)?;
    // A chosen program may have its owner from one that calls it. Processes get pseudonyms anyway.
    rows::edit(recording, |owner: &mut Owner| {
        if let Some(pin) = owner.path.as_mut().filter(|_| others.contains(&owner.prog_id)) {
            *pin = key.pseudonym(KIND, pin);
        }
    })?;
    rows::edit(recording, |probe: &mut SpanProbe| {
        if probe.prog_id.is_some_and(|id| others.contains(&id)) {
            (probe.user_name, probe.binary, probe.file, probe.line) = (None, None, None, None);
        }
    })?;
    rows::edit(recording, |program: &mut Program| {
        if others.contains(&program.prog_id) {
            *program = Program {
                prog_id: program.prog_id,
                name: std::mem::take(&mut program.name),
                prog_type: program.prog_type.take(),
                tag: key.pseudonym(KIND, &program.tag),
                load_ns: program.load_ns,
                selected: program.selected,
                ..Program::default()
            };
        }
    })?;
    Ok(count)
}

/// Of their code, it stays known which of the `sampled` kernel functions each function calls: a
/// stack in one of those may lack the frame of its caller.
fn code(recording: &mut Recording, theirs: &HashSet<i64>, sampled: &HashSet<&str>) -> Result<()> {
    rows::retain(recording, |row: &mut Code| !theirs.contains(&row.function_id))?;
    rows::retain(recording, |row: &mut Line| !theirs.contains(&row.function_id))?;
    rows::retain(recording, |row: &mut Access| !theirs.contains(&row.function_id))?;
    rows::retain(recording, |row: &mut Jump| !theirs.contains(&row.function_id))?;
    let mut seen = HashSet::new();
    rows::retain(recording, |call: &mut Call| {
        !theirs.contains(&call.function_id) || {
            (call.instruction, call.byte_offset) = (Some(0), None);
            (sampled.contains(&*call.target) || call.target == "bpf_tail_call")
                && seen.insert(call.clone())
        }
    })?;
    rows::edit(recording, |frame: &mut Frame| {
        if theirs.contains(&frame.function_id) {
            frame.byte_offset = 0;
        }
    })
}

/// The chosen programs' maps stay, with the maps in their slots. The other prog arrays stay
/// without their names and sizes, since they tell who calls whom.
fn maps(recording: &mut Recording, others: &HashSet<i64>, key: &mut Key) -> Result<()> {
    let slots = recording.rows::<MapSlot>()?;
    let uses = recording.rows::<ProgramMap>()?.into_iter();
    let outer: HashSet<_> =
        uses.filter(|row| !others.contains(&row.prog_id)).map(|row| row.map_id).collect();
    let inner = slots.iter().filter(|slot| outer.contains(&slot.map_id));
    let chosen: HashSet<_> =
        inner.filter_map(|slot| slot.inner_map_id).chain(outer.iter().copied()).collect();
    let arrays = slots.iter().filter(|slot| slot.prog_id.is_some()).map(|slot| slot.map_id);
    let kept: HashSet<_> = arrays.chain(chosen.iter().copied()).collect();

    // An attachment stays, whatever map it names.
    for table in tables::all().filter(|table| table.name != Link::TABLE.name) {
        rows::retain_ids(recording, table, "map_id", |id| kept.contains(&id))?;
    }
    rows::edit(recording, |map: &mut Map| {
        if !chosen.contains(&map.map_id) {
            let (name, map_type) = (key.pseudonym(KIND, &map.name), map.map_type.clone());
            *map = Map { map_id: map.map_id, name, map_type, ..Map::default() };
        }
    })
}

/// An attach point keeps its name only where a stack in dispatch code can be told by it, or where
/// a chosen program has it too. Pseudonyms keep the rest apart.
fn links(
    recording: &mut Recording,
    others: &HashSet<i64>,
    sampled: &HashSet<&str>,
    key: &mut Key,
) -> Result<()> {
    let chosen = recording.rows::<Link>()?.into_iter().filter(|l| !others.contains(&l.prog_id));
    let known = chosen.flat_map(|l| [l.target, l.binary_path, l.symbol, l.cgroup]);
    let known: HashSet<_> = known.flatten().collect();
    rows::edit(recording, |link: &mut Link| {
        if !others.contains(&link.prog_id) {
            return;
        }
        let is_fixed = link.hook_type.ends_with("tracepoint")
            || ["tc", "tcx", "netkit", "xdp", "cgroup"].contains(&&*link.hook_type);
        // A program that is a target keeps its name or loses it, as it does elsewhere.
        let target = link.target.as_mut().filter(|target| {
            // The code that calls `tcp_congestion_ops.init` is named `bpf__tcp_congestion_ops_init`.
            let as_function = target.replace('.', "_");
            !is_fixed
                && link.target_prog_id.is_none()
                && !sampled.iter().any(|function| function.ends_with(&as_function))
        });
        let names = [target, link.binary_path.as_mut(), link.symbol.as_mut(), link.cgroup.as_mut()];
        for name in names.into_iter().flatten().filter(|name| !known.contains(&**name)) {
            *name = key.pseudonym(KIND, name);
        }
    })
}
