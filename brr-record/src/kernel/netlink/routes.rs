//! The routes that run BPF programs, which the kernel calls lightweight tunnels.

use std::io;

use super::{Netlink, attribute, half, items, word};

const RTMSG_BYTES: usize = 12;
const RTNEXTHOP_BYTES: usize = 8;
const RTA_ENCAP_TYPE: u16 = 21;
const RTA_ENCAP: u16 = 22;
const ENCAP_BPF: u16 = 6;
const ENCAP_SEG6_LOCAL: u16 = 7;
/// `LWT_BPF_IN`, `LWT_BPF_OUT` and `LWT_BPF_XMIT`.
const STAGES: [(u16, &str); 3] = [(1, "in"), (2, "out"), (3, "xmit")];
const SEG6_LOCAL_BPF: u16 = 8;
const SEG6_LOCAL_BPF_PROG: u16 = 1;

/// A program on a route.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tunnel {
    /// `in`, `out`, `xmit` or `seg6local`.
    pub stage: &'static str,
    pub ifindex: Option<u32>,
    /// The kernel gives it only for `seg6local`.
    pub prog_id: Option<u32>,
}

impl Netlink {
    /// Without repeats.
    pub fn tunnels(&self) -> io::Result<Vec<Tunnel>> {
        let mut found = self.dump(libc::RTM_GETROUTE, &[0; RTMSG_BYTES], |route| {
            let attributes = route.get(RTMSG_BYTES..).unwrap_or_default();
            let ifindex = attribute(attributes, libc::RTA_OIF).and_then(|index| word(index, 0));
            let mut found = of_hop(attributes, ifindex);
            for hop in items(attribute(attributes, libc::RTA_MULTIPATH).unwrap_or_default()) {
                found.extend(of_hop(hop.get(RTNEXTHOP_BYTES..).unwrap_or_default(), word(hop, 4)));
            }
            found
        })?;
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }
}

fn of_hop(attributes: &[u8], ifindex: Option<u32>) -> Vec<Tunnel> {
    let details = attribute(attributes, RTA_ENCAP).unwrap_or_default();
    match attribute(attributes, RTA_ENCAP_TYPE).and_then(|kind| half(kind, 0)) {
        Some(ENCAP_BPF) => {
            let used = STAGES.into_iter().filter(|&(kind, _)| attribute(details, kind).is_some());
            used.map(|(_, stage)| Tunnel { stage, ifindex, prog_id: None }).collect()
        }
        Some(ENCAP_SEG6_LOCAL) => Vec::from_iter(attribute(details, SEG6_LOCAL_BPF).map(|bpf| {
            let prog_id = attribute(bpf, SEG6_LOCAL_BPF_PROG).and_then(|id| word(id, 0));
            Tunnel { stage: "seg6local", ifindex, prog_id }
        })),
        _ => Vec::new(),
    }
}
