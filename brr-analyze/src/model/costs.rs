//! The table `costs`: the ledger, with all that is known of each charge spelled out.

use anyhow::Result;

use super::attribution::{Attribution, Hook, Owner, Stack, Work};
use super::maps::pointed;
use super::pricing::{Charge, Part};
use super::tally::Sum;
use super::{CLASSIC_AGENT, Derived, Model, commands, derived};
use crate::parallel;

/// Fewer are not worth a thread.
const ROWS_PER_THREAD: usize = 2048;

derived! {
    /// All CPU time, with one row for each distinct stack and whoever pays for it. Every report of
    /// time groups these rows. Those without a stack hold the samples that were only counted, and
    /// the time that only the kernel's statistics can see.
    costs: struct Cost from timed {
        /// An id that holds within this recording and selection.
        cost_id: i64,
        /// `program`, `dispatch` (what the kernel does for a hook, outside its programs), `classic`
        /// (classic BPF), `bpf_syscall`, `recorder` or `unattributed`.
        category: &'static str,
        /// The part of that category: `program` or `unsampled`; `dispatch`, `packet_copy`,
        /// `lost_offload`, `slow_path`, `walk` or `timing`; `seccomp` or `packet_filter`; `syscall`;
        /// `stats_clock`, `probes` or `process`; `test_run`, `other` or `displaced`. The last is
        /// negative: it takes back the samples that a timer took late, after `unsampled` time.
        part: &'static str,
        /// Whether `--prog` and `--owner` leave it in. Dispatch goes with its hook's programs.
        chosen: bool,
        /// The innermost program.
        prog_id: Option<i64>,
        /// Its name.
        program: Option<String>,
        /// The lowest id of the programs that have its name, type and owner, as reloads of one do.
        family_id: Option<i64>,
        /// The hook for which a program or dispatch ran.
        hook: Option<String>,
        /// Whether the stack fits several hooks, between which its samples were split.
        shared: bool,
        /// The process that called `bpf()`, or in which classic BPF ran.
        pid: Option<i64>,
        /// Its name.
        process: Option<String>,
        /// Its command, such as `map_get_next_key`.
        command: Option<String>,
        /// The stack.
        stack_id: Option<i64>,
        /// The sampled event.
        event_id: i64,
        /// The innermost of the program's functions. Null where the stack lacks its frame.
        function_id: Option<i64>,
        /// That function's name.
        function: Option<String>,
        /// The depth of its frame.
        depth: Option<i64>,
        /// That frame's offset in the native code, as recorded.
        byte_offset: Option<i64>,
        /// A byte of the instruction that is charged.
        code_offset: Option<i64>,
        /// Whether that is the instruction before the one sampled, because the event is not precise.
        skid: bool,
        /// Whether the program's own code was running, and not kernel code that it called.
        in_program: bool,
        /// Whether the CPU was in user mode.
        user_mode: bool,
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
        leaf_function: Option<String>,
        /// The map in use, its candidates, or `unknown`. `stack_maps` has more about it.
        map: Option<String>,
        /// Its id, where only one map is possible.
        map_id: Option<i64>,
        /// How the map is known: `one` (from the instructions), `registers`, `inferred` (from the
        /// registers of the same call's other samples), or else `candidates` or `unknown`.
        resolution: Option<&'static str>,
        /// What was being done with it; for `bpf()`, the command.
        operation: Option<String>,
        /// The class of work within that operation.
        class: Option<&'static str>,
        /// How many samples.
        samples: i64,
        /// The sum of their periods.
        period: i64,
        /// The same, scaled up where only the samples outside windows of statistics count.
        weighted_period: f64,
        /// The CPU time.
        cpu_ns: Option<f64>,
        /// The same as a percentage of one CPU.
        cpu_pct: Option<f64>,
    }
}

pub const OF_ALL_EVENTS: Derived = Derived {
    name: "event_costs",
    doc: "The rows of `costs`, and those of the sampled events that do not measure time.",
    build: |model| Cost::batch(model.costs()?),
    ..Cost::TABLE
};

fn timed(model: &Model) -> Result<Vec<&Cost>> {
    Ok(model.timed_costs()?.collect())
}

impl Cost {
    /// In the order of the ledger.
    pub(super) fn all(model: &Model) -> Result<Vec<Self>> {
        let charges = &model.ledger()?.charges;
        let mut costs = vec![Self::default(); charges.len()];
        let share = charges.len().div_ceil(parallel::cores()).max(ROWS_PER_THREAD);
        parallel::each(costs.chunks_mut(share).zip((0..).step_by(share)), |(costs, first)| {
            for (cost, at) in costs.iter_mut().zip(first..) {
                *cost = Self::new(model, at as i64, &charges[at].0, &charges[at].1)?;
            }
            Ok(())
        })?;
        pointed::infer(&mut costs);
        Ok(costs)
    }

    fn new(model: &Model, cost_id: i64, charge: &Charge, sum: &Sum) -> Result<Self> {
        let (attribution, payer) = (model.attribution()?, charge.payer);
        let hook = payer.hook.map(|hook| &attribution.hooks.all[hook]);
        let pid = charge.caller.map(|caller| caller.0);
        let threads = model.threads()?;
        let process = pid.and_then(|pid| threads.process(pid)?.name.clone());
        let has_time =
            model.ledger()?.is_time(charge) && (model.is_timed()? || payer.part == Part::Unsampled);
        let cpu_ns = has_time.then_some(sum.cpu_ns);
        let mut cost = Self {
            cost_id,
            category: payer.part.category(),
            part: payer.part.name(),
            chosen: match (payer.part, payer.prog_id, hook) {
                (Part::Program | Part::Unsampled, Some(prog_id), _) => {
                    model.programs.is_chosen(prog_id)
                }
                (Part::Dispatch(_), _, Some(hook)) => model.has_hook(hook),
                (Part::Syscall | Part::Classic(_), ..) => model.selection().has_process(|| {
                    let caller = pid.and_then(|pid| threads.process(pid));
                    let mut names = caller.map(|it| it.aliases(&model.pods)).unwrap_or_default();
                    names.extend((payer.part != Part::Syscall).then(|| CLASSIC_AGENT.into()));
                    names
                }),
                _ => !model.selection().is_narrow(),
            },
            prog_id: payer.prog_id,
            program: payer.prog_id.and_then(|prog_id| model.programs.name(prog_id)),
            family_id: payer
                .prog_id
                .and_then(|prog_id| Some(model.programs.get(prog_id)?.family_id)),
            hook: hook.map(|hook| hook.name.clone()),
            shared: model.is_split(charge)?,
            pid,
            process,
            command: charge.caller.and_then(|caller| caller.1).map(commands::name),
            stack_id: charge.stack_id,
            event_id: charge.event_id,
            user_mode: charge.user_mode,
            samples: sum.samples,
            period: sum.period,
            weighted_period: sum.weighted_period,
            cpu_ns,
            cpu_pct: model.time.percent(cpu_ns),
            ..Self::default()
        };
        if let Some(stack) = charge.stack_id.and_then(|id| attribution.stacks.get(id)) {
            let events = &model.recording().manifest().events;
            let is_precise = events.iter().any(|e| e.event_id == charge.event_id && e.precise >= 2);
            cost.place(attribution, stack, is_precise);
            match hook.filter(|_| payer.part == Part::Dispatch(Work::Walk)) {
                Some(hook) => cost.add_walked_map(model, hook)?,
                None => cost.add_map(model, stack.id, payer.part)?,
            }
        }
        Ok(cost)
    }

    /// Adds where the stack is, in the kernel and in its program.
    fn place(&mut self, all: &Attribution, stack: Stack, is_precise: bool) {
        let leaf = &stack.function(0).name;
        self.leaf_function = Some(leaf.clone());
        self.user_mode = leaf == "[user]" || leaf == "[uprobes]";
        let Some(Owner::Program { depth, .. }) = all.verdict(stack.id).map(|verdict| verdict.owner)
        else {
            return;
        };
        let Some(depth) = depth else {
            self.kernel_function = Some(leaf.clone());
            return;
        };
        let (function, byte_offset) = (stack.function(depth), stack.frames[depth].byte_offset);
        let code_offset = stack.code_offset(depth, is_precise);
        let entry = all.lines.at(function.function_id, code_offset);
        let line = entry.filter(|entry| entry.line > 0);
        let called = all.callees.returning_to(function.function_id, byte_offset);
        (self.function_id, self.function) =
            (Some(function.function_id), Some(function.name.clone()));
        (self.depth, self.byte_offset, self.code_offset) =
            (Some(depth as i64), Some(byte_offset), Some(code_offset));
        (self.skid, self.in_program) = (depth == 0 && !is_precise, depth == 0);
        (self.file, self.line) =
            (entry.map(|entry| entry.file.clone()), line.map(|line| line.line));
        self.col = line.map(|line| line.col).filter(|&col| col > 0);
        self.source = line.and_then(|line| Some(line.source.as_ref()?.trim().into()));
        self.kernel_function =
            depth.checked_sub(1).map(|inner| called.unwrap_or(&stack.function(inner).name).clone());
    }

    /// An iterator's link names its map. Of several, the registers may say which.
    fn add_walked_map(&mut self, model: &Model, hook: &Hook) -> Result<()> {
        let (maps, walked) = (model.stack_maps()?, &hook.setup.walked_maps);
        let only = walked.first().filter(|_| walked.len() == 1).map(|&id| (id, "one"));
        let pointed = self.stack_id.and_then(|id| Some(maps.of_call(id)?.0));
        let pointed = pointed.filter(|id| walked.contains(id)).map(|id| (id, pointed::REGISTERS));
        if !walked.is_empty() {
            let (map_id, resolution) = only.or(pointed).unzip();
            let names = walked.iter().filter(|&&id| map_id.is_none_or(|own| own == id));
            self.map = Some(Vec::from_iter(names.map(|&id| maps.name(id))).join("|"));
            (self.map_id, self.resolution) = (map_id, resolution.or(Some("candidates")));
            (self.operation, self.class) = (Some("walk".into()), Some("search"));
        }
        Ok(())
    }

    fn add_map(&mut self, model: &Model, stack_id: i64, part: Part) -> Result<()> {
        let found = model.stack_maps()?.get(stack_id, self.event_id);
        self.operation = match (part, &self.command) {
            (Part::Syscall, Some(command)) => {
                commands::is_map_operation(command).then(|| command.clone())
            }
            (Part::Program | Part::Probes | Part::Syscall | Part::Other, _) => {
                found.map(|found| found.operation.clone())
            }
            _ => None,
        };
        if self.operation.is_some() {
            self.map = Some(found.map_or("unknown", |found| &found.map).into());
            self.map_id = found.and_then(|found| found.map_id);
            self.class = Some(found.map_or("other", |found| found.class));
            self.resolution = Some(found.map_or("unknown", |found| found.resolution));
            if part == Part::Syscall
                && let Some((map_id, name)) = model.stack_maps()?.of_call(stack_id)
            {
                (self.map_id, self.map) = (Some(map_id), Some(name));
                self.resolution = Some(pointed::REGISTERS);
            }
        }
        Ok(())
    }
}
