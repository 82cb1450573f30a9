//! What any tool that counts runs in windows of statistics has to pay, measured without brr.

use std::os::fd::{FromRawFd, OwnedFd};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use libbpf_rs::libbpf_sys as sys;

/// The recorder opens so many in the first ten seconds of a load.
const WINDOWS: usize = 100;
const WINDOW: Duration = Duration::from_millis(1);
const PAUSE: Duration = Duration::from_millis(99);

fn thread_cpu_s() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in the struct.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// The CPU time for opening and closing the windows of ten seconds, with nothing read in them.
pub fn cpu_s() -> Result<f64> {
    let before_s = thread_cpu_s();
    for _ in 0..WINDOWS {
        // SAFETY: it takes no pointers.
        let fd = unsafe { sys::bpf_enable_stats(sys::BPF_STATS_RUN_TIME) };
        ensure!(fd >= 0, "cannot switch statistics on");
        // SAFETY: the descriptor is new.
        let on = unsafe { OwnedFd::from_raw_fd(fd) };
        sleep(WINDOW);
        drop(on);
        sleep(PAUSE);
    }
    Ok(thread_cpu_s() - before_s)
}
