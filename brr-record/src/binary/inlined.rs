//! Times the inlined copies of a function, where that is sound.
//!
//! A compiler mixes a copy's instructions with its caller's, and may run any of them more or less
//! often than the source says. A copy is timed only if it is still one stretch of control flow
//! with a single way in, and holds a call or a loop, next to which the mixing is negligible.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::catalog::{Entry, InlinedCopy};
use super::code::{Body, Effect, Flow, Instruction};
use super::file::Binary;
use super::plan::{Mark, Plan};
use super::region::Region;
use super::unwind::Depth;
use super::{Action, counted, dwarf, listed};

/// Plans what can be timed, and explains the rest. Fails if that leaves nothing of the function.
pub fn plan(binary: &Binary, name: &str, entry: &Entry, plan: &mut Plan) -> Result<()> {
    let is_split = entry.instances.iter().any(|instance| instance.name.is_part());
    let mut bodies = BTreeMap::new();
    let mut stretches = Vec::new();
    for copy in &entry.copies {
        let start = copy.ranges[0].start;
        let caller = binary.name_at(start);
        if caller == name {
            if !is_split {
                plan.note(format!(
                    "{name} is inlined into itself: such calls count as part of the call around \
                     them."
                ));
            }
            continue;
        }
        let mut examine = || {
            ensure!(!plan.keeps_arguments, "its arguments are in no fixed registers");
            ensure!(!is_split, "only its first lines were inlined");
            let extent = binary.extent(start).context("the code around it has no known bounds")?;
            let body =
                bodies.entry(extent.start).or_insert_with(|| Body::at(binary, extent.start).ok());
            stretch(binary, body.as_ref().context("the code around it cannot be decoded")?, copy)
        };
        stretches.push((caller, examine()));
    }
    refuse_merged(binary, &mut stretches)?;

    let mut timed = 0;
    let mut reasons = BTreeSet::new();
    let mut callers = BTreeSet::new();
    for (caller, stretch) in stretches {
        match stretch {
            Ok(stretch) => {
                stretch.marks.into_iter().try_for_each(|mark| plan.add(binary, mark))?;
                timed += 1;
            }
            Err(reason) => {
                reasons.insert(reason.to_string());
                callers.insert(caller);
            }
        }
    }
    if timed > 0 {
        let copies = counted(timed, "inlined copy", "inlined copies");
        plan.note(format!(
            "The figures for {name} include {copies}. A call that the compiler optimised away is \
             not counted."
        ));
    }
    if !callers.is_empty() {
        let reasons = Vec::from_iter(reasons).join(", or ");
        let advice =
            format!("Time {} instead, or keep {name} from being inlined.", listed(&callers));
        if timed == 0 && entry.callable().next().is_none() {
            bail!("it is inlined everywhere, and {reasons}. {advice}");
        }
        plan.note(format!(
            "Calls of {name} are not counted where it is inlined and {reasons}. {advice}"
        ));
    }
    Ok(())
}

/// A copy that has a single way in.
struct Stretch {
    marks: Vec<Mark>,
    /// Those of all its instructions.
    addresses: Vec<u64>,
    /// Those of its calls and loops.
    work: Vec<u64>,
}

/// Refuses the stretches that may hold more than one call of the function. Two copies can be
/// interleaved. And when LLVM unrolls a caller's loop, it describes all turns as one copy, which
/// shows only in that the same place in the source is there twice.
fn refuse_merged(binary: &Binary, stretches: &mut [(String, Result<Stretch>)]) -> Result<()> {
    let sound = || stretches.iter().filter_map(|(_, stretch)| stretch.as_ref().ok());
    let mut owners = BTreeMap::<u64, usize>::new();
    sound().flat_map(|s| &s.addresses).for_each(|&at| *owners.entry(at).or_default() += 1);
    let work = sound().filter(|stretch| stretch.work.len() > 1).flat_map(|s| s.work.clone());
    let places = dwarf::places(binary, work.collect())?;
    for (_, result) in stretches {
        let Ok(stretch) = result else { continue };
        let distinct: BTreeSet<_> = stretch.work.iter().map(|at| places.get(at)).collect();
        if stretch.addresses.iter().any(|at| owners[at] > 1) {
            *result = Err(anyhow!("its copies are interleaved"));
        } else if distinct.len() < stretch.work.len() {
            *result = Err(anyhow!("one copy may stand for several calls"));
        }
    }
    Ok(())
}

fn stretch(binary: &Binary, body: &Body, copy: &InlinedCopy) -> Result<Stretch> {
    const SCATTERED: &str = "its instructions are scattered among its caller's";
    let is_here = |range: &std::ops::Range<u64>| body.addresses.contains(&range.start);
    ensure!(copy.ranges.iter().all(is_here), SCATTERED);
    let mut region = Region::new(body, copy);
    let works = |i: &&Instruction| {
        matches!(i.flow, Flow::Call(_))
            || i.target().is_some_and(|to| to <= i.address && region.holds(to))
    };
    let work: Vec<_> = region.code().filter(works).map(|i| i.address).collect();
    ensure!(!work.is_empty(), "it is reduced to a few instructions of its caller's");
    let first = region.single_entry().context(SCATTERED)?;
    ensure!(region.code().all(|i| i.target() != Some(first.address)), "it begins with a loop");

    let stack = binary.stack_at(first.address);
    let depth = |at: &Instruction| binary.unwind.depth(&binary.image, at.address);
    let keeps_stack = region
        .code()
        .all(|i| matches!(i.effect, Effect::Nothing | Effect::Trivial | Effect::Other));
    let mark = |at: Instruction, action, looks_back| {
        let stack_offset = match (depth(&first), depth(&at)) {
            (Depth::Bytes(_), Depth::Bytes(bytes)) => bytes,
            (before, after) if before == after && keeps_stack => 0,
            _ => bail!("it shares its caller's changes to the stack"),
        };
        Mark { stack_offset, looks_back, ..Mark::new(at, stack, action) }.check()
    };
    let mut marks = vec![mark(first, Action::Enter, false)?];
    for &instruction in region.code() {
        match instruction.flow {
            Flow::Return => marks.push(mark(instruction, Action::Leave, false)?),
            Flow::Slot(_) | Flow::Switch | Flow::Computed { .. } => {
                bail!("it holds a computed jump")
            }
            _ => {}
        }
        for next in instruction.successors().filter(|&next| !region.holds(next)) {
            match body.index(next) {
                Some(index) => marks.push(mark(body.code[index], Action::Leave, true)?),
                // A call that ends the caller's code never returns.
                None if matches!(instruction.flow, Flow::Call(_)) => {}
                None => bail!("it ends in a jump out of its caller"),
            }
        }
    }
    Ok(Stretch { marks, addresses: region.code().map(|i| i.address).collect(), work })
}
