//! The names of rotated files, and the cap on how many are kept.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::cli;

/// What stands between a rotated file's stem and its extension; each 0 is any digit.
const PATTERN: &str = "-00000000-000000-000000";

pub struct Rotation {
    folder: PathBuf,
    stem: String,
    /// With its dot.
    extension: String,
    max_files: u64,
    max_bytes: u64,
    sequence: u64,
    current: PathBuf,
}

/// `20261225-054157`, in UTC.
pub fn timestamp(unix_ns: i64) -> String {
    let time =
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns.max(0) as u64));
    time.to_string().replace(['-', ':', 'Z'], "").replace('T', "-")
}

pub fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Rotation {
    pub fn new(path: PathBuf, args: &cli::Output) -> Self {
        Self {
            folder: folder(&path).into(),
            stem: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            extension: path
                .extension()
                .map(|text| format!(".{}", text.to_string_lossy()))
                .unwrap_or_default(),
            max_files: args.max_files.unwrap_or(u64::MAX),
            max_bytes: args.max_total_size.unwrap_or(u64::MAX),
            sequence: 0,
            current: PathBuf::new(),
        }
    }

    /// Names sort by time, and a name that is taken is passed over.
    pub fn next_path(&mut self, start_unix_ns: i64) -> PathBuf {
        loop {
            let (time, sequence) = (timestamp(start_unix_ns), self.sequence % 1_000_000);
            self.sequence += 1;
            self.current =
                self.folder.join(format!("{}-{time}-{sequence:06}{}", self.stem, self.extension));
            if self.current.symlink_metadata().is_err() {
                return self.current.clone();
            }
        }
    }

    fn is_ours(&self, name: &str) -> bool {
        let middle =
            name.strip_prefix(&self.stem).and_then(|rest| rest.strip_suffix(&self.extension));
        middle.is_some_and(|middle| middle.replace(|c: char| c.is_ascii_digit(), "0") == PATTERN)
    }

    /// Deletes the oldest files that are over the cap. The current one always stays.
    pub fn prune(&self) {
        if (self.max_files, self.max_bytes) == (u64::MAX, u64::MAX) {
            return;
        }
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| entry.file_name().to_str().is_some_and(|name| self.is_ours(name)))
            .filter_map(|entry| {
                Some((entry.path(), entry.metadata().ok().filter(|m| m.is_file())?.len()))
            })
            .collect();
        files.sort_by_cached_key(|(path, _)| (*path == self.current, path.clone()));
        let mut bytes = 0;
        for ((path, size), newer) in files.iter().rev().zip(0..) {
            bytes += size;
            if newer > 0
                && (newer >= self.max_files || bytes > self.max_bytes)
                && let Err(error) = std::fs::remove_file(path)
            {
                say!("warning: cannot delete {}: {error}", path.display());
            }
        }
    }
}
