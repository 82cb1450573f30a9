//! The system calls and kernel files that the sources share, each behind a small safe type.

pub mod bpf;
pub mod btf;
pub mod cgroups;
pub mod clock;
pub mod cpus;
pub mod kallsyms;
mod kernel_types;
pub mod netlink;
pub mod object;
pub mod perf_record;
pub mod procfs;
pub mod ring;
pub mod seccomp;
pub mod waiter;

/// The text before the first NUL.
pub fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
