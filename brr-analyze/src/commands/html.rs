//! The `html` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
