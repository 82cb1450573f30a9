//! The kernels that tests run on, and which of them this run uses.

use std::env;

use anyhow::{Result, bail};

use crate::skip;

/// Names the kernels to use: `all`, or a list such as `host,6.12`.
const VARIABLE: &str = "BRR_KERNELS";
const DEFAULT: &str = "host,6.1";

/// Where a scenario's script runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// This machine's own, which needs root and is shared with whatever else runs here.
    Host,
    /// Debian's 5.10 on two emulated x86-64 CPUs: the oldest kernel supported. It has no spans.
    Linux5_10,
    /// Debian's 6.1 on two emulated x86-64 CPUs.
    Linux6_1,
    /// Debian's 6.12 on two emulated x86-64 CPUs.
    Linux6_12,
    /// Debian's 6.1 on one emulated arm64 CPU, whose PMU counts cycles and instructions exactly.
    Arm64,
}

impl Kernel {
    /// Every kernel.
    pub const EVERY: &[Self] =
        &[Self::Host, Self::Linux5_10, Self::Linux6_1, Self::Linux6_12, Self::Arm64];
    /// All but 5.10, which cannot load some of the example programs.
    pub const ALL: &[Self] = &[Self::Host, Self::Linux6_1, Self::Linux6_12, Self::Arm64];
    /// Those of [`Self::ALL`] on x86-64.
    pub const X86: &[Self] = &[Self::Host, Self::Linux6_1, Self::Linux6_12];
    /// The guests among [`Self::ALL`].
    pub const GUESTS: &[Self] = &[Self::Linux6_1, Self::Linux6_12, Self::Arm64];
    /// The guests that have fentry and LSM programs.
    pub const X86_GUESTS: &[Self] = &[Self::Linux6_1, Self::Linux6_12];

    /// Its name in `BRR_KERNELS`, in test names and in a script's `$KERNEL`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Linux5_10 => "5.10",
            Self::Linux6_1 => "6.1",
            Self::Linux6_12 => "6.12",
            Self::Arm64 => "arm64",
        }
    }

    /// The C compiler whose programs run on it.
    pub fn cc(self) -> &'static str {
        match self {
            Self::Arm64 => "aarch64-linux-gnu-gcc",
            _ => "cc",
        }
    }

    /// Guests are slow, so unless all kernels are asked for, they leave to the host what it can do.
    pub(crate) fn require_needed(self, suited: &[Self]) -> Result<()> {
        let on_host = suited.contains(&Self::Host) && Self::Host.require_selected().is_ok();
        // SAFETY: geteuid takes nothing and cannot fail.
        let is_root = unsafe { libc::geteuid() } == 0;
        if self != Self::Host && on_host && is_root && env::var(VARIABLE).as_deref() != Ok("all") {
            return skip("it runs on the host; `make test-kernels` runs it in guests too");
        }
        Ok(())
    }

    pub(crate) fn require_selected(self) -> Result<()> {
        let list = env::var(VARIABLE).unwrap_or_else(|_| DEFAULT.into());
        let known = |name| Self::EVERY.iter().any(|kernel| kernel.name() == name);
        if list == "all" {
            Ok(())
        } else if let Some(name) = list.split(',').find(|&name| !known(name)) {
            let names: Vec<_> = Self::EVERY.iter().map(|kernel| kernel.name()).collect();
            bail!("{VARIABLE} has `{name}`; it takes `all` or a list of {}", names.join(", "))
        } else if list.split(',').any(|name| name == self.name()) {
            Ok(())
        } else {
            skip(format!("{VARIABLE} does not name {}", self.name()))
        }
    }

    /// A kernel that cannot be had fails the tests if it was asked for, and skips them otherwise.
    pub(crate) fn unavailable<T>(self, reason: &str) -> Result<T> {
        if env::var_os(VARIABLE).is_some() {
            bail!("{VARIABLE} asks for {}, but {reason}", self.name());
        }
        skip(reason)
    }
}
