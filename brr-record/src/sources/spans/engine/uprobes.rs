//! Attaches uprobes, in the cheapest way that the kernel has.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use libbpf_rs::{Link, ProgramMut, UprobeMultiOpts, UprobeOpts};

use crate::kernel::object;
use crate::sources::spans::plan::Uprobe;

pub fn attach(
    program: &ProgramMut,
    uprobes: &[Uprobe],
    first_cookie: u64,
    pids: &[u32],
) -> Result<Vec<Link>> {
    let mut files: BTreeMap<(&Path, bool), UprobeMultiOpts> = BTreeMap::new();
    for (cookie, uprobe) in (first_cookie..).zip(uprobes) {
        let file = files.entry((&uprobe.path, uprobe.at_return)).or_default();
        file.retprobe = uprobe.at_return;
        file.offsets.push(uprobe.offset as usize);
        file.ref_ctr_offsets.push(uprobe.semaphore_offset as usize);
        file.cookies.push(cookie);
    }
    let pids = if pids.is_empty() { vec![-1] } else { pids.iter().map(|&p| p as i32).collect() };
    let mut links = Vec::new();
    for ((path, retprobe), all) in files {
        // libbpf looks for a name without a slash in the search path.
        let path = Path::new(".").join(path);
        let failed = || format!("cannot put a uprobe into {}", path.display());
        for &pid in &pids {
            if has_uprobe_multi() {
                let attach = || program.attach_uprobe_multi_with_opts(pid, &path, "", all.clone());
                links.push(object::logged(attach).with_context(failed)?);
                continue;
            }
            for (index, &offset) in all.offsets.iter().enumerate() {
                let (ref_ctr_offset, cookie) = (all.ref_ctr_offsets[index], all.cookies[index]);
                let options = UprobeOpts { ref_ctr_offset, cookie, retprobe, ..Default::default() };
                let attach = || program.attach_uprobe_with_opts(pid, &path, offset, options);
                links.push(object::logged(attach).with_context(failed)?);
            }
        }
    }
    Ok(links)
}

/// One link for many uprobes is quicker to run and much quicker to close. In its first versions a
/// pid meant a thread; the fix for that also made a negative pid invalid.
pub fn has_uprobe_multi() -> bool {
    use libbpf_rs::libbpf_sys as sys;
    static WORKS: OnceLock<bool> = OnceLock::new();
    let probe = || -> Result<bool> {
        let mut open = object::open(brr_bpf::IDLE)?;
        object::choose(&mut open, "brr_idle_user")?;
        let loaded = object::load(open)?;
        let program = object::program(&loaded, "brr_idle_user")?.as_fd().as_raw_fd();
        let offset = 0;
        let refusal = |pid: u32| {
            let mut options = sys::bpf_link_create_opts::default();
            options.sz = size_of_val(&options) as _;
            options.__bindgen_anon_1.uprobe_multi.path = c"/".as_ptr();
            options.__bindgen_anon_1.uprobe_multi.offsets = &raw const offset;
            options.__bindgen_anon_1.uprobe_multi.cnt = 1;
            options.__bindgen_anon_1.uprobe_multi.pid = pid;
            // SAFETY: the pointers outlive the call. It makes no link, as `/` is no file.
            -unsafe { sys::bpf_link_create(program, 0, sys::BPF_TRACE_UPROBE_MULTI, &options) }
        };
        Ok(refusal(0) == libc::EBADF && refusal(u32::MAX) == libc::EINVAL)
    };
    *WORKS.get_or_init(|| probe().unwrap_or(false))
}
