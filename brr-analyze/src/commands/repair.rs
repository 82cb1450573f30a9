//! The `repair` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
