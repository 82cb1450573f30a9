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
    /// For each frame, its role and the position of its function.
    roles: Vec<Role>,
    frame_functions: Vec<usize>,
    /// In order of the stacks' ids.
    extents: Vec<Extent>,
    positions: FxHashMap<i64, usize>,
    /// The last stands in for any that the recording lacks.
    functions: Vec<(Function, Role)>,
    function_positions: FxHashMap<i64, usize>,
    /// By function and offset, the jump that ran last, where the instruction above did not.
    jumps: FxHashMap<(i64, i64), i64>,
}

/// Where a stack's frames are, and how many of them are in its context.
struct Extent {
    stack_id: i64,
    frames: Range<usize>,
    context_len: usize,
}

#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub id: i64,
    /// Innermost first, and never empty.
    pub frames: &'a [Frame],
    all: &'a Stacks,
    functions: &'a [usize],
    /// Those of the frames in the context.
    roles: &'a [Role],
}

/// Gives the role at a depth of a stack, which is the positions of its functions. A helper of the slow
/// path is dispatch only where the entry itself called it.
fn roles_of(functions: &[(Function, Role)]) -> impl Fn(&[usize], usize) -> Role {
    let named = |names| Vec::from_iter(functions.iter().map(|it| is_named(&it.0.name, names)));
    let (is_helper, is_entry) = (named(DETOUR_HELPERS), named(&["do_syscall_64"]));
    move |stack, depth| {
        let is_from_entry = stack.get(depth + 1).is_some_and(|&caller| is_entry[caller]);
        if is_helper[stack[depth]] && !is_from_entry {
            Role::Other
        } else {
            functions[stack[depth]].1
        }
    }
}

impl Stacks {
    pub(super) fn new(recording: &Recording) -> Result<Self> {
        let mut frames = recording.rows::<Frame>()?;
        frames.sort_by_key(|frame| (frame.stack_id, frame.depth));
        let leaves: FxHashSet<_> =
            frames.iter().filter(|f| f.depth == 0).map(|f| f.function_id).collect();
        let jumps = crate::code::jumps(recording, |id| leaves.contains(&id))?.into_iter();
        let jumps = jumps.map(|j| ((j.function_id, j.target_offset), j.byte_offset)).collect();

        let with_role = |function: Function| {
            let role = if function.prog_id.is_some() { Role::Other } else { role(&function.name) };
            (function, role)
        };
        let mut functions = Vec::from_iter(recording.rows()?.into_iter().map(with_role));
        let function_positions: FxHashMap<_, _> =
            functions.iter().map(|it| it.0.function_id).zip(0..).collect();
        let position = |frame: &Frame| function_positions.get(&frame.function_id).copied();
        let frame_functions =
            Vec::from_iter(frames.iter().map(|it| position(it).unwrap_or(functions.len())));
        let unknown =
            Function { name: "[unknown]".into(), kind: "unknown".into(), ..Function::default() };
        functions.push((unknown, Role::Other));

        let (mut roles, mut extents) = (Vec::with_capacity(frames.len()), Vec::new());
        let (mut positions, role_at) = (FxHashMap::default(), roles_of(&functions));
        for stack in frames.chunk_by(|a, b| a.stack_id == b.stack_id) {
            let range = roles.len()..roles.len() + stack.len();
            let own = &frame_functions[range.clone()];
            roles.extend((0..own.len()).map(|depth| role_at(own, depth)));
            let interrupt = roles[range.clone()].iter().position(|&role| role == Role::Interrupt);
            let (stack_id, context_len) = (stack[0].stack_id, interrupt.unwrap_or(stack.len()));
            positions.insert(stack_id, extents.len());
            extents.push(Extent { stack_id, frames: range, context_len });
        }
        drop(role_at);
        Ok(Self {
            frames,
            roles,
            frame_functions,
            extents,
            positions,
            functions,
            function_positions,
            jumps,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Stack<'_>> {
        self.extents.iter().map(|extent| self.stack(extent))
    }

    pub fn get(&self, stack_id: i64) -> Option<Stack<'_>> {
        Some(self.stack(&self.extents[*self.positions.get(&stack_id)?]))
    }

    fn stack(&self, Extent { stack_id, frames: range, context_len }: &Extent) -> Stack<'_> {
        let (frames, functions) =
            (&self.frames[range.clone()], &self.frame_functions[range.clone()]);
        let roles = &self.roles[range.start..][..*context_len];
        Stack { id: *stack_id, frames, all: self, functions, roles }
    }

    /// The kernel's functions that dispatch programs.
    pub(super) fn dispatching(&self) -> impl Iterator<Item = &Function> {
        let all = self.functions.iter();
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
        let position = self.function_positions.get(&function_id).copied();
        &self.functions[position.unwrap_or(self.functions.len() - 1)]
    }
}

impl<'a> Stack<'a> {
    /// How many frames are inside the innermost interrupt. Those outside it did not ask for it,
    /// and so do not pay for it.
    pub fn context_len(self) -> usize {
        self.roles.len()
    }

    pub fn function(self, depth: usize) -> &'a Function {
        &self.all.functions[self.functions[depth]].0
    }

    /// A key that is equal for stacks whose innermost so many frames are in the same functions.
    pub fn path(self, frames: usize) -> &'a [usize] {
        &self.functions[..frames]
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
