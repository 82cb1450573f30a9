//! Queries of the `bpf()` system call.
//!
//! A descriptor keeps its object alive, so each is opened, read and closed. libbpf-rs's iterators
//! are not used: they end silently when an object goes away during a scan.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use libbpf_rs::libbpf_sys as sys;

use super::c_text;

#[derive(Clone, Copy)]
pub enum Kind {
    Program,
    Map,
    Link,
}

/// An open program, map or link.
pub struct Object(OwnedFd);

/// libbpf returns negated error numbers.
fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}

fn owned(result: c_int) -> io::Result<OwnedFd> {
    // SAFETY: every caller passes what a call that makes a new descriptor returned.
    checked(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// The ids in use, rising.
pub fn ids(kind: Kind) -> io::Result<Vec<u32>> {
    ids_after(kind, 0)
}

pub fn ids_after(kind: Kind, id: u32) -> io::Result<Vec<u32>> {
    each_id_after(kind, id).collect()
}

/// Makes one system call for each id, when that id is wanted.
pub fn each_id_after(kind: Kind, mut id: u32) -> impl Iterator<Item = io::Result<u32>> {
    let next_id = match kind {
        Kind::Program => sys::bpf_prog_get_next_id,
        Kind::Map => sys::bpf_map_get_next_id,
        Kind::Link => sys::bpf_link_get_next_id,
    };
    // SAFETY: it writes one `u32`.
    std::iter::from_fn(move || match checked(unsafe { next_id(id, &mut id) }) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        result => Some(result.map(|_| id)),
    })
}

impl Object {
    pub fn open(kind: Kind, id: u32) -> io::Result<Self> {
        let open = match kind {
            Kind::Program => sys::bpf_prog_get_fd_by_id,
            Kind::Map => sys::bpf_map_get_fd_by_id,
            Kind::Link => sys::bpf_link_get_fd_by_id,
        };
        // SAFETY: it takes no pointers.
        owned(unsafe { open(id) }).map(Self)
    }

    pub fn pinned(path: &Path) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the path is a C string.
        owned(unsafe { sys::bpf_obj_get(path.as_ptr()) }).map(Self)
    }

    /// # Safety
    /// `T` is this object's info struct, and each pointer in it is null or has room for the
    /// length given with it.
    pub unsafe fn fill<T>(&self, info: &mut T) -> io::Result<()> {
        let (pointer, mut bytes) = (std::ptr::from_mut(info).cast(), size_of::<T>() as u32);
        // SAFETY: the kernel writes at most `bytes`, and the caller vouches for the pointers.
        checked(unsafe { sys::bpf_obj_get_info_by_fd(self.0.as_raw_fd(), pointer, &mut bytes) })?;
        Ok(())
    }

    fn plain_info<T: Default>(&self) -> io::Result<T> {
        let mut info = T::default();
        // SAFETY: a default info struct is all zeros, so it has no pointers.
        unsafe { self.fill(&mut info) }?;
        Ok(info)
    }

    /// The id in a slot of a prog array or a map of maps, whose values read as 4-byte ids.
    pub fn slot(&self, info: &sys::bpf_map_info, key: &[u8]) -> Option<u32> {
        let mut id = [0; 4];
        self.look_up(info, key, &mut id).then(|| u32::from_ne_bytes(id))
    }

    /// The one value of a struct_ops map, in which each program appears as its id.
    pub fn struct_ops(&self, info: &sys::bpf_map_info) -> Option<Vec<u8>> {
        assert!(info.type_ == sys::BPF_MAP_TYPE_STRUCT_OPS);
        let mut value = vec![0; info.value_size as usize];
        self.look_up(info, &[0; 4], &mut value).then_some(value)
    }

    /// Not for a map that has a value for each CPU.
    fn look_up(&self, info: &sys::bpf_map_info, key: &[u8], value: &mut [u8]) -> bool {
        assert!(key.len() == info.key_size as usize && value.len() == info.value_size as usize);
        let (key, value) = (key.as_ptr().cast(), value.as_mut_ptr().cast());
        // SAFETY: key and value have the map's sizes.
        unsafe { sys::bpf_map_lookup_elem(self.0.as_raw_fd(), key, value) == 0 }
    }

    /// The keys of a map. One that changes meanwhile may repeat some without end.
    pub fn keys(&self, info: &sys::bpf_map_info) -> impl Iterator<Item = Vec<u8>> {
        let next = |previous: *const u8| {
            let (fd, mut key) = (self.0.as_raw_fd(), vec![0u8; info.key_size as usize]);
            // SAFETY: both keys have the map's key size, unless the first is null.
            let result =
                unsafe { sys::bpf_map_get_next_key(fd, previous.cast(), key.as_mut_ptr().cast()) };
            (result == 0).then_some(key)
        };
        std::iter::successors(next(std::ptr::null()), move |key| next(key.as_ptr()))
    }
}

impl AsFd for Object {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn open_with_info<T: Default>(kind: Kind, id: u32) -> io::Result<(Object, T)> {
    let object = Object::open(kind, id)?;
    let info = object.plain_info()?;
    Ok((object, info))
}

pub fn program(id: u32) -> io::Result<(Object, sys::bpf_prog_info)> {
    open_with_info(Kind::Program, id)
}

pub fn map(id: u32) -> io::Result<(Object, sys::bpf_map_info)> {
    open_with_info(Kind::Map, id)
}

pub fn link(id: u32) -> io::Result<(Object, sys::bpf_link_info)> {
    open_with_info(Kind::Link, id)
}

/// Switches run-time statistics on for the whole host, until the descriptor is closed.
pub fn enable_stats() -> io::Result<OwnedFd> {
    // SAFETY: it takes no pointers.
    owned(unsafe { sys::bpf_enable_stats(sys::BPF_STATS_RUN_TIME) })
}

/// Whether a program's `recursion_misses` means anything. A kernel that lacks a field leaves it 0,
/// and says only how much of the struct it knows. It is asked through any program that is loaded.
pub fn counts_recursion_misses() -> bool {
    static KNOWN_BYTES: OnceLock<usize> = OnceLock::new();
    let ask = |id| {
        let program = Object::open(Kind::Program, id).ok()?;
        let (mut info, fd) = (sys::bpf_prog_info::default(), program.0.as_raw_fd());
        let mut bytes = size_of_val(&info) as u32;
        // SAFETY: the struct has the length given, and no pointers.
        checked(unsafe { sys::bpf_prog_get_info_by_fd(fd, &mut info, &mut bytes) }).ok()?;
        Some(KNOWN_BYTES.get_or_init(|| bytes as usize))
    };
    let known = KNOWN_BYTES.get();
    let known =
        known.or_else(|| each_id_after(Kind::Program, 0).map_while(Result::ok).find_map(ask));
    known.is_some_and(|&bytes| bytes > offset_of!(sys::bpf_prog_info, recursion_misses))
}

/// The BTF type of each of a program's functions.
pub fn function_types((program, info): &(Object, sys::bpf_prog_info)) -> io::Result<Vec<u32>> {
    let mut functions = vec![sys::bpf_func_info::default(); info.nr_func_info as usize];
    let mut info = sys::bpf_prog_info {
        func_info: functions.as_mut_ptr() as u64,
        nr_func_info: info.nr_func_info,
        func_info_rec_size: size_of::<sys::bpf_func_info>() as u32,
        ..Default::default()
    };
    // SAFETY: the one buffer has the length given.
    unsafe { program.fill(&mut info) }?;
    Ok(functions.iter().map(|function| function.type_id).collect())
}

/// The programs attached to the descriptor of a cgroup or a sockmap, or to an interface's index.
pub fn attached(target: c_int, attach_type: u32) -> io::Result<Vec<u32>> {
    // The kernel allows 64 at each of these.
    let mut ids = [0u32; 256];
    let (mut flags, mut count) = (0, ids.len() as u32);
    // SAFETY: `ids` has room for `count` entries.
    let result = unsafe {
        sys::bpf_prog_query(target, attach_type, 0, &mut flags, ids.as_mut_ptr(), &mut count)
    };
    match -result {
        0 => Ok(ids.into_iter().take(count as usize).collect()),
        // The kernel or the target has no such hook, or the target has just gone.
        libc::EINVAL | libc::EOPNOTSUPP | libc::EBUSY | libc::ENOENT | libc::ENODEV => {
            Ok(Vec::new())
        }
        error => Err(io::Error::from_raw_os_error(error)),
    }
}

/// A program attached through a perf event.
pub struct PerfAttachment {
    pub prog_id: u32,
    /// A value of `enum bpf_task_fd_type`.
    pub kind: u32,
    /// The tracepoint, kernel function or file.
    pub name: String,
    pub offset: u64,
}

pub fn perf_attachment(pid: u32, fd: i32) -> Option<PerfAttachment> {
    let mut name = [0u8; libc::PATH_MAX as usize];
    let (mut bytes, mut prog_id, mut kind) = (name.len() as u32, 0, 0);
    let (mut offset, mut address, buffer) = (0, 0, name.as_mut_ptr().cast());
    // SAFETY: `buffer` has room for `bytes`, and the rest are single integers.
    let result = unsafe {
        sys::bpf_task_fd_query(
            pid as c_int,
            fd,
            0,
            buffer,
            &mut bytes,
            &mut prog_id,
            &mut kind,
            &mut offset,
            &mut address,
        )
    };
    (result == 0).then(|| PerfAttachment { prog_id, kind, name: c_text(&name), offset })
}

/// The name in an info struct.
pub fn short_name(name: &[c_char; 16]) -> String {
    c_text(&name.map(|character| character.to_ne_bytes()[0]))
}

/// The kernel's enumerations that libbpf can spell.
#[derive(Clone, Copy)]
pub enum TypeOf {
    Program,
    Map,
    Link,
    Attach,
}

/// A value's name, or its number when it is newer than our libbpf.
pub fn spell(enumeration: TypeOf, value: u32) -> String {
    let spell = match enumeration {
        TypeOf::Program => sys::libbpf_bpf_prog_type_str,
        TypeOf::Map => sys::libbpf_bpf_map_type_str,
        TypeOf::Link => sys::libbpf_bpf_link_type_str,
        TypeOf::Attach => sys::libbpf_bpf_attach_type_str,
    };
    // SAFETY: each returns null or a static C string.
    let name = unsafe { spell(value).as_ref().map(|name| CStr::from_ptr(name)) };
    name.map_or_else(|| format!("type_{value}"), |name| name.to_string_lossy().into_owned())
}
