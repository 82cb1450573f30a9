//! One look at everything that the kernel sends no notice of.

use std::collections::{BTreeMap, BTreeSet};

use brr_format::tables::{Link, Owner};
use libbpf_rs::libbpf_sys as sys;
use rustc_hash::{FxHashMap, FxHashSet};

use super::binaries::Binaries;
use super::holders::{self, Held};
use super::maps::Maps;
use super::{Attachment, Snapshot, links, places};
use crate::kernel::bpf::{self, Kind};
use crate::kernel::procfs;

#[derive(Default)]
pub struct Survey {
    program_types: BTreeMap<u32, u32>,
    /// Each link with the program that it had when described: an update can swap that.
    links: BTreeMap<u32, (u32, Vec<Attachment>)>,
    /// The processes that hold something, or were seen loading.
    processes: BTreeMap<u32, Held>,
    pins: Vec<Owner>,
    maps: Maps,
    /// A process in each network namespace that has a program attached.
    namespace_pids: BTreeSet<u32>,
    /// Links that were matched to their attach point, and so are never reported without it.
    placed_links: FxHashSet<i64>,
    binaries: Binaries,
}

impl Survey {
    /// Whether links came or went since the last survey. This is far cheaper than one.
    pub fn links_changed(&self) -> bool {
        bpf::ids(Kind::Link).is_ok_and(|ids| !ids.iter().eq(self.links.keys()))
    }

    /// Looks at every process when `thorough`, else at `loaders` and the known holders.
    pub fn run(&mut self, thorough: bool, loaders: &[u32]) -> Snapshot {
        let pids: BTreeSet<u32> = match thorough {
            true => procfs::numbered("/proc").collect(),
            false => self.processes.keys().chain(loaders).copied().collect(),
        };
        self.refresh_program_types();
        self.refresh_links();
        self.maps.refresh();
        self.pins = holders::pins();
        // We open programs ourselves all the time, for a moment each.
        let others =
            pids.iter().filter(|&&pid| pid != std::process::id() && !self.program_types.is_empty());
        self.processes = others.map(|&pid| (pid, holders::of_process(pid))).collect();
        self.processes.retain(|_, held| !held.owners.is_empty());

        let mut found: Vec<_> =
            self.processes.values().flat_map(|held| held.attachments.clone()).collect();
        found.extend(self.interfaces(pids));
        found.extend(places::cgroups(&places::cgroup_attach_types(
            self.program_types.values().copied(),
        )));
        let mut links = self.merge(found);
        let holders = self.processes.values().flat_map(|held| &held.owners);
        let holder =
            |prog_id| Some(holders.clone().find(|owner| owner.prog_id == prog_id)?.pid? as u32);
        self.binaries.name(&mut links, holder);
        Snapshot {
            links,
            owners: holders.chain(&self.pins).cloned().collect(),
            maps: self.maps.all.values().cloned().collect(),
            slots: self.maps.slots.clone(),
        }
    }

    fn refresh_program_types(&mut self) {
        let Ok(ids) = bpf::ids(Kind::Program) else { return };
        let known = std::mem::take(&mut self.program_types);
        let type_of = |id| known.get(&id).copied().or_else(|| Some(bpf::program(id).ok()?.1.type_));
        self.program_types = ids.into_iter().filter_map(|id| Some((id, type_of(id)?))).collect();
    }

    fn refresh_links(&mut self) {
        let Ok(ids) = bpf::ids(Kind::Link) else { return };
        let mut known = std::mem::take(&mut self.links);
        let mut names = links::Names::default();
        for id in ids {
            let Ok((link, info)) = bpf::link(id) else { continue };
            let unchanged = known.remove(&id).filter(|known| known.0 == info.prog_id);
            let describe = || (info.prog_id, links::describe(&link, &info, &mut names));
            self.links.insert(id, unchanged.unwrap_or_else(describe));
        }
        self.placed_links.retain(|&id| self.links.contains_key(&(id as u32)));
    }

    fn interfaces(&mut self, mut pids: BTreeSet<u32>) -> Vec<Attachment> {
        let has = |wanted| self.program_types.values().any(|&program_type| program_type == wanted);
        let with_tc = has(sys::BPF_PROG_TYPE_SCHED_CLS);
        if !with_tc && !has(sys::BPF_PROG_TYPE_XDP) {
            return Vec::new();
        }
        pids.append(&mut self.namespace_pids);
        let namespaces = places::network_namespaces(pids.into_iter());
        let found = places::interfaces(&namespaces, with_tc);
        let pid = |attachment: &Attachment| namespaces.get(&(attachment.row.netns? as u64))?.pid;
        self.namespace_pids = found.iter().filter_map(pid).collect();
        found
    }

    /// Joins what attach points say with what links say, so that each attachment is one row.
    fn merge(&mut self, mut found: Vec<Attachment>) -> Vec<Link> {
        let mut by_program: FxHashMap<i64, Vec<usize>> = FxHashMap::default();
        for (index, attachment) in found.iter().enumerate() {
            by_program.entry(attachment.row.prog_id).or_default().push(index);
        }
        for link in self.links.values().flat_map(|(_, points)| points) {
            let mut candidates = by_program.get(&link.row.prog_id).into_iter().flatten().copied();
            match candidates
                .find(|&index| found[index].row.link_id.is_none() && link.may_be(&found[index]))
            {
                Some(index) => {
                    found[index].row.link_id = link.row.link_id;
                    self.placed_links.extend(link.row.link_id.filter(|_| link.is_vague()));
                }
                None if link.row.link_id.is_some_and(|id| self.placed_links.contains(&id)) => {}
                None => found.push(link.clone()),
            }
        }
        found.into_iter().map(|attachment| attachment.row).collect()
    }
}
