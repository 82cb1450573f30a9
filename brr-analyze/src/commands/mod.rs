//! The command line. Each file of `queries/reports/` is a subcommand, and so is each entry of
//! the modules' `COMMANDS`, which takes the place of a report of the same name.

mod annotate;
mod diff;
mod export;
mod findings;
mod html;
mod latency;
mod manual;
mod repair;
mod report;
mod share;
mod sql;
mod summary;
mod tui;

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Command};

/// A subcommand that is more than one query.
pub struct Subcommand {
    pub command: fn() -> Command,
    pub run: fn(&ArgMatches) -> Result<ExitCode>,
}

const MODULES: &[&[Subcommand]] = &[
    summary::COMMANDS,
    annotate::COMMANDS,
    findings::COMMANDS,
    latency::COMMANDS,
    sql::COMMANDS,
    tui::COMMANDS,
    html::COMMANDS,
    diff::COMMANDS,
    export::COMMANDS,
    share::COMMANDS,
    repair::COMMANDS,
    manual::COMMANDS,
];

const EXAMPLES: &str = "\
Examples:
  brr-analyze host.brr                       one screen: what costs most, and why
  brr-analyze lines host.brr --prog 'xdp_*'  the hottest source lines of some programs
  brr-analyze top *.brr --format json        several recordings, for a script
  brr-analyze sql host.brr                   a SQL shell

Exit codes: 0 done, 1 a check that you asked for failed, 2 an error.";

fn written() -> impl Iterator<Item = &'static Subcommand> {
    MODULES.iter().copied().flatten()
}

fn command() -> Command {
    let mut subcommands: Vec<_> = written().map(|entry| (entry.command)()).collect();
    for query in brr_queries::folder("reports").filter(|query| !query.hidden) {
        if subcommands.iter().all(|command| command.get_name() != query.name) {
            subcommands.push(report::deferred(query));
        }
    }
    subcommands.sort_by(|a, b| a.get_name().cmp(b.get_name()));
    summary::arguments(Command::new("brr-analyze"))
        .version(env!("CARGO_PKG_VERSION"))
        .about("Shows what the eBPF programs in a recording cost, and why")
        .override_usage(
            "brr-analyze [OPTIONS] <FILE>...\n       brr-analyze <COMMAND> [OPTIONS] <FILE>...",
        )
        .after_help(EXAMPLES)
        .arg_required_else_help(true)
        .args_conflicts_with_subcommands(true)
        .subcommand_negates_reqs(true)
        .subcommands(subcommands)
}

pub fn run() -> Result<ExitCode> {
    let mut command = command();
    let matches = command.get_matches_mut();
    let Some((name, arguments)) = matches.subcommand() else {
        summary::refuse_misspelt_command(&command, &matches)?;
        return summary::run(&matches);
    };
    match written().find(|entry| (entry.command)().get_name() == name) {
        Some(entry) => (entry.run)(arguments),
        None => report::run(name, arguments),
    }
}

#[cfg(test)]
mod tests {
    use brr_format::{Manifest, Recording, Writer};

    use crate::model::Selection;
    use crate::reports::Report;
    use crate::sql::{Rows, Session};

    #[test]
    fn no_two_flags_of_a_command_clash() {
        super::command().debug_assert();
    }

    #[test]
    fn every_command_and_argument_says_what_it_is() {
        let mut commands = vec![super::command()];
        commands[0].build();
        while let Some(command) = commands.pop() {
            let name = command.get_name();
            assert!(command.get_about().is_some(), "{name}");
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{name} {}", argument.get_id());
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn every_query_runs_on_an_empty_recording_and_documents_its_columns() {
        let manifest =
            Manifest { format_version: brr_format::FORMAT_VERSION, ..Manifest::default() };
        let bytes = Writer::new(Vec::new(), &manifest).unwrap().finish(0, None).unwrap();
        let recording = Recording::from_bytes(bytes.into()).unwrap();
        let session = Session::new("empty", recording, &Selection::default()).unwrap();
        let check = |query: &brr_queries::Query, rows: Rows| {
            let mut found: Vec<_> = rows.columns.iter().map(|column| &column.name).collect();
            let mut documented: Vec<_> = query.columns.iter().map(|column| &column.name).collect();
            found.sort();
            documented.sort();
            assert_eq!(found, documented, "{}", query.name);
        };
        for view in brr_queries::folder("views").chain(brr_queries::folder("private")) {
            check(view, session.query(&format!("select * from {}", view.name)).unwrap());
        }
        for query in brr_queries::folder("reports").chain(brr_queries::folder("metrics")) {
            let report = Report::new(query).unwrap();
            check(query, report.rows(&session).unwrap());
            report.notes(&session).unwrap();
            report.warnings(&session).unwrap();
        }
    }
}
