//! Dataflow over translated instructions: which maps each instruction may work on.
//!
//! Every path is taken to be possible, so the true map is always among those found. A subprogram
//! is walked anew for each call, as the verifier does, which keeps its callers' maps apart.

mod call;
mod state;
mod step;
mod value;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::bpf::{self, Instruction, Operand};
use super::program::Program;
use state::State;
pub use value::Origin;
use value::{Pointer, Value};

/// The work allowed for each instruction of a program. A unit is a step, or a value copied, so
/// this bounds memory as well as time.
const BUDGET_PER_INSTRUCTION: usize = 2_000;
const MIN_BUDGET: usize = 200_000;
const MAX_BUDGET: usize = 40_000_000;
/// Each map found at an instruction is kept, and may become a row.
const COST_OF_FINDING: usize = 64;

/// An instruction: the index of its function, and its index in that.
pub type Site = (usize, usize);

/// What an instruction does to which maps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Use {
    pub operation: &'static str,
    /// `None` stands for a map that could not be told, or for memory that is no map's.
    pub maps: BTreeSet<Option<Origin>>,
    /// How many more instructions belong to it: those of a lookup that the verifier inlined.
    pub inlined: usize,
}

/// The uses within one function, by instruction.
pub type Uses = BTreeMap<usize, Use>;

/// For each function, its uses under each chain of calls that reaches it, outermost call first.
pub type Findings = Vec<BTreeMap<Vec<Site>, Uses>>;

/// Too costly a program is walked again with each function on its own. What is still too costly
/// then has no findings.
pub fn analyze(program: &Program) -> Findings {
    let attempt = |follow_calls| Walk::new(program, follow_calls).all();
    attempt(true).or_else(|_| attempt(false)).unwrap_or_default()
}

struct OverBudget;

/// The basic blocks of a function, by their first instruction.
struct Blocks {
    states: HashMap<usize, State>,
    /// Those whose state has grown since they were walked.
    pending: BTreeSet<usize>,
}

struct Walk<'a> {
    program: &'a Program,
    follow_calls: bool,
    budget: usize,
    /// For each function, whether a jump can land on each instruction.
    joins: Vec<Vec<bool>>,
    callers: Vec<Site>,
    findings: Findings,
}

impl<'a> Walk<'a> {
    fn new(program: &'a Program, follow_calls: bool) -> Self {
        let functions = &program.functions;
        let size: usize = functions.iter().map(|function| function.instructions.len()).sum();
        Self {
            program,
            follow_calls,
            budget: size.saturating_mul(BUDGET_PER_INSTRUCTION).clamp(MIN_BUDGET, MAX_BUDGET),
            joins: functions.iter().map(|function| joins(&function.instructions)).collect(),
            callers: Vec::new(),
            findings: vec![BTreeMap::new(); functions.len()],
        }
    }

    /// Starts from the entry, and from each function that nothing was seen to call.
    fn all(mut self) -> Result<Findings, OverBudget> {
        for (index, function) in self.program.functions.iter().enumerate() {
            if self.findings[index].is_empty() {
                let argument =
                    if function.is_entry { Pointer::Foreign.into() } else { Value::Lost };
                self.function(index, State::default().enter(&vec![argument; 5]))?;
            }
        }
        Ok(self.findings)
    }

    fn spend(&mut self, units: usize) -> Result<(), OverBudget> {
        self.budget = self.budget.checked_sub(units).ok_or(OverBudget)?;
        Ok(())
    }

    /// Walks a function to its fixed point, and gives its state at exit. States only grow, so
    /// the last visit to an instruction finds all that the earlier ones found.
    fn function(&mut self, function: usize, entry: State) -> Result<Option<State>, OverBudget> {
        let instructions = &self.program.functions[function].instructions;
        let mut uses = Uses::new();
        let mut exit: Option<State> = None;
        let mut blocks = Blocks { states: [(0, entry)].into(), pending: [0].into() };
        while let Some(mut index) = blocks.pending.pop_first() {
            let mut state = blocks.states[&index].clone();
            self.spend(state.size())?;
            let mut successors = Vec::new();
            while let Some(&instruction) = instructions.get(index) {
                self.spend(1)?;
                self.step((function, index), instruction, &mut state, &mut uses)?;
                match instruction {
                    Instruction::Jump(jump) => successors.extend(bpf::target(index, jump)),
                    Instruction::Branch { op: bpf::EQUAL, wide: true, left, right, jump }
                        if right == Operand::Immediate(0) && state.get(left).may_point() =>
                    {
                        // What a failed lookup returns is no element, so it must not meet the
                        // inner map that the other path loads from one.
                        let mut null = state.clone();
                        null.set(left, Value::Constant(0));
                        self.reach(&mut blocks, bpf::target(index, jump), &null)?;
                        successors.push(index + 1);
                    }
                    Instruction::Branch { jump, .. } => {
                        successors.extend(bpf::target(index, jump).into_iter().chain([index + 1]));
                    }
                    Instruction::JumpTo(_) => successors.extend(0..instructions.len()),
                    Instruction::Exit => {
                        _ = exit.get_or_insert_with(|| state.clone()).absorb(&state)
                    }
                    _ if self.joins[function].get(index + 1) == Some(&true) => {
                        successors.push(index + 1)
                    }
                    _ => {
                        index += 1;
                        continue;
                    }
                }
                break;
            }
            self.reach(&mut blocks, successors, &state)?;
        }
        step::absorb_inlined(&mut uses, instructions);
        self.spend(uses.values().map(|found| found.maps.len() * COST_OF_FINDING).sum())?;
        self.findings[function].insert(self.callers.clone(), uses);
        Ok(exit)
    }

    fn reach(
        &mut self,
        blocks: &mut Blocks,
        starts: impl IntoIterator<Item = usize>,
        state: &State,
    ) -> Result<(), OverBudget> {
        for start in starts {
            self.spend(state.size())?;
            if blocks.states.get_mut(&start).is_none_or(|known| known.absorb(state)) {
                blocks.states.entry(start).or_insert_with(|| state.clone());
                blocks.pending.insert(start);
            }
        }
        Ok(())
    }
}

fn joins(instructions: &[Instruction]) -> Vec<bool> {
    let mut joins = vec![false; instructions.len()];
    for (index, instruction) in instructions.iter().enumerate() {
        match *instruction {
            Instruction::Jump(jump) | Instruction::Branch { jump, .. } => {
                if let Some(join) = bpf::target(index, jump).and_then(|to| joins.get_mut(to)) {
                    *join = true;
                }
            }
            // Its table of targets is a map's contents, which are not recorded.
            Instruction::JumpTo(_) => return vec![true; instructions.len()],
            _ => {}
        }
    }
    joins
}
