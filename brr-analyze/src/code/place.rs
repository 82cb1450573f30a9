//! Puts the findings of the dataflow at their places in the native code.

use std::collections::BTreeSet;
use std::ops::Range;

use brr_format::tables::Access;

use super::align::Alignment;
use super::flow::{self, Site, Use};
use super::helpers::{ATOMIC, READ, TAIL_CALL, UNKNOWN, WRITE};
use super::native::{Mark, Shape};
use super::program::{Function, Program};

/// The accesses of all of a program's functions.
pub fn accesses(program: &Program) -> Vec<Access> {
    let alignments: Vec<_> = program.functions.iter().map(Alignment::of).collect();
    // A call that has no place cuts the chain short, which then fits more stacks.
    let callers = |chain: &[Site]| {
        let frames = chain.iter().rev().map_while(|&(function, index)| {
            let offset = alignments[function].return_offset(index)?;
            Some(format!("{}+{offset}", program.functions[function].function_id))
        });
        Some(frames.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
    };
    let findings = flow::analyze(program);
    let mut rows = Vec::new();
    for ((function, alignment), chains) in program.functions.iter().zip(&alignments).zip(&findings)
    {
        let first = chains.values().next();
        let differs =
            |index: &usize, found: &Use| chains.values().any(|uses| uses.get(index) != Some(found));
        let common: BTreeSet<_> = first
            .into_iter()
            .flatten()
            .filter(|(i, found)| !differs(i, found))
            .map(|(i, _)| i)
            .collect();
        let mut unplaced = BTreeSet::new();
        for (position, (chain, uses)) in chains.iter().enumerate() {
            for (index, found) in uses.iter().filter(|(i, _)| position == 0 || !common.contains(i))
            {
                let callers = if common.contains(index) { None } else { callers(chain) };
                match place(alignment, *index, found) {
                    Some(bytes) => rows.extend(placed(function, *index, bytes, found, callers)),
                    None => {
                        unplaced.extend(alignment.around(*index).map(|gap| (gap.start, gap.end)))
                    }
                }
            }
        }
        rows.extend(unplaced.into_iter().map(|(start, end)| row(function, start..end, UNKNOWN)));
        rows.extend(program.arena().into_iter().flat_map(|id| in_arena(function, alignment, id)));
    }
    rows
}

/// A pointer into an arena is a plain number to the dataflow, but the native code tells.
fn in_arena(
    function: &Function,
    alignment: &Alignment,
    map_id: i64,
) -> impl Iterator<Item = Access> {
    alignment.natives.iter().zip(&alignment.owners).filter_map(move |(native, owner)| {
        let operation = match (native.mark?, native.shape) {
            (Mark::InArena, Shape::Load { .. }) => READ,
            (Mark::InArena, Shape::Store(_)) => WRITE,
            (Mark::InArena, Shape::Atomic) => ATOMIC,
            _ => return None,
        };
        let instruction = owner.map(|index| function.in_program(index));
        let row = row(function, native.bytes.clone(), operation);
        Some(Access { instruction, map_id: Some(map_id), ..row })
    })
}

fn place(alignment: &Alignment, index: usize, found: &Use) -> Option<Range<usize>> {
    let parts = index..=index + found.inlined;
    let pinned = parts.clone().find_map(|part| alignment.pinned(part))?;
    if found.inlined == 0 && found.operation != TAIL_CALL {
        return Some(pinned);
    }
    let owned = parts.filter_map(|part| alignment.owned(part));
    owned.reduce(|first, last| first.start..last.end)
}

fn placed(
    function: &Function,
    index: usize,
    bytes: Range<usize>,
    found: &Use,
    callers: Option<String>,
) -> impl Iterator<Item = Access> {
    let instruction = Some(function.in_program(index));
    let row = Access { instruction, callers, ..row(function, bytes, found.operation) };
    found.maps.iter().map(move |origin| Access {
        map_id: origin.map(|origin| origin.map_id.into()),
        in_slot: origin.is_some_and(|origin| origin.in_slot),
        slot: origin.and_then(|origin| origin.slot).map(i64::from),
        ..row.clone()
    })
}

fn row(function: &Function, bytes: Range<usize>, operation: &str) -> Access {
    Access {
        function_id: function.function_id,
        start_offset: bytes.start as i64,
        end_offset: bytes.end as i64,
        operation: operation.into(),
        ..Access::default()
    }
}
