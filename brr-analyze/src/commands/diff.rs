//! The `diff` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
