//! A recording that was unzipped.
//!
//! The folder is listed, and no name from a commit becomes a path. Links, pipes and devices inside
//! it count as missing members, so that a stranger's folder can neither reach outside nor block.

use std::fs::{self, File};
use std::path::Path;

use bytes::Bytes;

use super::limits::{self, Budget};
use super::spill::{self, Spill};
use super::zip::Entry;
use crate::{Error, commit, manifest, tables};

pub(super) fn entries(root: &Path) -> Result<Vec<Entry>, Error> {
    let kind = |name: &str| fs::symlink_metadata(root.join(name)).ok();
    if !kind(manifest::MEMBER).is_some_and(|kind| kind.is_file()) {
        return Err(Error::NotARecording("it is a folder without a manifest.json".into()));
    }
    let mut names = vec![manifest::MEMBER.to_owned()];
    let folders = tables::all().map(|table| table.name).chain([commit::FOLDER]);
    for folder in folders.filter(|folder| kind(folder).is_some_and(|kind| kind.is_dir())) {
        for file in fs::read_dir(root.join(folder))? {
            let file = file?;
            let name = format!("{folder}/{}", file.file_name().to_string_lossy());
            if file.file_type()?.is_file() && super::flush::is_numbered(&name) {
                names.push(name);
                limits::check_members(names.len())?;
            }
        }
    }

    // A process can map only some 65,000 files, so the small ones share a buffer.
    let mut spill = Spill::default();
    let mut spilled = Vec::new();
    let mut entries = Vec::new();
    for name in names {
        let named = |e: std::io::Error| std::io::Error::new(e.kind(), format!("{name}: {e}"));
        let file = File::open(root.join(&name)).map_err(named)?;
        let mapped = spill::map_if_large(&file)?;
        if mapped.is_none() {
            let appended = spill.append(&file, &Budget::unlimited())?;
            appended.failure.map_or(Ok(()), Err).map_err(named)?;
            spilled.push((entries.len(), appended.range));
        }
        entries.push(Entry { name, data: mapped.unwrap_or_else(Bytes::new), crc32: None });
    }
    let bytes = spill.finish()?;
    for (entry, range) in spilled {
        entries[entry].data = bytes.slice(range);
    }
    Ok(entries)
}
