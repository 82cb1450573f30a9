//! The thread that writes. A commit is done once it is on the disk, and only then are older files
//! deleted to make room for it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::mpsc::Receiver;

use anyhow::{Result, anyhow, ensure};
use brr_format::{Manifest, StopReason, Writer};

use super::{Destination, Job, Progress, Target, Then, Written};
use crate::kernel::clock;
use crate::kernel::waiter::Waiter;
use crate::sources::samples::KeptSample;

/// The buffer of samples is not shrunk below this.
const SPARE_SAMPLES: usize = 2 << 10;

type FileWriter = Writer<BufWriter<Watched>>;

/// Tells a file that takes no data from a writer that is merely slow.
struct Watched {
    file: File,
    progress: Arc<Progress>,
}

fn watched<T>(progress: &Progress, call: impl FnOnce() -> T) -> T {
    progress.writing_since_ns.store(clock::now_ns(), Relaxed);
    let result = call();
    progress.writing_since_ns.store(0, Relaxed);
    result
}

impl Write for Watched {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        watched(&self.progress, || self.file.write(&data[..data.len().min(64 << 10)]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

pub(super) struct Scribe {
    destination: Destination,
    target: Target,
    /// The files that are finished, and their size.
    files: u64,
    bytes: u64,
    progress: Arc<Progress>,
    session: Arc<Waiter>,
}

impl Scribe {
    pub fn new(
        destination: Destination,
        target: Target,
        progress: Arc<Progress>,
        session: Arc<Waiter>,
    ) -> Self {
        Self { destination, target, files: 0, bytes: 0, progress, session }
    }

    pub fn work(mut self, first: &Manifest, inbox: &Receiver<Job>) -> Result<Written> {
        let result = self.write(first, inbox);
        self.progress.ended.store(true, SeqCst);
        self.session.wake();
        let Self { target, files, bytes, .. } = self;
        result.map(|()| Written { name: target.name.clone(), files, bytes })
    }

    fn write(&mut self, first: &Manifest, inbox: &Receiver<Job>) -> Result<()> {
        let (mut writer, mut committed_bytes) = (self.start(first)?, None);
        for Job { mut rows, then } in inbox {
            self.append(&mut writer, std::mem::take(rows.of()))?;
            writer.write(rows).map_err(|error| self.explain(error))?;
            match then {
                Then::More => {}
                Then::Commit { end_ns } => {
                    writer.commit(end_ns).map_err(|error| self.explain(error))?;
                    let bytes = writer.bytes_written();
                    self.progress
                        .flush_bytes
                        .store(bytes - committed_bytes.replace(bytes).unwrap_or(bytes), Relaxed);
                    self.secure()?;
                }
                Then::Replace => self
                    .target
                    .replace()
                    .map_err(|error| anyhow!("cannot replace {}: {error}", self.target.name))?,
                Then::Rotate { next } => {
                    self.finish(writer, next.start_ns, StopReason::Rotation)?;
                    self.target = self.destination.open(next.start_unix_ns)?;
                    (writer, committed_bytes) = (self.start(&next)?, None);
                }
                Then::Finish { end_ns, reason } => return self.finish(writer, end_ns, reason),
            }
            self.progress.file_bytes.store(writer.bytes_written(), Relaxed);
            self.progress.jobs.fetch_sub(1, SeqCst);
            if self.progress.is_awaited.swap(false, SeqCst) {
                self.session.wake();
            }
        }
        Ok(())
    }

    fn append(&self, writer: &mut FileWriter, mut samples: Vec<KeptSample>) -> Result<()> {
        // Each CPU's are in order, so that times are then small steps apart.
        let mut runs: Vec<_> = samples.chunk_by(|a, b| a.cpu == b.cpu).collect();
        runs.sort_by_key(|run| run[0].cpu);
        let appended = runs.into_iter().try_for_each(|run| writer.append(run));
        if !samples.is_empty() {
            // What a stall has made it grow by is given back.
            samples.shrink_to(SPARE_SAMPLES.max(2 * samples.len()));
            samples.clear();
            *self.progress.spare() = samples;
        }
        appended.map_err(|error| self.explain(error))
    }

    fn start(&self, manifest: &Manifest) -> Result<FileWriter> {
        let file = Watched { file: self.target.file.try_clone()?, progress: self.progress.clone() };
        Writer::new(BufWriter::new(file), manifest).map_err(|error| self.explain(error))
    }

    fn finish(&mut self, writer: FileWriter, end_ns: i64, reason: StopReason) -> Result<()> {
        let before_directory = writer.bytes_written();
        writer.finish(end_ns, Some(reason)).map_err(|error| self.explain(error))?;
        let length = self.target.file.metadata().map_or(0, |metadata| metadata.len());
        self.files += 1;
        self.bytes += length.max(before_directory);
        self.secure()
    }

    /// Follows each commit.
    fn secure(&mut self) -> Result<()> {
        let synced = watched(&self.progress, || self.target.sync());
        synced.map_err(|error| self.explain(error.into()))?;
        ensure!(
            !self.target.was_removed(),
            "{} was deleted or replaced while it was being written, so what it held is lost",
            self.target.name
        );
        if let Destination::Rotating(rotation) = &mut self.destination {
            rotation.prune();
        }
        Ok(())
    }

    fn explain(&self, error: brr_format::Error) -> anyhow::Error {
        match error {
            brr_format::Error::Io(error) if error.raw_os_error() == Some(libc::EPIPE) => {
                error.into()
            }
            error => anyhow!(
                "cannot write {}: {}; {}",
                self.target.name,
                error.to_string().to_lowercase(),
                self.target.remains()
            ),
        }
    }
}
