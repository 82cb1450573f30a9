//! The `repair` command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches};

use super::Subcommand;
use super::share::copy;
use crate::destination::Destination;
use crate::{inputs, render};

pub const COMMANDS: &[Subcommand] =
    &[Subcommand { command: || Repair::augment_args(Command::new("repair")), run }];

/// Write a clean zip of what is intact in a cut or damaged recording
///
/// Reports need no repair first: they read what is intact by themselves. The copy is for unzip,
/// DuckDB and other tools, which need a zip's directory. It is compacted but not redacted, and
/// one that lacks anything stays marked as incomplete.
#[derive(Args)]
struct Repair {
    /// The recording, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

fn run(arguments: &ArgMatches) -> Result<ExitCode> {
    let Repair { file, destination } = Repair::from_arg_matches(arguments)?;
    let mut output = destination.create(&file)?;
    let recording = inputs::read(&file)?;
    destination.refuse_piped(&file, &recording)?;
    recording.damage().iter().for_each(|damage| render::warn(damage));
    if recording.stop_reason().is_none() {
        render::warn("the recording is incomplete, and the copy is marked so");
    }
    let mut manifest = recording.manifest().clone();
    manifest.redactions.extend(copy::losses(&recording));
    let progress = render::Progress::start(&file.to_string_lossy());
    let bytes = copy::write(&recording, &manifest, &mut output, |_, batch| Ok(batch))?;
    drop(progress);
    output.finish(&copy::contents(&recording, bytes)?)?;
    Ok(ExitCode::SUCCESS)
}
