//! What it costs the kernel's statistics to time a run, measured on a program that does nothing.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libbpf_rs::libbpf_sys as sys;

use crate::kernel::{bpf, clock};

/// An interrupt or a busy neighbour only ever slows a batch, so the quickest counts.
const BATCHES: usize = 10;
const RUNS: i32 = 200;

/// In nanoseconds a run.
#[derive(Clone, Copy)]
pub struct Timing {
    /// The part of a run's time, by the statistics, that is not the program's. It is mostly the part
    /// of reading the clock that falls inside each measurement.
    pub floor_ns: u64,
    /// How much longer a run takes with statistics on. `None` if another tool keeps them on.
    pub added_ns: Option<u64>,
}

/// The average time of a run in one batch.
struct Batch {
    elapsed_ns: f64,
    /// By the statistics, if they were on.
    counted_ns: Option<f64>,
}

/// The programs are gone again when this returns.
pub fn timing() -> Option<Timing> {
    let instruction = |code: u32| sys::bpf_insn { code: code as u8, ..Default::default() };
    let [zero, exit] =
        [sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_K, sys::BPF_JMP | sys::BPF_EXIT].map(instruction);
    let mut call = sys::bpf_insn { imm: 1, ..instruction(sys::BPF_JMP | sys::BPF_CALL) };
    call.set_src_reg(sys::BPF_PSEUDO_CALL as u8);
    let (empty, calling) = (load(&[zero, exit])?, load(&[call, exit, zero, exit])?);

    let untimed = || batch(&empty).filter(|it| it.counted_ns.is_none()).map(|it| it.elapsed_ns);
    let off_ns = (0..BATCHES).map_while(|_| untimed()).min_by(f64::total_cmp);

    let _on = bpf::enable_stats().ok()?;
    let [mut on_ns, mut empty_ns, mut calling_ns] = [f64::MAX; 3];
    for _ in 0..BATCHES {
        let timed = batch(&empty)?;
        on_ns = on_ns.min(timed.elapsed_ns);
        empty_ns = empty_ns.min(timed.counted_ns?);
        calling_ns = calling_ns.min(batch(&calling)?.counted_ns?);
    }
    // Even an empty program has to return, which some mitigations make slow. Samples count that as its
    // own time, and one more empty function shows how long it takes.
    let floor_ns = empty_ns - (calling_ns - empty_ns).clamp(0.0, empty_ns / 4.0);
    // The floor is a part of what is added, so anything less means that all of `off_ns` was disturbed.
    let added_ns = off_ns.map(|off_ns| on_ns - off_ns).filter(|&added_ns| added_ns >= floor_ns);
    let whole = |ns: f64| ns.round() as u64;
    Some(Timing { floor_ns: whole(floor_ns), added_ns: added_ns.map(whole) })
}

fn batch(program: &OwnedFd) -> Option<Batch> {
    let (fd, packet) = (program.as_raw_fd(), [0u8; 64]);
    let totals = || {
        let mut info = sys::bpf_prog_info::default();
        let mut bytes = size_of_val(&info) as u32;
        // SAFETY: the struct has the size given, and holds no pointers.
        let result = unsafe { sys::bpf_obj_get_info_by_fd(fd, (&raw mut info).cast(), &mut bytes) };
        (result == 0).then_some((info.run_cnt, info.run_time_ns))
    };
    let mut run = sys::bpf_test_run_opts {
        sz: size_of::<sys::bpf_test_run_opts>() as _,
        data_in: packet.as_ptr().cast(),
        data_size_in: packet.len() as u32,
        repeat: RUNS,
        ..Default::default()
    };
    let (before, start_ns) = (totals()?, clock::now_ns());
    // SAFETY: the packet has the size given, and there are no other pointers.
    let worked = unsafe { sys::bpf_prog_test_run_opts(fd, &mut run) } == 0;
    let elapsed_ns = (clock::now_ns() - start_ns) as f64 / f64::from(RUNS);
    let after = totals().filter(|_| worked)?;
    let (runs, run_ns) = (after.0 - before.0, after.1 - before.1);
    Some(Batch { elapsed_ns, counted_ns: (runs > 0).then(|| run_ns as f64 / runs as f64) })
}

/// As a socket filter.
fn load(code: &[sys::bpf_insn]) -> Option<OwnedFd> {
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
