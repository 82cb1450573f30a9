//! Which time of each recorder's run a dataset holds, so that no copy of it is added again.
//!
//! A shared copy has another host name, and a trimmed one another id, so their files would stand
//! beside the original's. Engines pass over the folder `_runs`, which has a small file for each.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::destination::Unfinished;

/// One recording in a dataset.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// Its path within each table's folder.
    pub file: [String; 3],
    pub time_ns: Range<i64>,
    /// How much was taken out of it for sharing or by a selection, or lost to damage.
    pub flaws: usize,
}

pub struct Run {
    dataset: PathBuf,
    folder: PathBuf,
}

impl Entry {
    pub fn path(&self, dataset: &Path, table: &str) -> PathBuf {
        self.file.iter().fold(dataset.join(table), |path, part| path.join(part))
    }

    /// Whether it has all the other's time, and more time or fewer flaws.
    pub fn supersedes(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.time_ns, &other.time_ns);
        own.start <= theirs.start
            && theirs.end <= own.end
            && (own != theirs || self.flaws < other.flaws)
    }
}

impl Run {
    pub fn open(dataset: &Path, run_id: &str) -> Self {
        Self { dataset: dataset.into(), folder: dataset.join("_runs").join(run_id) }
    }

    /// The recordings that hold some of the same time.
    pub fn copies(&self, own: &Entry) -> Result<Vec<Entry>> {
        fs::create_dir_all(&self.folder)?;
        let mut copies = Vec::new();
        for file in fs::read_dir(&self.folder)? {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                let entry = serde_json::from_slice::<Entry>(&fs::read(&path)?);
                copies.push(entry.with_context(|| format!("cannot read {}", path.display()))?);
            }
        }
        let is_name = |part: &String| {
            matches!(Vec::from_iter(Path::new(part).components())[..], [Component::Normal(_)])
        };
        copies.retain(|other| {
            let overlaps =
                other.time_ns.start < own.time_ns.end && own.time_ns.start < other.time_ns.end;
            // One whose files the user deleted is gone.
            let is_there =
                other.file.iter().all(is_name) && other.path(&self.dataset, "recordings").exists();
            overlaps && is_there
        });
        Ok(copies)
    }

    pub fn add(&self, entry: &Entry) -> Result<()> {
        let mut file = Unfinished::new(&self.path(entry))?;
        file.write_all(&serde_json::to_vec(entry)?)?;
        file.place(true)
    }

    pub fn remove(&self, entry: &Entry) -> Result<()> {
        Ok(fs::remove_file(self.path(entry))?)
    }

    fn path(&self, entry: &Entry) -> PathBuf {
        self.folder
            .join(format!("{}.json", &blake3::hash(entry.file.join("/").as_bytes()).to_hex()[..32]))
    }
}
