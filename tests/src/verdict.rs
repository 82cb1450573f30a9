//! Passed, failed, or not run and why.

use std::fmt;

use anyhow::Result;
use libtest_mimic::{Completion, Trial};

/// Why a test cannot run here.
#[derive(Debug)]
pub(crate) struct Skip(pub String);

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Skip {}

/// Ends a test as ignored, with the reason: `return skip("needs a PMU")`.
pub fn skip<T>(reason: impl Into<String>) -> Result<T> {
    Err(Skip(reason.into()).into())
}

/// Ends a test for want of a tool that `make test` installs. Under CI that is a failure, since a
/// test that is skipped there is never run.
pub(crate) fn missing<T>(tool: &str) -> Result<T> {
    let reason = format!("{tool} is not installed; `make test` installs it");
    anyhow::ensure!(std::env::var_os("BRR_REQUIRE_TOOLS").is_none(), reason);
    skip(reason)
}

/// A test that fails by an error or a panic, and is ignored by [`skip`].
pub fn trial(name: impl Into<String>, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || match test() {
        Ok(()) => Ok(Completion::Completed),
        Err(error) => match error.downcast_ref::<Skip>() {
            Some(reason) => Ok(Completion::ignored_with(reason)),
            None => Err(format!("{error:#}").into()),
        },
    })
}

/// A result that many tests share, each of which needs an error of its own.
pub(crate) fn shared<T>(result: &Result<T>) -> Result<&T> {
    result.as_ref().map_err(|error| match error.downcast_ref() {
        Some(Skip(reason)) => Skip(reason.clone()).into(),
        None => anyhow::anyhow!("{error:#}"),
    })
}
