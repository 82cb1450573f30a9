//! Gives programs pseudonyms, wherever their names or those of their functions stand.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use brr_format::Recording;
use brr_format::tables::{Call, Function, Link, Program, SpanProbe};
use wildmatch::WildMatch;

use super::key::Key;
use super::rows;

/// The names replaced so far, and their pseudonyms.
#[derive(Default)]
pub struct Renamed(HashMap<String, String>);

impl Renamed {
    /// Rows go by id, since a program that keeps its name may have a namesake that does not.
    /// Each pseudonym starts with `kind`.
    pub fn rename(
        &mut self,
        recording: &mut Recording,
        programs: &HashSet<i64>,
        kind: &str,
        key: &mut Key,
    ) -> Result<()> {
        let among = |id: Option<i64>| id.is_some_and(|id| programs.contains(&id));
        let functions = recording.rows::<Function>()?.into_iter().filter(|f| among(f.prog_id));
        let functions: HashSet<_> = functions.map(|function| function.function_id).collect();
        let mut replace = |applies: bool, name: Option<&mut String>| {
            if let Some(name) = name.filter(|name| applies && !name.is_empty()) {
                let pseudonym = key.pseudonym(kind, name);
                self.0.insert(std::mem::replace(name, pseudonym.clone()), pseudonym);
            }
        };
        rows::edit(recording, |p: &mut Program| {
            replace(among(Some(p.prog_id)), Some(&mut p.name))
        })?;
        rows::edit(recording, |f: &mut Function| replace(among(f.prog_id), Some(&mut f.name)))?;
        rows::edit(recording, |l: &mut Link| replace(among(l.target_prog_id), l.target.as_mut()))?;
        rows::edit(recording, |p: &mut SpanProbe| replace(among(p.prog_id), p.name.as_mut()))?;
        rows::edit(recording, |call: &mut Call| {
            let applies = call.target_function_id.is_some_and(|id| functions.contains(&id));
            replace(applies, Some(&mut call.target))
        })
    }

    /// The text with each word that is one of the names replaced.
    pub fn in_prose(&self, text: &str) -> String {
        let ends_word = |c: char| !c.is_alphanumeric() && c != '_';
        let replaced = text.split_inclusive(ends_word).flat_map(|piece| {
            let word = piece.trim_end_matches(ends_word);
            [self.0.get(word).map_or(word, String::as_str), &piece[word.len()..]]
        });
        replaced.collect()
    }

    /// A pattern of the recorder's `--prog` stays if it is an id, or fits a name in the copy.
    pub fn pattern(&self, pattern: &str, programs: &[Program], key: &mut Key) -> String {
        let glob = WildMatch::new(pattern);
        if pattern.parse::<i64>().is_ok() || programs.iter().any(|p| glob.matches(&p.name)) {
            return pattern.into();
        }
        self.0.get(pattern).cloned().unwrap_or_else(|| key.pseudonym("program", pattern))
    }
}
