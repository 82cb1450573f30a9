//! The `html` command.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::Subcommand;
use crate::destination::Destination;
use crate::inputs::Inputs;
use crate::render;
use crate::reports::Topics;

pub const COMMANDS: &[Subcommand] = &[Subcommand { command, run }];

fn command() -> Command {
    Destination::augment_args(Inputs::augment_args(Command::new("html")))
        .mut_arg("files", |file| file.num_args(1).help("A recording, or - for standard input"))
        .mut_arg("output", |output| output.value_name("OUT.html"))
        .about("Write one self-contained page: findings, timeline, flame graph and source")
        .after_help(
            "The page shows the host's name, paths and source lines. To leave them out, make it \
             from a copy that `brr-analyze share` wrote.",
        )
}

fn run(arguments: &ArgMatches) -> Result<ExitCode> {
    let inputs = Inputs::from_arg_matches(arguments)?;
    let [path] = &inputs.files[..] else { bail!("a page shows one recording") };
    let mut output = Destination::from_arg_matches(arguments)?.create(path)?;
    let [session] = &inputs.open(Topics::Any)?[..] else { bail!("a page shows one recording") };
    let page = render::html::page(session)?;
    output.write_all(page.as_bytes())?;
    output.flush()?;
    output.finish(&format!("a page of {}", ByteSize(page.len() as u64).display().si()))?;
    Ok(ExitCode::SUCCESS)
}
