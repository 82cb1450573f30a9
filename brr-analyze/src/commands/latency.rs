//! The `latency` command.

use super::Subcommand;

pub const COMMANDS: &[Subcommand] = &[];
