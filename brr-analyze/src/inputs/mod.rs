//! From the files on a command line to sessions.

mod copies;
mod files;
mod finding;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use brr_format::tables::Program;

pub use self::files::read;
use self::files::{Hold, Input};
use crate::render;
use crate::session::{Filters, Session};

/// The arguments of every command that reads recordings.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Inputs {
    /// Recordings, folders of them, globs, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub filters: Filters,
}

impl Inputs {
    /// One session for each recording, whose copies are left out. Warnings about the data go to standard error.
    pub fn open(&self) -> Result<Vec<Session>> {
        self.open_and(|_| Ok(())).map(|opened| opened.0)
    }

    /// The same, with what `work` makes of each session while its data is checked.
    pub fn open_and<T: Send>(
        &self,
        work: impl Fn(&Session) -> Result<T> + Sync,
    ) -> Result<(Vec<Session>, Vec<T>)> {
        self.check(files::without_copies(files::find(&self.files, Hold::All)?), work)
    }

    /// One session for each file, copy or not: for a command that adds nothing up across them.
    pub fn open_each(&self) -> Result<Vec<Session>> {
        self.check(files::find(&self.files, Hold::All)?, |_| Ok(())).map(|opened| opened.0)
    }

    /// The sessions of `open`, unchecked and one at a time, so that any number fit in memory.
    pub fn one_by_one(&self) -> Result<impl ExactSizeIterator<Item = Result<Session>>> {
        let inputs = files::without_copies(files::find(&self.files, Hold::None)?);
        Ok(inputs.into_iter().map(|input| self.session(input)))
    }

    /// The files that the arguments stand for, unopened.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        files::paths(&self.files)
    }

    fn check<T: Send>(
        &self,
        inputs: Vec<Input>,
        work: impl Fn(&Session) -> Result<T> + Sync,
    ) -> Result<(Vec<Session>, Vec<T>)> {
        let sessions = inputs.into_iter().map(|input| self.session(input));
        let sessions = sessions.collect::<Result<Vec<_>>>()?;
        self.refuse_unmatched_programs(&sessions)?;
        let mut results = Vec::new();
        for session in &sessions {
            let (warnings, result) = session.both(|| session.warnings(), || work(session))?;
            for warning in warnings.with_context(|| session.name().to_owned())? {
                render::warn(&session.label(&warning, &sessions));
            }
            results.push(result?);
        }
        Ok((sessions, results))
    }

    fn session(&self, input: Input) -> Result<Session> {
        let name = input.path.display().to_string();
        // Rows say which recording they are of even where all but one input were left out.
        let found = input.found || self.files.len() > 1;
        let mut session = Session::new(&name, input.open()?, &self.filters).context(name)?;
        session.found = found;
        Ok(session)
    }

    /// A `--prog` that matches nothing is more likely a slip than a question.
    fn refuse_unmatched_programs(&self, sessions: &[Session]) -> Result<()> {
        for pattern in &self.filters.programs {
            let programs = || sessions.iter().flat_map(Session::programs);
            if !programs().any(|program| pattern.matches(program)) {
                let names = programs().map(|program: &Program| program.name.as_str());
                let hint = match closest(&pattern.to_string(), names) {
                    Some(name) => format!("did you mean {name}?"),
                    None => "`brr-analyze inventory` lists them".into(),
                };
                bail!("no program matches --prog {pattern}; {hint}");
            }
        }
        Ok(())
    }
}

/// The name that a mistyped one most likely stands for.
pub fn closest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.map(|name| (strsim::jaro_winkler(typed, name), name));
    scored.filter(|entry| entry.0 > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|entry| entry.1)
}
