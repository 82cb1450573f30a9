//! The command after `--`. It is forked first, so that spans can follow its pid, and held until
//! everything is armed. If we end before releasing it, it never runs.

use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitOptions};

use super::user::User;

pub struct Command {
    pid: Pid,
    pub name: String,
    gate: PipeWriter,
    /// Closed by a successful `exec`; else it carries the reason.
    failure: PipeReader,
    status: Option<ExitStatus>,
}

impl Command {
    /// Call it before starting any thread. `stdout_taken` says that the recording goes there.
    pub fn hold(words: &[OsString], user: Option<&User>, stdout_taken: bool) -> Result<Self> {
        let name = words[0].to_string_lossy().into_owned();
        find(&words[0]).with_context(|| format!("cannot run {name}"))?;
        let mut command = std::process::Command::new(&words[0]);
        command.args(&words[1..]);
        if stdout_taken {
            command.stdout(io::stderr());
        }
        let ((mut wait, gate), (failure, mut report)) = (io::pipe()?, io::pipe()?);
        // SAFETY: the process has one thread, so the child may do anything.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            drop(gate);
            // The user is changed now, so that spans do not see it as the command's work.
            let ready = user.map_or(Ok(()), |user| user.assume(&mut command));
            if wait.read_exact(&mut [0]).is_ok() {
                let _ = write!(report, "{}", ready.err().unwrap_or_else(|| command.exec()));
            }
            // SAFETY: it ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(127) }
        }
        let pid = Pid::from_raw(pid.max(0))
            .ok_or_else(io::Error::last_os_error)
            .context("cannot fork")?;
        Ok(Self { pid, name, gate, failure, status: None })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    pub fn release(&mut self) -> Result<()> {
        let mut reason = String::new();
        // A child that was interrupted meanwhile shows as one that has ended.
        if self.gate.write_all(&[1]).is_ok() {
            self.failure.read_to_string(&mut reason)?;
        }
        ensure!(reason.is_empty(), "cannot run {}: {reason}", self.name);
        Ok(())
    }

    /// `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        if self.status.is_none()
            && let Ok(Some((_, status))) =
                rustix::process::waitpid(Some(self.pid), WaitOptions::NOHANG)
        {
            self.status = Some(ExitStatus::from_raw(status.as_raw()));
        }
        self.status
    }

    pub fn pass_on(&mut self, signal: i32) {
        if self.status().is_none()
            && let Some(signal) = Signal::from_named_raw(signal)
        {
            let _ = rustix::process::kill_process(self.pid, signal);
        }
    }
}

/// Fails now, before there is a file, where `exec` would.
fn find(program: &OsStr) -> Result<()> {
    let runnable = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    if program.as_encoded_bytes().contains(&b'/') {
        std::fs::metadata(program)?;
        ensure!(runnable(&program.into()), "it is not an executable file");
    } else {
        let search = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
        if !std::env::split_paths(&search).any(|folder| runnable(&folder.join(program))) {
            bail!("command not found in PATH, which sudo may have reset; give its path");
        }
    }
    Ok(())
}
