//! The `tui` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
