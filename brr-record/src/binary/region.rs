//! Which of a caller's instructions make up an inlined copy.

use super::catalog::InlinedCopy;
use super::code::{Body, Effect, Flow, Instruction};

/// The most instructions of the caller that are taken in to join two ranges.
const LONGEST_GAP: usize = 4;
/// The most instructions that are left out for having been moved ahead of the rest.
const MOST_HOISTED: usize = 12;

/// The instructions of a body that are taken to be the copy.
pub struct Region<'a> {
    body: &'a Body,
    inside: Vec<bool>,
}

impl<'a> Region<'a> {
    pub fn new(body: &'a Body, copy: &InlinedCopy) -> Self {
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

    pub fn holds(&self, address: u64) -> bool {
        self.body.index(address).is_some_and(|index| self.inside[index])
    }

    pub fn code(&self) -> impl Iterator<Item = &'a Instruction> {
        self.body.code.iter().zip(&self.inside).filter(|(_, inside)| **inside).map(|(i, _)| i)
    }

    /// The one instruction through which control comes in, once stray ones are left out.
    pub fn single_entry(&mut self) -> Option<Instruction> {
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
