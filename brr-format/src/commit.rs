//! The member that closes each flush. Until it is on disk, the flush does not count.

use serde::{Deserialize, Serialize};

pub(crate) const FOLDER: &str = "commit";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    /// Starts at 0 and rises by one, so that a missing flush shows.
    pub sequence: u64,
    /// The time up to which the recording is whole.
    pub end_ns: i64,
    /// The members since the last commit; in the first, the manifest too.
    pub members: Vec<Listed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub name: String,
    pub crc32: u32,
}

/// Why a recording ended. A recording that has one is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    /// The time given with `-d` passed.
    Duration,
    Signal,
    /// The command after `--` ended, or every process given with `-p`.
    Exit,
    /// The recorder went on in another file.
    Rotation,
    /// The recorder failed, and closed the file first.
    Error,
    /// A reason that a later version added.
    #[serde(other)]
    Other,
}
