//! Queries of the `bpf()` system call.
//!
//! A descriptor keeps its object alive, so each is opened, read and closed. libbpf-rs's iterators
//! are not used: they end silently when an object goes away during a scan.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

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

pub fn ids_after(kind: Kind, mut id: u32) -> io::Result<Vec<u32>> {
    let next_id = match kind {
        Kind::Program => sys::bpf_prog_get_next_id,
        Kind::Map => sys::bpf_map_get_next_id,
        Kind::Link => sys::bpf_link_get_next_id,
    };
    let mut ids = Vec::new();
    loop {
        // SAFETY: it writes one `u32`.
        match checked(unsafe { next_id(id, &mut id) }) {
            Ok(_) => ids.push(id),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(ids),
            Err(error) => return Err(error),
        }
    }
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
        assert!(key.len() == info.key_size as usize && info.value_size == 4);
        let mut id = 0u32;
        // SAFETY: key and value have the map's sizes.
        let result = unsafe {
            sys::bpf_map_lookup_elem(self.0.as_raw_fd(), key.as_ptr().cast(), (&raw mut id).cast())
        };
        (result == 0).then_some(id)
    }

    /// The keys of a map. One that changes meanwhile may repeat some, so the count is capped.
    pub fn keys(&self, info: &sys::bpf_map_info) -> Vec<Vec<u8>> {
        let mut keys: Vec<Vec<u8>> = Vec::new();
        while keys.len() < info.max_entries as usize {
            let previous = keys.last().map_or(std::ptr::null(), |key| key.as_ptr().cast());
            let mut key = vec![0u8; info.key_size as usize];
            let fd = self.0.as_raw_fd();
            // SAFETY: both keys have the map's key size.
            if unsafe { sys::bpf_map_get_next_key(fd, previous, key.as_mut_ptr().cast()) } != 0 {
                break;
            }
            keys.push(key);
        }
        keys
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

/// The programs attached to a cgroup's descriptor, or to an interface's index.
pub fn attached(target: c_int, attach_type: u32) -> Vec<u32> {
    // The kernel allows 64 at each of these.
    let mut ids = [0u32; 256];
    let (mut flags, mut count) = (0, ids.len() as u32);
    // SAFETY: `ids` has room for `count` entries.
    let result = unsafe {
        sys::bpf_prog_query(target, attach_type, 0, &mut flags, ids.as_mut_ptr(), &mut count)
    };
    ids.into_iter().take(if result == 0 { count as usize } else { 0 }).collect()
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
