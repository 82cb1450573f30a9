//! Work for the self-test, whose amount is known by construction.

use std::hint::black_box;
use std::ops::Range;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use libbpf_rs::{Object, Program, ProgramInput};
use memmap2::{Advice, MmapMut};

use crate::kernel::clock::{self, MILLISECOND};
use crate::kernel::object;

const PROGRAM: &str = "brr_known";
/// The function of the program that takes [`MOST_SHARE`] of its time.
pub const MOST: &str = "brr_known_most";
pub const MOST_SHARE: f64 = 0.75;

/// A stretch of work on this thread.
pub struct Stretch {
    pub time_ns: Range<i64>,
    pub cpu_ns: i64,
}

/// Repeats `step` for `cpu_ns` of CPU time, or on a busy host for three times as long by the clock.
fn repeat(cpu_ns: i64, mut step: impl FnMut() -> Result<()>) -> Result<Stretch> {
    let (start_ns, start_cpu_ns) = (clock::now_ns(), clock::thread_cpu_ns());
    loop {
        step()?;
        let (time_ns, used_ns) = (start_ns..clock::now_ns(), clock::thread_cpu_ns() - start_cpu_ns);
        if used_ns >= cpu_ns || time_ns.end - start_ns >= 3 * cpu_ns {
            return Ok(Stretch { time_ns, cpu_ns: used_ns });
        }
    }
}

pub struct KnownProgram {
    object: Object,
    pub id: u32,
}

/// What [`KnownProgram::run_half_the_time`] did.
pub struct Mixed {
    pub stretch: Stretch,
    pub runs: u32,
    pub program_ns: i64,
}

impl KnownProgram {
    pub fn load() -> Result<Self> {
        let mut open = object::open(brr_bpf::KNOWN)?;
        object::choose(&mut open, PROGRAM)?;
        let object = object::load(open).context("cannot load the self-test's program")?;
        let id = Program::id_from_fd(object::program(&object, PROGRAM)?.as_fd())?;
        Ok(Self { object, id })
    }

    /// The program and a loop in user mode take short turns, so both see the same clock speeds.
    pub fn run_half_the_time(&self) -> Result<Mixed> {
        const BATCH: u32 = 500;
        let program = object::program(&self.object, PROGRAM)?;
        let (mut runs, mut program_ns) = (0, 0);
        let stretch = repeat(800 * MILLISECOND, || {
            let input =
                ProgramInput { data_in: Some(&[0; 64]), repeat: BATCH, ..Default::default() };
            let before_ns = clock::thread_cpu_ns();
            program.test_run(input).context("cannot run the self-test's program")?;
            let batch_ns = clock::thread_cpu_ns() - before_ns;
            runs += BATCH;
            program_ns += batch_ns;
            let spin = || {
                execute(50_000);
                Ok(())
            };
            repeat(batch_ns, spin).map(drop)
        })?;
        Ok(Mixed { stretch, runs, program_ns })
    }
}

/// Executes this many instructions, an even number above 0.
pub fn execute(instructions: u64) {
    // SAFETY: each loop changes only its register and the flags.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("2: sub {0}, 2", "jnz 2b", inout(reg) instructions => _, options(nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("2: subs {0}, {0}, 2", "b.ne 2b", inout(reg) instructions => _, options(nomem, nostack));
    }
}

/// Pages that are only read. They all show the kernel's page of zeros, so they take no memory and
/// miss no cache, but each needs a page fault and an entry in the TLB.
pub struct Pages {
    map: MmapMut,
    page_bytes: usize,
}

impl Pages {
    pub fn map(count: usize) -> Result<Self> {
        let page_bytes = rustix::param::page_size();
        let map = MmapMut::map_anon(count * page_bytes).context("cannot map pages")?;
        // A kernel without huge pages refuses the advice, and does not need it.
        _ = map.advise(Advice::NoHugePage);
        Ok(Self { map, page_bytes })
    }

    pub fn read_each(&self) {
        self.map.chunks(self.page_bytes).for_each(|page| _ = black_box(black_box(page)[0]));
    }

    /// Reads from pages chosen at random, and tells how often.
    pub fn read_at_random(&self) -> Result<(Stretch, u64)> {
        const BATCH: u64 = 100_000;
        let (count, mut random, mut reads) = ((self.map.len() / self.page_bytes) as u64, 1u64, 0);
        let stretch = repeat(400 * MILLISECOND, || {
            for _ in 0..BATCH {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                black_box(self.map[(((random >> 32) * count) >> 32) as usize * self.page_bytes]);
            }
            reads += BATCH;
            Ok(())
        })?;
        Ok((stretch, reads))
    }
}
