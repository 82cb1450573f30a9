//! Whose cost each stack is. The work is done once for each distinct stack, never for a sample.

mod callees;
mod dispatch;
mod hooks;
mod lines;
mod points;
mod setup;
mod stacks;
mod work;

use anyhow::Result;
use brr_format::kernel_roles::{Hook as Kind, Role, is_call_stub, wraps_its_target};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::callees::Callees;
use self::dispatch::Dispatchers;
pub use self::hooks::{Hook, Hooks};
pub use self::lines::{Lines, SourceLine};
pub use self::points::LinkName;
pub use self::stacks::{Stack, Stacks};
use self::work::is_packet_filter;
pub use self::work::{Filter, Suspect, Work, is_in_veth};
use super::Model;

pub struct Attribution {
    pub stacks: Stacks,
    pub lines: Lines,
    pub callees: Callees,
    pub hooks: Hooks,
    verdicts: FxHashMap<i64, Verdict>,
    /// The distinct sets of hooks that stacks may have run for.
    hook_sets: Vec<Vec<usize>>,
}

/// What a stack's time was spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// A program, or kernel code that it called. The depth is that of its innermost frame, which
    /// an unwinder may have skipped.
    Program {
        prog_id: i64,
        depth: Option<usize>,
    },
    /// What the kernel does for a hook, outside its programs.
    Dispatch(Work),
    /// A filter in classic BPF.
    Classic(Filter),
    /// Work that BPF may have caused.
    Suspect(Suspect),
    /// The clock reads of run statistics.
    StatsClock,
    /// The `bpf()` system call.
    Syscall,
    /// The loop of `BPF_PROG_TEST_RUN`.
    TestRun,
    Nobody,
}

#[derive(Clone, Copy)]
pub struct Verdict {
    pub owner: Owner,
    /// The hooks that the stack may have run for.
    pub hook_set: Option<usize>,
}

/// What is known of the ways to programs.
struct Judge<'a> {
    hooks: &'a Hooks,
    dispatchers: Dispatchers<'a>,
    callees: &'a Callees,
    has_seccomp: bool,
    /// The functions that were seen running classic packet filters.
    filtering: FxHashSet<i64>,
}

impl Attribution {
    pub(super) fn new(model: &Model) -> Result<Self> {
        let recording = model.recording();
        let stacks = Stacks::new(recording)?;
        let links = model.pods.in_links(recording.rows()?);
        let hooks = Hooks::new(links, &model.programs, model.counts()?, &stacks);
        let callees = Callees::new(recording.rows()?, &stacks);
        let judge = Judge {
            hooks: &hooks,
            dispatchers: Dispatchers::new(&stacks, &hooks),
            callees: &callees,
            has_seccomp: stacks.iter().any(|stack| {
                (0..stack.context_len()).any(|depth| stack.role(depth) == Role::Seccomp)
            }),
            filtering: stacks.iter().filter_map(work::filter_s_caller).collect(),
        };
        let (mut hook_sets, mut set_ids) = (Vec::new(), FxHashMap::default());
        let mut verdicts = FxHashMap::default();
        for stack in stacks.iter() {
            let (owner, set) = judge.hidden_caller(stack).unwrap_or_else(|| judge.innermost(stack));
            let hook_set = (!set.is_empty()).then(|| {
                *set_ids.entry(set).or_insert_with_key(|set: &Vec<usize>| {
                    hook_sets.push(set.clone());
                    hook_sets.len() - 1
                })
            });
            verdicts.insert(stack.id, Verdict { owner, hook_set });
        }
        let mut all = Self { stacks, lines: Lines::default(), callees, hooks, verdicts, hook_sets };
        let (sampled, is_narrow) = (all.sampled_programs(), model.selection().is_narrow());
        let is_shown =
            |prog_id| sampled.contains(&prog_id) || is_narrow && model.programs.is_chosen(prog_id);
        all.lines = Lines::new(model.source_text()?.fill(crate::code::lines(recording, is_shown)?));
        Ok(all)
    }

    pub fn verdict(&self, stack_id: i64) -> Option<Verdict> {
        self.verdicts.get(&stack_id).copied()
    }

    /// Every stack, with its owner.
    pub fn owners(&self) -> impl Iterator<Item = (Stack<'_>, Owner)> {
        self.stacks.iter().map(|stack| (stack, self.verdicts[&stack.id].owner))
    }

    /// The programs that own a stack. The code of the others need not be analyzed.
    pub fn sampled_programs(&self) -> rustc_hash::FxHashSet<i64> {
        let program = |verdict: &Verdict| match verdict.owner {
            Owner::Program { prog_id, .. } => Some(prog_id),
            _ => None,
        };
        self.verdicts.values().filter_map(program).collect()
    }

    /// Whether a stack is certainly in an XDP program or its dispatch.
    pub fn is_xdp(&self, verdict: Verdict) -> bool {
        let hooks = verdict.hook_set.map_or(&[][..], |set| self.hook_set(set));
        matches!(verdict.owner, Owner::Program { .. } | Owner::Dispatch(_))
            && hooks.iter().any(|&hook| self.hooks.all[hook].is_xdp())
    }

    pub fn hook_set(&self, set: usize) -> &[usize] {
        &self.hook_sets[set]
    }

    pub fn hook_sets(&self) -> impl Iterator<Item = &[usize]> {
        self.hook_sets.iter().map(Vec::as_slice)
    }
}

impl Judge<'_> {
    /// Where the kernel unwinds by frame pointers, a function that has no frame of its own hides
    /// its caller. So one that stands right under the instruction that calls programs is either on
    /// the way to a program, or was called by one.
    fn hidden_caller(&self, stack: Stack) -> Option<(Owner, Vec<usize>)> {
        let leaf = stack.function(0);
        let entered = self.dispatchers.entered_from(stack, 1)?;
        if leaf.prog_id.is_some() || matches!(stack.role(0), Role::Dispatch(_) | Role::StatsClock) {
            return None;
        }
        // A sample in a program's prologue skips a frame, and so makes the caller of its caller
        // look like the place that calls it.
        if self.dispatchers.is_at(stack, 0) && !self.callees.is_called(&leaf.name) {
            return None;
        }
        // Classic filters are called from the same places.
        if stack.role(2) == Role::Seccomp || leaf.kind == "unknown" && is_packet_filter(stack) {
            return None;
        }
        let mut entered: Vec<_> = entered.iter().copied().collect();
        entered.sort_unstable();
        if is_call_stub(&leaf.name) {
            return (stack.hook(1) != Some(Kind::TestRun))
                .then_some((Owner::Dispatch(Work::Calling), entered));
        }
        let mut programs: Vec<_> =
            entered.iter().flat_map(|&hook| &self.hooks.all[hook].programs).copied().collect();
        programs.sort_unstable();
        programs.dedup();
        // A helper may end in a jump, so the function need not be one that a program names.
        hooks::prefer(&mut programs, |&id| self.callees.calls(id, &leaf.name));
        Some(match programs[..] {
            [prog_id] => (
                Owner::Program { prog_id, depth: None },
                self.hooks.behind(stack, prog_id).to_vec(),
            ),
            _ => (Owner::Nobody, Vec::new()),
        })
    }

    /// The innermost frame that has to do with BPF decides.
    fn innermost(&self, stack: Stack) -> (Owner, Vec<usize>) {
        if is_packet_filter(stack) {
            return (Owner::Classic(Filter::Packet), Vec::new());
        }
        let mut may_be_dispatch = true;
        let mut depth = 0;
        while depth < stack.context_len() {
            if let Some(prog_id) = stack.function(depth).prog_id {
                let owner = Owner::Program { prog_id, depth: Some(depth) };
                return (owner, self.hooks.behind(stack, prog_id).to_vec());
            }
            match stack.role(depth) {
                Role::Syscall => return (Owner::Syscall, Vec::new()),
                Role::StatsClock if self.dispatchers.is_at(stack, depth + 1) => {
                    return (Owner::StatsClock, self.dispatchers.timed(stack, depth + 1));
                }
                Role::StatsClock if stack.role(depth + 1) == Role::Seccomp => {
                    return (Owner::StatsClock, Vec::new());
                }
                Role::Seccomp => return (Owner::Classic(Filter::Seccomp), Vec::new()),
                Role::NotDispatch => may_be_dispatch = false,
                Role::Dispatch(_) if stack.hook(depth) == Some(Kind::TestRun) => {
                    return (Owner::TestRun, Vec::new());
                }
                Role::Dispatch(_) if depth > 0 && wraps_its_target(&stack.function(depth).name) => {
                }
                Role::Dispatch(_) => {
                    let chain = stack.dispatch_chain(depth);
                    let served = self.dispatchers.served(stack, chain.clone());
                    if may_be_dispatch && !served.is_empty() {
                        return (Owner::Dispatch(Work::of(stack, chain.end)), served);
                    }
                    if may_be_dispatch && self.filtering.contains(&stack.frames[depth].function_id)
                    {
                        return (Owner::Classic(Filter::Packet), Vec::new());
                    }
                    // The rest of the chain dispatches for the same other user.
                    (depth, may_be_dispatch) = (chain.end - 1, true);
                }
                _ => {}
            }
            depth += 1;
        }
        self.suspect(stack).unwrap_or((Owner::Nobody, Vec::new()))
    }

    /// Work is suspect only where the recording has something that could have caused it.
    fn suspect(&self, stack: Stack) -> Option<(Owner, Vec<usize>)> {
        let suspect = Suspect::of(stack)?;
        let hooks = match suspect {
            Suspect::CallEntry => self.has_seccomp.then(Vec::new)?,
            _ => {
                let mut hooks = self.dispatchers.on_veths().to_vec();
                hooks.retain(|&hook| {
                    suspect == Suspect::VethLoop
                        || self.hooks.all[hook].setup.may_have_lost_offload()
                });
                Some(hooks).filter(|hooks| !hooks.is_empty())?
            }
        };
        Some((Owner::Suspect(suspect), hooks))
    }
}
