//! Asks network interfaces and cgroups what is attached to them, by link or not.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libbpf_rs::libbpf_sys as sys;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::Attachment;
use crate::kernel::bpf::{self, TypeOf};
use crate::kernel::netlink::Netlink;
use crate::kernel::procfs;

const OWN_NAMESPACE: &str = "/proc/thread-self/ns/net";

/// A way into a network namespace. None is held open, which would keep it alive.
pub struct Namespace {
    path: PathBuf,
    pub pid: Option<u32>,
}

/// By inode: our own network namespace, the named ones, and those of `pids`.
pub fn network_namespaces(pids: impl DoubleEndedIterator<Item = u32>) -> BTreeMap<u64, Namespace> {
    let named =
        std::fs::read_dir("/run/netns").into_iter().flatten().flatten().map(|entry| entry.path());
    let lasting = named.chain([OWN_NAMESPACE.into()]).map(|path| Namespace { path, pid: None });
    // The last way into each wins, and low pids tend to live longest.
    let of_pids = pids
        .rev()
        .map(|pid| Namespace { path: format!("/proc/{pid}/ns/net").into(), pid: Some(pid) });
    of_pids.chain(lasting).filter_map(|way| Some((way.path.metadata().ok()?.ino(), way))).collect()
}

/// The calling thread enters each namespace in turn, and then returns.
pub fn interfaces(namespaces: &BTreeMap<u64, Namespace>, with_tc: bool) -> Vec<Attachment> {
    let Ok(home) = File::open(OWN_NAMESPACE) else { return Vec::new() };
    let enter =
        |file: &File| move_into_link_name_space(file.as_fd(), Some(LinkNameSpaceType::Network));
    let mut found = Vec::new();
    for (&inode, namespace) in namespaces {
        if File::open(&namespace.path).is_ok_and(|file| enter(&file).is_ok()) {
            // A namespace can be torn down while we look.
            let _ = of_namespace(inode, with_tc, &mut found);
        }
    }
    let _ = enter(&home);
    found
}

fn of_namespace(inode: u64, with_tc: bool, found: &mut Vec<Attachment>) -> std::io::Result<()> {
    let netlink = Netlink::open()?;
    for interface in netlink.interfaces()? {
        let mut programs: Vec<_> =
            interface.xdp_programs.iter().map(|&id| (id, "xdp", None)).collect();
        if with_tc {
            let mut tc = netlink.tc_programs(interface.index)?;
            for (attach_type, direction) in
                [(sys::BPF_TCX_INGRESS, "ingress"), (sys::BPF_TCX_EGRESS, "egress")]
            {
                tc.extend(
                    bpf::attached(interface.index as i32, attach_type)
                        .into_iter()
                        .map(|id| (id, direction)),
                );
            }
            programs.extend(tc.into_iter().map(|(id, direction)| (id, "tc", Some(direction))));
        }
        for (prog_id, hook_type, direction) in programs {
            let mut attachment = Attachment::new(prog_id, hook_type);
            let row = &mut attachment.row;
            (row.netns, row.ifindex) = (Some(inode as i64), Some(interface.index.into()));
            (row.interface, row.target) = (Some(interface.name.clone()), direction.map(Into::into));
            found.push(attachment);
        }
    }
    Ok(())
}

/// The cgroup attach types that programs of these types can have.
pub fn cgroup_attach_types(program_types: impl Iterator<Item = u32>) -> Vec<u32> {
    let of_type = |program_type| match program_type {
        sys::BPF_PROG_TYPE_CGROUP_SKB => {
            vec![sys::BPF_CGROUP_INET_INGRESS, sys::BPF_CGROUP_INET_EGRESS]
        }
        sys::BPF_PROG_TYPE_CGROUP_DEVICE => vec![sys::BPF_CGROUP_DEVICE],
        sys::BPF_PROG_TYPE_CGROUP_SYSCTL => vec![sys::BPF_CGROUP_SYSCTL],
        sys::BPF_PROG_TYPE_SOCK_OPS => vec![sys::BPF_CGROUP_SOCK_OPS],
        sys::BPF_PROG_TYPE_LSM => vec![sys::BPF_LSM_CGROUP],
        sys::BPF_PROG_TYPE_CGROUP_SOCKOPT => {
            vec![sys::BPF_CGROUP_GETSOCKOPT, sys::BPF_CGROUP_SETSOCKOPT]
        }
        // These have two dozen between them, and get more with each release.
        sys::BPF_PROG_TYPE_CGROUP_SOCK | sys::BPF_PROG_TYPE_CGROUP_SOCK_ADDR => (0
            ..sys::__MAX_BPF_ATTACH_TYPE)
            .filter(|&attach_type| {
                let name = bpf::spell(TypeOf::Attach, attach_type);
                ["cgroup_inet", "cgroup_udp", "cgroup_unix"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix))
            })
            .collect(),
        _ => Vec::new(),
    };
    let mut attach_types: Vec<u32> = program_types.flat_map(of_type).collect();
    attach_types.sort_unstable();
    attach_types.dedup();
    attach_types
}

pub fn cgroups(attach_types: &[u32]) -> Vec<Attachment> {
    let mut found = Vec::new();
    let Some(root) =
        procfs::mounts("cgroup2").into_iter().next().filter(|_| !attach_types.is_empty())
    else {
        return found;
    };
    let mut ask = |path: &Path| {
        let Ok(folder) = File::open(path) else { return };
        for &attach_type in attach_types {
            for prog_id in bpf::attached(folder.as_raw_fd(), attach_type) {
                let mut attachment = Attachment::new(prog_id, "cgroup");
                attachment.cgroup_id = folder.metadata().map_or(0, |metadata| metadata.ino());
                attachment.row.target = Some(bpf::spell(TypeOf::Attach, attach_type));
                attachment.row.cgroup =
                    path.strip_prefix(&root).ok().map(|path| format!("/{}", path.display()));
                found.push(attachment);
            }
        }
    };
    ask(&root);
    procfs::walk(&root, &mut |path, kind| {
        if kind.is_dir() {
            ask(path);
        }
    });
    found
}
