//! The path of a cgroup, from the id that a sample carries.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use super::procfs;

/// `struct file_handle` with the id as its content.
#[repr(C)]
struct Handle {
    bytes: u32,
    kind: i32,
    id: u64,
}

const FILEID_KERNFS: i32 = 0xfe;

pub struct Hierarchy {
    root: PathBuf,
}

impl Hierarchy {
    /// `None` where samples' ids are not those of a mounted unified hierarchy.
    pub fn find() -> Option<Self> {
        let perf_is_elsewhere = procfs::text("/proc/self/cgroup")?.contains("perf_event");
        let root = procfs::mounts("cgroup2").into_iter().next()?;
        (!perf_is_elsewhere).then_some(Self { root })
    }

    /// `None` for a cgroup that was deleted, and for the root, which on a host that uses the older
    /// hierarchies holds everything.
    pub fn path(&self, id: u64) -> Option<String> {
        let mount = File::open(&self.root).ok()?;
        let handle = Handle { bytes: 8, kind: FILEID_KERNFS, id };
        // SAFETY: the handle has the length that it states, and a result that is not negative is
        // a new descriptor.
        let folder = unsafe {
            let flags = libc::O_PATH | libc::O_CLOEXEC;
            let fd = libc::syscall(libc::SYS_open_by_handle_at, mount.as_raw_fd(), &handle, flags);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))?
        };
        let path = std::fs::read_link(format!("/proc/self/fd/{}", folder.as_raw_fd())).ok()?;
        let inner = path.strip_prefix(&self.root).ok()?.to_str()?;
        (!inner.is_empty() && !inner.ends_with(" (deleted)")).then(|| format!("/{inner}"))
    }
}
