//! The one call path of each cost, which flame graphs, exports and the `stacks` report all show.
//!
//! A program's path is the program, its subprograms, the source line, the map operation, and then
//! the kernel functions that it called. Any other path is its category, its hook, and the stack.

use anyhow::Result;

use super::costs::Cost;
use super::{Model, derived};

derived! {
    /// The call path of each row of `costs`, one row for each frame.
    stack_frames: struct StackFrame from stack_frames {
        /// The row of `costs`.
        cost_id: i64,
        /// 0 for the outermost frame.
        position: i64,
        /// `program`, `subprogram`, `line`, `map` or `kernel`; outside programs, `category`, `hook`,
        /// `context` (where the event happened) or `kernel`.
        kind: &'static str,
        /// What the frame is called.
        name: String,
        /// For a `kernel` frame, how many of them it is from the first, which is 1.
        level: Option<i64>,
        /// For a `kernel` frame, the names of those down to it, joined by semicolons.
        path: Option<String>,
        /// Whether it is the innermost frame.
        leaf: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FrameKind {
    Program,
    Subprogram,
    Line,
    Map,
    Category,
    Hook,
    /// The kernel code in which a hook fired.
    Context,
    Kernel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    pub kind: FrameKind,
    pub name: String,
}

impl FrameKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Subprogram => "subprogram",
            Self::Line => "line",
            Self::Map => "map",
            Self::Category => "category",
            Self::Hook => "hook",
            Self::Context => "context",
            Self::Kernel => "kernel",
        }
    }
}

impl Model {
    /// Outermost first. It is empty for samples that were only counted.
    pub fn path(&self, cost: &Cost) -> Result<Vec<Frame>> {
        let mut path = Vec::new();
        let mut push = |kind, name: &str| path.push(Frame { kind, name: name.into() });
        let stacks = &self.attribution()?.stacks;
        let stack = cost.stack_id.and_then(|id| stacks.get(id));
        let program = cost.program.as_deref().filter(|_| cost.category == "program");
        match (program, stack) {
            (None, None) => {}
            (Some(program), None) => {
                push(FrameKind::Program, program);
                push(FrameKind::Subprogram, "[not sampled]");
            }
            (None, Some(stack)) => {
                push(FrameKind::Category, &format!("[{}]", cost.category));
                cost.hook.iter().for_each(|hook| push(FrameKind::Hook, hook));
                let own =
                    if cost.category == "dispatch" { stack.dispatch_len() } else { usize::MAX };
                for depth in (0..stack.frames.len()).rev() {
                    let kind = if depth < own { FrameKind::Kernel } else { FrameKind::Context };
                    push(kind, &stack.function(depth).name);
                }
            }
            (Some(program), Some(stack)) => {
                push(FrameKind::Program, program);
                // Where the stack lacks the program's frame, only the function that it called is known.
                let called = cost.depth.map_or(1, |depth| depth as usize);
                let outward = (called..stack.frames.len()).map(|depth| stack.function(depth));
                let own: Vec<_> =
                    outward.take_while(|function| function.prog_id == cost.prog_id).collect();
                for function in own.iter().rev().filter(|f| f.name != program && !f.name.is_empty())
                {
                    push(FrameKind::Subprogram, &function.name);
                }
                if let (Some(file), Some(line)) = (&cost.file, cost.line) {
                    push(
                        FrameKind::Line,
                        &format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)),
                    );
                }
                if let (Some(map), Some(operation)) = (&cost.map, &cost.operation) {
                    push(FrameKind::Map, &format!("map {map} {operation}"));
                }
                (0..called)
                    .rev()
                    .for_each(|depth| push(FrameKind::Kernel, &stack.function(depth).name));
            }
        }
        Ok(path)
    }
}

fn stack_frames(model: &Model) -> Result<Vec<StackFrame>> {
    let mut rows = Vec::new();
    for cost in model.timed_costs()? {
        let (frames, mut called) = (model.path(cost)?, Vec::new());
        for (position, Frame { kind, name }) in frames.iter().enumerate() {
            let is_called = *kind == FrameKind::Kernel;
            called.extend(is_called.then_some(name.as_str()));
            rows.push(StackFrame {
                cost_id: cost.cost_id,
                position: position as i64,
                kind: kind.name(),
                name: name.clone(),
                level: is_called.then_some(called.len() as i64),
                path: is_called.then(|| called.join(";")),
                leaf: position + 1 == frames.len(),
            });
        }
    }
    Ok(rows)
}
