//! From flags to the places to probe. Nothing is loaded here, so bad input fails early.

mod kernel;
mod programs;
mod registers;
mod syntax;
mod tracefs;
mod user;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use brr_bpf::spans::{action, key_fields, operand, pairing};
use brr_format::tables::SpanProbe;

use self::kernel::Kernel;
use self::syntax::{Event, Method, Place};
pub use self::tracefs::Tracefs;
pub use self::user::Uprobe;
use super::{Args, support};
use crate::binary::{self, Function};
use crate::sources::Scope;

const MOST_PROBES: usize = 64;

/// Where a begin or an end attaches.
#[derive(Clone)]
pub enum Hook {
    /// By its id.
    Tracepoint(u64),
    Raw(String),
    Kprobe {
        function: String,
        at_return: bool,
    },
    /// A function of the kernel, or of the BPF program with this id.
    Fentry {
        function: String,
        program: Option<u32>,
        at_return: bool,
    },
    /// Each site says itself what it does.
    User(Vec<Uprobe>),
}

/// One way to probe a span.
#[derive(Clone)]
pub struct Plan {
    pub definition: SpanProbe,
    pub begin: Hook,
    pub end: Hook,
    pub pairing: pairing,
    /// Those of the begin and of the end.
    pub keys: [key_fields; 2],
    /// It runs for packets, so `-- COMMAND` does not narrow it.
    pub for_packets: bool,
}

/// One span that was asked for.
pub struct Request {
    /// As typed.
    pub flag: String,
    /// The best first.
    pub plans: Vec<Plan>,
    /// What to try if none works.
    pub instead: &'static str,
}

pub fn all(args: &Args, scope: &Scope) -> Result<Vec<Request>> {
    type Planner = fn(&Kernel, &str, &Scope) -> Result<Vec<Vec<Plan>>>;
    const UNPROBED: &str = "`brr-record check` tells which probes this kernel has";
    let flags: [(&str, &[String], Planner, &str); 4] = [
        ("--pair", &args.pair, pair, UNPROBED),
        ("--func", &args.func, function, UNPROBED),
        ("--kernel-func", &args.kernel_func, kernel_function, "A --pair of tracepoints may do"),
        ("--time-prog", &args.time_prog, program, programs::INSTEAD),
    ];
    let kernel = Kernel::default();
    let mut requests: Vec<Request> = Vec::new();
    for (name, values, planner, instead) in flags {
        for value in values {
            let flag = format!("{name} {value}");
            if requests.iter().all(|request| request.flag != flag) {
                let spans = planner(&kernel, value, scope).with_context(|| flag.clone())?;
                let request = |plans| Request { flag: flag.clone(), plans, instead };
                requests.extend(spans.into_iter().map(request));
            }
        }
    }
    let count = requests.len();
    ensure!(count <= MOST_PROBES, "{count} spans were asked for, and {MOST_PROBES} is the most");
    Ok(requests)
}

/// One event of a pair.
struct Side {
    hook: Hook,
    key: Vec<operand>,
    /// The same event with a task for its key, if the key is a thread's id.
    by_task: Option<Box<Side>>,
    binary: Option<PathBuf>,
    is_usdt: bool,
    in_go: bool,
    notes: Vec<String>,
}

impl Side {
    fn kernel(hook: Hook, key: Vec<operand>) -> Self {
        Self { hook, key, by_task: None, binary: None, is_usdt: false, in_go: false, notes: vec![] }
    }
}

fn key_of(fields: &[operand]) -> key_fields {
    key_fields { fields: std::array::from_fn(|i| fields.get(i).copied().unwrap_or_default()) }
}

impl Plan {
    pub fn new(kind: &str, name: &str, begin: Hook, end: Hook, by: pairing) -> Self {
        let method = match begin {
            Hook::Tracepoint(_) => "tracepoint",
            Hook::Raw(_) => "raw_tracepoint",
            Hook::Kprobe { .. } => "kprobe",
            Hook::Fentry { .. } => "fentry",
            Hook::User(_) => "uprobe",
        };
        let paired_by = match by {
            pairing::PAIR_THREAD => "thread",
            pairing::PAIR_CALL | pairing::PAIR_GOROUTINE_CALL => "call",
            _ => "key",
        };
        let is_users = [&begin, &end].iter().any(|hook| matches!(hook, Hook::User(_)));
        let definition = SpanProbe {
            kind: kind.into(),
            name: (!is_users).then(|| name.into()),
            user_name: is_users.then(|| name.into()),
            method: method.into(),
            paired_by: paired_by.into(),
            ..Default::default()
        };
        Self { definition, begin, end, pairing: by, keys: Default::default(), for_packets: false }
    }

    pub fn in_trampoline(&self) -> bool {
        matches!((&self.begin, &self.end), (Hook::Fentry { .. }, Hook::Fentry { .. }))
    }

    fn of_calls(kind: &str, name: &str, function: &Function) -> Self {
        let (begin, end) = user::calls(function);
        let in_go = user::is_go(function);
        let by = if in_go { pairing::PAIR_GOROUTINE_CALL } else { pairing::PAIR_CALL };
        let mut plan = Self::new(kind, name, begin, end, by);
        if in_go {
            plan.by_goroutine();
        }
        plan.definition.file = function.source.as_ref().map(|(file, _)| file.clone());
        plan.definition.line = function.source.as_ref().map(|&(_, line)| line.into());
        plan.describe(Some(&function.binary), &function.notes);
        plan
    }

    fn describe(&mut self, binary: Option<&PathBuf>, notes: &[String]) {
        self.definition.binary = binary.map(|path| path.to_string_lossy().into_owned());
        self.definition.notes = (!notes.is_empty()).then(|| notes.join("\n"));
    }

    fn by_goroutine(&mut self) {
        for hook in [&mut self.begin, &mut self.end] {
            if let Hook::User(uprobes) = hook {
                uprobes.iter_mut().for_each(|uprobe| uprobe.site.by_goroutine = 1);
            }
        }
    }
}

/// The plans with fentry and with kprobes, as far as each can be made and they differ.
fn by_each_method(plan: impl Fn(Method) -> Result<Plan>, open: bool) -> Result<Vec<Vec<Plan>>> {
    let first = plan(Method::Fentry);
    let uses_fentry = |plan: &Plan| {
        [&plan.begin, &plan.end].iter().any(|hook| matches!(hook, Hook::Fentry { .. }))
    };
    if !open || first.as_ref().is_ok_and(|plan| !uses_fentry(plan)) {
        return Ok(vec![vec![first?]]);
    }
    match (first, plan(Method::Kprobe)) {
        (Err(error), Err(_)) => Err(error),
        (first, second) => Ok(vec![first.into_iter().chain(second).collect()]),
    }
}

fn pair(kernel: &Kernel, text: &str, scope: &Scope) -> Result<Vec<Vec<Plan>>> {
    let [begin, end] = syntax::pair(text)?;
    let keyed = !begin.key.is_empty();
    let place = |event: &Event<'_>| match event.place {
        Place::Bare(name) | Place::Kernel(name, _) => Some((None, name.to_owned())),
        Place::Qualified(b, name) | Place::User(b, name) => Some((Some(b.to_owned()), name.into())),
        _ => None,
    };
    let is_call = !keyed && !begin.at_return && end.at_return && place(&begin) == place(&end);
    if is_call && let Place::User(binary, name) = end.place {
        let function = binary::function(binary, name, &scope.pids)?;
        return Ok(vec![vec![Plan::of_calls("pair", text, &function)]]);
    }

    let plan = |method| {
        let mut first = side(kernel, &begin, action::ACTION_ENTER, method, scope)?;
        let mut second = side(kernel, &end, action::ACTION_RETURN, method, scope)?;
        let by_goroutine = !keyed && first.in_go && second.in_go;
        let by = if let (Some(a), Some(b)) = (first.by_task.take(), second.by_task.take()) {
            (first, second) = (*a, *b);
            pairing::PAIR_TASK
        } else if by_goroutine || keyed && first.binary.is_some() && first.binary == second.binary {
            pairing::PAIR_PROCESS_KEY
        } else if keyed {
            pairing::PAIR_KEY
        } else if is_call
            && std::mem::discriminant(&first.hook) == std::mem::discriminant(&second.hook)
        {
            pairing::PAIR_CALL
        } else {
            pairing::PAIR_THREAD
        };
        let mut plan = Plan::new("pair", text, first.hook, second.hook, by);
        plan.keys = [key_of(&first.key), key_of(&second.key)];
        plan.describe(
            first.binary.or(second.binary).as_ref(),
            &[first.notes, second.notes].concat(),
        );
        if first.is_usdt {
            plan.definition.method = "usdt".into();
        }
        if by_goroutine {
            plan.by_goroutine();
        }
        Ok(plan)
    };
    let is_open = |event: &Event| matches!(event.place, Place::Bare(_) | Place::Kernel(_, None));
    by_each_method(plan, is_open(&begin) || is_open(&end))
}

fn side(
    kernel: &Kernel,
    event: &Event,
    role: action,
    method: Method,
    scope: &Scope,
) -> Result<Side> {
    let &Event { place, at_return, ref key } = event;
    let users = |function| user::function(function, at_return, key, role);
    let by_arguments = !at_return && !key.is_empty();
    let find = if by_arguments { binary::function_with_arguments } else { binary::function };
    match place {
        Place::Bare(name) => kernel.bare(name, key, method),
        Place::Tracepoint(category, name) => kernel.tracepoint(&format!("{category}:{name}"), key),
        Place::Raw(name) => kernel.raw(name, key),
        Place::Kernel(name, asked) => {
            kernel.function(name, at_return, key, asked.unwrap_or(method))
        }
        Place::User(binary, name) => users(find(binary, name, &scope.pids)?),
        Place::Usdt(binary, name) => user::usdt(binary, name, key, role, &scope.pids),
        Place::Qualified(first, name) => {
            let not_traced = match kernel.tracepoint(&format!("{first}:{name}"), key) {
                Ok(side) => return Ok(side),
                Err(error) => error,
            };
            let is_category = |event: &str| event.split(':').next() == Some(first);
            match find(first, name, &scope.pids) {
                Ok(function) => users(function),
                Err(_) if kernel.events().any(is_category) => Err(not_traced),
                Err(error) => Err(anyhow!("{not_traced:#}. As a function: {error:#}")),
            }
        }
    }
}

fn function(_: &Kernel, text: &str, scope: &Scope) -> Result<Vec<Vec<Plan>>> {
    let halves =
        text.split_once(':').filter(|(binary, name)| !binary.is_empty() && !name.is_empty());
    let (binary, name) =
        halves.context("write BINARY:FUNCTION; --kernel-func is for the kernel's")?;
    Ok(vec![vec![Plan::of_calls("function", text, &binary::function(binary, name, &scope.pids)?)]])
}

fn kernel_function(kernel: &Kernel, text: &str, _: &Scope) -> Result<Vec<Vec<Plan>>> {
    let (name, asked) = match syntax::event(text)? {
        event if event.at_return || !event.key.is_empty() => bail!("name a function and no more"),
        Event { place: Place::Bare(name), .. } => (name, None),
        Event { place: Place::Kernel(name, asked), .. } => (name, asked),
        _ => bail!("write NAME, fentry:NAME or kprobe:NAME; --func is for users' functions"),
    };
    let plan = |method| {
        let hook = |at_return| kernel.function(name, at_return, &[], asked.unwrap_or(method));
        let (begin, end) = (hook(false)?.hook, hook(true)?.hook);
        Ok(Plan::new("kernel_function", name, begin, end, pairing::PAIR_CALL))
    };
    by_each_method(plan, asked.is_none())
}

fn program(_: &Kernel, text: &str, _: &Scope) -> Result<Vec<Vec<Plan>>> {
    let plan = |found| {
        let crate::sources::programs::Dump { id, name, .. } = &found;
        let hook =
            |at_return| Hook::Fentry { function: name.clone(), program: Some(*id), at_return };
        let mut plan = Plan::new("program", name, hook(false), hook(true), pairing::PAIR_CALL);
        plan.definition.prog_id = Some((*id).into());
        plan.for_packets = programs::handles_packets(&found);
        vec![plan]
    };
    Ok(programs::find(text)?.into_iter().map(plan).collect())
}

pub fn check() -> Vec<(&'static str, Result<String>)> {
    let kernel = Kernel::default();
    let count = |tracefs: &Tracefs| format!("{}, for --pair", tracefs.events.len());
    vec![
        ("kernel BTF", kernel.btf().map(|_| "for spans".into())),
        ("tracepoints", kernel.tracefs().map(count)),
        ("uprobes", support::uprobes().map(|()| "for --func".into())),
        ("kprobes", support::kprobes().map(|()| "for --kernel-func".into())),
    ]
}
