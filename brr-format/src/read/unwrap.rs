//! Takes off the layers that mail, trackers and file managers put around a recording.

use std::io::Read;

use bytes::Bytes;

use super::kind::{HEAD_BYTES, Kind};
use super::limits::{Budget, NESTING};
use super::spill::Spill;
use super::zip::{self, Entry};
use super::{flush, printable};
use crate::{Error, manifest};

/// The entries of the one recording in `bytes`, named as in the recording's own zip.
pub(super) fn entries(bytes: Bytes) -> Result<Vec<Entry>, Error> {
    let budget = Budget::wrappings(bytes.len() as u64);
    unwrap(bytes, 0, &budget)
}

/// Reads a stream, unless its start shows that it is no recording.
pub(super) fn spool(reader: impl Read, budget: &Budget) -> Result<Bytes, Error> {
    match read_until_failure(reader, budget)? {
        (bytes, None) => Ok(bytes),
        (_, Some(failure)) => Err(failure.into()),
    }
}

fn read_until_failure(
    mut reader: impl Read,
    budget: &Budget,
) -> Result<(Bytes, Option<std::io::Error>), Error> {
    let mut head = Vec::new();
    let result = reader.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head);
    budget.spend(head.len() as u64)?;
    if head.len() < HEAD_BYTES {
        return Ok((head.into(), result.err()));
    }
    Kind::of(&head)?;
    let mut spill = Spill::default();
    spill.append(&head[..], &Budget::unlimited())?;
    let failure = spill.append(reader, budget)?.failure;
    Ok((spill.finish()?, failure))
}

fn unwrap(bytes: Bytes, depth: usize, budget: &Budget) -> Result<Vec<Entry>, Error> {
    let kind = Kind::of(&bytes)?;
    if depth > NESTING {
        return Err(Error::Limit(format!("it is wrapped in over {NESTING} layers")));
    }
    let (inner, failure) = match kind {
        Kind::Zip => return in_zip(&bytes, depth, budget),
        Kind::Gzip => read_until_failure(flate2::bufread::MultiGzDecoder::new(&bytes[..]), budget)?,
        Kind::Zstd => read_until_failure(zstd::Decoder::with_buffer(&bytes[..])?, budget)?,
    };
    drop(bytes);
    // What came out before a failure is used: the recording's own checksums vouch for it.
    match (unwrap(inner, depth + 1, budget), failure) {
        (Err(Error::NotARecording(_)), Some(failure)) => {
            Err(Error::Damaged(format!("it cannot be decompressed: {}", printable(failure))))
        }
        (result, _) => result,
    }
}

fn in_zip(bytes: &Bytes, depth: usize, budget: &Budget) -> Result<Vec<Entry>, Error> {
    let zip::Archive { mut entries, obstacle } = zip::scan(bytes, budget)?;
    entries.retain(|entry| !is_resource_fork(&entry.name));
    if let Some(root) = root(&entries)? {
        return Ok(under(&root, entries));
    }

    let mut found = None;
    let mut refusal = obstacle.map(|obstacle| Error::NotARecording(obstacle.into()));
    for entry in &entries {
        match (unwrap(entry.data.clone(), depth + 1, budget), &found) {
            (Ok(inner), None) => found = Some((entry.name.as_str(), inner)),
            (Ok(_), Some((first, _))) => return Err(several(first, &entry.name)),
            (Err(error @ (Error::Limit(_) | Error::Io(_))), _) => return Err(error),
            (Err(Error::NotARecording(_)), _) if entries.len() > 1 => {}
            (Err(Error::NotARecording(why)), _) => {
                let name = printable(&entry.name);
                let why = format!("it is a zip of one file, \"{name}\", which is none: {why}");
                refusal = refusal.or(Some(Error::NotARecording(why)));
            }
            (Err(error), _) => refusal = refusal.or(Some(error)),
        }
    }
    if let Some((_, inner)) = found {
        return Ok(inner);
    }
    // A manifest without commits: the ledger tells a cut file from a newer or a foreign one.
    match entries.iter().find_map(|entry| folder_of(&entry.name, manifest::MEMBER)) {
        Some(root) => Ok(under(&String::from(root), entries)),
        None => Err(refusal.unwrap_or_else(|| match entries[..] {
            [] => Error::NothingCommitted,
            _ => Error::NotARecording("it is a zip that holds none".into()),
        })),
    }
}

fn under(root: &str, mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.retain(|entry| entry.name.starts_with(root));
    for entry in &mut entries {
        entry.name.drain(..root.len());
    }
    entries
}

/// macOS adds one of these for each file that it zips.
fn is_resource_fork(name: &str) -> bool {
    name.split('/').any(|part| part == "__MACOSX" || part.starts_with("._"))
}

/// The folder, with its closing slash, in which a recording's members are.
fn root(entries: &[Entry]) -> Result<Option<String>, Error> {
    let first_commit = flush::commit_name(0);
    let mut roots = entries.iter().filter_map(|entry| folder_of(&entry.name, &first_commit));
    match (roots.next(), roots.next()) {
        (Some(first), Some(second)) => Err(several(first, second)),
        (Some(root), None) => Ok(Some(root.into())),
        // Damage, which the ledger will name.
        (None, _) => {
            Ok(entries.iter().find_map(|e| flush::root_of_commit(&e.name)).map(Into::into))
        }
    }
}

fn folder_of<'a>(name: &'a str, member: &str) -> Option<&'a str> {
    name.strip_suffix(member).filter(|folder| folder.is_empty() || folder.ends_with('/'))
}

fn several(first: &str, second: &str) -> Error {
    Error::NotARecording(if first == second {
        "it is several joined end to end; name the separate files".into()
    } else {
        let [first, second] = [first, second].map(|name| printable(format_args!("\"{name}\"")));
        format!("it is a zip of several, {first} and {second} among them; unpack it first")
    })
}
