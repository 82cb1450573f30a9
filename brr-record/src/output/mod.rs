//! Rows to file. A thread of its own compresses and writes, so that draining never waits for it.
//! Few jobs may wait for it: when it stalls, the session stops draining and the kernel counts
//! what is lost, so memory does not grow.

mod destination;
mod rotation;

use std::fs::File;
use std::io::BufWriter;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use anyhow::{Result, anyhow};
use brr_format::tables::Sample;
use brr_format::{Manifest, Rows, StopReason, Writer};

pub use self::destination::Destination;
use crate::kernel::waiter::Waiter;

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
    ended: AtomicBool,
    file_bytes: AtomicU64,
    /// The size of the current file's last flush, the first one aside.
    flush_bytes: AtomicU64,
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

struct Scribe {
    destination: Destination,
    written: Written,
    progress: Arc<Progress>,
    session: Arc<Waiter>,
}

impl Output {
    /// Starts a file and commits `rows` to it.
    pub fn create(
        mut destination: Destination,
        manifest: &Manifest,
        rows: Rows,
        session: Arc<Waiter>,
    ) -> Result<Self> {
        let (file, name) = destination.open(manifest.start_unix_ns)?;
        let progress = Arc::new(Progress::default());
        let written = Written { name: name.clone(), files: 1, bytes: 0 };
        let mut scribe = Scribe { destination, written, progress: progress.clone(), session };
        let writer =
            Writer::new(BufWriter::new(file), manifest).map_err(|error| scribe.explain(error))?;
        let (jobs, inbox) = mpsc::channel();
        let thread = std::thread::Builder::new().name("brr-write".into()).spawn(move || {
            let result = scribe.run(writer, &inbox);
            scribe.progress.ended.store(true, SeqCst);
            scribe.session.wake();
            result.map(|()| scribe.written)
        })?;
        let output = Self { jobs: Some(jobs), progress, thread, name };
        output.send(Job { rows, then: Then::Commit { end_ns: manifest.start_ns } });
        Ok(output)
    }

    /// Whether a job is still being written. The session is woken when it is done.
    pub fn is_busy(&self) -> bool {
        self.progress.jobs.load(SeqCst) > 0 && !self.has_ended()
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

    /// No more jobs follow. Unless the last one finished the file, it stays incomplete.
    pub fn close(&mut self) {
        self.jobs = None;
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

impl Scribe {
    fn run(&mut self, mut writer: Writer<BufWriter<File>>, inbox: &Receiver<Job>) -> Result<()> {
        let mut committed_bytes = None;
        for Job { mut rows, then } in inbox {
            // In this order, times are small steps apart.
            rows.of::<Sample>().sort_unstable_by_key(|sample| (sample.cpu, sample.time_ns));
            writer.write(rows).map_err(|error| self.explain(error))?;
            match then {
                Then::More => {}
                Then::Commit { end_ns } => {
                    writer.commit(end_ns).map_err(|error| self.explain(error))?;
                    let bytes = writer.bytes_written();
                    self.progress
                        .flush_bytes
                        .store(bytes - committed_bytes.replace(bytes).unwrap_or(bytes), Relaxed);
                    self.prune();
                }
                Then::Rotate { next } => {
                    self.finish(writer, next.start_ns, StopReason::Rotation)?;
                    let (file, name) = self.destination.open(next.start_unix_ns)?;
                    (self.written.name, committed_bytes) = (name, None);
                    self.written.files += 1;
                    writer = Writer::new(BufWriter::new(file), &next)
                        .map_err(|error| self.explain(error))?;
                }
                Then::Finish { end_ns, reason } => return self.finish(writer, end_ns, reason),
            }
            self.progress.file_bytes.store(writer.bytes_written(), Relaxed);
            self.progress.jobs.fetch_sub(1, SeqCst);
            self.session.wake();
        }
        Ok(())
    }

    fn finish(
        &mut self,
        writer: Writer<BufWriter<File>>,
        end_ns: i64,
        reason: StopReason,
    ) -> Result<()> {
        let before_directory = writer.bytes_written();
        let file = writer.finish(end_ns, Some(reason)).map_err(|error| self.explain(error))?;
        self.written.bytes +=
            file.get_ref().metadata().map_or(0, |metadata| metadata.len()).max(before_directory);
        self.prune();
        Ok(())
    }

    fn prune(&self) {
        if let Destination::Rotating(rotation) = &self.destination {
            rotation.prune();
        }
    }

    fn explain(&self, error: brr_format::Error) -> anyhow::Error {
        let name = &self.written.name;
        match error {
            brr_format::Error::Io(error) if error.raw_os_error() == Some(libc::EPIPE) => {
                error.into()
            }
            error => anyhow!(
                "cannot write {name}: {}; it holds all but the last flush",
                error.to_string().to_lowercase()
            ),
        }
    }
}
