//! The BPF classifiers and actions among the filters of qdiscs.

use std::io;

use super::{Netlink, attribute, items, word};
use crate::kernel::c_text;

const TCMSG_BYTES: usize = 20;
const ROOT: u32 = u32::MAX;
const INGRESS: u32 = 0xffff_fff2;
const EGRESS: u32 = 0xffff_fff3;
const TCA_BPF_ID: u16 = 11;
const TCA_ACT_KIND: u16 = 1;
const TCA_ACT_OPTIONS: u16 = 2;
const TCA_ACT_BPF_ID: u16 = 9;

pub struct TcProgram {
    pub prog_id: u32,
    pub ifindex: u32,
    pub direction: &'static str,
    /// `classifier` or `action`.
    pub mode: &'static str,
}

impl Netlink {
    pub fn tc_programs(&self) -> io::Result<Vec<TcProgram>> {
        let mut found = Vec::new();
        for (ifindex, parent) in self.dump(libc::RTM_GETQDISC, &[0; TCMSG_BYTES], parents)? {
            let direction = if parent == INGRESS { "ingress" } else { "egress" };
            let request = [0, ifindex, 0, parent, 0].map(u32::to_ne_bytes);
            let programs = self.dump(libc::RTM_GETTFILTER, request.as_flattened(), programs)?;
            let place = |(prog_id, mode)| TcProgram { prog_id, ifindex, direction, mode };
            found.extend(programs.into_iter().map(place));
        }
        Ok(found)
    }
}

/// The kind of a qdisc or a filter, and its options.
fn kind_and_options(message: &[u8]) -> (String, &[u8]) {
    let attributes = message.get(TCMSG_BYTES..).unwrap_or_default();
    let [kind, options] = [libc::TCA_KIND, libc::TCA_OPTIONS]
        .map(|wanted| attribute(attributes, wanted).unwrap_or_default());
    (c_text(kind), options)
}

/// Where a qdisc can have filters: its interface, and a parent to ask for.
fn parents(qdisc: &[u8]) -> Vec<(u32, u32)> {
    let [ifindex, handle, parent] = [4, 8, 12].map(|at| word(qdisc, at).unwrap_or(0));
    match kind_and_options(qdisc).0.as_str() {
        "clsact" => vec![(ifindex, INGRESS), (ifindex, EGRESS)],
        // It answers for `EGRESS` too, with the same filters.
        "ingress" => vec![(ifindex, INGRESS)],
        "noqueue" | "mq" => Vec::new(),
        _ if handle != 0 || parent == ROOT => vec![(ifindex, handle)],
        _ => Vec::new(),
    }
}

/// A filter's programs, each with its mode.
fn programs(filter: &[u8]) -> Vec<(u32, &'static str)> {
    let (kind, options) = kind_and_options(filter);
    // Each kind of filter has a number of its own for its list of actions.
    let list = match kind.as_str() {
        "bpf" | "cgroup" => 1,
        "matchall" => 2,
        "basic" | "flower" => 3,
        "fw" => 4,
        "route" => 6,
        "u32" => 7,
        "flow" => 9,
        _ => return Vec::new(),
    };
    let classifier = attribute(options, TCA_BPF_ID).filter(|_| kind == "bpf");
    let classifier = classifier.and_then(|id| Some((word(id, 0)?, "classifier")));
    let actions = items(attribute(options, list).unwrap_or_default()).filter_map(|item| {
        let action = item.get(4..)?;
        attribute(action, TCA_ACT_KIND).filter(|kind| kind == b"bpf\0")?;
        Some((word(attribute(attribute(action, TCA_ACT_OPTIONS)?, TCA_ACT_BPF_ID)?, 0)?, "action"))
    });
    classifier.into_iter().chain(actions).collect()
}
