//! Admits flushes in order, and decides what a damaged one costs.
//!
//! Damage to a measurement costs the intervals of its flush, all tables alike, so that counts and
//! the time that they cover go together. Damage to a definition or a commit ends the recording
//! there, because any later row might refer to what was lost.

use std::collections::HashMap;

use rustc_hash::FxHashSet;

use super::flush::{self, Checked, Flush};
use super::ids::{Defined, MemberIds};
use super::member::is_measurement;
use super::zip::Entry;
use super::{Member, Recording, limits};
use crate::{Error, FORMAT_VERSION, Manifest, manifest};

/// Gaps beyond these are counted and not listed.
const GAPS_LISTED: usize = 5;
/// Flushes are checked this many at a time, which bounds the ids held.
const FLUSHES_AT_ONCE: usize = 64;

pub(super) struct Ledger {
    pub recording: Recording,
    pub defined: Defined,
    /// The number of flushes admitted, which is the sequence of the next.
    pub sequence: u64,
    /// Whether no further flush can be admitted.
    pub closed: bool,
    manifest_crc32: u32,
    /// The recording's own start, which damage is dated from.
    origin_ns: i64,
    gaps: usize,
}

pub(super) fn assemble(entries: Vec<Entry>) -> Result<Recording, Error> {
    let mut entries: HashMap<_, _> =
        entries.into_iter().rev().map(|entry| (entry.name.clone(), entry)).collect();
    let manifest = entries.remove(manifest::MEMBER);
    let missing = || Error::Damaged(format!("{} is missing", manifest::MEMBER));
    let mut ledger = Ledger::new(&manifest.ok_or_else(missing)?)?;

    let mut flushes = Vec::new();
    let mut listed = 0;
    let broken_commit = loop {
        let name = flush::commit_name(flushes.len() as u64);
        let Some(commit) = entries.remove(&name).filter(|commit| !is_cut(commit)) else {
            let later = entries.keys().any(|name| flush::root_of_commit(name) == Some(""));
            break later.then(|| format!("{name} is missing"));
        };
        match Flush::take(flushes.len() as u64, &commit, &mut entries) {
            Ok(flush) => {
                listed += flush.parts.len();
                limits::check_members(listed)?;
                flushes.push(flush);
            }
            Err(reason) => break Some(format!("{name} {reason}")),
        }
    };

    let budget = flush::budget(&flushes);
    for flushes in flushes.chunks(FLUSHES_AT_ONCE) {
        let mut checked = flush::check_all(flushes, &budget)?.into_iter();
        for flush in flushes {
            ledger.admit(flush, checked.by_ref().take(flush.parts.len()).collect())?;
        }
        if ledger.closed {
            break;
        }
    }
    if let Some(reason) = broken_commit {
        ledger.close(&reason)?;
    }
    if ledger.sequence == 0 { Err(Error::NothingCommitted) } else { Ok(ledger.recording) }
}

/// The last entry of a cut file is short, which is no damage.
fn is_cut(json: &Entry) -> bool {
    json.data.len() as u64 <= limits::JSON_BYTES
        && serde_json::from_slice::<serde::de::IgnoredAny>(&json.data).is_err_and(|e| e.is_eof())
}

impl Ledger {
    pub fn new(entry: &Entry) -> Result<Self, Error> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format_version: Option<u64>,
        }
        let damaged = |reason| Error::Damaged(format!("{} {reason}", manifest::MEMBER));
        if is_cut(entry) {
            return Err(Error::NothingCommitted);
        }
        // A later version may change everything else in the manifest.
        match flush::json::<Versioned>(entry).map_err(damaged)?.format_version {
            None => return Err(Error::NotARecording("its manifest has no format version".into())),
            Some(found) if found > FORMAT_VERSION.into() => {
                return Err(Error::NewerVersion { found });
            }
            Some(_) => {}
        }
        let manifest: Manifest = flush::json(entry).map_err(damaged)?;
        if manifest.start_ns < 0 {
            return Err(damaged("has a negative start time".into()));
        }
        Ok(Self {
            origin_ns: manifest.start_ns,
            recording: Recording {
                end_ns: manifest.start_ns,
                manifest,
                members: HashMap::new(),
                stop_reason: None,
                damage: Vec::new(),
            },
            defined: Defined::default(),
            sequence: 0,
            closed: false,
            manifest_crc32: crc32fast::hash(&entry.data),
            gaps: 0,
        })
    }

    /// `checked` has one result for each of the flush's parts.
    pub fn admit(&mut self, flush: &Flush, checked: Vec<Checked>) -> Result<(), Error> {
        if self.closed {
            return Ok(());
        }
        let commit = flush::commit_name(self.sequence);
        if self.recording.stop_reason.is_some() || flush.end_ns < self.recording.end_ns {
            return self.close(&format!("{commit} is not of this recording"));
        }
        if self.sequence == 0 && flush.manifest_crc32 != Some(self.manifest_crc32) {
            self.note("manifest.json was changed, so the host and the events may be misdescribed");
        }
        let named = flush.parts.iter().zip(checked).map(|(part, checked)| {
            (is_measurement(part.table), checked.map_err(|why| format!("{} {why}", part.name)))
        });
        let (measurements, definitions): (Vec<_>, Vec<_>) = named.partition(|part| part.0);
        if let Err(reason) = self.add(definitions.into_iter().map(|part| part.1)) {
            return self.close(&reason);
        }
        if let Err(reason) = self.add(measurements.into_iter().map(|part| part.1)) {
            self.gap(&reason, flush.end_ns);
        }
        self.sequence += 1;
        self.recording.end_ns = flush.end_ns;
        self.recording.stop_reason = flush.stop_reason.filter(|_| self.gaps == 0);
        Ok(())
    }

    /// Ends the recording before the next flush.
    pub fn close(&mut self, reason: &str) -> Result<(), Error> {
        if self.sequence == 0 {
            return Err(Error::Damaged(format!("{reason}, and everything else depends on it")));
        }
        if !std::mem::replace(&mut self.closed, true) {
            let from = self.seconds(self.recording.end_ns);
            self.note(&format!("{reason}; everything after {from} is left out"));
        }
        Ok(())
    }

    /// Adds all of the members or none.
    fn add(&mut self, checked: impl Iterator<Item = Checked>) -> Result<(), String> {
        let checked: Vec<(Member, MemberIds)> = checked.collect::<Result<_, _>>()?;
        let mut new = FxHashSet::default();
        for (member, ids) in &checked {
            let twice =
                ids.defined.iter().find(|&&id| self.defined.contains(id) || !new.insert(id));
            if let Some((column, id)) = twice {
                return Err(format!("{} defines {column} {id} a second time", member.name));
            }
        }
        for (member, ids) in &checked {
            let unknown = self.defined.lacking(ids).filter(|id| !new.contains(id));
            if let Some((column, id)) = unknown.min() {
                return Err(format!("{} refers to the unknown {column} {id}", member.name));
            }
        }
        new.into_iter().for_each(|id| self.defined.insert(id));
        for (member, _) in checked {
            self.recording.members.entry(member.table.name).or_default().push(member);
        }
        Ok(())
    }

    fn gap(&mut self, reason: &str, end_ns: i64) {
        self.gaps += 1;
        if self.gaps <= GAPS_LISTED {
            let [from, to] = [self.recording.end_ns, end_ns].map(|time| self.seconds(time));
            return self.note(&format!("{reason}; the time from {from} to {to} is left out"));
        }
        if self.gaps > GAPS_LISTED + 1 {
            self.recording.damage.pop();
        }
        self.note(&format!("{} flushes in all are left out", self.gaps));
    }

    fn note(&mut self, damage: &str) {
        self.recording.damage.push(format!("damaged: {damage}"));
    }

    fn seconds(&self, time_ns: i64) -> String {
        format!("{:.1} s", (time_ns - self.origin_ns) as f64 / 1e9)
    }
}
