//! The conclusions, as tables.

use anyhow::Result;
use brr_format::tables::{Interval, Link};
use rustc_hash::FxHashMap;

use super::hooks::{TEST_RUN, UNKNOWN, point_name};
use super::{Attribution, Owner, Stack};
use crate::session::{Derived, Session, derived};

pub const TABLES: &[Derived] = &[
    Attributed::TABLE,
    ProgramHook::TABLE,
    HookSet::TABLE,
    ProgramCall::TABLE,
    LinkName::TABLE,
    ProgramName::TABLE,
];

derived! {
    /// Whose cost each stack is: one row for each stack and sampled event.
    attribution: struct Attributed from attribution {
        /// The stack.
        stack_id: i64,
        /// The event, whose precision decides the line.
        event_id: i64,
        /// `program`, `dispatch` (from a hook to its programs), `bpf_syscall`, `recorder` (its
        /// probes, their dispatch, and run-time statistics) or `unattributed`.
        category: &'static str,
        /// Whether it is in a clock read of run-time statistics.
        stats_clock: bool,
        /// The innermost program. An interrupt that landed on a program has none.
        prog_id: Option<i64>,
        /// Its name.
        program: Option<String>,
        /// The innermost of its functions. Null where the stack lacks the program's frame.
        function_id: Option<i64>,
        /// That function's name.
        function: Option<String>,
        /// The depth of its frame.
        depth: Option<i64>,
        /// That frame's offset in the native code, as recorded.
        byte_offset: Option<i64>,
        /// A byte of the instruction charged: the one that ran last, but for a precise innermost frame.
        code_offset: Option<i64>,
        /// Whether the innermost frame was moved back so, because the event is not precise.
        skid: bool,
        /// Whether the program's own code was running, not kernel code that it called.
        in_program: bool,
        /// The source file. Null without BTF.
        file: Option<String>,
        /// The line. Null without BTF, and where the compiler gave none.
        line: Option<i64>,
        /// The column.
        col: Option<i64>,
        /// The text of the line, without its indentation.
        source: Option<String>,
        /// The kernel function that the program called.
        kernel_function: Option<String>,
        /// The function that was running.
        leaf_function: String,
        /// The hook, where only one is possible.
        hook: Option<String>,
        /// The possible hooks, in `hook_sets`.
        hook_set_id: Option<i64>,
    }

    /// The hooks from which each program can be reached. A hook is all the attach points of a
    /// program taken together, since the kernel counts their runs together.
    program_hooks: struct ProgramHook from program_hooks {
        /// The program.
        prog_id: i64,
        /// An id that holds within this recording.
        hook_id: i64,
        /// Its name, such as `tc:eth0:ingress`. `test_run` is `BPF_PROG_TEST_RUN`, and
        /// `unknown:TYPE` is for programs that ran with no attachment that could be found.
        hook: String,
        /// The first part of that name.
        hook_type: String,
        /// Whether the hook runs it directly, not through a tail call or as an extension.
        entry: bool,
        /// Whether each event runs all of the hook's entry programs, and not just one.
        runs_all: bool,
        /// Whether the hook's programs are the recorder's.
        recorder: bool,
    }

    /// The sets of hooks that stacks may have run for.
    hook_sets: struct HookSet from hook_sets {
        /// The set.
        hook_set_id: i64,
        /// One of its hooks.
        hook_id: i64,
    }

    /// Which program can pass control to which.
    program_calls: struct ProgramCall from program_calls {
        /// The program called.
        prog_id: i64,
        /// The caller: it uses a prog array that held the other, or the other extends it.
        caller_prog_id: i64,
        /// `tail_call` or `freplace`.
        relation: &'static str,
    }

    /// The name by which reports call each program.
    program_names: struct ProgramName from program_names {
        /// The program.
        prog_id: i64,
        /// Its full name, or `prog_TAG` where it has none.
        program: String,
    }

    /// The name of each row of `links`.
    link_names: struct LinkName from link_names {
        /// The attachment.
        attachment_id: i64,
        /// Its attach point, named like a hook.
        name: String,
    }
}

fn attribution(session: &Session) -> Result<Vec<Attributed>> {
    let attribution = session.attribution()?;
    let programs: FxHashMap<_, _> = session.programs().iter().map(|p| (p.prog_id, p)).collect();
    // Otherwise someone else switched statistics on, and their clock reads are the hook's cost.
    let our_stats = session.recording().rows::<Interval>()?.iter().any(|i| i.stats_ns > 0);
    let mut rows = Vec::new();
    for ((stack, owner), verdict) in attribution.owners().zip(&attribution.verdicts) {
        let set = verdict.hook_set.map_or(&[][..], |set| &attribution.hook_sets.sets[set]);
        let hooks = || set.iter().map(|&hook| &attribution.hooks.all[hook]);
        let leaf_function = stack.function(0).name.clone();
        let prog_id = match owner {
            Owner::Program { depth } => stack.function(depth).prog_id,
            Owner::Callee { prog_id } => Some(prog_id),
            _ => None,
        };
        let program = prog_id.and_then(|id| programs.get(&id));
        let row = Attributed {
            stack_id: stack.id,
            category: match owner {
                _ if program.is_some_and(|program| program.recorder) => "recorder",
                Owner::Program { .. } | Owner::Callee { .. } => "program",
                Owner::Dispatch if hooks().all(|hook| hook.recorder) => "recorder",
                Owner::StatsClock if our_stats => "recorder",
                Owner::Dispatch | Owner::StatsClock => "dispatch",
                Owner::Syscall => "bpf_syscall",
                Owner::Nobody => "unattributed",
            },
            stats_clock: owner == Owner::StatsClock,
            prog_id,
            program: program.map(|program| program.name.clone()),
            kernel_function: matches!(owner, Owner::Callee { .. }).then(|| leaf_function.clone()),
            leaf_function,
            hook: hooks().next().filter(|_| set.len() == 1).map(|hook| hook.name.clone()),
            hook_set_id: verdict.hook_set.map(|set| set as i64),
            ..Attributed::default()
        };
        for event in &session.recording().manifest().events {
            let row = Attributed { event_id: event.event_id, ..row.clone() };
            rows.push(match owner {
                Owner::Program { depth } => {
                    placed(row, attribution, stack, depth, event.precise >= 2)
                }
                _ => row,
            });
        }
    }
    Ok(rows)
}

/// Adds where in its program the frame at `depth` is.
fn placed(
    row: Attributed,
    all: &Attribution,
    stack: Stack,
    depth: usize,
    precise: bool,
) -> Attributed {
    let (function, byte_offset) = (stack.function(depth), stack.frames[depth].byte_offset);
    let code_offset = stack.code_offset(depth, precise);
    let entry = all.lines.at(function.function_id, code_offset);
    let line = entry.filter(|entry| entry.line > 0);
    let called = all.callees.returning_to(function.function_id, byte_offset);
    Attributed {
        function_id: Some(function.function_id),
        function: Some(function.name.clone()),
        depth: Some(depth as i64),
        byte_offset: Some(byte_offset),
        code_offset: Some(code_offset),
        skid: depth == 0 && !precise,
        in_program: depth == 0,
        file: entry.map(|entry| entry.file.clone()),
        line: line.map(|line| line.line),
        col: line.map(|line| line.col).filter(|&col| col > 0),
        source: line.and_then(|line| Some(line.source.as_ref()?.trim().into())),
        kernel_function: depth
            .checked_sub(1)
            .map(|inner| called.unwrap_or(&stack.function(inner).name).clone()),
        ..row
    }
}

fn program_hooks(session: &Session) -> Result<Vec<ProgramHook>> {
    let hooks = &session.attribution()?.hooks;
    let mut rows = Vec::new();
    for program in session.programs() {
        for &index in hooks.of(program.prog_id) {
            let hook = &hooks.all[index];
            let mut types = hook.points.iter().map(|point| point.hook_type.as_str());
            rows.push(ProgramHook {
                prog_id: program.prog_id,
                hook_id: index as i64,
                hook: hook.name.clone(),
                hook_type: types.clone().next().unwrap_or(UNKNOWN).into(),
                entry: hook.entries.contains(&program.prog_id),
                runs_all: types.all(|hook_type| ![TEST_RUN, UNKNOWN].contains(&hook_type)),
                recorder: hook.recorder,
            });
        }
    }
    Ok(rows)
}

fn hook_sets(session: &Session) -> Result<Vec<HookSet>> {
    let sets = session.attribution()?.hook_sets.sets.iter().zip(0..);
    let rows = sets.flat_map(|(hooks, hook_set_id)| {
        hooks.iter().map(move |&hook| HookSet { hook_set_id, hook_id: hook as i64 })
    });
    Ok(rows.collect())
}

fn program_calls(session: &Session) -> Result<Vec<ProgramCall>> {
    let calls = session.attribution()?.hooks.calls.iter();
    Ok(calls
        .map(|&(prog_id, caller_prog_id, relation)| ProgramCall {
            prog_id,
            caller_prog_id,
            relation,
        })
        .collect())
}

fn link_names(session: &Session) -> Result<Vec<LinkName>> {
    let name =
        |link: &Link| LinkName { attachment_id: link.attachment_id, name: point_name(link, false) };
    Ok(session.recording().rows()?.iter().map(name).collect())
}

fn program_names(session: &Session) -> Result<Vec<ProgramName>> {
    let programs = session.programs().iter();
    Ok(programs.map(|p| ProgramName { prog_id: p.prog_id, program: p.name.clone() }).collect())
}
