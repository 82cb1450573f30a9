//! Opening and loading brr-bpf's objects, and passing its C types to and from the kernel.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow};
use brr_bpf::{sections, spans};
use libbpf_rs::{Object, ObjectBuilder, OpenObject, OpenProgramMut, PrintLevel, ProgramMut};
use rustix::thread::{MembarrierCommand, membarrier};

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
plain!(spans::row, spans::set, spans::brr_counts, spans::brr_prices);
plain!(sections::brr_control, sections::brr_section, sections::brr_half, sections::brr_prices);

pub fn open(elf: &[u8]) -> Result<OpenObject> {
    logged(|| ObjectBuilder::default().name("brr")?.open_memory(elf))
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
