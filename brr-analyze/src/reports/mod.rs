//! Named queries with their warnings and notes, and what is worked out from several of them.

pub mod diff;
pub mod overview;
mod source;
pub mod summary;
mod timeline;
mod warnings;

use anyhow::{Context, Result};
use brr_queries::Query;

pub use self::source::annotated_source;
pub use self::timeline::Timeline;
pub use self::warnings::{Topics, labelled, warnings, warnings_while_recording};
use crate::sql::{self, Rows, Session, Value, bind};

/// A file of `queries/reports/`, with values for its options.
#[derive(Clone)]
pub struct Report {
    pub query: &'static Query,
    /// By the name that the SQL uses.
    values: Vec<(String, Value)>,
}

impl Report {
    /// The report, with each option at its default.
    pub fn named(name: &str) -> Result<Self> {
        Self::new(brr_queries::named("reports", name).with_context(|| format!("no report {name}"))?)
    }

    pub fn new(query: &'static Query) -> Result<Self> {
        Ok(Self { query, values: sql::defaults(query)? })
    }

    /// Sets an option.
    pub fn with(mut self, option: &str, value: impl Into<Value>) -> Self {
        let name = option.replace('-', "_");
        self.values.retain(|entry| entry.0 != name);
        self.values.push((name, value.into()));
        self
    }

    /// The documented query, with the options filled in.
    pub fn sql(&self) -> Result<String> {
        bind(self.query.sql, &self.values)
    }

    /// Plans all of its queries, which can be done while the recordings are being opened.
    pub fn prepare(&self) {
        let Query { sql, warnings, notes, .. } = self.query;
        let queries = [sql].into_iter().chain(warnings).chain(notes);
        sql::prepare(queries.flat_map(|sql| bind(sql, &self.values)));
    }

    /// All rows for one recording.
    pub fn rows(&self, session: &Session) -> Result<Rows> {
        let rows = session.query(&self.sql()?);
        let mut rows =
            rows.with_context(|| format!("{} of {}", self.query.name, session.name()))?;
        rows.describe(self.query);
        Ok(rows)
    }

    /// The sentences that explain its rows.
    pub fn notes(&self, session: &Session) -> Result<Vec<String>> {
        self.sentences(&self.query.notes, session)
    }

    /// Its own warnings, which come on top of those about the recording.
    pub fn warnings(&self, session: &Session) -> Result<Vec<String>> {
        self.sentences(&self.query.warnings, session)
    }

    /// The kinds of figure that it shows.
    pub fn topics(&self) -> Topics {
        Topics::Of(self.query)
    }

    fn sentences(&self, queries: &[&str], session: &Session) -> Result<Vec<String>> {
        let mut sentences = Vec::new();
        for sql in queries {
            sentences.extend(session.query(&bind(sql, &self.values)?)?.sentences());
        }
        Ok(sentences)
    }
}
