//! Namespaces of this process's own, so that the host's mounts and interfaces are left alone.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{FromRawFd, OwnedFd};
use std::path::Path;
use std::ptr::null;

use anyhow::{Context, Result};

const VETH_INFO_PEER: u16 = 1;

/// The result of a system call that returns -1 on failure.
pub fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// libbpf reads a tracepoint's id from tracefs, which many hosts do not mount.
pub fn mount_tracefs() -> Result<()> {
    if Path::new("/sys/kernel/tracing/events").exists() {
        return Ok(());
    }
    let (tracefs, private) = (c"tracefs".as_ptr(), libc::MS_REC | libc::MS_PRIVATE);
    // SAFETY: every pointer is a C string, or null where mount allows it.
    let mount = || unsafe {
        checked(libc::unshare(libc::CLONE_NEWNS))?;
        checked(libc::mount(null(), c"/".as_ptr(), null(), private, null()))?;
        checked(libc::mount(tracefs, c"/sys/kernel/tracing".as_ptr(), tracefs, 0, null()))
    };
    mount().map(drop).context("mounting tracefs")
}

/// Moves to an empty network namespace that sends no packets of its own.
pub fn enter_network() -> Result<()> {
    // SAFETY: unshare takes no pointer.
    checked(unsafe { libc::unshare(libc::CLONE_NEWNET) }).context("making a network namespace")?;
    let setting = Path::new("/proc/sys/net/ipv6/conf/default/disable_ipv6");
    if setting.exists() {
        fs::write(setting, "1").context("turning IPv6 off in the new namespace")?;
    }
    Ok(())
}

pub fn socket(family: libc::c_int) -> io::Result<File> {
    // SAFETY: socket takes no pointer, and the descriptor that it returns has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(checked(libc::socket(family, libc::SOCK_RAW, 0))?) }.into())
}

/// Makes a veth pair, brings it up, and gives the two indexes.
pub fn add_veth(names: [&str; 2]) -> Result<[i32; 2]> {
    let peer = attribute(libc::IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &link(names[1], 0)));
    let info = [attribute(libc::IFLA_INFO_KIND, b"veth"), peer].concat();
    let pair = [link(names[0], 0), attribute(libc::IFLA_LINKINFO, &info)].concat();
    new_link(libc::NLM_F_CREATE, &pair).context("making a veth pair")?;
    let bring_up = |name: &str| {
        new_link(0, &link(name, libc::IFF_UP as u32))?;
        let name = CString::new(name)?;
        // SAFETY: the name is a C string.
        anyhow::Ok(unsafe { libc::if_nametoindex(name.as_ptr()) } as i32)
    };
    Ok([bring_up(names[0])?, bring_up(names[1])?])
}

/// A `struct ifinfomsg` that sets these flags, and the interface's name.
fn link(name: &str, flags: u32) -> Vec<u8> {
    let header = [0, 0, flags, flags].map(u32::to_ne_bytes).concat();
    [header, attribute(libc::IFLA_IFNAME, format!("{name}\0").as_bytes())].concat()
}

fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    let length = 4 + payload.len() as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn new_link(flags: libc::c_int, body: &[u8]) -> io::Result<()> {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_ACK | flags) as u16;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let kind = libc::RTM_NEWLINK.to_ne_bytes();
    let mut netlink = socket(libc::AF_NETLINK)?;
    netlink.write_all(&[&length[..], &kind, &flags.to_ne_bytes(), &[0; 8], body].concat())?;
    let mut reply = [0; HEADER + 4];
    netlink.read_exact(&mut reply)?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
