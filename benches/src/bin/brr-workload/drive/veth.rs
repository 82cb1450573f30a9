//! Real packets, through the kernel's own XDP and tc hooks.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{NonNull, null};

use anyhow::{Context, Result, bail};
use libbpf_rs::{
    AsRawLibbpf, Link, Program, ProgramMut, ProgramType, TC_INGRESS, TcHookBuilder, Xdp, XdpFlags,
    libbpf_sys,
};

use super::done;
use crate::cli::{Subjects, Work};
use crate::control::{on_threads, rounds};
use crate::load;
use crate::namespace::{add_veth, checked, enter_network, socket};
use crate::packet::packet;

pub fn send(subjects: &Subjects, work: &Work, netlink: bool) -> Result<()> {
    enter_network()?;
    let mut loaded = load::all(subjects, false)?;
    let mut senders = Vec::new();
    for loaded in &mut loaded {
        let entries: Vec<_> =
            loaded.entries(subjects).iter().map(|p| p.name().to_owned()).collect();
        if entries.is_empty() {
            continue;
        }
        let number = senders.len();
        let [rx, tx] = add_veth([&format!("rx{number}"), &format!("tx{number}")])?;
        for program in loaded.object.progs_mut().filter(|p| entries.iter().any(|e| e == p.name())) {
            let link = attach(&program, rx, netlink);
            loaded.links.extend(link.with_context(|| format!("attaching {:?}", program.name()))?);
        }
        senders.push(packet_socket(tx)?);
    }
    rounds(subjects.wait, || {
        let count = on_threads(work, |budget| {
            while let Some(packets) = budget.take(256) {
                for sequence in budget.spent - packets..budget.spent {
                    let packet = packet(sequence, subjects.flows);
                    senders.iter().try_for_each(|sender| send_one(sender, &packet))?;
                }
            }
            Ok(())
        })?;
        done(count, &loaded)
    })
}

/// Attaches a program to ingress. What netlink attaches goes with the namespace.
fn attach(program: &ProgramMut<'_>, interface: i32, netlink: bool) -> Result<Option<Link>> {
    match program.prog_type() {
        ProgramType::Xdp if netlink => {
            Xdp::new(program.as_fd()).attach(interface, XdpFlags::NONE)?
        }
        ProgramType::Xdp => return Ok(Some(program.attach_xdp(interface)?)),
        ProgramType::SchedCls => {
            if !netlink && let Some(link) = tcx_link(program, interface) {
                return Ok(Some(link));
            }
            let mut hook = TcHookBuilder::new(program.as_fd()).ifindex(interface).hook(TC_INGRESS);
            hook.create()?.attach()?;
        }
        other => bail!("a program of type {other:?} does not attach to an interface"),
    }
    Ok(None)
}

/// None before Linux 6.6, or for a section other than `tcx/ingress`.
fn tcx_link(program: &Program<'_>, interface: i32) -> Option<Link> {
    if program.section() != "tcx/ingress" {
        return None;
    }
    let program = program.as_libbpf_object().as_ptr();
    // SAFETY: the program is loaded, and the link that comes back has no other owner.
    unsafe {
        let link = libbpf_sys::bpf_program__attach_tcx(program, interface, null());
        NonNull::new(link).map(|link| Link::from_ptr(link))
    }
}

fn packet_socket(interface: i32) -> io::Result<File> {
    let socket = socket(libc::AF_PACKET)?;
    // SAFETY: all zeros is a valid sockaddr_ll, which outlives the call that is given its size.
    unsafe {
        let mut address: libc::sockaddr_ll = std::mem::zeroed();
        address.sll_family = libc::AF_PACKET as u16;
        address.sll_ifindex = interface;
        let size = size_of_val(&address) as u32;
        checked(libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size))?;
    }
    Ok(socket)
}

/// Sends until the packet is taken, so that the count is of packets that arrive.
fn send_one(mut socket: &File, packet: &[u8]) -> io::Result<()> {
    loop {
        match socket.write_all(packet) {
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => std::thread::yield_now(),
            result => return result,
        }
    }
}
