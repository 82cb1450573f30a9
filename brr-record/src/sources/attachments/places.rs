//! Asks the attach points themselves what they have, since not every attachment is a link. Each
//! family is asked only while a program of its types is loaded, and only when its gate opens.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use super::cgroups::{self, Cgroups};
use super::maps::Maps;
use super::networks::{self, Networks};
use super::pace::Gate;
use super::sockets::{self, SOCKMAP_TYPES, Sockets};
use super::survey::{Occasion, Program};
use super::{Attachment, Deadline};
use crate::kernel::clock::{self, MILLISECOND};

/// Loaders probe the kernel with socket filters that are gone at once. Those do not count.
const LASTING_NS: i64 = 50 * MILLISECOND;

#[derive(Default)]
pub struct Places {
    pub networks: Networks,
    pub sockets: Sockets,
    cgroups: Cgroups,
    sockmaps: BTreeMap<u32, Vec<Attachment>>,
    network_gate: Gate,
    cgroup_gate: Gate,
    socket_gate: Gate,
    /// What the kernel would not tell, as sentences that name nothing of the host.
    pub faults: BTreeSet<String>,
}

/// The types that `programs` have, if it is time to ask for them.
fn due<'a>(
    gate: &mut Gate,
    programs: impl Iterator<Item = &'a Program>,
    occasion: Occasion,
) -> Option<BTreeSet<u32>> {
    let types: BTreeSet<_> =
        programs.inspect(|program| gate.news(program.load_ns)).map(|each| each.kind).collect();
    let regardless = occasion.thorough || occasion.last;
    (!types.is_empty() && gate.opens(clock::now_ns(), regardless)).then_some(types)
}

impl Places {
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        (self.networks.attachments())
            .chain(self.cgroups.attachments())
            .chain(&self.sockets.attachments)
            .chain(self.sockmaps.values().flatten())
    }

    /// A link came or went.
    pub fn link_news(&mut self, link: &Attachment, time_ns: i64) {
        if link.is_on_interface() {
            self.network_gate.news(time_ns);
        } else if link.is_on_cgroup() {
            self.cgroup_gate.news(time_ns);
        }
    }

    /// Whether a link's attach point has yet to be asked since that time.
    pub fn is_behind(&self, link: &Attachment, time_ns: i64) -> bool {
        link.is_on_interface() && self.network_gate.opened_ns < time_ns
            || link.is_on_cgroup() && self.cgroup_gate.opened_ns < time_ns
    }

    /// Whether the routes were read so long after a program's load that they, and its loader, are
    /// known well enough to deduce anything.
    pub fn has_routes_for(&self, program: &Program) -> bool {
        program.load_ns + LASTING_NS < self.network_gate.opened_ns
    }

    /// `pids` are processes whose network namespaces are worth a look.
    pub fn ask_networks_and_cgroups(
        &mut self,
        programs: &BTreeMap<u32, Program>,
        pids: &BTreeSet<u32>,
        occasion: Occasion,
    ) {
        let of_networks = programs.values().filter(|program| networks::takes(program.kind));
        if let Some(types) = due(&mut self.network_gate, of_networks, occasion) {
            let outcome = self.networks.ask(&types, pids, occasion.deadline);
            self.note("network interfaces", outcome);
        }
        let of_cgroups = programs.values().filter(|program| program.may_be_of_cgroup);
        if let Some(types) = due(&mut self.cgroup_gate, of_cgroups, occasion) {
            let types: BTreeSet<_> = types.into_iter().flat_map(cgroups::attach_types).collect();
            let outcome = self.cgroups.ask(&Vec::from_iter(types), occasion.deadline);
            self.note("cgroups", outcome);
        }
    }

    /// Returns whether it left out a program that a survey in a moment could ask for.
    pub fn ask_sockets(&mut self, programs: &BTreeMap<u32, Program>, occasion: Occasion) -> bool {
        let of_sockets = programs.values().filter(|program| program.may_be_of_socket);
        let settled_ns = clock::now_ns() - LASTING_NS;
        let (ready, waiting): (Vec<_>, Vec<_>) =
            of_sockets.partition(|program| occasion.may_load && program.load_ns < settled_ns);
        if due(&mut self.socket_gate, ready.into_iter(), occasion).is_some()
            && let Err(error) = self.sockets.ask(occasion.deadline)
        {
            let cause = error.root_cause();
            self.faults.insert(format!(
                "which sockets have which programs is not recorded, since the BPF iterator that \
                 reads them failed: {cause}"
            ));
        }
        !waiting.is_empty()
    }

    /// These take no lock.
    pub fn ask_sockmaps(
        &mut self,
        programs: &BTreeMap<u32, Program>,
        maps: &Maps,
        deadline: Deadline,
    ) {
        self.sockmaps.retain(|id, _| maps.rows.contains_key(id));
        if programs.values().any(|program| SOCKMAP_TYPES.contains(&program.kind)) {
            let outcome =
                deadline.limit(maps.of_types(&["sockmap", "sockhash"])).try_for_each(|id| {
                    sockets::of_sockmap(id).map(|found| _ = self.sockmaps.insert(id, found))
                });
            self.note("sockmaps", outcome);
        }
    }

    fn note(&mut self, places: &str, outcome: io::Result<()>) {
        let cause = match outcome.map_err(|error| (error.kind(), error)) {
            Ok(()) => return,
            Err((io::ErrorKind::Interrupted, _)) => {
                "they kept changing while they were read".into()
            }
            Err((io::ErrorKind::PermissionDenied, _)) if places != "network interfaces" => {
                "this kernel shows them only to a recorder that has CAP_NET_ADMIN".into()
            }
            Err((_, error)) => error.to_string(),
        };
        self.faults.insert(format!("attachments to {places} may be missing: {cause}"));
    }
}
