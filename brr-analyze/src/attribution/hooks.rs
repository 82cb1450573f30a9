//! The hooks of a recording: where programs are entered.
//!
//! The kernel counts runs by program, not by attach point. So a program that is attached in several
//! places has one hook, which stands for them all.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use brr_format::kernel_roles::Hook as Kind;
use brr_format::tables::{Link, MapSlot, Program, ProgramMap, ProgramStats};
use brr_format::{Recording, Row};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Stacks;

pub const TEST_RUN: &str = "test_run";
pub const UNKNOWN: &str = "unknown";
/// A hook's name spells out at most this many of its attach points.
const NAMED_POINTS: usize = 3;

pub struct Hooks {
    pub all: Vec<Hook>,
    /// Each program's own hook, and those of the programs that lead to it.
    reached: FxHashMap<i64, Vec<usize>>,
    /// Callee, caller, and `tail_call` or `freplace`.
    pub calls: BTreeSet<(i64, i64, &'static str)>,
}

pub struct Hook {
    pub name: String,
    pub points: BTreeSet<Point>,
    /// Whether its programs are the recorder's. They never share a hook with others.
    pub recorder: bool,
    pub entries: Vec<i64>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub name: String,
    pub hook_type: String,
    pub target: Option<String>,
    pub kinds: &'static [Kind],
}

/// The distinct sets of hooks that stacks may have run for.
#[derive(Default)]
pub struct HookSets {
    pub sets: Vec<Vec<usize>>,
    ids: FxHashMap<Vec<usize>, usize>,
}

impl Hooks {
    pub fn new(recording: &Recording, programs: &[Program], stacks: &Stacks) -> Result<Self> {
        let links: Vec<Link> = recording.rows()?;
        let calls = calls(&links, &recording.rows::<MapSlot>()?, &recording.rows::<ProgramMap>()?);
        let mut hooks = Self { all: Vec::new(), reached: FxHashMap::default(), calls };
        let mut points = attach_points(&links);
        let counted = counted_programs(recording)?;
        let attached: FxHashSet<i64> = points.keys().copied().collect();

        // A tail call leaves no frame of its caller, so a stack speaks for the programs that
        // lead to the one in it.
        let mut seen = BTreeSet::new();
        for stack in stacks.iter() {
            if let Some((prog_id, caller)) = stack.program_and_caller() {
                // A probe on the program puts its trampoline between it and its dispatcher.
                let probed =
                    stack.hook(caller) == Some(Kind::Trampoline) && !attached.contains(&prog_id);
                let chain = stack.dispatch_chain(caller + usize::from(probed));
                let hook = chain.last().and_then(|depth| stack.hook(depth));
                seen.insert((prog_id, hook == Some(Kind::TestRun)));
            }
        }
        let mut active = counted.clone();
        for (prog_id, test_run) in seen {
            let mut entries = hooks.leading_to(prog_id);
            prefer(&mut entries, |id| counted.contains(id));
            prefer(&mut entries, |id| {
                counted.contains(id) || attached.contains(id) || !hooks.is_called(*id)
            });
            prefer(&mut entries, |id| attached.contains(id) != test_run);
            for entry in entries {
                active.insert(entry);
                if test_run {
                    points.entry(entry).or_default().insert(Point::unlinked(TEST_RUN, TEST_RUN));
                }
            }
        }

        let mut groups = BTreeMap::<_, Vec<i64>>::new();
        for program in programs {
            let unknown =
                || Point::unlinked(UNKNOWN, program.prog_type.as_deref().unwrap_or(UNKNOWN));
            let own = points.remove(&program.prog_id);
            if let Some(own) =
                own.or_else(|| active.contains(&program.prog_id).then(|| [unknown()].into()))
            {
                groups.entry((own, program.recorder)).or_default().push(program.prog_id);
            }
        }
        let mut own_hook = FxHashMap::default();
        for ((points, recorder), entries) in groups {
            own_hook.extend(entries.iter().map(|&entry| (entry, hooks.all.len())));
            hooks.all.push(Hook { name: hook_name(&points), points, recorder, entries });
        }
        for program in programs {
            let leading = hooks.leading_to(program.prog_id);
            let reached: BTreeSet<_> =
                leading.iter().filter_map(|id| own_hook.get(id).copied()).collect();
            hooks.reached.insert(program.prog_id, reached.into_iter().collect());
        }
        Ok(hooks)
    }

    /// The hooks from which a program can be reached.
    pub fn of(&self, prog_id: i64) -> &[usize] {
        self.reached.get(&prog_id).map_or(&[], Vec::as_slice)
    }

    fn callers(&self, prog_id: i64) -> impl Iterator<Item = i64> {
        let calls = self.calls.range((prog_id, i64::MIN, "")..);
        calls.take_while(move |call| call.0 == prog_id).map(|call| call.1)
    }

    fn is_called(&self, prog_id: i64) -> bool {
        self.callers(prog_id).next().is_some()
    }

    /// The program, and all from which calls lead to it.
    fn leading_to(&self, prog_id: i64) -> Vec<i64> {
        let (mut found, mut known) = (vec![prog_id], FxHashSet::from_iter([prog_id]));
        let mut next = 0;
        while let Some(&callee) = found.get(next) {
            found.extend(self.callers(callee).filter(|&caller| known.insert(caller)));
            next += 1;
        }
        found
    }
}

impl HookSets {
    /// `None` for no hooks.
    pub fn intern(&mut self, hooks: Vec<usize>) -> Option<usize> {
        (!hooks.is_empty()).then(|| {
            *self.ids.entry(hooks).or_insert_with_key(|hooks| {
                self.sets.push(hooks.clone());
                self.sets.len() - 1
            })
        })
    }
}

impl Point {
    /// For a program that runs though no attachment of it is known.
    fn unlinked(hook_type: &str, kind: &str) -> Self {
        let name = if hook_type == kind { kind.into() } else { format!("{hook_type}:{kind}") };
        Self { name, hook_type: hook_type.into(), target: None, kinds: kinds(kind) }
    }
}

/// Keeps the items that pass the test, unless none does.
pub fn prefer<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    if items.iter().any(&test) {
        items.retain(test);
    }
}

/// The dispatch code behind a type of link or of program.
fn kinds(name: &str) -> &'static [Kind] {
    match name {
        "tracepoint" => &[Kind::Tracepoint],
        "raw_tracepoint" | "raw_tracepoint_writable" => &[Kind::RawTracepoint],
        "kprobe" | "kretprobe" | "kprobe_multi" => &[Kind::Kprobe],
        "uprobe" | "uretprobe" | "uprobe_multi" => &[Kind::Uprobe],
        "fentry" | "fexit" | "fmod_ret" | "lsm" | "struct_ops" => &[Kind::Trampoline],
        "tracing" => &[Kind::Trampoline, Kind::RawTracepoint],
        "perf_event" => &[Kind::PerfEvent],
        "xdp" => &[Kind::Xdp],
        "tc" | "tcx" | "netkit" | "sched_cls" | "sched_act" => &[Kind::Tc],
        "socket_filter" | "sk_reuseport" => &[Kind::Socket],
        "sock_ops" => &[Kind::Cgroup],
        TEST_RUN => &[Kind::TestRun],
        name if name.starts_with("cgroup") => &[Kind::Cgroup],
        _ => &[],
    }
}

fn attach_points(links: &[Link]) -> FxHashMap<i64, BTreeSet<Point>> {
    let mut namespaces = FxHashMap::<_, FxHashSet<_>>::default();
    for link in links {
        namespaces.entry(&link.interface).or_default().extend(link.netns);
    }
    let mut points = FxHashMap::<_, BTreeSet<_>>::default();
    for link in links.iter().filter(|link| link.hook_type != "freplace") {
        points.entry(link.prog_id).or_default().insert(Point {
            name: point_name(link, namespaces[&link.interface].len() > 1),
            hook_type: link.hook_type.clone(),
            target: link.target.clone(),
            kinds: kinds(&link.hook_type),
        });
    }
    points
}

/// In the manner of bpftrace's probes: `tc:eth0:ingress`, `uprobe:/bin/bash:readline`.
pub fn point_name(link: &Link, with_namespace: bool) -> String {
    let interface = link.interface.clone().or_else(|| Some(format!("if{}", link.ifindex?)));
    let parts = [
        Some(link.hook_type.clone()),
        link.netns.filter(|_| with_namespace).map(|netns| format!("netns{netns}")),
        interface,
        link.cgroup.clone(),
        link.binary_path.clone(),
        link.symbol.clone().or_else(|| Some(format!("{:#x}", link.file_offset?))),
        link.target.clone(),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(":")
}

fn hook_name(points: &BTreeSet<Point>) -> String {
    let names: Vec<_> = points.iter().take(NAMED_POINTS).map(|point| point.name.as_str()).collect();
    match points.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

fn calls(
    links: &[Link],
    slots: &[MapSlot],
    uses: &[ProgramMap],
) -> BTreeSet<(i64, i64, &'static str)> {
    let mut held = FxHashMap::<_, BTreeSet<_>>::default();
    slots.iter().for_each(|slot| held.entry(slot.map_id).or_default().extend(slot.prog_id));
    let tail_calls = uses.iter().flat_map(|user| {
        let callees = held.get(&user.map_id).into_iter().flatten();
        callees.map(|&callee| (callee, user.prog_id, "tail_call"))
    });
    let extensions = links.iter().filter(|link| link.hook_type == "freplace");
    let extensions =
        extensions.filter_map(|link| Some((link.prog_id, link.target_prog_id?, "freplace")));
    tail_calls.chain(extensions).filter(|call| call.0 != call.1).collect()
}

/// The programs of which the kernel counted a run.
fn counted_programs(recording: &Recording) -> Result<FxHashSet<i64>> {
    let mut counted = FxHashSet::default();
    for member in recording.members(ProgramStats::TABLE) {
        for batch in member.batches()? {
            let rows = ProgramStats::from_batch(&batch)?;
            counted.extend(rows.iter().filter(|row| row.runs > 0).map(|row| row.prog_id));
        }
    }
    Ok(counted)
}
