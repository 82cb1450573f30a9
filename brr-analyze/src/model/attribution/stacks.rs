//! The recorded stacks, with each frame's function and role at hand.

use std::ops::Range;

use anyhow::Result;
use brr_format::Recording;
use brr_format::kernel_roles::{DETOUR_HELPERS, Hook, Role, role};
use brr_format::tables::{Frame, Function};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::helpers::is_named;

pub struct Stacks {
    frames: Vec<Frame>,
    /// That of each frame.
    roles: Vec<Role>,
    /// Where each stack's frames are, in order of their ids.
    ranges: Vec<Range<usize>>,
    positions: FxHashMap<i64, usize>,
    functions: FxHashMap<i64, (Function, Role)>,
    /// By function and offset, the jump that ran last, where the instruction above did not.
    jumps: FxHashMap<(i64, i64), i64>,
    /// Stands in for a function that the recording lacks.
    unknown: (Function, Role),
}

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub id: i64,
    /// Innermost first, and never empty.
    pub frames: &'a [Frame],
    all: &'a Stacks,
    /// Those of the frames in the context.
    roles: &'a [Role],
}

/// That of each frame. A helper of the slow path is dispatch only where the entry itself called it.
fn roles(frames: &[Frame], functions: &FxHashMap<i64, (Function, Role)>) -> Vec<Role> {
    let named = |names| -> FxHashSet<i64> {
        functions.iter().filter(|it| is_named(&it.1.0.name, names)).map(|it| *it.0).collect()
    };
    let (helpers, entries) = (named(DETOUR_HELPERS), named(&["do_syscall_64"]));
    let role_of = |(index, frame): (usize, &Frame)| {
        let caller = frames.get(index + 1).filter(|next| next.stack_id == frame.stack_id);
        let is_elsewhere = helpers.contains(&frame.function_id)
            && !caller.is_some_and(|caller| entries.contains(&caller.function_id));
        functions.get(&frame.function_id).filter(|_| !is_elsewhere).map_or(Role::Other, |it| it.1)
    };
    frames.iter().enumerate().map(role_of).collect()
}

impl Stacks {
    pub(super) fn new(recording: &Recording) -> Result<Self> {
        let mut frames = recording.rows::<Frame>()?;
        frames.sort_by_key(|frame| (frame.stack_id, frame.depth));
        let with_role = |function: Function| {
            let role = if function.prog_id.is_some() { Role::Other } else { role(&function.name) };
            (function.function_id, (function, role))
        };
        let unknown =
            Function { name: "[unknown]".into(), kind: "unknown".into(), ..Function::default() };
        let functions: FxHashMap<_, _> = recording.rows()?.into_iter().map(with_role).collect();
        let leaves: FxHashSet<_> =
            frames.iter().filter(|f| f.depth == 0).map(|f| f.function_id).collect();
        let jumps = crate::code::jumps(recording, |id| leaves.contains(&id))?.into_iter();
        let jumps = jumps.map(|j| ((j.function_id, j.target_offset), j.byte_offset)).collect();
        let roles = roles(&frames, &functions);
        let (mut ranges, mut positions) = (Vec::<Range<usize>>::new(), FxHashMap::default());
        for stack in frames.chunk_by(|a, b| a.stack_id == b.stack_id) {
            let start = ranges.last().map_or(0, |range| range.end);
            positions.insert(stack[0].stack_id, ranges.len());
            ranges.push(start..start + stack.len());
        }
        let unknown = (unknown, Role::Other);
        Ok(Self { frames, roles, ranges, positions, functions, jumps, unknown })
    }

    pub fn iter(&self) -> impl Iterator<Item = Stack<'_>> {
        self.ranges.iter().map(|range| self.stack(range))
    }

    pub fn get(&self, stack_id: i64) -> Option<Stack<'_>> {
        Some(self.stack(&self.ranges[*self.positions.get(&stack_id)?]))
    }

    fn stack(&self, range: &Range<usize>) -> Stack<'_> {
        let (frames, roles) = (&self.frames[range.clone()], &self.roles[range.clone()]);
        let interrupt = roles.iter().position(|&role| role == Role::Interrupt);
        let roles = &roles[..interrupt.unwrap_or(roles.len())];
        Stack { id: frames[0].stack_id, frames, all: self, roles }
    }

    /// The kernel's functions that dispatch programs.
    pub(super) fn dispatching(&self) -> impl Iterator<Item = &Function> {
        let all = self.functions.values();
        all.filter(|entry| matches!(entry.1, Role::Dispatch(_))).map(|entry| &entry.0)
    }

    /// Whether a CPU that runs this function is waiting for work.
    pub fn is_idle(&self, function_id: i64) -> bool {
        self.entry(function_id).1 == Role::Idle
    }

    pub fn function(&self, function_id: i64) -> &Function {
        &self.entry(function_id).0
    }

    fn entry(&self, function_id: i64) -> &(Function, Role) {
        self.functions.get(&function_id).unwrap_or(&self.unknown)
    }
}

impl<'a> Stack<'a> {
    /// How many frames are inside the innermost interrupt. Those outside it did not ask for it,
    /// and so do not pay for it.
    pub fn context_len(self) -> usize {
        self.roles.len()
    }

    pub fn function(self, depth: usize) -> &'a Function {
        self.all.function(self.frames[depth].function_id)
    }

    /// `Other` beyond the context.
    pub fn role(self, depth: usize) -> Role {
        self.roles.get(depth).copied().unwrap_or(Role::Other)
    }

    pub fn is_idle(self) -> bool {
        self.role(0) == Role::Idle
    }

    /// Whether it was taken in a timer's or a workqueue's callback, and not in a hook's event.
    pub(super) fn callback(self) -> Option<Hook> {
        let kind = (0..self.context_len()).find_map(|depth| self.hook(depth))?;
        matches!(kind, Hook::Timer | Hook::Workqueue).then_some(kind)
    }

    /// The outermost function of a program.
    pub(super) fn outermost_bpf_function(self) -> Option<i64> {
        let depth =
            (0..self.context_len()).rfind(|&depth| self.function(depth).prog_id.is_some())?;
        Some(self.frames[depth].function_id)
    }

    /// The frames, from the innermost, that are dispatch or were called by it.
    pub fn dispatch_len(self) -> usize {
        let start = (0..self.context_len()).find(|&depth| self.hook(depth).is_some());
        let caused = || (0..self.context_len()).find(|&depth| self.role(depth).may_be_caused());
        start.map_or_else(|| caused().unwrap_or(0) + 1, |start| self.dispatch_chain(start).end)
    }

    /// A byte of the instruction that a frame is charged to. A return address is past its call,
    /// and a sample that is not precise is past the instruction that took the time.
    pub fn code_offset(self, depth: usize, precise: bool) -> i64 {
        let Frame { function_id, byte_offset, .. } = self.frames[depth];
        match self.all.jumps.get(&(function_id, byte_offset)) {
            _ if depth == 0 && precise => byte_offset,
            Some(&jump) if depth == 0 => jump,
            _ => byte_offset.max(1) - 1,
        }
    }

    /// The innermost program, and the depth of the first frame outside it and any programs that
    /// called it directly.
    pub(super) fn program_and_caller(self) -> Option<(i64, usize)> {
        let program = |depth| Some((depth, self.function(depth).prog_id?));
        let (innermost, prog_id) = (0..self.context_len()).find_map(program)?;
        // A helper may stand between a program and its own callback.
        let is_entry = |&depth: &usize| {
            let function = self.function(depth);
            function.prog_id == Some(prog_id) && function.subprogram.unwrap_or(0) == 0
        };
        let entry = (innermost..self.context_len()).find(is_entry).unwrap_or(innermost);
        let caller = (entry..self.context_len()).find(|&depth| program(depth).is_none());
        Some((prog_id, caller.unwrap_or(self.context_len())))
    }

    /// The kind of hook that the frame dispatches for, if it does.
    pub(super) fn hook(self, depth: usize) -> Option<Hook> {
        let Role::Dispatch(hook) = self.role(depth) else { return None };
        let outer = || (depth + 1..self.context_len()).map(|depth| self.role(depth));
        let name = &self.function(depth).name;
        Some(match hook {
            // Test runs enter XDP programs by the same stub as drivers do.
            Hook::Xdp if outer().next() == Some(Role::Dispatch(Hook::TestRun)) => Hook::TestRun,
            // A breakpoint with kernel frames outside it is not in a process.
            Hook::Uprobe if name.ends_with("exc_int3") && outer().any(|r| r == Role::Other) => {
                Hook::Kprobe
            }
            hook => hook,
        })
    }

    /// The adjacent frames, from `start` outwards, that dispatch one event.
    pub(super) fn dispatch_chain(self, start: usize) -> Range<usize> {
        let mut end = start;
        while let Some(hook) = self.hook(end) {
            let agrees = |inner: Hook| inner.covers(hook) || hook.covers(inner);
            if !(start..end).filter_map(|depth| self.hook(depth)).all(agrees) {
                break;
            }
            end += 1;
        }
        start..end
    }
}
