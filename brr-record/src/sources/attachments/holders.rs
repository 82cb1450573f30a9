//! Who holds programs, by descriptor or by pin, and what is attached through perf events.

use std::os::fd::AsFd;

use brr_format::tables::Owner;
use libbpf_rs::libbpf_sys as sys;

use super::{Attachment, links};
use crate::kernel::{bpf, procfs};

/// What one process holds.
#[derive(Default)]
pub struct Held {
    pub owners: Vec<Owner>,
    pub attachments: Vec<Attachment>,
}

pub fn of_process(pid: u32) -> Held {
    let mut held = Held::default();
    let mut programs = Vec::new();
    for fd in procfs::numbered(format!("/proc/{pid}/fd")).map(|fd| fd as i32) {
        let Ok(target) = std::fs::read_link(format!("/proc/{pid}/fd/{fd}")) else { continue };
        match target.to_str().and_then(|target| target.strip_prefix("anon_inode:")) {
            Some("bpf-prog" | "bpf_link" | "bpf-link") => {
                programs.extend(procfs::fd_number(pid, fd, "prog_id").filter(|&id| id != 0));
            }
            Some("[perf_event]") => {
                let Some(found) = bpf::perf_attachment(pid, fd) else { continue };
                let hook_type = match found.kind {
                    sys::BPF_FD_TYPE_TRACEPOINT => "tracepoint",
                    sys::BPF_FD_TYPE_KPROBE => "kprobe",
                    sys::BPF_FD_TYPE_KRETPROBE => "kretprobe",
                    sys::BPF_FD_TYPE_UPROBE => "uprobe",
                    sys::BPF_FD_TYPE_URETPROBE => "uretprobe",
                    _ => continue,
                };
                programs.push(found.prog_id.into());
                held.attachments.push(links::probe(
                    found.prog_id,
                    hook_type,
                    found.name,
                    found.offset,
                ));
            }
            _ => {}
        }
    }
    programs.sort_unstable();
    programs.dedup();
    let process = programs.first().and_then(|_| procfs::thread_name(pid));
    held.owners.extend(programs.into_iter().map(|prog_id| Owner {
        prog_id: prog_id as i64,
        relation: "holder".into(),
        pid: Some(pid.into()),
        process: process.clone(),
        path: None,
    }));
    held
}

/// The programs and links pinned in any mounted bpffs.
pub fn pins() -> Vec<Owner> {
    let mut owners = Vec::new();
    for mount in procfs::mounts("bpf") {
        procfs::walk(&mount, &mut |path, kind| {
            let object = kind.is_file().then(|| bpf::Object::pinned(path).ok()).flatten();
            let prog_id =
                object.and_then(|object| procfs::own_fd_number(object.as_fd(), "prog_id"));
            owners.extend(prog_id.map(|prog_id| Owner {
                prog_id: prog_id as i64,
                relation: "pin".into(),
                path: Some(path.to_string_lossy().into_owned()),
                ..Owner::default()
            }));
        });
    }
    owners
}
