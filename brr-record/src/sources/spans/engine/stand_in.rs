//! Things that do nothing, and can be probed like the real ones.

use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use brr_bpf::spans::{action, step};
use libbpf_rs::{Object, Program, ProgramInput};

use crate::kernel::object;
use crate::kernel::procfs;
use crate::sources::spans::plan::{Hook, Tracefs, Uprobe};

/// Calls `getppid` if asked to. Before and after that it has an instruction that the kernel
/// emulates under a uprobe, and one that it steps through; [`SITES`] has their offsets.
#[unsafe(naked)]
extern "C" fn empty_function(system_call: u32) {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "nop", "mov eax, {}", "test edi, edi", "jz 2f", "syscall", "2: nop", "ret",
        const libc::SYS_getppid
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "b 1f", "1: mov x8, #{}", "cbz w0, 2f", "svc #0", "2: b 3f", "3: mov x9, x9", "ret",
        const libc::SYS_getppid
    );
}

/// For a begin and an end: emulated, then stepped.
const SITES: [[u64; 2]; 2] =
    if cfg!(target_arch = "x86_64") { [[0, 1], [12, 13]] } else { [[0, 4], [16, 20]] };
const GETPPID: &str =
    if cfg!(target_arch = "x86_64") { "__x64_sys_getppid" } else { "__arm64_sys_getppid" };

/// A loaded program of `idle.bpf.c`.
pub struct Idle {
    object: Object,
    pub name: String,
    pinned: bool,
    pub id: u32,
}

impl Idle {
    pub const EMPTY: &str = "brr_idle";
    pub const WITH_SECTION: &str = "brr_idle_part";

    /// A `pinned` one runs with its task pinned to the CPU.
    pub fn load(elf: &[u8], name: &str, pinned: bool) -> Result<Self> {
        let name = &format!("{name}{}", if pinned { "_pinned" } else { "" });
        let mut open = object::open(elf)?;
        object::choose(&mut open, name)?;
        let object = object::load(open)?;
        let id = Program::id_from_fd(object::program(&object, name)?.as_fd())?;
        Ok(Self { object, name: name.clone(), pinned, id })
    }

    pub fn run(&self) -> Result<()> {
        let input = ProgramInput { data_in: self.pinned.then_some(&[0; 64]), ..Default::default() };
        object::program(&self.object, &self.name)?.test_run(input)?;
        Ok(())
    }
}

pub struct StandIn {
    pub begin: Hook,
    pub end: Hook,
    program: Option<Idle>,
}

impl StandIn {
    /// For fentry and fexit.
    pub fn program(pinned: bool) -> Result<Self> {
        let idle = Idle::load(brr_bpf::IDLE, Idle::EMPTY, pinned)?;
        let program = Some(idle.id);
        let hook = |at_return| Hook::Fentry { function: idle.name.clone(), program, at_return };
        Ok(Self { begin: hook(false), end: hook(true), program: Some(idle) })
    }

    pub fn new(begin: &Hook, end: &Hook) -> Result<Self> {
        if let (Hook::Fentry { .. }, Hook::Fentry { .. }) = (begin, end) {
            return Self::program(false);
        }
        Ok(Self { begin: like(begin, false)?, end: like(end, true)?, program: None })
    }

    pub fn run(&self) -> Result<()> {
        match (&self.program, &self.begin, &self.end) {
            (Some(program), ..) => return program.run(),
            (_, Hook::User(_), Hook::User(_)) => empty_function(0),
            _ => empty_function(1),
        }
        Ok(())
    }
}

fn like(hook: &Hook, at_return: bool) -> Result<Hook> {
    let event = if at_return { "sys_exit" } else { "sys_enter" };
    Ok(match hook {
        Hook::Tracepoint(_) => {
            Hook::Tracepoint(Tracefs::open()?.format(&format!("syscalls:{event}_getppid"))?.id)
        }
        Hook::Raw(_) => Hook::Raw(event.into()),
        Hook::Kprobe { .. } => Hook::Kprobe { function: GETPPID.into(), at_return },
        Hook::Fentry { .. } => Hook::Fentry { function: GETPPID.into(), program: None, at_return },
        Hook::User(uprobes) => {
            let stepped = uprobes.first().is_some_and(|uprobe| uprobe.stepped);
            let mut site = uprobes.first().map(|uprobe| uprobe.site).unwrap_or_default();
            let role = if at_return { action::ACTION_RETURN } else { action::ACTION_ENTER };
            site.steps = [step { action: role, when: u32::MAX }, step::default(), step::default()];
            // A return probe is put where the call begins.
            let is_return_probe = uprobes.first().is_some_and(|uprobe| uprobe.at_return);
            if !is_return_probe {
                site.stack_offset = 0;
            }
            let sites = SITES[usize::from(at_return && !is_return_probe)];
            let offset = own_offset()? + sites[usize::from(stepped)];
            let path = "/proc/self/exe".into();
            Hook::User(vec![Uprobe {
                path,
                offset,
                semaphore_offset: 0,
                stepped,
                at_return: is_return_probe,
                site,
            }])
        }
    })
}

/// Where [`empty_function`] is in the recorder's file.
fn own_offset() -> Result<u64> {
    let address = empty_function as *const () as u64;
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let maps = procfs::text("/proc/self/maps").context("cannot read /proc/self/maps")?;
    for line in maps.lines() {
        let fields: Vec<_> = line.split([' ', '-']).take(2).chain(line.split(' ').nth(2)).collect();
        if let [Some(start), Some(end), Some(offset)] =
            fields.into_iter().map(hex).collect::<Vec<_>>()[..]
            && (start..end).contains(&address)
        {
            return Ok(address - start + offset);
        }
    }
    bail!("the recorder's code is not in /proc/self/maps")
}
