//! A recording of this process, made by a second recorder just as a user would make it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use brr_format::OwnRecording;
use brr_format::tables::Sample;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process};

use super::known_work::Stretch;

/// Records with these flags while `work` runs. The recording is kept in memory.
pub fn record<T>(flags: &[&str], work: impl FnOnce() -> Result<T>) -> Result<(OwnRecording, T)> {
    let mut file = File::from(memfd_create("brr-self-test", MemfdFlags::CLOEXEC)?);
    // With -p, the recorder ends when this process does.
    let mut recorder = Command::new("/proc/self/exe")
        .args(["-o", "-", "--budget", "100%", "-p", &std::process::id().to_string()])
        .args(flags)
        .stdout(file.try_clone()?)
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot start a recorder")?;
    let mut messages = BufReader::new(recorder.stderr.take().context("it has no stderr")?);
    let mut said = String::new();
    while !said.contains(": recording") && messages.read_line(&mut said)? > 0 {}
    let done = said.contains(": recording").then(work);
    kill_process(Pid::from_child(&recorder), Signal::TERM)?;
    messages.read_to_string(&mut said)?;
    let failed = || format!("the recorder failed: {}", said.lines().last().unwrap_or_default());
    ensure!(recorder.wait()?.success(), failed());
    let done = done.with_context(failed)??;
    file.rewind()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok((OwnRecording::new(bytes)?, done))
}

/// This thread's samples within a stretch, of the events that have one of these measures.
pub fn samples(
    recording: &OwnRecording,
    measures: &[&str],
    stretch: &Stretch,
) -> Result<Vec<Sample>> {
    let events = &recording.manifest().events;
    let is_wanted =
        |id| events.iter().any(|e| e.event_id == id && measures.contains(&&*e.measures));
    let tid = i64::from(rustix::thread::gettid().as_raw_pid());
    let mut samples = recording.rows::<Sample>()?;
    samples
        .retain(|s| s.tid == tid && is_wanted(s.event_id) && stretch.time_ns.contains(&s.time_ns));
    Ok(samples)
}
