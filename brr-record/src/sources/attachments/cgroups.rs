//! Asks every cgroup what is attached to it. Each question takes the kernel's one cgroup lock.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use libbpf_rs::libbpf_sys as sys;

use super::{Attachment, Deadline, tree};
use crate::kernel::bpf::{self, TypeOf};
use crate::kernel::procfs;

/// What each cgroup had when it was last asked.
#[derive(Default)]
pub struct Cgroups(BTreeMap<PathBuf, Vec<Attachment>>);

/// The cgroup attach types that a program of this type can have.
pub fn attach_types(program_type: u32) -> Vec<u32> {
    match program_type {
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
    }
}

impl Cgroups {
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.0.values().flatten()
    }

    /// After an error or the deadline, the cgroups that were not asked stay as they were.
    pub fn ask(&mut self, attach_types: &[u32], deadline: Deadline) -> io::Result<()> {
        let Some(root) = procfs::mounts("cgroup2").into_iter().next() else { return Ok(()) };
        let entries = tree::walk(&root, libc::CGROUP2_SUPER_MAGIC as u32, deadline);
        for (folder, _) in entries.filter(|(_, kind)| kind.is_dir()) {
            match of_cgroup(&root, &folder, attach_types)? {
                found if found.is_empty() => self.0.remove(&folder),
                found => self.0.insert(folder, found),
            };
        }
        self.0.retain(|folder, _| folder.exists());
        Ok(())
    }
}

fn of_cgroup(root: &Path, path: &Path, attach_types: &[u32]) -> io::Result<Vec<Attachment>> {
    let mut found = Vec::new();
    let Ok(folder) = File::open(path) else { return Ok(found) };
    for &attach_type in attach_types {
        for prog_id in bpf::attached(folder.as_raw_fd(), attach_type)? {
            let mut attachment =
                Attachment::new(prog_id, "cgroup").at(bpf::spell(TypeOf::Attach, attach_type));
            attachment.cgroup_id = folder.metadata().map_or(0, |metadata| metadata.ino());
            attachment.row.cgroup =
                path.strip_prefix(root).ok().map(|path| format!("/{}", path.display()));
            found.push(attachment);
        }
    }
    Ok(found)
}
