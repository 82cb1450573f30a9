//! The `findings` command: the report of that name, whose table form is a numbered list.

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command, FromArgMatches};

use super::{Subcommand, report};
use crate::inputs::Inputs;
use crate::render::{Output, summary};
use crate::reports::Report;
use crate::sql::Rows;

pub const COMMANDS: &[Subcommand] = &[Subcommand { command, run }];

const NAME: &str = "findings";

fn command() -> Command {
    report::command(brr_queries::named("reports", NAME).expect("the query is built in"))
}

fn run(arguments: &ArgMatches) -> Result<ExitCode> {
    let output = Output::from_arg_matches(arguments)?;
    if arguments.get_flag("sql") || output.format.is_data() || output.wide {
        return report::run(NAME, arguments);
    }
    let (report, inputs) = (Report::named(NAME)?, Inputs::from_arg_matches(arguments)?);
    let (sessions, rows) = inputs.open_and(report.topics(), |session| report.rows(session))?;
    let mut rows = Rows::joined(&sessions, rows);
    if rows.values.is_empty() {
        output.print(&rows)?;
    }
    // Several recordings make one ranking.
    if sessions.len() > 1 {
        rows.rank();
    }
    summary::findings(&mut io::stdout().lock(), &rows, output.limit.unwrap_or(0), output.format)?;
    Ok(ExitCode::SUCCESS)
}
