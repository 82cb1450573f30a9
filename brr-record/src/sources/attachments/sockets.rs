//! The programs of sockets and of sockmaps.
//!
//! No system call or file says which eBPF program a socket has, so a BPF iterator of ours reads
//! that from every open socket. It is loaded only on a host that has such a program.

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, AsRawFd};

use anyhow::Result;
use brr_bpf::sockets::socket_programs;
use brr_format::tables::Owner;
use libbpf_rs::{Iter, Link, libbpf_sys as sys};

use super::{Attachment, Deadline, holders};
use crate::kernel::bpf::{self, Kind, Object, TypeOf};
use crate::kernel::c_text;
use crate::kernel::object::{self, Plain};

pub const SOCKET_TYPES: [u32; 2] =
    [sys::BPF_PROG_TYPE_SOCKET_FILTER, sys::BPF_PROG_TYPE_SK_REUSEPORT];
pub const SOCKMAP_TYPES: [u32; 2] = [sys::BPF_PROG_TYPE_SK_SKB, sys::BPF_PROG_TYPE_SK_MSG];

// SAFETY: it is a struct of integers, and the skeleton makes padding a field.
unsafe impl Plain for socket_programs {}

/// What the sockets had when they were last read.
#[derive(Default)]
pub struct Sockets {
    pub attachments: Vec<Attachment>,
    pub owners: Vec<Owner>,
    /// The iterator's link. One that the kernel refused is not tried again.
    iterator: Option<Option<Link>>,
}

impl Sockets {
    pub fn ask(&mut self, deadline: Deadline) -> Result<()> {
        if self.iterator.is_none() {
            self.iterator = Some(None);
            self.iterator = Some(Some(load()?));
        }
        let Some(Some(link)) = &self.iterator else { return Ok(()) };
        let mut output = BufReader::new(Patient(Iter::new(link)?, deadline));
        let (mut places, mut holders) = (BTreeSet::new(), BTreeSet::new());
        let mut bytes = [0; size_of::<socket_programs>()];
        loop {
            match output.read_exact(&mut bytes) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Ok(()),
                result => result?,
            }
            let socket = socket_programs::from_bytes(&bytes);
            let programs = [(socket.filter, "socket_filter"), (socket.reuseport, "sk_reuseport")];
            for (id, hook_type) in programs.into_iter().filter(|program| program.0 != 0) {
                places.insert((id, hook_type, socket.protocol, socket.netns));
                holders.insert((id, socket.pid));
            }
        }
        let describe = |(id, hook_type, protocol, netns): (u32, &str, [u8; 16], u32)| {
            let mut found = Attachment::new(id, hook_type).at(c_text(&protocol).to_lowercase());
            found.row.netns = Some(netns.into());
            found
        };
        self.attachments = places.into_iter().map(describe).collect();
        self.owners = holders.into_iter().map(|(id, pid)| holders::owner(id.into(), pid)).collect();
        Ok(())
    }
}

fn load() -> Result<Link> {
    let object = object::load(object::open(brr_bpf::SOCKETS)?)?;
    let program = object::program(&object, "brr_sockets")?;
    object::logged(|| program.attach())
}

/// An iterator gives up a read after a million objects without output, and can then go on.
struct Patient<'a>(Iter, Deadline<'a>);

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.1.has_passed() {
            match self.0.read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

/// Before Linux 5.18 the kernel does not say.
pub fn of_sockmap(map_id: u32) -> io::Result<Vec<Attachment>> {
    let mut found = Vec::new();
    let Ok(map) = Object::open(Kind::Map, map_id) else { return Ok(found) };
    for attach_type in [
        sys::BPF_SK_MSG_VERDICT,
        sys::BPF_SK_SKB_STREAM_PARSER,
        sys::BPF_SK_SKB_STREAM_VERDICT,
        sys::BPF_SK_SKB_VERDICT,
    ] {
        let ids = bpf::attached(map.as_fd().as_raw_fd(), attach_type)?;
        found.extend(ids.into_iter().map(|id| on_sockmap(id, map_id, attach_type)));
    }
    Ok(found)
}

pub fn on_sockmap(prog_id: u32, map_id: u32, attach_type: u32) -> Attachment {
    let target = bpf::spell(TypeOf::Attach, attach_type);
    Attachment::new(prog_id, "sockmap").at(target).with_map(map_id)
}
