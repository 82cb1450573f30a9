//! The names of rotated files, and the cap on how many are kept.
//!
//! The clock can step back, so neither the time in a name nor a file's own tells its age. Files are
//! ranked in the order in which they appeared, and each is numbered after the one before it, which
//! tells the next run that order.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};

use super::target::{self, Target};
use crate::cli;

/// What stands between a rotated file's stem and its extension; each 0 is any digit.
const PATTERN: &str = "-00000000-000000-000000";
const NUMBERS: u32 = 1_000_000;

pub struct Rotation {
    folder: PathBuf,
    stem: String,
    /// With its dot.
    extension: String,
    max_files: u64,
    max_bytes: u64,
    /// The files of this name pattern, the oldest first.
    files: Vec<Rotated>,
    current: String,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Rotated {
    name: String,
    number: u32,
}

/// `20261225-054157`, in UTC.
pub fn timestamp(unix_ns: i64) -> String {
    let time =
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns.max(0) as u64));
    time.to_string().replace(['-', ':', 'Z'], "").replace('T', "-")
}

/// Numbers tell the order only within one unbroken series. Otherwise the times are all there is.
fn sort_oldest_first(files: &mut [Rotated]) {
    files.sort_by_key(|file| file.number);
    if files.windows(2).any(|pair| pair[0].number + 1 != pair[1].number) {
        files.sort();
    }
}

impl Rotation {
    pub fn new(path: PathBuf, args: &cli::Output) -> Self {
        Self {
            folder: target::folder(&path).into(),
            stem: path.file_stem().unwrap_or_default().to_string_lossy().into(),
            extension: path
                .extension()
                .map(|text| format!(".{}", text.to_string_lossy()))
                .unwrap_or_default(),
            max_files: args.max_files.unwrap_or(u64::MAX),
            max_bytes: args.max_total_size.unwrap_or(u64::MAX),
            files: Vec::new(),
            current: String::new(),
        }
    }

    /// A name that is taken is passed over.
    pub fn create_next(&mut self, start_unix_ns: i64) -> Result<Target> {
        self.refresh();
        let time = timestamp(start_unix_ns);
        let mut number = self.files.last().map_or(0, |newest| (newest.number + 1) % NUMBERS);
        loop {
            let name = format!("{}-{time}-{number:06}{}", self.stem, self.extension);
            let path = self.folder.join(&name);
            match Target::create(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    number = (number + 1) % NUMBERS;
                }
                created => {
                    self.current.clone_from(&name);
                    self.files.push(Rotated { name, number });
                    return created.with_context(|| format!("cannot create {}", path.display()));
                }
            }
        }
    }

    fn parse(&self, name: String) -> Option<Rotated> {
        let middle = name.strip_prefix(&self.stem)?.strip_suffix(&self.extension)?;
        let number = middle.rsplit_once('-')?.1.parse().ok()?;
        (middle.replace(|c: char| c.is_ascii_digit(), "0") == PATTERN)
            .then_some(Rotated { name, number })
    }

    fn refresh(&mut self) {
        let Ok(entries) = std::fs::read_dir(&self.folder) else { return };
        let mut listed: HashSet<_> = entries
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .filter_map(|entry| self.parse(entry.file_name().into_string().ok()?))
            .collect();
        self.files.retain(|file| listed.remove(file));
        let mut new: Vec<_> = listed.into_iter().collect();
        sort_oldest_first(&mut new);
        self.files.append(&mut new);
    }

    /// Deletes the oldest files that are over the cap, but none that a recorder is writing.
    pub fn prune(&mut self) {
        if (self.max_files, self.max_bytes) == (u64::MAX, u64::MAX) {
            return;
        }
        self.refresh();
        let earlier =
            self.files.iter().rev().map(|file| &file.name).filter(|&n| *n != self.current);
        let mut bytes = 0;
        for (name, newer) in std::iter::once(&self.current).chain(earlier).zip(0..) {
            let path = self.folder.join(name);
            bytes += path.symlink_metadata().map_or(0, |metadata| metadata.len());
            if newer == 0 || newer < self.max_files && bytes <= self.max_bytes {
                continue;
            }
            let deleted = target::open_unless_in_use(&path)
                .and_then(|unused| unused.map_or(Ok(()), |_locked| std::fs::remove_file(&path)));
            if let Some(error) = deleted.err().filter(|e| e.kind() != io::ErrorKind::NotFound) {
                say!("warning: cannot delete {}: {error}", path.display());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of files with these times and numbers, the oldest first.
    fn order(files: &[(&str, u32)]) -> Vec<u32> {
        let file = |&(time, number)| Rotated { name: format!("x-{time}-{number:06}"), number };
        let mut files: Vec<_> = files.iter().map(file).collect();
        sort_oldest_first(&mut files);
        files.iter().map(|file| file.number).collect()
    }

    #[test]
    fn numbers_give_the_order_of_one_series_and_times_that_of_several() {
        assert_eq!(order(&[("1100", 6), ("1200", 4), ("1210", 5)]), [4, 5, 6]);
        assert_eq!(order(&[("1100", 8), ("1110", 9), ("1200", 0), ("1210", 1)]), [8, 9, 0, 1]);
        assert_eq!(order(&[("1100", 0), ("1110", 1), ("1200", 0)]), [0, 1, 0]);
    }
}
