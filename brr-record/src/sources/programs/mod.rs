//! Which programs exist at each moment, and their rows.
//!
//! A notice makes a program known at once, as an outline by which its samples are named. Its rows
//! wait for the watcher's copy, or for the news that there will be none.

mod allowance;
mod blinded;
mod calls;
mod dump;
mod notices;
mod rows;
mod watcher;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Context, Result};
use brr_format::Rows;
use brr_format::tables::{Function, Map, Owner, Unload};
use rustc_hash::FxHashSet;

pub use self::dump::{Dump, map_row};
use self::notices::Change;
pub use self::rows::prog_id_of;
use self::watcher::Outcome;
pub use self::watcher::Watcher;
use super::Selection;
use super::samples::Symbols;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::btf::BtfCache;
use crate::kernel::clock;

/// How long an unloaded program is remembered: its last runs may still be under way, and a
/// survey may still report where it was attached.
const LINGER_NS: i64 = 5 * clock::SECOND;
/// Copies are turned into rows for this long at a time, since samples are waiting.
const DESCRIBING_NS: i64 = 10 * clock::MILLISECOND;

struct Known {
    /// Without its details, which are large.
    dump: Dump,
    loader: Option<Owner>,
    selected: bool,
    recorder: bool,
    unloaded_ns: Option<i64>,
    /// How many of its functions have a row in the current file.
    declared: usize,
    /// The addresses that were named after it.
    placed: Vec<u64>,
}

/// What became of the programs that were loaded in some time.
#[derive(Clone, Copy, Default)]
pub struct Churn {
    pub loads: u64,
    /// Those that were not copied because of the budget.
    pub skipped: u64,
}

pub struct Programs {
    pub watcher: Watcher,
    selection: Selection,
    /// The programs that our own process loaded before we began to watch.
    own: FxHashSet<u32>,
    own_pid: u32,
    known: BTreeMap<u32, Box<Known>>,
    /// The known programs that the current file does not describe yet.
    undescribed: BTreeSet<u32>,
    /// The programs that a scan found, and whose copies will make them known.
    sought: BTreeSet<u32>,
    /// In order of time.
    pending: VecDeque<(i64, Change)>,
    outcomes: VecDeque<Outcome>,
    /// Those that came before their programs' loads were applied.
    early: Vec<Outcome>,
    /// The maps of the programs described since this was last taken.
    pub maps: Vec<Map>,
    pub lost_notices: u64,
    pub churn: Churn,
    /// Programs seen so far, our own aside, and those of them that were selected.
    pub seen: u64,
    pub seen_selected: u64,
}

fn loaded_ids() -> Result<BTreeSet<u32>> {
    Ok(bpf::ids(Kind::Program).context("cannot list the loaded programs")?.into_iter().collect())
}

impl Programs {
    pub fn new(watcher: Watcher, selection: Selection, own: FxHashSet<u32>) -> Self {
        Self {
            watcher,
            selection,
            own,
            own_pid: std::process::id(),
            known: BTreeMap::new(),
            undescribed: BTreeSet::new(),
            sought: BTreeSet::new(),
            pending: VecDeque::new(),
            outcomes: VecDeque::new(),
            early: Vec::new(),
            maps: Vec::new(),
            lost_notices: 0,
            churn: Churn::default(),
            seen: 0,
            seen_selected: 0,
        }
    }

    pub fn is_known(&self, id: i64) -> bool {
        u32::try_from(id).is_ok_and(|id| self.known.contains_key(&id))
    }

    /// The programs that were loaded at the last [`Programs::listen`], and perhaps some that had
    /// just gone.
    pub fn loaded(&self) -> impl Iterator<Item = u32> {
        let loaded = self.known.iter().filter(|(_, known)| known.unloaded_ns.is_none());
        let coming = self.pending.iter().filter_map(|change| match &change.1 {
            Change::Load { outline, .. } if !self.known.contains_key(&outline.id) => {
                Some(outline.id)
            }
            _ => None,
        });
        loaded.map(|(&id, _)| id).chain(coming)
    }

    /// Copies and describes the programs that are there already. Nothing is being sampled yet.
    pub fn take_stock(&mut self, symbols: &mut Symbols, rows: &mut Rows) -> Result<()> {
        let (ids, mut btf) = (loaded_ids()?, BtfCache::default());
        self.listen()?;
        self.own.extend(self.pending.iter().filter_map(|change| match &change.1 {
            Change::Load { outline, pid } if *pid == self.own_pid => Some(outline.id),
            _ => None,
        }));
        for id in ids {
            match Dump::read(id, &mut btf) {
                Ok(dump) => {
                    self.admit(dump, 0, symbols);
                    self.describe(id, symbols, rows);
                }
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(error).context(format!("cannot read program {id}")),
            }
        }
        Ok(())
    }

    /// Learns of every change up to this moment.
    pub fn listen(&mut self) -> Result<()> {
        let news = self.watcher.take(self.outcomes.is_empty());
        self.pending.extend(news.changes);
        self.outcomes.extend(self.early.drain(..).chain(news.outcomes));
        self.lost_notices += news.lost_notices;
        if news.lost_notices > 0 {
            self.scan()?;
        }
        self.pending.make_contiguous().sort_by_key(|change| change.0);
        Ok(())
    }

    /// Finds the changes that no notice told of.
    pub fn scan(&mut self) -> Result<()> {
        let (ids, now_ns) = (loaded_ids()?, clock::now_ns());
        let loaded: BTreeSet<_> = self.loaded().collect();
        self.pending.extend(loaded.difference(&ids).map(|&id| (now_ns, Change::Unload { id })));
        self.sought = &ids - &loaded;
        self.watcher.wish_for(&self.sought);
        Ok(())
    }

    /// The time of the next change, when it is before `until_ns`.
    pub fn next_change(&self, until_ns: i64) -> Option<i64> {
        self.pending.front().map(|change| change.0).filter(|&time_ns| time_ns < until_ns)
    }

    pub fn apply_next_change(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        let Some((time_ns, change)) = self.pending.pop_front() else { return };
        match change {
            // A scan and a notice can both tell of one load.
            Change::Load { outline, .. } if self.known.contains_key(&outline.id) => {
                self.known.entry(outline.id).and_modify(|known| known.place(symbols));
            }
            Change::Load { outline, pid } => {
                self.churn.loads += 1;
                self.admit(*outline, pid, symbols);
            }
            Change::Unload { id } => {
                self.sought.remove(&id);
                if let Some(known) = self.known.get_mut(&id).filter(|k| k.unloaded_ns.is_none()) {
                    known.unloaded_ns = Some(time_ns);
                    known.placed.drain(..).for_each(|at| symbols.retire_function(id, at));
                    rows.push(Unload { time_ns, prog_id: Some(id.into()), ..Unload::default() });
                }
            }
            Change::Code { address, bytes, name } => symbols.add_generated(address, bytes, name),
            Change::CodeGone { address } => symbols.remove_generated(address),
        }
    }

    fn admit(&mut self, dump: Dump, loader_pid: u32, symbols: &mut Symbols) {
        let id = dump.id;
        let recorder = self.own.contains(&id) || loader_pid == self.own_pid;
        let selected = self.selection.includes(id, &dump.name);
        self.seen += u64::from(!recorder);
        self.seen_selected += u64::from(selected && !recorder);
        let (loader, unloaded_ns, declared, placed) = Default::default();
        let mut known = Known { dump, loader, selected, recorder, unloaded_ns, declared, placed };
        known.place(symbols);
        self.known.insert(id, known.into());
        self.undescribed.insert(id);
    }

    /// Describes some of the programs that were copied, but none whose load is yet to be applied.
    pub fn apply_copies(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        if self.outcomes.is_empty() {
            return;
        }
        let (began_ns, cpu_ns) = (clock::now_ns(), clock::thread_cpu_ns());
        let mut is_charged = false;
        let applied_ns = self.pending.front().map_or(i64::MAX, |change| change.0);
        while clock::now_ns() - began_ns < DESCRIBING_NS
            && let Some(outcome) = self.outcomes.pop_front()
        {
            if outcome.time_ns < applied_ns || self.known.contains_key(&outcome.id) {
                is_charged |= outcome.is_charged;
                self.apply_copy(outcome, symbols, rows);
            } else {
                self.early.push(outcome);
            }
        }
        if is_charged {
            // Compressing the rows takes about as long again.
            self.watcher.charge(2 * (clock::thread_cpu_ns() - cpu_ns));
        }
    }

    fn apply_copy(&mut self, outcome: Outcome, symbols: &mut Symbols, rows: &mut Rows) {
        let Outcome { id, dump, was_put_off, loader, .. } = outcome;
        match (dump, self.known.get_mut(&id)) {
            (Some(dump), None) if self.sought.remove(&id) => self.admit(dump, 0, symbols),
            (Some(dump), Some(known)) if self.undescribed.contains(&id) => {
                let selected = self.selection.includes(id, &dump.name);
                self.seen_selected += u64::from(selected && !known.selected && !known.recorder);
                known.complete(dump, selected, symbols, rows);
            }
            (Some(_), _) => {}
            (None, _) => self.churn.skipped += u64::from(was_put_off),
        }
        self.describe(id, symbols, rows);
        if let Some(owner) = loader
            && let Some(known) = self.known.get_mut(&id).filter(|known| known.loader.is_none())
        {
            rows.push(known.loader.insert(owner).clone());
        }
    }

    /// Adds a program's rows unless the file has them, and drops its details.
    fn describe(&mut self, id: u32, symbols: &mut Symbols, rows: &mut Rows) {
        let Some(known) = self.known.get_mut(&id).filter(|_| self.undescribed.remove(&id)) else {
            return;
        };
        let first = rows.of::<Function>().len();
        rows::add(&known.dump, known.selected, known.recorder, symbols.kallsyms(), rows);
        rows.of::<Function>().drain(first..first + known.declared.min(known.dump.functions.len()));
        rows.of().extend(known.loader.clone());
        self.maps.extend(known.dump.details.take().into_iter().flat_map(|details| details.maps));
    }

    /// Whether [`Programs::apply_copies`] has more to do.
    pub fn has_copies(&self) -> bool {
        !self.outcomes.is_empty()
    }

    pub fn are_all_described(&self) -> bool {
        self.undescribed.is_empty()
    }

    /// Gives rows to the functions of the programs that are still waiting for their copies. A
    /// commit needs them, because its stacks may name them.
    pub fn declare_functions(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        for id in &self.undescribed {
            self.known.get_mut(id).into_iter().for_each(|known| known.declare(symbols, rows));
        }
    }

    /// The file ends, so the programs that are still waiting are described by their outlines.
    pub fn describe_all(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        for id in self.undescribed.clone() {
            self.describe(id, symbols, rows);
        }
    }

    pub fn forget_unloaded(&mut self, now_ns: i64, symbols: &mut Symbols) {
        let before = self.known.len();
        self.known.retain(|id, known| {
            known.unloaded_ns.is_none_or(|at| now_ns - at < LINGER_NS)
                || self.undescribed.contains(id)
        });
        if self.known.len() < before {
            symbols.retain_programs(|id| self.known.contains_key(&id));
        }
    }

    /// The loaded programs are to be described again. Their code was not kept, so they are copied
    /// again.
    pub fn new_file(&mut self, symbols: &mut Symbols) {
        self.forget_unloaded(i64::MAX, symbols);
        self.known.values_mut().for_each(|known| known.declared = 0);
        self.undescribed = self.known.keys().copied().collect();
        self.watcher.wish_for(&self.undescribed);
    }
}

impl Known {
    /// Has its addresses named after it from now on.
    fn place(&mut self, symbols: &mut Symbols) {
        let Dump { id, functions, .. } = &self.dump;
        for (index, function) in functions.iter().enumerate() {
            let function_id = rows::function_id(*id, index);
            symbols.add_program(*id, function_id, function.address, function.bytes, self.selected);
            self.placed.push(function.address);
        }
    }

    /// Takes a copy in place of the outline, which may have been wrong if notices were lost.
    fn complete(&mut self, copy: Dump, selected: bool, symbols: &mut Symbols, rows: &mut Rows) {
        if copy.functions.len() < self.dump.functions.len() {
            self.declare(symbols, rows);
        }
        let ranges = |dump: &Dump| -> Vec<_> {
            dump.functions.iter().map(|function| (function.address, function.bytes)).collect()
        };
        let differs = selected != self.selected || ranges(&copy) != ranges(&self.dump);
        (self.dump, self.selected) = (Dump { load_ns: self.dump.load_ns, ..copy }, selected);
        if differs && self.unloaded_ns.is_none() {
            self.place(symbols);
        }
    }

    fn declare(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        if self.declared < self.dump.functions.len() {
            let mut all = Rows::default();
            rows::add(&self.dump, self.selected, self.recorder, symbols.kallsyms(), &mut all);
            rows.of().extend(all.of::<Function>().drain(self.declared..));
            self.declared = self.dump.functions.len();
        }
    }
}
