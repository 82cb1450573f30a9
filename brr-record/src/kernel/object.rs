//! Opening and loading brr-bpf's objects, and passing its C types to and from the kernel.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use brr_bpf::{sections, spans};
use libbpf_rs::libbpf_sys as sys;
use libbpf_rs::{
    AsRawLibbpf, Object, ObjectBuilder, OpenObject, OpenProgramMut, PrintLevel, ProgramMut,
};
use rustix::thread::{MembarrierCommand, membarrier};

use super::kernel_types;

/// A C type of brr-bpf.
///
/// # Safety
/// It holds only integers, and has no padding.
pub unsafe trait Plain: Copy + Default {
    fn bytes(&self) -> &[u8] {
        // SAFETY: without padding, every byte is initialised.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    /// Bytes that are missing read as zeros, and surplus ones are ignored.
    fn from_bytes(bytes: &[u8]) -> Self {
        let mut value = Self::default();
        let length = bytes.len().min(size_of::<Self>());
        // SAFETY: both have `length` bytes, and any bytes make valid integers.
        unsafe { bytes.as_ptr().copy_to_nonoverlapping((&raw mut value).cast(), length) };
        value
    }
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: these are structs of integers, and the skeleton makes padding a field.
        unsafe impl Plain for $type {}
    )*};
}

plain!(spans::config, spans::control, spans::site, spans::frame, spans::frame_key);
plain!(spans::row, spans::key_row, spans::set, spans::brr_counts, spans::brr_prices);
plain!(sections::brr_control, sections::brr_section, sections::brr_half, sections::brr_prices);

/// An object that [`kernel_types`] serves loads sooner, unless a security policy forbids files in memory.
pub fn open(elf: &[u8]) -> Result<OpenObject> {
    logged(|| {
        let mut builder = ObjectBuilder::default();
        if kernel_types::OBJECTS.contains(&elf)
            && let Ok(types) = kernel_types::path()
        {
            builder.btf_custom_path(types)?;
        }
        builder.name("brr")?.open_memory(elf)
    })
}

/// Has a program loaded with its object. None is by default.
pub fn choose<'a>(object: &'a mut OpenObject, name: &str) -> Result<OpenProgramMut<'a>> {
    let mut program = object.progs_mut().find(|each| each.name() == name).context("no program")?;
    program.set_autoload(true);
    Ok(program)
}

pub fn load(object: OpenObject) -> Result<Object> {
    logged(|| object.load())
}

/// Loads programs that read users' memory, and none of the kernel's, under lockdown. The kernel
/// allows that, but libbpf takes it for one from before 5.5, and puts in the older helper that
/// reads both kinds of memory and is forbidden.
pub fn load_with_user_reads(mut object: OpenObject) -> Result<Object> {
    let checked = |result: i32| match result {
        0 => Ok(()),
        _ => Err(libbpf_rs::Error::from_raw_os_error(-result)),
    };
    // SAFETY: the object is open, and loading goes on from where this step ends.
    logged(|| checked(unsafe { sys::bpf_object__prepare(object.as_libbpf_object().as_ptr()) }))?;
    for program in object.progs_mut().filter(|program| program.autoload()) {
        let mut code = program.insns().to_vec();
        for call in code.iter_mut().filter(|each| calls_old_helper(each)) {
            call.imm = sys::BPF_FUNC_probe_read_user as i32;
        }
        let (program, length) = (program.as_libbpf_object().as_ptr(), code.len() as _);
        // SAFETY: it copies `length` instructions.
        checked(unsafe { sys::bpf_program__set_insns(program, code.as_mut_ptr(), length) })?;
    }
    load(object)
}

fn calls_old_helper(instruction: &sys::bpf_insn) -> bool {
    u32::from(instruction.code) == sys::BPF_JMP | sys::BPF_CALL
        && instruction.src_reg() == 0
        && instruction.imm == sys::BPF_FUNC_probe_read as i32
}

pub fn program<'a>(object: &'a Object, name: &str) -> Result<ProgramMut<'a>> {
    object.progs_mut().find(|each| each.name() == name).context("no program")
}

/// Keeps libbpf's chatter off the terminal, and adds the verifier's verdict to an error.
pub fn logged<T>(call: impl FnOnce() -> libbpf_rs::Result<T>) -> Result<T> {
    static LOG: Mutex<String> = Mutex::new(String::new());
    let note = |_, text: String| LOG.lock().unwrap_or_else(PoisonError::into_inner).push_str(&text);
    let previous = libbpf_rs::set_print(Some((PrintLevel::Warn, note)));
    let result = call();
    libbpf_rs::set_print(previous);
    let log = std::mem::take(&mut *LOG.lock().unwrap_or_else(PoisonError::into_inner));
    result.map_err(|error| {
        let verifier = log.split_once("-- END PROG LOAD LOG").map_or("", |(before, _)| before);
        let is_verdict = |line: &&str| !line.starts_with("processed ") && !line.contains("LOG --");
        match verifier
            .lines()
            .next_back()
            .into_iter()
            .chain(verifier.lines().nth_back(1))
            .find(is_verdict)
        {
            Some(verdict) => anyhow!("{error:#}; the verifier says: {verdict}"),
            None => anyhow!("{error:#}"),
        }
    })
}

/// Waits until the BPF programs that are running now have finished: this barrier is a grace
/// period of RCU. Kernels with `nohz_full` refuse it, and there a pause has to do.
pub fn wait_for_programs() {
    if membarrier(MembarrierCommand::Global).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}
