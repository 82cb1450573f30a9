//! The subcommand that each file of `queries/reports/` becomes.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use brr_queries::{Parameter, ParameterType, Query};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::inputs::Inputs;
use crate::parallel;
use crate::render::{self, Output};
use crate::reports::{Report, labelled};
use crate::sql::{Rows, Session, Value, parse_value};

pub fn command(query: &'static Query) -> Command {
    completed(Command::new(query.name), query)
}

/// The same, but it gets its arguments and its long help only if it is used.
pub fn deferred(query: &'static Query) -> Command {
    Command::new(query.name).about(about(query)).defer(|command| {
        let query = brr_queries::named("reports", command.get_name());
        completed(command, query.expect("it is named after a report"))
    })
}

fn about(query: &'static Query) -> &'static str {
    query.summary().trim_end_matches('.')
}

fn completed(command: Command, query: &'static Query) -> Command {
    let sql = Arg::new("sql").long("sql").action(ArgAction::SetTrue);
    documented(Output::augment_args(Inputs::augment_args(command)), query)
        .args(flags(query))
        .arg(sql.help("Print the report's SQL, which the sql command can run, and exit"))
        .mut_arg("files", |files| files.required(false).required_unless_present("sql"))
}

/// Gives a command the description and the columns of a query's header.
pub fn documented(command: Command, query: &'static Query) -> Command {
    let columns =
        query.columns.iter().map(|column| (column.name.as_str(), column.meaning.as_str()));
    command
        .about(about(query))
        .long_about(&query.description)
        .after_long_help(format!("Columns:\n{}", render::definitions(columns)))
}

pub fn run(name: &str, arguments: &ArgMatches) -> Result<ExitCode> {
    run_with(name, arguments, Output::print)
}

/// The same, for a report that has a form of its own.
pub fn run_with(
    name: &str,
    arguments: &ArgMatches,
    print: impl Fn(&Output, &Rows) -> Result<()>,
) -> Result<ExitCode> {
    let report = from_flags(name, arguments)?;
    if arguments.get_flag("sql") {
        writeln!(std::io::stdout(), "{}", report.sql()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (inputs, output) =
        (Inputs::from_arg_matches(arguments)?, Output::from_arg_matches(arguments)?);
    let answer = |session: &Session| {
        let said = || (report.warnings(session), report.notes(session));
        let ((warnings, notes), rows) = parallel::both(said, || report.rows(session))?;
        Ok((rows?, warnings?, notes?))
    };
    let open = || inputs.open_and(report.topics(), answer);
    let (sessions, answers) = parallel::both(|| report.prepare(), open)?.1?;
    let (rows, warnings, notes): (Vec<_>, Vec<_>, Vec<_>) = answers.into_iter().collect();
    labelled(&sessions, warnings).iter().for_each(|text| render::warn(text));
    let mut rows = Rows::joined(&sessions, rows);
    // A table that may be cut short must start with the costliest of all recordings.
    let may_be_cut = output.limit.is_some() || !output.format.is_data();
    if sessions.len() > 1 && may_be_cut {
        rows.rank();
    }
    print(&output, &rows)?;
    labelled(&sessions, notes).iter().for_each(|text| render::note(text));
    // The process is about to end, which frees the models sooner than dropping them does.
    std::mem::forget(sessions);
    Ok(ExitCode::SUCCESS)
}

/// What there is to say about each recording.
pub fn sentences(
    sessions: &[Session],
    of: impl Fn(&Session) -> Result<Vec<String>>,
) -> Result<Vec<String>> {
    let each = sessions.iter().map(|session| session.visit(&of));
    Ok(labelled(sessions, each.collect::<Result<Vec<_>>>()?))
}

/// The flags that a query's header declares.
pub fn flags(query: &'static Query) -> impl Iterator<Item = Arg> {
    query.parameters.iter().map(flag)
}

/// A report with the options of a command line that has its [`flags`].
pub fn from_flags(name: &str, arguments: &ArgMatches) -> Result<Report> {
    let report = Report::named(name)?;
    Ok(report.query.parameters.iter().fold(report, |report, parameter| {
        let value = match parameter.value_type {
            ParameterType::Flag => arguments.get_flag(&parameter.name).into(),
            _ => arguments.get_one(&parameter.name).cloned().unwrap_or(Value::Null),
        };
        report.with(&parameter.name, value)
    }))
}

fn flag(parameter: &'static Parameter) -> Arg {
    let flag = Arg::new(&parameter.name)
        .long(&parameter.name)
        .help(parameter.help.trim_end_matches('.'))
        .default_values(parameter.default.as_deref());
    let value_name = match &parameter.value_type {
        ParameterType::Flag => return flag.action(ArgAction::SetTrue),
        ParameterType::Choice(choices) => {
            let parser = PossibleValuesParser::new(choices.iter()).map(Value::from);
            return flag.value_name("WHAT").value_parser(parser);
        }
        ParameterType::Integer => "N",
        ParameterType::Number => "NUMBER",
        ParameterType::Duration => "TIME",
        ParameterType::Text => "TEXT",
    };
    flag.value_name(value_name).value_parser(|text: &str| parse_value(&parameter.value_type, text))
}
