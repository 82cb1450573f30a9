//! What BPF links say about where they attach.
//!
//! A kernel leaves 0 in the fields that it is too old to fill, so a 0 never becomes a value here.

use std::os::fd::{AsFd, AsRawFd};

use libbpf_rs::libbpf_sys as sys;

use super::{Attachment, probes, sockets};
use crate::kernel::bpf::{self, Object, TypeOf};
use crate::kernel::btf::BtfCache;
use crate::kernel::kallsyms::Listing;
use crate::kernel::{c_text, procfs};

/// What describing links needs only now and then, and is too large to keep.
#[derive(Default)]
pub struct Names {
    btf: BtfCache,
    kallsyms: Option<Listing>,
}

/// A link's attach points. They lack what only a look at the attach point itself can tell.
pub fn describe(link: &Object, info: &sys::bpf_link_info, names: &mut Names) -> Vec<Attachment> {
    let mut points = match info.type_ {
        // The link of a struct_ops map has no program.
        _ if info.prog_id == 0 => Vec::new(),
        sys::BPF_LINK_TYPE_KPROBE_MULTI => probes::kprobe_multi(link, info, &mut names.kallsyms),
        sys::BPF_LINK_TYPE_UPROBE_MULTI => probes::uprobe_multi(link, info),
        _ => Vec::from_iter(single(link, info, names)),
    };
    for point in &mut points {
        point.row.link_id = Some(info.id.into());
    }
    points
}

/// `None` once the interface, the cgroup or the namespace has been deleted.
fn single(link: &Object, info: &sys::bpf_link_info, names: &mut Names) -> Option<Attachment> {
    let (prog_id, details) = (info.prog_id, &info.__bindgen_anon_1);
    let new = |hook_type| Attachment::new(prog_id, hook_type);
    let spell = |attach_type| bpf::spell(TypeOf::Attach, attach_type);
    let named = |mut attachment: Attachment| {
        attachment.row.target = leading_name(link);
        attachment
    };
    let on_interface = |mut attachment: Attachment, ifindex: u32| {
        attachment.row.ifindex = Some(ifindex.into());
        (ifindex != 0).then_some(attachment)
    };
    // SAFETY: the union holds only integers, and the link's type says which of them mean something.
    let (tracing, cgroup, xdp, tcx, netns) =
        unsafe { (details.tracing, details.cgroup, details.xdp, details.tcx, details.netns) };
    // SAFETY: the same.
    let (netfilter, sockmap, walked) =
        unsafe { (details.netfilter, details.sockmap, details.iter.__bindgen_anon_1.map) };
    Some(match info.type_ {
        sys::BPF_LINK_TYPE_RAW_TRACEPOINT => named(new("raw_tracepoint")),
        sys::BPF_LINK_TYPE_ITER => named(new("iter")).with_map(walked.map_id),
        sys::BPF_LINK_TYPE_TRACING => {
            let (object, type_id) = (tracing.target_obj_id, tracing.target_btf_id);
            trampoline(prog_id, tracing.attach_type, object, type_id, &mut names.btf)
        }
        sys::BPF_LINK_TYPE_CGROUP => {
            let cgroup_id = Some(cgroup.cgroup_id).filter(|&id| id != 0)?;
            Attachment { cgroup_id, ..new("cgroup").at(spell(cgroup.attach_type)) }
        }
        sys::BPF_LINK_TYPE_XDP => on_interface(new("xdp"), xdp.ifindex)?,
        sys::BPF_LINK_TYPE_TCX => {
            let direction =
                if tcx.attach_type == sys::BPF_TCX_INGRESS { "ingress" } else { "egress" };
            on_interface(new("tc").at(direction).in_mode("tcx"), tcx.ifindex)?
        }
        sys::BPF_LINK_TYPE_NETKIT => {
            on_interface(new("netkit").at(spell(tcx.attach_type)), tcx.ifindex)?
        }
        sys::BPF_LINK_TYPE_NETNS => {
            let mut attachment = new("netns").at(spell(netns.attach_type));
            attachment.row.netns = Some(Some(netns.netns_ino).filter(|&inode| inode != 0)?.into());
            attachment
        }
        sys::BPF_LINK_TYPE_NETFILTER => {
            new("netfilter").at(netfilter_hook(netfilter.pf, netfilter.hooknum))
        }
        sys::BPF_LINK_TYPE_SOCKMAP => {
            let map_id = Some(sockmap.map_id).filter(|&id| id != 0)?;
            sockets::on_sockmap(prog_id, map_id, sockmap.attach_type)
        }
        sys::BPF_LINK_TYPE_PERF_EVENT => probes::perf_event(link, info),
        other => Attachment::new(prog_id, &kernels_name(link, other)),
    })
}

/// A type that is newer than we are has its name in the descriptor's fdinfo.
fn kernels_name(link: &Object, link_type: u32) -> String {
    let fdinfo = procfs::text(format!("/proc/self/fdinfo/{}", link.as_fd().as_raw_fd()));
    let name = fdinfo.as_deref().and_then(|text| procfs::field(text, "link_type"));
    let name = name.filter(|name| name.starts_with(char::is_alphabetic));
    name.map_or_else(|| bpf::spell(TypeOf::Link, link_type), Into::into)
}

/// In the words of nftables.
fn netfilter_hook(family: u32, number: u32) -> String {
    const HOOKS: [&str; 5] = ["prerouting", "input", "forward", "output", "postrouting"];
    match (family as i32, HOOKS.get(number as usize)) {
        (libc::NFPROTO_IPV4, Some(hook)) => format!("ipv4:{hook}"),
        (libc::NFPROTO_IPV6, Some(hook)) => format!("ipv6:{hook}"),
        _ => format!("{family}:{number}"),
    }
}

/// Asks for the info again, with the buffers that `point` puts in it.
///
/// # Safety
/// As for [`Object::fill`].
pub unsafe fn refill(
    link: &Object,
    point: impl FnOnce(&mut sys::bpf_link_info__bindgen_ty_1),
) -> Option<sys::bpf_link_info> {
    let mut info = sys::bpf_link_info::default();
    point(&mut info.__bindgen_anon_1);
    // SAFETY: the caller vouches for the buffers.
    unsafe { link.fill(&mut info) }.ok().map(|()| info)
}

/// The name of a raw tracepoint or of an iterator: both put it first.
fn leading_name(link: &Object) -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has the length given.
    unsafe {
        refill(link, |details| {
            details.raw_tracepoint.tp_name = name.as_mut_ptr() as u64;
            details.raw_tracepoint.tp_name_len = name.len() as u32;
        })
    }?;
    Some(c_text(&name))
}

/// Before Linux 5.13 `object` and `type_id` are 0, and the target stays unknown.
fn trampoline(
    prog_id: u32,
    attach_type: u32,
    object: u32,
    type_id: u32,
    btf: &mut BtfCache,
) -> Attachment {
    let program = bpf::program(prog_id).map(|(_, info)| info).unwrap_or_default();
    let is_extension = program.type_ == sys::BPF_PROG_TYPE_EXT;
    let hook_type = match attach_type {
        _ if is_extension => "freplace".into(),
        sys::BPF_MODIFY_RETURN => "fmod_ret".into(),
        sys::BPF_LSM_MAC => "lsm".into(),
        other => bpf::spell(TypeOf::Attach, other).replace("trace_", ""),
    };
    let mut attachment = Attachment::new(prog_id, &hook_type);
    // `object` is the id of a program or of the kernel's BTF. From Linux 6.0 a program says which
    // BTF it was verified against. Before, only the functions of the program with that id tell.
    let may_be_program = is_extension || program.attach_btf_obj_id != object;
    let traced = may_be_program.then(|| bpf::program(object).ok()).flatten();
    let has_target =
        |traced: &_| bpf::function_types(traced).is_ok_and(|ids| ids.contains(&type_id));
    let row = &mut attachment.row;
    if let Some((_, traced)) = traced.filter(has_target) {
        row.target = btf.get(traced.btf_id).and_then(|btf| btf.type_name(type_id));
        row.target_prog_id = Some(object.into());
    } else if type_id != 0 && !is_extension {
        row.target = btf.kernel_type_name(object, type_id);
    }
    attachment
}
