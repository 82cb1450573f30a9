//! The `export` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
