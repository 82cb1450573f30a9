//! The XDP and tc programs of the calling thread's network namespace, through rtnetlink.

use std::io;
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::c_text;

const HEADER_BYTES: usize = 16;
const IFINFOMSG_BYTES: usize = 16;
const TCMSG_BYTES: usize = 20;
/// `IFLA_XDP_DRV_PROG_ID`, `IFLA_XDP_SKB_PROG_ID` and `IFLA_XDP_HW_PROG_ID`.
const XDP_PROG_IDS: [u16; 3] = [5, 6, 7];
const TCA_BPF_ID: u16 = 11;
/// The two parents of the clsact qdisc, and the root qdisc, which is on the way out.
const TC_PARENTS: [(u32, &str); 3] =
    [(0xffff_fff2, "ingress"), (0xffff_fff3, "egress"), (0, "egress")];

pub struct Interface {
    pub index: u32,
    pub name: String,
    pub xdp_programs: Vec<u32>,
}

pub struct Netlink(OwnedFd);

impl Netlink {
    pub fn open() -> io::Result<Self> {
        Ok(Self(net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            None,
        )?))
    }

    pub fn interfaces(&self) -> io::Result<Vec<Interface>> {
        // Asking to skip the statistics also makes the kernel size each reply for any interface.
        let skip_statistics = [8u16.to_ne_bytes(), libc::IFLA_EXT_MASK.to_ne_bytes()].concat();
        let request = [&[0; IFINFOMSG_BYTES][..], &skip_statistics, &8u32.to_ne_bytes()].concat();
        self.dump(libc::RTM_GETLINK, &request, |message| {
            let attributes = message.get(IFINFOMSG_BYTES..)?;
            let xdp = attribute(attributes, libc::IFLA_XDP).unwrap_or_default();
            Some(Interface {
                index: word(message, 4)?,
                name: c_text(attribute(attributes, libc::IFLA_IFNAME)?),
                xdp_programs: XDP_PROG_IDS
                    .iter()
                    .filter_map(|&kind| word(attribute(xdp, kind)?, 0))
                    .collect(),
            })
        })
    }

    /// The BPF classifiers of an interface, with their direction.
    pub fn tc_programs(&self, ifindex: u32) -> io::Result<Vec<(u32, &'static str)>> {
        let mut programs = Vec::new();
        for (parent, direction) in TC_PARENTS {
            let request = [0, ifindex, 0, parent, 0].map(u32::to_ne_bytes);
            programs.extend(self.dump(
                libc::RTM_GETTFILTER,
                request.as_flattened(),
                |message| {
                    let attributes = message.get(TCMSG_BYTES..)?;
                    attribute(attributes, libc::TCA_KIND).filter(|kind| kind == b"bpf\0")?;
                    let options = attribute(attributes, libc::TCA_OPTIONS)?;
                    Some((word(attribute(options, TCA_BPF_ID)?, 0)?, direction))
                },
            )?);
        }
        Ok(programs)
    }

    fn dump<T>(
        &self,
        kind: u16,
        body: &[u8],
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
        let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
        let request =
            [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], body].concat();
        net::send(&self.0, &request, SendFlags::empty())?;
        let (mut found, mut buffer) = (Vec::new(), vec![0; 32 << 10]);
        loop {
            let (received, _) = net::recv(&self.0, &mut buffer[..], RecvFlags::empty())?;
            let mut messages = &buffer[..received];
            while let Some(length) = word(messages, 0) {
                let length = length as usize;
                let body = messages.get(HEADER_BYTES..length).ok_or(io::ErrorKind::InvalidData)?;
                let kind = i32::from(u16::from_ne_bytes([messages[4], messages[5]]));
                if kind == libc::NLMSG_DONE || kind == libc::NLMSG_ERROR {
                    return Ok(found);
                }
                found.extend(parse(body));
                messages = messages.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
        }
    }
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let &[a, b, c, d] = attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes([c, d]) & libc::NLA_TYPE_MASK as u16 == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}
