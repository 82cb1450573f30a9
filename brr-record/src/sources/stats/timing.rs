//! What it costs the kernel's statistics to time a run, measured on a program that does nothing.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libbpf_rs::libbpf_sys as sys;

use crate::kernel::{bpf, clock};

/// An interrupt or a busy neighbour only ever slows a batch, so the quickest of several counts.
const FLOOR_BATCHES: usize = 10;
const GAUGE_BATCHES: usize = 3;
const RUNS: i32 = 200;
const NAME: &CStr = c"brr_empty";

/// The average time of a run in one batch.
struct Batch {
    elapsed_ns: f64,
    /// By the statistics, if they were on.
    counted_ns: Option<f64>,
}

fn instruction(code: u32) -> sys::bpf_insn {
    sys::bpf_insn { code: code as u8, ..Default::default() }
}

fn nothing() -> [sys::bpf_insn; 2] {
    [sys::BPF_ALU64 | sys::BPF_MOV | sys::BPF_K, sys::BPF_JMP | sys::BPF_EXIT].map(instruction)
}

/// The part of a run's time, by the statistics, that is not the program's. It is mostly the part of
/// reading the clock that falls inside each measurement. The programs are gone again when this returns.
pub fn floor_ns() -> Option<u64> {
    let [zero, exit] = nothing();
    let mut call = sys::bpf_insn { imm: 1, ..instruction(sys::BPF_JMP | sys::BPF_CALL) };
    call.set_src_reg(sys::BPF_PSEUDO_CALL as u8);
    let (empty, calling) = (load(&[zero, exit])?, load(&[call, exit, zero, exit])?);

    let _on = bpf::enable_stats().ok()?;
    let (mut empty_ns, mut calling_ns) = (f64::MAX, f64::MAX);
    for _ in 0..FLOOR_BATCHES {
        empty_ns = empty_ns.min(batch(&empty)?.counted_ns?);
        calling_ns = calling_ns.min(batch(&calling)?.counted_ns?);
    }
    // Even an empty program has to return, which some mitigations make slow. Samples count that as its
    // own time, and one more empty function shows how long it takes.
    let own_ns = (calling_ns - empty_ns).clamp(0.0, empty_ns / 4.0);
    Some((empty_ns - own_ns).round() as u64)
}

/// Measures how much longer statistics make a run. That wanders with the CPU's speed, by a quarter where
/// a core is shared, so it is measured again in each interval.
#[derive(Default)]
pub struct Gauge {
    /// Loaded when it is first needed.
    empty: OnceCell<Option<OwnedFd>>,
}

impl Gauge {
    /// The time of a run, unless statistics are not as `with_stats` says. Another tool may keep them on.
    pub fn run_ns(&self, with_stats: bool) -> Option<f64> {
        let empty = self.empty.get_or_init(|| load(&nothing())).as_ref()?;
        let batches = (0..GAUGE_BATCHES).filter_map(|_| batch(empty));
        let fitting = batches.filter(|batch| batch.counted_ns.is_some() == with_stats);
        fitting.map(|batch| batch.elapsed_ns).min_by(f64::total_cmp)
    }
}

/// Whether it is the program of a recorder's gauge, which is a socket filter that no socket has.
pub fn is_gauge(info: &sys::bpf_prog_info) -> bool {
    bpf::short_name(&info.name).as_bytes() == NAME.to_bytes()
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
        let (kind, name, license) = (sys::BPF_PROG_TYPE_SOCKET_FILTER, NAME, c"Dual MIT/GPL");
        let (start, length, options) = (code.as_ptr(), code.len() as _, std::ptr::null_mut());
        let fd = sys::bpf_prog_load(kind, name.as_ptr(), license.as_ptr(), start, length, options);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
    }
}
