//! When work starts and ends, and the lines that say so.
//!
//! Signals stay blocked and are polled for, because one that interrupted BPF_PROG_TEST_RUN would
//! leave the number of runs unknown.

use std::mem::MaybeUninit;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use crate::cli::Work;

fn signals() -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: sigemptyset initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGUSR1] {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

pub fn block_signals() {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &signals(), std::ptr::null_mut()) };
}

/// Waits for a signal, and tells whether it asks for a round.
pub fn next_round() -> bool {
    let mut signal = 0;
    // SAFETY: both pointers are to live values.
    unsafe { libc::sigwait(&signals(), &mut signal) };
    signal == libc::SIGUSR1
}

fn told_to_stop() -> bool {
    let mut pending = signals();
    // SAFETY: the set is valid throughout.
    unsafe {
        libc::sigpending(&mut pending);
        [libc::SIGINT, libc::SIGTERM].iter().any(|&stop| libc::sigismember(&pending, stop) == 1)
    }
}

/// Prints an event, with the fields of a JSON object.
pub fn announce(event: &str, fields: Value) {
    let mut line = json!({"event": event, "pid": std::process::id()});
    for (name, value) in fields.as_object().into_iter().flatten() {
        line[name] = value.clone();
    }
    println!("{line}");
}

/// Unlike elapsed time, this leaves out the grace periods that a test run sleeps through.
fn cpu_ns() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live value.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Does one round, or with `wait` one for each SIGUSR1. A round returns its `done` fields.
pub fn rounds(wait: bool, mut round: impl FnMut() -> Result<Value>) -> Result<()> {
    announce("ready", Value::Null);
    let mut timed = || {
        let (start, cpu_before_ns) = (Instant::now(), cpu_ns());
        let mut fields = round()?;
        fields["cpu_ns"] = json!(cpu_ns() - cpu_before_ns);
        fields["elapsed_ns"] = json!(start.elapsed().as_nanos() as u64);
        announce("done", fields);
        Ok(())
    };
    if !wait {
        return timed();
    }
    while next_round() {
        timed()?;
    }
    Ok(())
}

/// What is left of one thread's round.
pub struct Budget {
    work: Work,
    start: Instant,
    pub spent: u64,
}

impl Budget {
    pub fn new(work: Work) -> Self {
        Self { work, start: Instant::now(), spent: 0 }
    }

    /// Takes up to `most` units of work, or none when the round is over.
    pub fn take(&mut self, most: u64) -> Option<u64> {
        let units = most.min(self.work.count.unwrap_or(u64::MAX) - self.spent);
        if units == 0 || self.time_left().is_zero() || told_to_stop() {
            return None;
        }
        self.spent += units;
        Some(units)
    }

    pub fn time_left(&self) -> Duration {
        let limit = self.work.duration.unwrap_or(Duration::MAX);
        limit.saturating_sub(self.start.elapsed())
    }
}

/// Keeps the calling thread on the CPU of this number.
fn pin(cpu: usize) -> Result<()> {
    // SAFETY: an empty set is all zeros, and both calls get a pointer to it.
    let result = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    anyhow::ensure!(result == 0, "cannot run on CPU {cpu}: {}", std::io::Error::last_os_error());
    Ok(())
}

/// Has each thread use up a budget, and gives the units of work done in all. One thread is the
/// main thread, so that its id is the process's.
pub fn on_threads(work: &Work, job: impl Fn(&mut Budget) -> Result<()> + Sync) -> Result<u64> {
    let share = |index| {
        if work.pin {
            pin(index)?;
        }
        let mut budget = Budget::new(*work);
        job(&mut budget).map(|()| budget.spent)
    };
    thread::scope(|scope| {
        let others: Vec<_> =
            (1..work.threads).map(|index| scope.spawn(move || share(index))).collect();
        let own = share(0);
        let others = others.into_iter().map(|other| other.join().map_err(|_| anyhow!("panic"))?);
        others.chain([own]).sum()
    })
}
