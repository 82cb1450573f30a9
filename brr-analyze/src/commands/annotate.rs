//! The `annotate` command: the report of that name, whose table form is a listing.

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

use super::{Subcommand, report};
use crate::inputs::Inputs;
use crate::render::{Format, Output, listing};
use crate::sql::Rows;

pub const COMMANDS: &[Subcommand] = &[Subcommand { command, run }];

const NAME: &str = "annotate";

fn command() -> Command {
    let all = Arg::new("all").long("all").action(ArgAction::SetTrue);
    let query = brr_queries::named("reports", NAME).expect("the query is built in");
    report::command(query).arg(all.help("List long functions whole, not just around their samples"))
}

fn run(arguments: &ArgMatches) -> Result<ExitCode> {
    let output = Output::from_arg_matches(arguments)?;
    if arguments.get_flag("sql") || output.format != Format::Table || output.wide {
        return report::run(NAME, arguments);
    }
    let report = report::from_flags(NAME, arguments)?;
    let inputs = Inputs::from_arg_matches(arguments)?;
    let (sessions, rows) = inputs.open_and(report.topics(), |session| report.rows(session))?;
    let mut rows = Rows::joined(&sessions, rows);
    rows.values.truncate(output.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX));
    if rows.values.is_empty() {
        output.print(&rows)?;
    }
    let mut out = BufWriter::new(io::stdout().lock());
    listing::write(&mut out, &rows, arguments.get_flag("all"))?;
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
