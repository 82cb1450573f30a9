//! What is wrong with a recording's data.

use anyhow::{Context, Result};
use brr_queries::Query;

use crate::parallel;
use crate::sql::{self, Session};

/// The kinds of figure on a screen. A warning is shown only where it bears on one of them.
#[derive(Clone, Copy)]
pub enum Topics {
    Of(&'static Query),
    /// Any kind. Where samples are few, such a screen says so itself.
    Any,
    /// The output has the warnings in it, so none goes to standard error.
    Unsaid,
}

impl Topics {
    fn has(self, topic: &str) -> bool {
        match self {
            Self::Of(query) => query.topics.iter().any(|own| own == topic),
            Self::Any => topic != "shares",
            Self::Unsaid => false,
        }
    }
}

/// A sentence for each fault.
pub fn warnings(session: &Session, topics: Topics) -> Result<Vec<String>> {
    if matches!(topics, Topics::Unsaid) {
        return Ok(Vec::new());
    }
    let bears = |check: &&Query| {
        check.topics.is_empty() || check.topics.iter().any(|topic| topics.has(topic))
    };
    let checks = Vec::from_iter(brr_queries::folder("warnings").filter(bears));
    // One core is left to the report, which takes longer.
    let per_thread = checks.len().div_ceil((parallel::cores() - 1).max(1)).max(1);
    let found = parallel::each(checks.chunks(per_thread), |checks| {
        sql::prepare(checks.iter().map(|check| check.sql));
        let say = |check: &&Query| {
            let rows =
                session.query(check.sql).with_context(|| format!("checking {}", check.name))?;
            Ok(rows.sentences())
        };
        Ok(checks.iter().map(say).collect::<Result<Vec<_>>>()?.concat())
    })?;
    let source = &session.model().source_text()?.problems;
    Ok([session.recording().damage(), source, &found.concat()].concat())
}

/// The same, but for the fault that every recording has while it is being written.
pub fn warnings_while_recording(session: &Session) -> Result<Vec<String>> {
    let mut warnings = warnings(session, Topics::Any)?;
    warnings.retain(|warning| !warning.starts_with("the recording is incomplete"));
    Ok(warnings)
}

/// The sentences about each of several recordings. One that holds for more than one is said once.
pub fn labelled(
    sessions: &[Session],
    sentences: impl IntoIterator<Item = Vec<String>>,
) -> Vec<String> {
    let mut said: Vec<(String, Vec<&str>)> = Vec::new();
    for (session, sentences) in sessions.iter().zip(sentences) {
        for sentence in sentences {
            match said.iter_mut().find(|entry| entry.0 == sentence) {
                Some(entry) => entry.1.push(session.name()),
                None => said.push((sentence, vec![session.name()])),
            }
        }
    }
    let label = |(sentence, names): (String, Vec<&str>)| match names[..] {
        _ if sessions.len() == 1 => sentence,
        [_] | [_, _] => format!("{}: {sentence}", names.join(" and ")),
        _ => format!("{} and {} more: {sentence}", names[0], names.len() - 1),
    };
    said.into_iter().map(label).collect()
}
