//! The `annotate` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
