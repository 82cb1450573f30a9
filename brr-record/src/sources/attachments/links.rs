//! What BPF links say about where they attach.

use brr_format::tables::Link;
use libbpf_rs::libbpf_sys as sys;

use super::Attachment;
use crate::kernel::bpf::{self, Object, TypeOf};
use crate::kernel::btf::BtfCache;
use crate::kernel::c_text;
use crate::kernel::kallsyms::Kallsyms;

/// A link with more attach points than this is one row without them.
const MOST_POINTS: usize = 64;

/// A tracepoint, kprobe or uprobe, whether a link or a perf event told of it.
pub fn probe(prog_id: u32, hook_type: &str, name: String, offset: u64) -> Attachment {
    let mut attachment = Attachment::new(prog_id, hook_type);
    let row = &mut attachment.row;
    if hook_type.starts_with('u') {
        (row.binary_path, row.file_offset) = (Some(name), Some(offset as i64));
    } else if !name.is_empty() {
        row.target = Some(if offset == 0 { name } else { format!("{name}+{offset:#x}") });
    }
    attachment
}

/// What describing links needs only now and then, and is too large to keep.
#[derive(Default)]
pub struct Names {
    btf: BtfCache,
    kallsyms: Option<Kallsyms>,
}

/// A link's attach points. They lack what only a look at the attach point itself can tell.
pub fn describe(link: &Object, info: &sys::bpf_link_info, names: &mut Names) -> Vec<Attachment> {
    let prog_id = info.prog_id;
    let plain = |hook_type: &str, target: Option<String>| {
        let mut attachment = Attachment::new(prog_id, hook_type);
        attachment.row.target = target;
        attachment
    };
    let on_interface = |mut attachment: Attachment, ifindex: u32| {
        attachment.row.ifindex = Some(ifindex.into());
        // The index becomes 0 when the interface is deleted.
        (ifindex != 0).then_some(attachment)
    };
    let spell = |attach_type| Some(bpf::spell(TypeOf::Attach, attach_type));
    let details = &info.__bindgen_anon_1;
    // SAFETY: the union holds only integers, and the link's type says which of them mean something.
    let (tracing, cgroup, xdp, tcx, netns) =
        unsafe { (details.tracing, details.cgroup, details.xdp, details.tcx, details.netns) };
    let mut points: Vec<Attachment> = match info.type_ {
        sys::BPF_LINK_TYPE_RAW_TRACEPOINT => vec![plain("raw_tracepoint", leading_name(link))],
        sys::BPF_LINK_TYPE_ITER => vec![plain("iter", leading_name(link))],
        sys::BPF_LINK_TYPE_TRACING => {
            let (object, type_id) = (tracing.target_obj_id, tracing.target_btf_id);
            vec![trampoline(prog_id, tracing.attach_type, object, type_id, &mut names.btf)]
        }
        sys::BPF_LINK_TYPE_CGROUP if cgroup.cgroup_id == 0 => Vec::new(),
        sys::BPF_LINK_TYPE_CGROUP => {
            vec![Attachment {
                cgroup_id: cgroup.cgroup_id,
                ..plain("cgroup", spell(cgroup.attach_type))
            }]
        }
        sys::BPF_LINK_TYPE_XDP => {
            on_interface(plain("xdp", None), xdp.ifindex).into_iter().collect()
        }
        sys::BPF_LINK_TYPE_TCX => {
            let direction =
                if tcx.attach_type == sys::BPF_TCX_INGRESS { "ingress" } else { "egress" };
            on_interface(plain("tc", Some(direction.into())), tcx.ifindex).into_iter().collect()
        }
        sys::BPF_LINK_TYPE_NETKIT => {
            on_interface(plain("netkit", spell(tcx.attach_type)), tcx.ifindex).into_iter().collect()
        }
        sys::BPF_LINK_TYPE_NETNS => {
            let mut attachment = plain("netns", spell(netns.attach_type));
            attachment.row.netns = Some(netns.netns_ino.into());
            vec![attachment]
        }
        sys::BPF_LINK_TYPE_PERF_EVENT => vec![perf_event(link, info)],
        sys::BPF_LINK_TYPE_KPROBE_MULTI => kprobe_multi(link, info, names),
        sys::BPF_LINK_TYPE_UPROBE_MULTI => uprobe_multi(link, info),
        other => vec![plain(&bpf::spell(TypeOf::Link, other), None)],
    };
    // The link of a struct_ops map has no program.
    points.retain(|_| prog_id != 0);
    for point in &mut points {
        point.row.link_id = Some(info.id.into());
    }
    points
}

/// Asks for the info again, with the buffers that `point` puts in it.
///
/// # Safety
/// As for [`Object::fill`].
unsafe fn refill(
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

fn trampoline(
    prog_id: u32,
    attach_type: u32,
    object: u32,
    type_id: u32,
    btf: &mut BtfCache,
) -> Attachment {
    let program = bpf::program(prog_id).map(|(_, info)| info).unwrap_or_default();
    let hook_type = match attach_type {
        _ if program.type_ == sys::BPF_PROG_TYPE_EXT => "freplace".into(),
        sys::BPF_MODIFY_RETURN => "fmod_ret".into(),
        sys::BPF_LSM_MAC => "lsm".into(),
        other => bpf::spell(TypeOf::Attach, other).replace("trace_", ""),
    };
    let mut attachment = Attachment::new(prog_id, &hook_type);
    let Link { target, target_prog_id, .. } = &mut attachment.row;
    // `object` is a BTF id when the program was verified against that BTF, else a program's id.
    if program.attach_btf_obj_id == object && program.type_ != sys::BPF_PROG_TYPE_EXT {
        *target = btf.kernel_type_name(object, type_id);
    } else if let Ok((_, traced)) = bpf::program(object) {
        *target = btf.get(traced.btf_id).and_then(|btf| btf.type_name(type_id));
        *target_prog_id = Some(object.into());
    }
    attachment
}

/// Before Linux 6.6 such a link says nothing but its program.
fn perf_event(link: &Object, info: &sys::bpf_link_info) -> Attachment {
    // SAFETY: the union holds only integers.
    let hook_type = match unsafe { info.__bindgen_anon_1.perf_event.type_ } {
        sys::BPF_PERF_EVENT_UPROBE => "uprobe",
        sys::BPF_PERF_EVENT_URETPROBE => "uretprobe",
        sys::BPF_PERF_EVENT_KPROBE => "kprobe",
        sys::BPF_PERF_EVENT_KRETPROBE => "kretprobe",
        sys::BPF_PERF_EVENT_TRACEPOINT => "tracepoint",
        _ => return Attachment::new(info.prog_id, "perf_event"),
    };
    let mut name = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the buffer has the length given. All three kinds of probe put their name, and their
    // offset or zeros, in the same place.
    let offset = unsafe {
        let filled = refill(link, |details| {
            let uprobe = &mut details.perf_event.__bindgen_anon_1.uprobe;
            (uprobe.file_name, uprobe.name_len) = (name.as_mut_ptr() as u64, name.len() as u32);
        });
        filled.map_or(0, |info| info.__bindgen_anon_1.perf_event.__bindgen_anon_1.uprobe.offset)
    };
    probe(info.prog_id, hook_type, c_text(&name), offset.into())
}

fn kprobe_multi(link: &Object, info: &sys::bpf_link_info, names: &mut Names) -> Vec<Attachment> {
    // SAFETY: the union holds only integers.
    let multi = unsafe { info.__bindgen_anon_1.kprobe_multi };
    let hook_type =
        if multi.flags & sys::BPF_F_KPROBE_MULTI_RETURN == 0 { "kprobe" } else { "kretprobe" };
    let mut addresses = [0u64; MOST_POINTS];
    // SAFETY: the buffer has the length given.
    let filled = unsafe {
        refill(link, |details| {
            details.kprobe_multi.addrs = addresses.as_mut_ptr() as u64;
            details.kprobe_multi.count = MOST_POINTS as u32;
        })
    };
    let Some(addresses) =
        addresses.get(..multi.count as usize).filter(|a| filled.is_some() && !a.is_empty())
    else {
        return vec![Attachment::new(info.prog_id, hook_type)];
    };
    let kallsyms = names.kallsyms.get_or_insert_with(|| Kallsyms::read().unwrap_or_default());
    let name =
        |address| kallsyms.find(address).map(|symbol| symbol.name.into()).unwrap_or_default();
    addresses.iter().map(|&address| probe(info.prog_id, hook_type, name(address), 0)).collect()
}

fn uprobe_multi(link: &Object, info: &sys::bpf_link_info) -> Vec<Attachment> {
    // SAFETY: the union holds only integers.
    let multi = unsafe { info.__bindgen_anon_1.uprobe_multi };
    let hook_type =
        if multi.flags & sys::BPF_F_UPROBE_MULTI_RETURN == 0 { "uprobe" } else { "uretprobe" };
    let (mut path, mut offsets) = ([0u8; libc::PATH_MAX as usize], [0u64; MOST_POINTS]);
    // SAFETY: the buffers have the lengths given.
    let filled = unsafe {
        refill(link, |details| {
            let multi = &mut details.uprobe_multi;
            (multi.path, multi.path_size) = (path.as_mut_ptr() as u64, path.len() as u32);
            (multi.offsets, multi.count) = (offsets.as_mut_ptr() as u64, MOST_POINTS as u32);
        })
    };
    let Some(offsets) =
        offsets.get(..multi.count as usize).filter(|o| filled.is_some() && !o.is_empty())
    else {
        let mut attachment = Attachment::new(info.prog_id, hook_type);
        attachment.row.binary_path = Some(c_text(&path)).filter(|path| !path.is_empty());
        return vec![attachment];
    };
    offsets.iter().map(|&offset| probe(info.prog_id, hook_type, c_text(&path), offset)).collect()
}
