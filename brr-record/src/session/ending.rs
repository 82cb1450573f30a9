//! The reasons to stop, and what is owed to the command afterwards.

use std::process::ExitCode;

use brr_format::StopReason;

use super::command::Command;
use super::signals::{Signals, Stop};
use crate::kernel::{clock, procfs};

pub struct Ending {
    pub deadline_ns: i64,
    pub signals: Signals,
    pub command: Option<Command>,
    /// The processes of `-p`.
    pub pids: Vec<u32>,
    pub stop: Option<Stop>,
}

fn is_alive(pid: u32) -> bool {
    // A main thread that has ended before the others is a zombie too.
    procfs::text(format!("/proc/{pid}/status")).is_some_and(|status| {
        let field = |key| procfs::field(&status, key).unwrap_or_default();
        !field("State").starts_with('Z') || field("Threads") != "1"
    })
}

impl Ending {
    pub fn reason(&mut self) -> Option<StopReason> {
        self.stop = self.signals.take();
        let exited = match &mut self.command {
            Some(command) => command.status().is_some(),
            None => !self.pids.is_empty() && !self.pids.iter().any(|&pid| is_alive(pid)),
        };
        let timed_out = clock::now_ns() >= self.deadline_ns;
        let reasons = [
            (self.stop.is_some(), StopReason::Signal),
            (exited, StopReason::Exit),
            (timed_out, StopReason::Duration),
        ];
        reasons.into_iter().find(|reason| reason.0).map(|reason| reason.1)
    }

    /// We end no command of our own accord. A signal that was meant for us is passed on to it, as
    /// it would be by any wrapper; otherwise we wait for it.
    pub fn exit_code(mut self) -> ExitCode {
        let Some(mut command) = self.command else { return ExitCode::SUCCESS };
        if self.stop.is_none() && command.status().is_none() {
            say!("waiting for {} to end", command.name);
        }
        while self.stop.is_none() {
            match command.status() {
                Some(status) if status.success() => return ExitCode::SUCCESS,
                Some(status) => {
                    say!("{} failed ({status})", command.name);
                    return ExitCode::from(1);
                }
                None => self.signals.idle_for(clock::SECOND),
            }
            self.stop = self.signals.take();
        }
        if let Some(stop) = self.stop.filter(|stop| !stop.from_terminal) {
            command.pass_on(stop.signal);
        }
        let patience_ns = clock::now_ns() + 2 * clock::SECOND;
        while command.status().is_none()
            && self.signals.take().is_none()
            && clock::now_ns() < patience_ns
        {
            self.signals.idle_for(50 * clock::MILLISECOND);
        }
        if command.status().is_none() {
            say!("{} is still running, as pid {}", command.name, command.pid());
        }
        ExitCode::SUCCESS
    }
}
