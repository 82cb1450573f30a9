//! Which programs exist at each moment, and their rows.

mod calls;
mod dump;
mod rows;
mod watcher;

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};
use brr_format::Rows;
use brr_format::tables::{Map, Owner, Unload};
use rustc_hash::FxHashSet;

pub use self::dump::{Dump, map_row};
use self::watcher::Change;
pub use self::watcher::Watcher;
use super::Selection;
use super::samples::Symbols;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::btf::BtfCache;
use crate::kernel::clock;

/// How long an unloaded program is remembered: its last runs may still be under way, and a
/// survey may still report where it was attached.
const LINGER_NS: i64 = 5 * clock::SECOND;

struct Known {
    /// Without its details, which are large.
    dump: Dump,
    loader: Option<Owner>,
    selected: bool,
    recorder: bool,
    unloaded_ns: Option<i64>,
}

pub struct Programs {
    pub watcher: Watcher,
    selection: Selection,
    /// The programs that our own process loaded before we began to watch.
    own: FxHashSet<u32>,
    known: BTreeMap<u32, Known>,
    /// In order of time.
    pending: VecDeque<(i64, Change)>,
    /// The maps of the programs described since this was last taken.
    pub maps: Vec<Map>,
    pub lost_notices: u64,
    /// Programs seen so far, and those of them that were selected.
    pub seen: u64,
    pub seen_selected: u64,
}

impl Programs {
    pub fn new(watcher: Watcher, selection: Selection, own: FxHashSet<u32>) -> Self {
        Self {
            watcher,
            selection,
            own,
            known: BTreeMap::new(),
            pending: VecDeque::new(),
            maps: Vec::new(),
            lost_notices: 0,
            seen: 0,
            seen_selected: 0,
        }
    }

    pub fn is_known(&self, id: i64) -> bool {
        u32::try_from(id).is_ok_and(|id| self.known.contains_key(&id))
    }

    pub fn loaded(&self) -> impl Iterator<Item = u32> {
        let loaded = self.known.iter().filter(|(_, known)| known.unloaded_ns.is_none());
        loaded.map(|(&id, _)| id)
    }

    /// Learns of every change up to this moment.
    pub fn listen(&mut self) -> Result<()> {
        let changes = self.watcher.take();
        self.pending.extend(changes.list);
        self.lost_notices += changes.lost;
        if changes.lost > 0 {
            self.scan()?;
        }
        self.pending.make_contiguous().sort_by_key(|change| change.0);
        Ok(())
    }

    /// Finds the changes that no notice told of.
    pub fn scan(&mut self) -> Result<()> {
        let ids = bpf::ids(Kind::Program).context("cannot list the loaded programs")?;
        let now = clock::now_ns();
        let gone = self.loaded().filter(|id| ids.binary_search(id).is_err());
        let gone: Vec<_> = gone.map(|id| (now, Change::Unload { id })).collect();
        self.pending.extend(gone);
        let mut btf = BtfCache::default();
        for id in ids.into_iter().filter(|id| !self.known.contains_key(id)) {
            match Dump::read(id, &mut btf) {
                Ok(dump) => {
                    self.pending.push_back((
                        dump.load_ns,
                        Change::Load { dump: dump.into(), loader: None },
                    ));
                }
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(error).context(format!("cannot read program {id}")),
            }
        }
        Ok(())
    }

    /// The time of the next change, when it is before `until_ns`.
    pub fn next_change(&self, until_ns: i64) -> Option<i64> {
        self.pending.front().map(|change| change.0).filter(|&time_ns| time_ns < until_ns)
    }

    pub fn apply_next_change(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        let Some((time_ns, change)) = self.pending.pop_front() else { return };
        match change {
            Change::Load { dump, loader } => self.load(*dump, loader, symbols, rows),
            Change::Unload { id } => {
                if let Some(known) = self.known.get_mut(&id).filter(|k| k.unloaded_ns.is_none()) {
                    known.unloaded_ns = Some(time_ns);
                    symbols.retire_program(id);
                    rows.push(Unload { time_ns, prog_id: Some(id.into()), ..Unload::default() });
                }
            }
            Change::Code { address, bytes, name } => symbols.add_generated(address, bytes, name),
            Change::CodeGone { address } => symbols.remove_generated(address),
        }
    }

    fn load(
        &mut self,
        dump: Dump,
        loader: Option<(u32, Option<String>)>,
        symbols: &mut Symbols,
        rows: &mut Rows,
    ) {
        let id = dump.id;
        let recorder =
            self.own.contains(&id) || loader.as_ref().is_some_and(|l| l.0 == std::process::id());
        let selected = self.selection.includes(id, &dump.name);
        for (index, function) in dump.functions.iter().enumerate() {
            symbols.add_program(
                id,
                rows::function_id(id, index),
                function.address,
                function.bytes,
                selected,
            );
        }
        let loader = loader.map(|(pid, process)| Owner {
            prog_id: id.into(),
            relation: "loader".into(),
            pid: Some(pid.into()),
            process,
            path: None,
        });
        // A scan and a notice can both tell of one load.
        if let Some(known) = self.known.get_mut(&id) {
            rows.of().extend(loader.clone().filter(|_| known.loader.is_none()));
            known.loader = known.loader.take().or(loader);
            return;
        }
        self.seen += 1;
        self.seen_selected += u64::from(selected);
        let mut known = Known { dump, loader, selected, recorder, unloaded_ns: None };
        self.maps.extend(known.describe(symbols, rows));
        self.known.insert(id, known);
    }

    pub fn forget_unloaded(&mut self, now_ns: i64, symbols: &mut Symbols) {
        let before = self.known.len();
        self.known.retain(|_, known| known.unloaded_ns.is_none_or(|at| now_ns - at < LINGER_NS));
        if self.known.len() < before {
            symbols.retain_programs(|id| self.known.contains_key(&id));
        }
    }

    /// Describes the loaded programs again. Their code was not kept, so it is read again.
    pub fn new_file(&mut self, symbols: &mut Symbols, rows: &mut Rows) {
        self.forget_unloaded(i64::MAX, symbols);
        let mut btf = BtfCache::default();
        for (&id, known) in &mut self.known {
            known.dump.details = Dump::read(id, &mut btf).ok().and_then(|dump| dump.details);
            self.maps.extend(known.describe(symbols, rows));
        }
    }
}

impl Known {
    /// Adds the program's rows, drops its details, and returns its maps.
    fn describe(&mut self, symbols: &Symbols, rows: &mut Rows) -> Vec<Map> {
        rows::add(&self.dump, self.selected, self.recorder, symbols.kallsyms(), rows);
        rows.of().extend(self.loader.clone());
        self.dump.details.take().map(|details| details.maps).unwrap_or_default()
    }
}
