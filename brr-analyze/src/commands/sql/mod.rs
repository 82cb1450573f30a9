//! The `sql` command: users' own queries.

mod shell;

use std::io::{self, BufWriter, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{ArgMatches, Args, Command, FromArgMatches};
use datafusion::sql::parser::Statement;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Subcommand;
use crate::inputs::Inputs;
use crate::render::{DataWriter, Output, Progress};
use crate::rows::Rows;
use crate::session::{self, Batches, Fleet, Session};

pub const COMMANDS: &[Subcommand] = &[Subcommand { command, run }];

/// Run your own SQL on a recording, or open a shell for it
///
/// Start with the view sample_details, which has a row for each sample with its program, line and
/// kernel function. With several recordings, each table has the rows of all, with the columns
/// recording and host; join and group by recording too, since ids hold only within one. Nothing can
/// be changed or written.
#[derive(Args)]
struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// The SQL to run; semicolons separate statements
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true, conflicts_with = "file")]
    query: Option<String>,
    /// Run the SQL in this file, or - for standard input
    #[arg(short, long, value_name = "SQL_FILE")]
    file: Option<PathBuf>,
    /// List the tables and views, or the columns of one, and exit
    #[arg(long, value_name = "TABLE", num_args = 0..=1, conflicts_with_all = ["query", "file"])]
    tables: Option<Option<String>>,
    #[command(flatten)]
    output: Output,
}

fn command() -> Command {
    Arguments::augment_args(Command::new("sql"))
        .mut_arg("files", |files| files.required(false).required_unless_present("tables"))
}

fn run(matches: &ArgMatches) -> Result<ExitCode> {
    let Arguments { inputs, query, file, tables, output } = Arguments::from_arg_matches(matches)?;
    if let Some(table) = tables {
        shell::describe(table.as_deref())?;
        return Ok(ExitCode::SUCCESS);
    }
    let stdin = Path::new("-");
    let file = file.or_else(|| (!io::stdin().is_terminal()).then(|| stdin.into()));
    let sql = match (query, file) {
        (Some(sql), _) => sql,
        (None, Some(path)) => {
            let taken = path == stdin && inputs.files.contains(&path);
            ensure!(!taken, "standard input holds the recording, so give the SQL with -q or -f");
            read(&path).with_context(|| format!("cannot read SQL from {}", path.display()))?
        }
        (None, None) => return shell::run(&inputs.open()?, output).map(|()| ExitCode::SUCCESS),
    };
    let statements = session::parse(&sql)?;
    ensure!(!statements.is_empty(), "there is no SQL statement to run; give one with -q or -f");
    execute(&statements, &inputs.open()?, &output)?;
    Ok(ExitCode::SUCCESS)
}

fn execute(statements: &[Statement], sessions: &[Session], output: &Output) -> Result<()> {
    for (index, statement) in statements.iter().enumerate() {
        if index > 0 && output.format != crate::render::Format::Json {
            io::Write::write_all(&mut io::stdout(), b"\n")?;
        }
        let progress = Progress::start("the query");
        let (mut rows, batches) = match sessions {
            [session] if !session.found => session.stream(statement.clone())?,
            _ => Fleet::new(sessions).stream(statement.clone())?,
        };
        if output.format.is_data() {
            drop(progress);
            stream(rows, batches, output)?;
            continue;
        }
        for batch in batches {
            rows.append(&batch?)?;
        }
        drop(progress);
        output.print(&rows)?;
    }
    Ok(())
}

/// Prints rows as they come, so that a result of any size passes through.
fn stream(mut rows: Rows, batches: Batches, output: &Output) -> Result<()> {
    let mut writer =
        DataWriter::new(BufWriter::new(io::stdout().lock()), output.format, &rows.columns)?;
    let mut left = output.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX);
    for batch in batches {
        rows.values.clear();
        rows.append(&batch?)?;
        rows.values.truncate(left);
        writer.write(&rows.values)?;
        left -= rows.values.len();
        if left == 0 {
            break;
        }
    }
    Ok(writer.finish()?)
}

fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    match path == Path::new("-") {
        true => io::stdin().read_to_end(&mut bytes)?,
        false => std::fs::File::open(path)?.read_to_end(&mut bytes)?,
    };
    decode(&bytes)
}

/// SQL starts with ASCII, so a zero among its first two bytes shows UTF-16 that has no BOM.
fn decode(bytes: &[u8]) -> Result<String> {
    let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [0, ..] => (UTF_16BE, 0),
        [_, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom..]);
    let text =
        text.with_context(|| format!("it is not valid {}; save it as UTF-8", encoding.name()))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
