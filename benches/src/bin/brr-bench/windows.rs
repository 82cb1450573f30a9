//! What any tool that counts runs in windows of statistics has to pay, measured without brr.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use brr_tests::Folder;
use libbpf_rs::{ProgramHandle, libbpf_sys as sys};

use crate::figure::{Figure, rounds};
use crate::job::Job;

/// The windows of one stretch: ten a second, for ten seconds.
const WINDOWS: usize = 100;
const PERIOD: Duration = Duration::from_millis(100);
const WINDOW: Duration = Duration::from_millis(1);

fn switch_on() -> Result<OwnedFd> {
    // SAFETY: it takes no pointers.
    let fd = unsafe { sys::bpf_enable_stats(sys::BPF_STATS_RUN_TIME) };
    ensure!(fd >= 0, "cannot switch statistics on");
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

fn thread_cpu_s() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in the struct.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The CPU time for opening and closing so many windows, with nothing read in them.
pub fn switching_s(windows: usize) -> Result<f64> {
    let before_s = thread_cpu_s();
    for _ in 0..windows {
        let on = switch_on()?;
        sleep(WINDOW);
        drop(on);
        sleep(PERIOD);
    }
    Ok(thread_cpu_s() - before_s)
}

/// A program's runs a second, in one window.
fn rate(program: &ProgramHandle) -> Result<f64> {
    let read = || {
        let mut info = sys::bpf_prog_info::default();
        let (fd, mut bytes) = (program.as_fd().as_raw_fd(), size_of_val(&info) as u32);
        // SAFETY: the struct has the size given, and holds no pointers.
        let result = unsafe { sys::bpf_obj_get_info_by_fd(fd, (&raw mut info).cast(), &mut bytes) };
        (result == 0).then(|| (info.run_cnt, Instant::now())).context("cannot read the program")
    };
    let (_on, before) = (switch_on()?, read()?);
    sleep(WINDOW);
    let after = read()?;
    Ok((after.0 - before.0) as f64 / (after.1 - before.1).as_secs_f64())
}

/// How far the mean of one window in every `step` is from the load's, at worst.
fn worst_error_pct(rates: &[f64], step: usize) -> f64 {
    let mean = |rates: Vec<&f64>| rates.iter().copied().sum::<f64>() / rates.len() as f64;
    let all = mean(rates.iter().collect());
    let error = |first| (mean(rates.iter().skip(first).step_by(step).collect()) / all - 1.0).abs();
    // All windows include these, which hides a part of their error.
    100.0 * (0..step).map(error).fold(0.0, f64::max) / (1.0 - 1.0 / step as f64).sqrt()
}

/// How many windows it takes to tell the rate of work that goes flat out for ten seconds.
pub fn needed(folder: &Folder) -> Result<Vec<Figure>> {
    let mut stretches = Vec::new();
    for (load, name) in
        [("veth xdp_nat", "xdp_nat"), ("syscalls syscall_tracer", "trace_syscall_enter")]
    {
        let mut job = Job::start(folder, &format!("brr-workload {load}"))?;
        let loaded: serde_json::Value = serde_json::from_str(&job.until(r#""loaded""#)?)?;
        let id = loaded["programs"][name].as_u64().context("no program")?;
        let program = ProgramHandle::from_prog_id(id as u32)?;
        job.until(r#""ready""#)?;
        let window = || {
            sleep(PERIOD);
            rate(&program)
        };
        stretches.extend(rounds(4, || rounds(WINDOWS, window))?);
    }
    let figure = |(name, step)| Figure::new(name, "%", &stretches, |it| worst_error_pct(it, step));
    Ok([("worst error, 1 window a second", 10), ("2 a second", 5), ("5 a second", 2)]
        .map(figure)
        .into())
}
