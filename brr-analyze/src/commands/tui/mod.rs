//! The `tui` command.
//!
//! `app` turns keys into a request for a page. The `worker` runs that page's reports on a thread
//! of its own, so keys never wait for a query, and `pages` makes a `sheet` of them for `draw`.

mod app;
mod draw;
mod keys;
mod pages;
mod sheet;
mod terminal;
mod worker;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::TryRecvError;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use brr_format::Live;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use ratatui::crossterm::event::{self, Event};

use self::app::App;
use self::terminal::Terminal;
use self::worker::Worker;
use super::Subcommand;
use crate::inputs::Inputs;
use crate::render;
use crate::session::Session;

pub const COMMANDS: &[Subcommand] = &[Subcommand { command, run }];

/// How long an answer may wait to be drawn.
const TICK: Duration = Duration::from_millis(50);

const EXAMPLES: &str = "\
Examples:
  brr-analyze tui host.brr
  brr-analyze tui --follow growing.brr
  ssh host sudo brr-record -o - --flush 1s | brr-analyze tui -

Press ? for the keys.";

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Arguments {
    #[command(flatten)]
    inputs: Inputs,
    /// Keep reading as the file grows
    #[arg(short, long)]
    follow: bool,
    /// When live, keep and show this much of the recent past
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = humantime::parse_duration)]
    window: Duration,
}

fn command() -> Command {
    Arguments::augment_args(Command::new("tui"))
        .mut_arg("files", |file| {
            file.num_args(1).help("A recording, or - to show standard input live")
        })
        .about("Browse a recording in the terminal, or watch one live")
        .after_help(EXAMPLES)
}

fn run(arguments: &ArgMatches) -> Result<ExitCode> {
    let Arguments { inputs, follow, window } = Arguments::from_arg_matches(arguments)?;
    let [path] = &inputs.files[..] else { bail!("tui shows one recording at a time") };
    ensure!(
        io::stdout().is_terminal(),
        "tui needs a terminal; for a pipe, use a report such as top"
    );
    let (first, live) = if follow || path == Path::new("-") {
        let (first, live) = open_live(path, window)?;
        (first, Some(live))
    } else {
        let Ok([session]) = <[Session; 1]>::try_from(inputs.open()?) else {
            bail!("tui shows one recording at a time")
        };
        (session, None)
    };

    render::Progress::silence();
    let mut app = App::new(live.is_some(), &inputs.filters);
    let worker = Worker::start(first, live, inputs.filters)?;
    let mut terminal = Terminal::take()?;
    let (mut asked, mut changed) = (None, true);
    while !app.done {
        if asked.as_ref() != Some(&app.request) {
            worker.ask(asked.insert(app.request.clone()).clone());
        }
        match worker.answers.try_recv() {
            Ok(answer) => {
                app.receive(answer);
                // The recorder at the other end of a pipe may have written over the screen.
                terminal.forget_screen();
                changed = true;
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => bail!("the analysis stopped unexpectedly"),
        }
        if std::mem::take(&mut changed) {
            terminal.draw(|frame| draw::screen(frame, &mut app))?;
        }
        if event::poll(TICK).context("cannot read the keyboard")? {
            if let Event::Key(key) = event::read()?
                && !key.is_release()
            {
                keys::press(&mut app, key);
                terminal.forget_screen();
            }
            changed = true;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Waits for the first flush. Until then the terminal is left alone, for ssh to ask a password on.
fn open_live(path: &Path, window: Duration) -> Result<(Session, Live)> {
    let piped = path == Path::new("-");
    let name = if piped { "standard input".into() } else { path.display().to_string() };
    let cannot = || format!("cannot open {name}");
    let mut live = if piped {
        ensure!(!io::stdin().is_terminal(), "- needs a recording piped to standard input");
        Live::new(terminal::take_piped_input()?, window)
    } else {
        Live::follow(path, window).with_context(cannot)?
    };
    render::note(&format!("waiting for the first flush from {name}"));
    let first = live.next().context("it is empty").with_context(cannot)?.with_context(cannot)?;
    Ok((Session::new(&name, first, &Default::default())?, live))
}
