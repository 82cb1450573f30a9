//! Looks at everything that the kernel sends no notice of, and remembers what it saw. A look can
//! be cut short at any step: what it did not reach stays as it was.

use std::collections::{BTreeMap, BTreeSet};

use brr_format::tables::{Link, MapSlot, Owner};
use libbpf_rs::libbpf_sys as sys;
use rustc_hash::FxHashMap;

use super::binaries::Binaries;
use super::holders::{self, Held};
use super::map_holders::MapHolders;
use super::maps::Maps;
use super::places::Places;
use super::sockets::SOCKET_TYPES;
use super::struct_ops::StructOps;
use super::{Attachment, Deadline, Snapshot, cgroups, links, routes};
use crate::kernel::bpf::{self, Kind};
use crate::kernel::{clock, procfs};
use crate::sources::stats;

#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    /// Whether to look at every process, or only at those that loaded or held something.
    pub thorough: bool,
    /// Whether the recording is ending.
    pub last: bool,
    pub may_load: bool,
    pub deadline: Deadline<'a>,
}

pub struct Program {
    /// A value of `enum bpf_prog_type`.
    pub kind: u32,
    pub load_ns: i64,
    pub may_be_of_cgroup: bool,
    pub may_be_of_socket: bool,
}

struct KnownLink {
    /// Its program or its struct_ops map when it was described: an update can swap that.
    content: (u32, Option<u32>),
    seen_ns: i64,
    points: Vec<Attachment>,
    /// Whether it was matched to its attach point, and so is never reported without it.
    is_placed: bool,
}

#[derive(Default)]
pub struct Survey {
    pub maps: Maps,
    programs: BTreeMap<u32, Program>,
    links: BTreeMap<u32, KnownLink>,
    /// The processes that hold something.
    processes: BTreeMap<u32, Held>,
    pins: Vec<Owner>,
    map_holders: MapHolders,
    places: Places,
    struct_ops: StructOps,
    binaries: Binaries,
    has_seen_all: bool,
    /// Whether a look was cut short that followed a load.
    has_missed_news: bool,
}

impl Survey {
    /// Whether links came or went since the last survey. This is far cheaper than one.
    pub fn links_changed(&self) -> bool {
        bpf::ids(Kind::Link).is_ok_and(|ids| !ids.iter().eq(self.links.keys()))
    }

    /// `pids` are the processes that loaded programs since the last survey. Returns whether
    /// something has to wait for another survey, soon.
    pub fn run(&mut self, occasion: Occasion, mut pids: BTreeSet<u32>) -> bool {
        let (deadline, has_news) = (occasion.deadline, !pids.is_empty());
        pids.extend(self.processes.keys());
        if occasion.thorough {
            pids.extend(procfs::numbered("/proc"));
        }
        // Links come first, so that the program of each is among the programs.
        self.refresh_links(deadline);
        self.refresh_programs(deadline);
        self.places.ask_networks_and_cgroups(&self.programs, &pids, occasion);
        pids.extend(self.map_holders.pids().filter(|_| occasion.thorough));
        self.refresh_holders(pids, deadline);
        let is_early = self.places.ask_sockets(&self.programs, occasion);
        self.has_seen_all |= occasion.thorough && !deadline.has_passed();
        self.has_missed_news |= has_news && deadline.has_passed();

        self.maps.list(occasion.last, deadline);
        self.catch_up(deadline);
        self.map_holders.catch_up(&self.maps.ids, deadline);
        is_early
    }

    /// Does a slice of the maps' backlog, and asks for the attachments that maps hold.
    pub fn catch_up(&mut self, deadline: Deadline) {
        self.maps.catch_up(deadline);
        self.places.ask_sockmaps(&self.programs, &self.maps, deadline);
        let link_of = |map| Some(*self.links.iter().find(|link| link.1.content.1 == Some(map))?.0);
        self.struct_ops.ask(self.maps.of_types(&["struct_ops"]), link_of);
    }

    fn refresh_programs(&mut self, deadline: Deadline) {
        let Ok(ids) = bpf::ids(Kind::Program) else { return };
        self.programs.retain(|id, _| ids.binary_search(id).is_ok());
        let new: Vec<_> = ids.into_iter().filter(|id| !self.programs.contains_key(id)).collect();
        for (_, info) in deadline.limit(new).filter_map(|id| bpf::program(id).ok()) {
            let (kind, load_ns) = (info.type_, clock::from_boot_time(info.load_time as i64));
            let may_be_of_cgroup = !cgroups::attach_types(kind).is_empty();
            let may_be_of_socket = SOCKET_TYPES.contains(&kind) && !stats::is_gauge(&info);
            self.programs
                .insert(info.id, Program { kind, load_ns, may_be_of_cgroup, may_be_of_socket });
        }
    }

    fn refresh_links(&mut self, deadline: Deadline) {
        let Ok(ids) = bpf::ids(Kind::Link) else { return };
        let (mut names, seen_ns) = (links::Names::default(), clock::now_ns());
        let mut changed: Vec<Attachment> = Vec::new();
        let gone = self.links.extract_if(.., |id, _| ids.binary_search(id).is_err());
        changed.extend(gone.filter_map(|(_, link)| link.points.into_iter().next()));
        for (link, info) in deadline.limit(ids).filter_map(|id| bpf::link(id).ok()) {
            let is_struct_ops = info.type_ == sys::BPF_LINK_TYPE_STRUCT_OPS;
            // SAFETY: the union holds only integers.
            let map_id =
                is_struct_ops.then_some(unsafe { info.__bindgen_anon_1.struct_ops.map_id });
            let content = (info.prog_id, map_id);
            if self.links.get(&info.id).is_none_or(|known| known.content != content) {
                let points = links::describe(&link, &info, &mut names);
                changed.extend(points.first().cloned());
                self.links
                    .insert(info.id, KnownLink { content, seen_ns, points, is_placed: false });
            }
        }
        changed.iter().for_each(|link| self.places.link_news(link, seen_ns));
    }

    fn refresh_holders(&mut self, mut pids: BTreeSet<u32>, deadline: Deadline) {
        if self.programs.is_empty() {
            (self.processes, self.pins, self.map_holders) = Default::default();
            return;
        }
        // We open programs ourselves all the time, for a moment each.
        pids.remove(&std::process::id());
        let (pins, map_pins) = holders::pins(deadline);
        self.pins.retain(|_| deadline.has_passed());
        self.pins.extend(pins);
        self.map_holders.pins.retain(|_| deadline.has_passed());
        self.map_holders.pins.extend(map_pins);
        for pid in deadline.limit(pids) {
            let mut held = holders::of_process(pid, deadline);
            let (tid, map_fds) = std::mem::take(&mut held.map_fds);
            if !deadline.has_passed() {
                self.map_holders.update(pid, tid, &map_fds);
            }
            if deadline.has_passed() && self.processes.contains_key(&pid) {
                break;
            } else if held.owners.is_empty() {
                self.processes.remove(&pid);
            } else {
                self.processes.insert(pid, held);
            }
        }
    }

    /// All that is known. Until the recording `is_ending`, a link waits for its attach point.
    pub fn snapshot(&mut self, is_ending: bool, deadline: Deadline) -> Snapshot {
        let held = self.processes.values();
        let mut owners: Vec<_> = held.clone().flat_map(|held| &held.owners).cloned().collect();
        owners.extend(self.places.sockets.owners.iter().chain(&self.pins).cloned());
        let slots = self.maps.slots.rows();

        let found = (held.flat_map(|held| &held.attachments))
            .chain(self.places.attachments())
            .chain(self.struct_ops.attachments());
        // An attach point is not asked again just because its program has gone.
        let is_loaded =
            |found: &&Attachment| self.programs.contains_key(&(found.row.prog_id as u32));
        let mut found: Vec<_> = found.filter(is_loaded).cloned().collect();
        found.extend(self.on_routes(&owners, &slots));
        let mut links = self.merge(found, is_ending);
        self.binaries.name(&mut links, deadline, |prog_id| {
            let pid = owners.iter().find(|owner| owner.prog_id == prog_id)?.pid?;
            Some(procfs::live_thread(pid as u32))
        });
        let unseen = (!self.has_seen_all || self.has_missed_news)
            .then(|| "all attachments and owners".into());
        Snapshot {
            links,
            owners,
            map_owners: self.map_holders.claims(),
            map_ids: self.maps.ids.clone(),
            maps: self.maps.rows.values().cloned().collect(),
            slots,
            faults: self.places.faults.clone(),
            unread: unseen.into_iter().chain(self.maps.unread()).collect(),
        }
    }

    fn on_routes(&self, owners: &[Owner], slots: &[MapSlot]) -> Vec<Attachment> {
        let with_stage = |(&id, program): (_, &Program)| Some((id, routes::stage(program.kind)?));
        let programs: Vec<_> = self.programs.iter().filter_map(with_stage).collect();
        let may_be_held = |id: u32| {
            !self.has_seen_all
                || owners.iter().any(|owner| owner.prog_id == i64::from(id))
                || slots.iter().any(|slot| slot.prog_id == Some(id.into()))
        };
        let mut found = routes::deduce(self.places.networks.routes(), &programs, may_be_held);
        found.retain(|each| self.places.has_routes_for(&self.programs[&(each.row.prog_id as u32)]));
        found
    }

    /// Joins what attach points say with what links say, so that each attachment is one row.
    fn merge(&mut self, mut found: Vec<Attachment>, is_ending: bool) -> Vec<Link> {
        let mut by_program: FxHashMap<i64, Vec<usize>> = FxHashMap::default();
        for (index, attachment) in found.iter().enumerate() {
            by_program.entry(attachment.row.prog_id).or_default().push(index);
        }
        for KnownLink { points, is_placed, seen_ns, .. } in self.links.values_mut() {
            for link in points {
                let mut candidates = by_program.get(&link.row.prog_id).into_iter().flatten();
                let is_free =
                    |place: &Attachment| place.row.link_id.is_none() && link.may_be(place);
                match candidates.find(|&&index| is_free(&found[index])) {
                    Some(&index) => {
                        found[index].row.link_id = link.row.link_id;
                        *is_placed |= link.is_vague();
                    }
                    None if *is_placed || !is_ending && self.places.is_behind(link, *seen_ns) => {}
                    None => found.push(link.clone()),
                }
            }
        }
        found.into_iter().map(|attachment| attachment.row).collect()
    }
}
