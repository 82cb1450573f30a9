//! The run time that the kernel's statistics give a program that does nothing. It is the part of
//! reading the clock that falls inside each measurement.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libbpf_rs::libbpf_sys as sys;

use crate::kernel::bpf;

/// An interrupt can spoil a batch, so the median of several is taken.
const BATCHES: usize = 5;
const RUNS: i32 = 500;

/// In nanoseconds a run. The program is gone again when this returns.
pub fn floor_ns() -> Option<u64> {
    let (program, _on) = (load_empty()?, bpf::enable_stats().ok()?);
    let packet = [0u8; 64];
    let (mut means, mut before) = (Vec::new(), sys::bpf_prog_info::default());
    for _ in 0..BATCHES {
        let mut run = sys::bpf_test_run_opts {
            sz: size_of::<sys::bpf_test_run_opts>() as _,
            data_in: packet.as_ptr().cast(),
            data_size_in: packet.len() as u32,
            repeat: RUNS,
            ..Default::default()
        };
        let (mut info, mut bytes) = (sys::bpf_prog_info::default(), size_of_val(&before) as u32);
        // SAFETY: the packet and the info struct have the sizes given, and there are no other pointers.
        let worked = unsafe {
            let fd = program.as_raw_fd();
            sys::bpf_prog_test_run_opts(fd, &mut run) == 0
                && sys::bpf_obj_get_info_by_fd(fd, (&raw mut info).cast(), &mut bytes) == 0
        };
        let runs =
            (worked && info.run_cnt > before.run_cnt).then(|| info.run_cnt - before.run_cnt)?;
        means.push((info.run_time_ns - before.run_time_ns) as f64 / runs as f64);
        before = info;
    }
    means.sort_by(f64::total_cmp);
    Some(means[BATCHES / 2].round() as u64)
}

/// `return 0`, as a socket filter.
fn load_empty() -> Option<OwnedFd> {
    let instruction = |code: u32| sys::bpf_insn { code: code as u8, ..Default::default() };
    let code =
        [sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_K, sys::BPF_JMP | sys::BPF_EXIT].map(instruction);
    // SAFETY: both texts are C strings, `code` has the length given, and a result that is not
    // negative is a new descriptor.
    unsafe {
        let (kind, name, license) =
            (sys::BPF_PROG_TYPE_SOCKET_FILTER, c"brr_empty", c"Dual MIT/GPL");
        let (start, length, options) = (code.as_ptr(), code.len() as _, std::ptr::null_mut());
        let fd = sys::bpf_prog_load(kind, name.as_ptr(), license.as_ptr(), start, length, options);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
    }
}
