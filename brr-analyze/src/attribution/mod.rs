//! Whose cost each stack is. The work is done once for each distinct stack, never for a sample.

mod callees;
mod dispatch;
mod hooks;
mod lines;
mod stacks;
mod tables;

use anyhow::Result;
use brr_format::Recording;
use brr_format::kernel_roles::{Role, wraps_its_target};
use brr_format::tables::Program;

use self::callees::Callees;
use self::dispatch::Dispatchers;
use self::hooks::{HookSets, Hooks};
pub use self::lines::Lines;
pub use self::stacks::{Stack, Stacks};
pub use self::tables::TABLES;

pub struct Attribution {
    pub stacks: Stacks,
    pub lines: Lines,
    /// In the order of `stacks`.
    verdicts: Vec<Verdict>,
    callees: Callees,
    hooks: Hooks,
    hook_sets: HookSets,
}

/// What a stack's time was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The program whose function is at this depth, or kernel code that it called.
    Program {
        depth: usize,
    },
    /// A kernel function that this program called, though the stack lacks the program's frame.
    Callee {
        prog_id: i64,
    },
    /// Getting from a hook to its programs, and back.
    Dispatch,
    /// The clock reads of run-time statistics.
    StatsClock,
    /// The `bpf()` system call.
    Syscall,
    Nobody,
}

#[derive(Clone, Copy)]
struct Verdict {
    owner: Owner,
    /// The hooks that the stack may have run for.
    hook_set: Option<usize>,
}

impl Attribution {
    pub fn new(recording: &Recording, programs: &[Program]) -> Result<Self> {
        let stacks = Stacks::new(recording)?;
        let hooks = Hooks::new(recording, programs, &stacks)?;
        let dispatchers = Dispatchers::new(&stacks, &hooks);
        let callees = Callees::new(recording.rows()?, &stacks);
        let mut hook_sets = HookSets::default();
        let verdict = |stack| {
            let (owner, hooks) = hidden_caller(stack, &hooks, &dispatchers, &callees)
                .unwrap_or_else(|| judge(stack, &hooks, &dispatchers));
            Verdict { owner, hook_set: hook_sets.intern(hooks) }
        };
        let verdicts = stacks.iter().map(verdict).collect();
        Ok(Self {
            stacks,
            lines: Lines::new(recording.rows()?),
            verdicts,
            callees,
            hooks,
            hook_sets,
        })
    }

    /// Every stack, with its owner.
    pub fn owners(&self) -> impl Iterator<Item = (Stack<'_>, Owner)> {
        self.stacks.iter().zip(self.verdicts.iter().map(|verdict| verdict.owner))
    }
}

/// A function that programs call, seen right under the place that calls programs, was called by one.
fn hidden_caller(
    stack: Stack,
    hooks: &Hooks,
    dispatchers: &Dispatchers,
    callees: &Callees,
) -> Option<(Owner, Vec<usize>)> {
    let entered =
        dispatchers.entered_from(stack, 1).filter(|_| stack.function(0).prog_id.is_none())?;
    let mut callers = callees.programs(&stack.function(0).name).peekable();
    callers.peek()?;
    let callers = callers.filter(|&id| hooks.of(id).iter().any(|hook| entered.contains(hook)));
    Some(match callers.collect::<Vec<_>>()[..] {
        [prog_id] => (Owner::Callee { prog_id }, hooks.of(prog_id).to_vec()),
        _ => (Owner::Nobody, Vec::new()),
    })
}

/// The innermost frame that has to do with BPF decides.
fn judge(stack: Stack, hooks: &Hooks, dispatchers: &Dispatchers) -> (Owner, Vec<usize>) {
    let mut may_be_dispatch = true;
    let mut depth = 0;
    while depth < stack.context_len() {
        if let Some(prog_id) = stack.function(depth).prog_id {
            return (Owner::Program { depth }, hooks.of(prog_id).to_vec());
        }
        match stack.role(depth) {
            Role::Syscall => return (Owner::Syscall, Vec::new()),
            Role::StatsClock if dispatchers.is_at(stack, depth + 1) => {
                return (Owner::StatsClock, Vec::new());
            }
            Role::OtherTracer => may_be_dispatch = false,
            Role::Dispatch(_) if depth > 0 && wraps_its_target(&stack.function(depth).name) => {}
            Role::Dispatch(_) => {
                let chain = stack.dispatch_chain(depth);
                let served = dispatchers.served(stack, chain.clone());
                if may_be_dispatch && !served.is_empty() {
                    return (Owner::Dispatch, served);
                }
                // The rest of the chain dispatches for the same other user.
                (depth, may_be_dispatch) = (chain.end - 1, true);
            }
            _ => {}
        }
        depth += 1;
    }
    (Owner::Nobody, Vec::new())
}
