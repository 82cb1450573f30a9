//! The few of the kernel's types that the standing probes read, as a file of BTF.
//!
//! To fit a probe to the kernel, libbpf searches all of the kernel's types once for each struct that
//! the probe names, which would be a third of the recorder's start. This searches them once in all.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use libbpf_rs::btf::types::Struct;
use libbpf_rs::{AsRawLibbpf, Btf, libbpf_sys as sys};
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{MemfdFlags, memfd_create};

/// The objects that it serves. They must not ask for the id of a type, which is another here.
pub const OBJECTS: [&[u8]; 3] = [brr_bpf::MAPS, brr_bpf::SOCKETS, brr_bpf::TEST_RUNS];

/// A path at which this process can read the file.
pub fn path() -> Result<String> {
    static FILE: OnceLock<File> = OnceLock::new();
    let file = match FILE.get() {
        Some(file) => file,
        None => {
            let file = write()?;
            FILE.get_or_init(|| file)
        }
    };
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    Ok(File::open(&path).map(|_| path)?)
}

fn write() -> Result<File> {
    let mut names = FxHashSet::default();
    for elf in OBJECTS {
        let own = Btf::from_raw("brr", elf)?.context("a probe has no types")?;
        let structs = own.type_by_kind::<Struct>().filter_map(|each| each.name()?.to_str());
        // What follows three underscores tells two declarations of one struct apart.
        names
            .extend(structs.filter_map(|name| Some(name.split("___").next()?.as_bytes().to_vec())));
    }
    let kernel = Btf::from_vmlinux()?;
    let mut excerpt = Excerpt::of(&kernel)?;
    for each in kernel.type_by_kind::<Struct>() {
        if each.name().is_some_and(|name| names.contains(name.as_encoded_bytes())) {
            excerpt.add(each.type_id().into())?;
        }
    }
    let mut file = File::from(memfd_create("brr-kernel-types", MemfdFlags::CLOEXEC)?);
    file.write_all(excerpt.bytes()?)?;
    Ok(file)
}

struct Excerpt<'a> {
    kernel: &'a Btf<'a>,
    types: NonNull<sys::btf>,
    /// The id here of each of the kernel's.
    ids: FxHashMap<u32, u32>,
}

impl<'a> Excerpt<'a> {
    fn of(kernel: &'a Btf<'a>) -> Result<Self> {
        // SAFETY: it takes no arguments.
        let types = NonNull::new(unsafe { sys::btf__new_empty() }).context("out of memory")?;
        Ok(Self { kernel, types, ids: FxHashMap::from_iter([(0, 0)]) })
    }

    /// Copies a type with all that it contains, and returns its id here. Pointers lead to `void`,
    /// since a probe that follows one names the struct at its end.
    fn add(&mut self, id: u32) -> Result<u32> {
        if let Some(&copy) = self.ids.get(&id) {
            return Ok(copy);
        }
        let (types, kernel) = (self.types.as_ptr(), self.kernel.as_libbpf_object().as_ptr());
        // SAFETY: libbpf checks the id, and returns null or a type that `kernel` owns.
        let original = unsafe { sys::btf__type_by_id(kernel, id) };
        // SAFETY: as above.
        let info = unsafe { original.as_ref() }.context("a type is missing")?.info;
        // SAFETY: both are live, and the type is one of `kernel`.
        let copy = unsafe { sys::btf__add_type(types, kernel, original) };
        ensure!(copy > 0, "cannot copy the kernel's type {id}");
        let copy = copy as u32;
        self.ids.insert(id, copy);
        let kind = info >> 24 & 0x1f;
        for word in references(kind, info as usize & 0xffff) {
            // SAFETY: a type of this kind has that word.
            let theirs = unsafe { *original.cast::<u32>().add(word) };
            let ours = if kind == sys::BTF_KIND_PTR { 0 } else { self.add(theirs)? };
            // SAFETY: so has the copy, which is in memory that libbpf allocated for us.
            unsafe { *sys::btf__type_by_id(types, copy).cast::<u32>().cast_mut().add(word) = ours };
        }
        Ok(copy)
    }

    fn bytes(&self) -> Result<&[u8]> {
        let mut length = 0;
        // SAFETY: it returns null or so many bytes, which last until the types change.
        unsafe {
            let start = sys::btf__raw_data(self.types.as_ptr(), &mut length);
            ensure!(!start.is_null(), "out of memory");
            Ok(std::slice::from_raw_parts(start.cast(), length as usize))
        }
    }
}

/// Which words of a type are the ids of others. Its head has three words, and so has each member.
fn references(kind: u32, members: usize) -> Vec<usize> {
    match kind {
        sys::BTF_KIND_PTR
        | sys::BTF_KIND_TYPEDEF
        | sys::BTF_KIND_CONST
        | sys::BTF_KIND_VOLATILE
        | sys::BTF_KIND_RESTRICT
        | sys::BTF_KIND_TYPE_TAG => vec![2],
        sys::BTF_KIND_ARRAY => vec![3, 4],
        sys::BTF_KIND_STRUCT | sys::BTF_KIND_UNION => (0..members).map(|at| 4 + 3 * at).collect(),
        _ => Vec::new(),
    }
}

impl Drop for Excerpt<'_> {
    fn drop(&mut self) {
        // SAFETY: we own it, and nothing borrowed from it outlives `self`.
        unsafe { sys::btf__free(self.types.as_ptr()) }
    }
}
