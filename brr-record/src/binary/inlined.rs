//! Times the inlined copies of a function, where that is sound.
//!
//! A compiler mixes a copy's instructions with its caller's, and may run any of them more or less
//! often than the source says. A copy is timed only if it is still one stretch of control flow
//! with a single way in, and holds a call or a loop, next to which the mixing is negligible.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::catalog::{Entry, InlinedCopy};
use super::code::{Body, Effect, Flow, Instruction};
use super::file::Binary;
use super::plan::{Mark, Plan};
use super::unwind::Depth;
use super::{Action, counted, listed};

/// The most instructions of the caller that are taken in to join two ranges.
const LONGEST_GAP: usize = 4;
/// The most instructions that are left out for having been moved ahead of the rest.
const MOST_HOISTED: usize = 12;

/// Plans what can be timed, and explains the rest. Fails if that leaves nothing of the function.
pub fn plan(binary: &Binary, name: &str, entry: &Entry, plan: &mut Plan) -> Result<()> {
    let mut timed = 0;
    let mut reasons = BTreeSet::new();
    let mut callers = BTreeSet::new();
    let mut bodies = BTreeMap::new();
    let is_split = entry.instances.iter().any(|instance| instance.name.is_part());
    for copy in &entry.copies {
        let start = copy.ranges[0].start;
        let caller = binary.name_at(start);
        if caller == name {
            if !is_split {
                plan.note(format!("{name} is inlined into itself: such calls count as part of the call around them."));
            }
            continue;
        }
        let mut marks = || {
            ensure!(!plan.keeps_arguments, "its arguments are in no fixed registers");
            ensure!(!is_split, "only its first lines were inlined");
            let is_nested = |other: &&InlinedCopy| other.ranges.iter().any(|r| r.contains(&start));
            ensure!(entry.copies.iter().filter(is_nested).count() == 1, "its copies are nested");
            let extent = binary.extent(start).context("the code around it has no known bounds")?;
            let body =
                bodies.entry(extent.start).or_insert_with(|| Body::at(binary, extent.start).ok());
            marks(binary, body.as_ref().context("the code around it cannot be decoded")?, copy)
        };
        match marks() {
            Ok(marks) => {
                marks.into_iter().try_for_each(|mark| plan.add(binary, mark))?;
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
        plan.note(format!("The figures for {name} include {copies}. A call that the compiler optimised away is not counted."));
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

fn marks(binary: &Binary, body: &Body, copy: &InlinedCopy) -> Result<Vec<Mark>> {
    const SCATTERED: &str = "its instructions are scattered among its caller's";
    let is_here = |range: &std::ops::Range<u64>| body.addresses.contains(&range.start);
    ensure!(copy.ranges.iter().all(is_here), SCATTERED);
    let mut region = Region::new(body, copy);
    let works = |i: &Instruction| {
        matches!(i.flow, Flow::Call(_))
            || i.target().is_some_and(|to| to <= i.address && region.holds(to))
    };
    ensure!(region.code().any(works), "it is reduced to a few instructions of its caller's");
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
    Ok(marks)
}

/// The instructions of a body that are taken to be the copy.
struct Region<'a> {
    body: &'a Body,
    inside: Vec<bool>,
}

impl<'a> Region<'a> {
    fn new(body: &'a Body, copy: &InlinedCopy) -> Self {
        let is_inside =
            |i: &Instruction| copy.ranges.iter().any(|range| range.contains(&i.address));
        let mut inside: Vec<_> = body.code.iter().map(is_inside).collect();
        let own: Vec<_> = (0..inside.len()).filter(|&index| inside[index]).collect();
        for pair in own.windows(2) {
            let gap = pair[0] + 1..pair[1];
            if gap.len() <= LONGEST_GAP
                && body.code[gap.clone()].iter().all(|i| i.flow == Flow::Next)
            {
                inside[gap].fill(true);
            }
        }
        Self { body, inside }
    }

    fn holds(&self, address: u64) -> bool {
        self.body.index(address).is_some_and(|index| self.inside[index])
    }

    fn code(&self) -> impl Iterator<Item = &'a Instruction> {
        self.body.code.iter().zip(&self.inside).filter(|(_, inside)| **inside).map(|(i, _)| i)
    }

    /// The one instruction through which control comes in, once stray ones are left out.
    fn single_entry(&mut self) -> Option<Instruction> {
        let code = &self.body.code;
        let mut sources = vec![Vec::new(); code.len()];
        for (index, instruction) in code.iter().enumerate() {
            let is_padding = instruction.effect == Effect::Nothing
                && index > 0
                && sources[index].is_empty()
                && !code.iter().any(|other| other.target() == Some(instruction.address));
            if is_padding {
                self.inside[index] = false;
                continue;
            }
            for next in instruction.successors().filter_map(|next| self.body.index(next)) {
                sources[next].push(index);
            }
        }
        for _ in 0..=MOST_HOISTED {
            let from_outside = |&index: &usize| {
                let sources = &sources[index];
                index == 0 || sources.is_empty() || sources.iter().any(|&from| !self.inside[from])
            };
            let inside = (0..code.len()).filter(|&index| self.inside[index]);
            let entries: Vec<_> = inside.filter(from_outside).collect();
            if let [only] = entries[..] {
                return Some(code[only]);
            }
            // Hoisted instructions lead, without a branch, to another entry or out of the copy.
            let is_stray = |&index: &usize| {
                let mut run = (index..code.len()).take_while(|&at| code[at].flow == Flow::Next);
                sources[index].iter().all(|&from| !self.inside[from])
                    && run.any(|at| {
                        entries.contains(&(at + 1)) || self.inside.get(at + 1) != Some(&true)
                    })
            };
            let stray = entries.iter().copied().find(is_stray)?;
            self.inside[stray] = false;
        }
        None
    }
}
