//! Programs under measurement. Waiting for one blocks on a pipe, so that it disturbs nothing.

use std::io::{BufRead, BufReader, PipeReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use brr_tests::{Folder, Row, binary, find_program, python, repository};

/// A running program, which is killed if it is dropped.
pub struct Job {
    line: String,
    /// `None` once it has been waited for.
    pid: Option<i32>,
    started: Instant,
    /// Both of its streams.
    output: BufReader<PipeReader>,
    printed: String,
}

/// What a program used, with its children, and what it printed.
pub struct Usage {
    pub wall_s: f64,
    pub cpu_s: f64,
    pub peak_mb: f64,
    pub printed: String,
}

impl Job {
    /// Starts a command line, whose words are separated by spaces.
    pub fn start(folder: &Folder, line: &str) -> Result<Self> {
        Self::start_with(folder, line, &[])
    }

    /// `more` are further arguments, which may have spaces.
    pub fn start_with(folder: &Folder, line: &str, more: &[&str]) -> Result<Self> {
        let mut words = line.split_whitespace();
        let program = match words.next().context("no command")? {
            "python" => python(),
            "with-tracefs" => repository().join("tests/src/with-tracefs"),
            "brr-record" => std::env::var_os("BRR_RECORDER")
                .map_or_else(|| binary("brr-record"), |shipped| Ok(shipped.into()))?,
            "installed-recorder" => std::env::var_os("BRR_INSTALLED_RECORDER")
                .context("BRR_INSTALLED_RECORDER must name what `cargo install` built")?
                .into(),
            own if own.starts_with("brr-") => binary(own)?,
            other => find_program(other)?,
        };
        let (reader, writer) = std::io::pipe()?;
        let mut command = Command::new(program);
        command.args(words).args(more).current_dir(folder.dir()).env("HOME", folder.dir());
        // With a developer's setting, errors that the recorder only notes would each unwind its stack.
        command.env_remove("RUST_BACKTRACE");
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
        // SAFETY: prctl is async-signal-safe, and takes no pointer here.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            });
        }
        let started = Instant::now();
        let pid = Some(command.spawn().with_context(|| line.to_owned())?.id() as i32);
        let (line, output) = (line.into(), BufReader::new(reader));
        Ok(Self { line, pid, started, output, printed: String::new() })
    }

    /// Runs a command line to its end.
    pub fn run(folder: &Folder, line: &str) -> Result<Usage> {
        Self::start(folder, line)?.finish()
    }

    /// Starts `brr-record`, and returns once it is armed.
    pub fn recorder(folder: &Folder, flags: &str) -> Result<Self> {
        let mut job = Self::start(folder, &format!("brr-record --force {flags}"))?;
        job.until("recording")?;
        Ok(job)
    }

    /// Starts `brr-workload`, and returns once it has loaded its programs.
    pub fn workload(folder: &Folder, arguments: &str) -> Result<Self> {
        let mut job = Self::start(folder, &format!("brr-workload {arguments}"))?;
        job.until(r#""ready""#)?;
        Ok(job)
    }

    /// Has a workload with `--wait` do a round, and gives what it printed of it.
    pub fn round(&mut self) -> Result<Row> {
        self.signal(libc::SIGUSR1);
        Ok(Row(serde_json::from_str(&self.until(r#""done""#)?)?))
    }

    /// The CPU time for one unit of work, in such a round.
    pub fn round_ns(&mut self) -> Result<f64> {
        self.round().map(|round| round.float("cpu_ns") / round.float("count"))
    }

    /// Keeps it on the first CPU.
    pub fn pin(&self) -> Result<()> {
        let pid = self.pid.context("it has ended")?.to_string();
        let output = Command::new("taskset").args(["-acp", "0", &pid]).output()?;
        ensure!(output.status.success(), "taskset failed for `{}`", self.line);
        Ok(())
    }

    /// The size of its perf rings, as far as the kernel leaves that out of its resident memory.
    pub fn uncounted_rings_mb(&self) -> Result<f64> {
        let (smaps, is_ring) = (self.smaps()?, |name: &str| name.ends_with("[perf_event]"));
        Ok(mapped_mb(&smaps, "Size:", is_ring)? - mapped_mb(&smaps, "Rss:", is_ring)?)
    }

    /// The part of its resident memory that is shared libraries.
    pub fn libraries_mb(&self) -> Result<f64> {
        mapped_mb(&self.smaps()?, "Rss:", |name| name.contains(".so"))
    }

    fn smaps(&self) -> Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/smaps", self.pid.context("it has ended")?))?)
    }

    /// Waits for the next line that has this text.
    pub fn until(&mut self, text: &str) -> Result<String> {
        loop {
            let start = self.printed.len();
            let has_more = self.output.read_line(&mut self.printed)? > 0;
            ensure!(has_more, "`{}` ended before it printed {text}:\n{}", self.line, self.printed);
            if self.printed[start..].contains(text) {
                return Ok(self.printed[start..].into());
            }
        }
    }

    /// The CPU time so far of all of its threads.
    pub fn cpu_s(&self) -> Result<f64> {
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        let pid = self.pid.context("it has ended")?;
        // SAFETY: each call fills in the value that it is given.
        let has_read = unsafe {
            libc::clock_getcpuclockid(pid, &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        ensure!(has_read, "cannot read the CPU time of `{}`", self.line);
        Ok(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
    }

    pub fn elapsed_s(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    /// Ends it as Ctrl-C would.
    pub fn stop(self) -> Result<Usage> {
        self.signal(libc::SIGINT);
        self.finish()
    }

    /// Waits for its end, which must be a success.
    pub fn finish(mut self) -> Result<Usage> {
        let mut rest = Vec::new();
        self.output.read_to_end(&mut rest)?;
        let printed = std::mem::take(&mut self.printed) + &String::from_utf8_lossy(&rest);
        let (status, usage) = self.wait();
        // perf ends by the signal that stopped it.
        let interrupted = libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGINT;
        ensure!(status == 0 || interrupted, "`{}` failed:\n{printed}", self.line);
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        Ok(Usage {
            wall_s: self.elapsed_s(),
            cpu_s: seconds(usage.ru_utime) + seconds(usage.ru_stime),
            peak_mb: usage.ru_maxrss as f64 * 1024.0 / 1e6,
            printed,
        })
    }

    fn signal(&self, signal: i32) {
        // SAFETY: kill takes no pointer, and the group is this job's own.
        self.pid.inspect(|pid| _ = unsafe { libc::kill(-pid, signal) });
    }

    fn wait(&mut self) -> (i32, libc::rusage) {
        // SAFETY: the structure is of integers, and both pointers are to live values.
        unsafe {
            let (mut status, mut usage) = (-1, std::mem::zeroed());
            self.pid.take().inspect(|&pid| _ = libc::wait4(pid, &mut status, 0, &mut usage));
            (status, usage)
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        self.wait();
    }
}

/// Keeps two CPUs busy, one with packets and one with traced system calls, until it is dropped.
pub fn busy_host(folder: &Folder) -> Result<[Job; 2]> {
    Ok([
        Job::workload(folder, "run xdp_nat xdp_router xdp_sketch xdp_tunnel tail_chain")?,
        Job::workload(folder, "syscalls syscall_tracer")?,
    ])
}

/// The size of a file in the folder.
pub fn bytes(folder: &Folder, name: &str) -> Result<f64> {
    Ok(std::fs::metadata(folder.path(name))?.len() as f64)
}

/// The sum of a field of `smaps`, over the mappings with such names.
fn mapped_mb(smaps: &str, field: &str, is_wanted: impl Fn(&str) -> bool) -> Result<f64> {
    let (mut counts, mut kilobytes) = (false, 0);
    for line in smaps.lines() {
        match *Vec::from_iter(line.split_whitespace()) {
            [label, size, "kB"] if counts && label == field => kilobytes += size.parse::<u32>()?,
            [range, .., name] if range.contains('-') => counts = is_wanted(name),
            _ => {}
        }
    }
    Ok(f64::from(kilobytes) * 1024.0 / 1e6)
}
