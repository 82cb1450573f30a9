//! Rows to file. A thread of its own compresses, writes and syncs, so that draining never waits for it.
//! Few jobs may wait for it: when it stalls, the session stops draining and the kernel counts
//! what is lost, so memory does not grow.

mod destination;
mod rotation;
mod scribe;
mod target;

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use brr_format::{Manifest, Rows, StopReason};

pub use self::destination::Destination;
use self::scribe::Scribe;
pub use self::target::Target;
use crate::kernel::clock;
use crate::kernel::waiter::Waiter;
use crate::sources::samples::KeptSample;

pub struct Job {
    pub rows: Rows,
    pub then: Then,
}

/// What follows a job's rows.
pub enum Then {
    /// More rows of the same flush.
    More,
    Commit {
        end_ns: i64,
    },
    /// Recording is known to work, so the file that `--force` replaces can go.
    Replace,
    Rotate {
        next: Box<Manifest>,
    },
    Finish {
        end_ns: i64,
        reason: StopReason,
    },
}

#[derive(Default)]
struct Progress {
    /// Jobs sent and not yet done.
    jobs: AtomicU64,
    /// Whether the session is to be woken when the job under way is done.
    is_awaited: AtomicBool,
    ended: AtomicBool,
    /// When the system call that is writing or syncing began; 0 outside one.
    writing_since_ns: AtomicI64,
    file_bytes: AtomicU64,
    /// The size of the current file's last flush, the first one aside.
    flush_bytes: AtomicU64,
    /// The emptied buffer of the last samples that were written.
    spare: Mutex<Vec<KeptSample>>,
}

impl Progress {
    fn spare(&self) -> MutexGuard<'_, Vec<KeptSample>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Output {
    jobs: Option<Sender<Job>>,
    progress: Arc<Progress>,
    thread: JoinHandle<Result<Written>>,
    /// The first file's name.
    pub name: String,
}

pub struct Written {
    /// The last file's name.
    pub name: String,
    pub files: u64,
    pub bytes: u64,
}

impl Output {
    /// Starts a recording in `target`, the first file of `destination`, and commits `rows` to it.
    pub fn create(
        destination: Destination,
        target: Target,
        manifest: &Manifest,
        rows: Rows,
        session: Arc<Waiter>,
    ) -> Result<Self> {
        let (name, progress) = (target.name.clone(), Arc::new(Progress::default()));
        let scribe = Scribe::new(destination, target, progress.clone(), session);
        let ((jobs, inbox), first) = (mpsc::channel(), manifest.clone());
        let work = move || scribe.work(&first, &inbox);
        let thread = std::thread::Builder::new().name("brr-write".into()).spawn(work)?;
        let output = Self { jobs: Some(jobs), progress, thread, name };
        output.send(Job { rows, then: Then::Commit { end_ns: manifest.start_ns } });
        Ok(output)
    }

    /// Whether a job is still being written. If so, the session is woken when it is done.
    pub fn is_busy(&self) -> bool {
        let has_job = || self.progress.jobs.load(SeqCst) > 0 && !self.has_ended();
        has_job() && {
            self.progress.is_awaited.store(true, SeqCst);
            // The job may have ended too soon to see that.
            has_job()
        }
    }

    /// Whether a job is waiting behind another.
    pub fn is_behind(&self) -> bool {
        self.progress.jobs.load(SeqCst) > 1
    }

    /// Whether the last job is done, or writing has failed.
    pub fn has_ended(&self) -> bool {
        self.progress.ended.load(SeqCst) || self.thread.is_finished()
    }

    pub fn send(&self, job: Job) {
        self.progress.jobs.fetch_add(1, SeqCst);
        // After a failure the rows have nowhere to go, and `join` says why.
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(job));
    }

    /// An empty buffer for samples. One that has served before need not be faulted in again.
    pub fn spare_buffer(&self) -> Vec<KeptSample> {
        std::mem::take(&mut self.progress.spare())
    }

    /// No more jobs follow. Unless the last one finished the file, it stays incomplete.
    pub fn close(&mut self) {
        self.jobs = None;
    }

    /// For how long the file has taken nothing of what it is offered.
    pub fn stalled_ns(&self) -> i64 {
        match self.progress.writing_since_ns.load(Relaxed) {
            0 => 0,
            since_ns => clock::now_ns() - since_ns,
        }
    }

    pub fn file_bytes(&self) -> u64 {
        self.progress.file_bytes.load(Relaxed)
    }

    /// The likely size of the file after one more flush.
    pub fn next_file_bytes(&self) -> u64 {
        self.file_bytes() + self.progress.flush_bytes.load(Relaxed)
    }

    pub fn join(self) -> Result<Written> {
        self.thread.join().map_err(|_| anyhow!("the thread that writes the file failed"))?
    }
}
