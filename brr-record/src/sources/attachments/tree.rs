//! Walks a filesystem of the kernel's, and never strays from it.

use std::fs::FileType;
use std::path::{Path, PathBuf};

use super::Deadline;

/// The folder `root` and everything below it, for as long as there is time. A folder counts only
/// if its filesystem has this `magic` number: one mount can cover another, or lie within it.
pub fn walk(
    root: &Path,
    magic: u32,
    deadline: Deadline,
) -> impl Iterator<Item = (PathBuf, FileType)> {
    let kind = root.metadata().map(|metadata| metadata.file_type());
    let mut waiting = Vec::from_iter(kind.map(|kind| (root.to_owned(), kind)));
    deadline.limit(std::iter::from_fn(move || {
        let (path, kind) = std::iter::from_fn(|| waiting.pop()).find(|(path, kind)| {
            !kind.is_dir() || rustix::fs::statfs(path).is_ok_and(|fs| fs.f_type as u32 == magic)
        })?;
        let entries = kind.is_dir().then(|| path.read_dir().ok()).flatten().into_iter().flatten();
        waiting.extend(entries.flatten().filter_map(|e| Some((e.path(), e.file_type().ok()?))));
        Some((path, kind))
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_of_another_filesystem_is_not_entered() {
        let root = Path::new("/proc/sys/kernel/random");
        let count = |magic| walk(root, magic as u32, Deadline::never()).count();
        assert_eq!(count(libc::PROC_SUPER_MAGIC), 1 + root.read_dir().unwrap().count());
        assert_eq!(count(libc::BPF_FS_MAGIC), 0);
    }
}
