//! The `share` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
