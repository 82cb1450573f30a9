//! What the kernel allows the probes of spans, found by trying: vendors backport features, so a
//! version would not tell.

use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::{Btf, ProgramType, libbpf_sys as sys};

use crate::kernel::object;

/// The inode of the initial pid namespace, which is fixed.
const INITIAL_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

fn lacks(helper: sys::bpf_func_id) -> bool {
    ProgramType::Kprobe.is_helper_supported(helper).is_ok_and(|supported| !supported)
}

/// Whether programs are forbidden to read the kernel's memory, as lockdown does in its
/// confidentiality mode. That mode also closes tracefs and forbids kprobes.
pub fn locked_down() -> bool {
    static LOCKED: LazyLock<bool> = LazyLock::new(|| lacks(sys::BPF_FUNC_probe_read_kernel));
    *LOCKED
}

/// The inode of the recorder's pid namespace, unless that is the host's.
pub fn pid_namespace() -> Option<u64> {
    let inode = std::fs::metadata("/proc/self/ns/pid").ok()?.ino();
    (inode != INITIAL_PID_NAMESPACE).then_some(inode)
}

/// What every probe needs.
pub fn probes() -> Result<()> {
    ensure!(
        std::path::Path::new("/sys/kernel/btf/vmlinux").exists() || Btf::from_vmlinux().is_ok(),
        "spans need the kernel's BTF, /sys/kernel/btf/vmlinux (CONFIG_DEBUG_INFO_BTF)"
    );
    let load = |name| {
        let mut open = object::open(brr_bpf::IDLE)?;
        object::choose(&mut open, name)?;
        object::load(open).map(drop)
    };
    if load("brr_idle_atomic").is_err() {
        load("brr_idle").context("the kernel refuses to load the programs that measure spans")?;
        bail!(
            "this kernel lacks the atomic BPF instructions that spans need. They came in Linux \
             5.12, and on arm64 in 5.18"
        );
    }
    ensure!(
        !locked_down() || pid_namespace().is_none(),
        "under kernel lockdown, spans need the host's pid namespace (hostPID, --pid=host)"
    );
    Ok(())
}

/// What probes in users' programs need besides.
pub fn uprobes() -> Result<()> {
    ensure!(has_source("uprobe"), "the kernel was built without CONFIG_UPROBE_EVENTS");
    ensure!(
        !lacks(sys::BPF_FUNC_get_attach_cookie),
        "this kernel lacks the BPF cookies that tell uprobes apart. They came in Linux 5.15"
    );
    Ok(())
}

pub fn kprobes() -> Result<()> {
    ensure!(has_source("kprobe"), "the kernel was built without CONFIG_KPROBE_EVENTS");
    ensure!(!locked_down(), "kernel lockdown forbids kprobes");
    Ok(())
}

fn has_source(name: &str) -> bool {
    std::path::Path::new("/sys/bus/event_source/devices").join(name).exists()
}
