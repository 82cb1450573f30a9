//! What the links of perf events, kprobes and uprobes say. Older kernels give only the program.

use std::fs::DirEntry;

use libbpf_rs::libbpf_sys as sys;

use super::Attachment;
use super::links::refill;
use crate::kernel::bpf::Object;
use crate::kernel::kallsyms::Listing;
use crate::kernel::{c_text, procfs};

/// A link with more attach points than this is one row.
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

/// Before Linux 6.6 such a link says nothing but its program.
pub fn perf_event(link: &Object, info: &sys::bpf_link_info) -> Attachment {
    // SAFETY: the union holds only integers.
    let (kind, event) = unsafe {
        let details = info.__bindgen_anon_1.perf_event;
        (details.type_, details.__bindgen_anon_1.event)
    };
    let plain = Attachment::new(info.prog_id, "perf_event");
    let hook_type = match kind {
        sys::BPF_PERF_EVENT_UPROBE => "uprobe",
        sys::BPF_PERF_EVENT_URETPROBE => "uretprobe",
        sys::BPF_PERF_EVENT_KPROBE => "kprobe",
        sys::BPF_PERF_EVENT_KRETPROBE => "kretprobe",
        sys::BPF_PERF_EVENT_TRACEPOINT => "tracepoint",
        sys::BPF_PERF_EVENT_EVENT => return plain.at(event_name(event.type_, event.config)),
        _ => return plain,
    };
    let mut name = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the buffer has the length given. All three kinds of probe put their name, and their
    // offset or zeros, in the same place.
    let offset = unsafe {
        let filled = refill(link, |details| {
            let uprobe = &mut details.perf_event.__bindgen_anon_1.uprobe;
            (uprobe.file_name, uprobe.name_len) = (name.as_mut_ptr() as u64, name.len() as u32);
        });
        filled.map(|info| info.__bindgen_anon_1.perf_event.__bindgen_anon_1.uprobe.offset)
    };
    offset.map_or(plain, |offset| probe(info.prog_id, hook_type, c_text(&name), offset.into()))
}

/// As perf names it, or else by the numbers of its PMU and its event.
fn event_name(pmu: u32, config: u64) -> String {
    // The kernel moves its two clocks to PMUs of their own, the only ones that it does not list.
    let is_unlisted = || {
        let number = |pmu: DirEntry| procfs::text(pmu.path().join("type"))?.parse::<u32>().ok();
        let listed = std::fs::read_dir("/sys/bus/event_source/devices");
        listed.is_ok_and(|listed| listed.flatten().filter_map(number).all(|other| other != pmu))
    };
    let names: &[&str] = match pmu {
        sys::PERF_TYPE_HARDWARE => &["cycles", "instructions", "cache-references", "cache-misses"],
        sys::PERF_TYPE_SOFTWARE => &["cpu-clock", "task-clock", "page-faults", "context-switches"],
        sys::PERF_TYPE_MAX.. if is_unlisted() => &["cpu-clock", "task-clock"],
        _ => &[],
    };
    names.get(config as usize).map_or_else(|| format!("{pmu}:{config:#x}"), |&name| name.into())
}

/// Before Linux 6.6 the link has no count, and does not say whether it is on entries or returns.
pub fn kprobe_multi(
    link: &Object,
    info: &sys::bpf_link_info,
    kallsyms: &mut Option<Listing>,
) -> Vec<Attachment> {
    // SAFETY: the union holds only integers.
    let multi = unsafe { info.__bindgen_anon_1.kprobe_multi };
    let hook_type = match (multi.count, multi.flags & sys::BPF_F_KPROBE_MULTI_RETURN) {
        (0, _) => return vec![Attachment::new(info.prog_id, "kprobe_multi").in_mode("multi")],
        (_, 0) => "kprobe",
        _ => "kretprobe",
    };
    let mut addresses = vec![0u64; multi.count as usize];
    // SAFETY: the buffer has the length given.
    unsafe {
        refill(link, |details| {
            details.kprobe_multi.addrs = addresses.as_mut_ptr() as u64;
            details.kprobe_multi.count = multi.count;
        })
    };
    let kallsyms = kallsyms.get_or_insert_with(|| Listing::read().unwrap_or_default());
    // Addresses that are hidden from us read as 0.
    let name = |&address| Some(kallsyms.find(address).filter(|_| address != 0)?.name);
    let names: Vec<&str> = addresses.iter().map(|address| name(address).unwrap_or("")).collect();
    let at = |target: String| probe(info.prog_id, hook_type, target, 0).in_mode("multi");
    match names.len() {
        ..=MOST_POINTS => names.into_iter().map(|name| at(name.into())).collect(),
        _ => vec![at(summary(&names))],
    }
}

/// Many functions, by how all their names start.
fn summary(names: &[&str]) -> String {
    let shared = |a: &str, b: &str| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let length = names.iter().map(|name| shared(names[0], name)).min().unwrap_or(0);
    match names[0].get(..length).unwrap_or_default() {
        "" => format!("{} functions", names.len()),
        prefix => format!("{prefix}* ({} functions)", names.len()),
    }
}

/// Before Linux 6.8 the link has no count, and does not say whether it is on entries or returns.
pub fn uprobe_multi(link: &Object, info: &sys::bpf_link_info) -> Vec<Attachment> {
    // SAFETY: the union holds only integers.
    let multi = unsafe { info.__bindgen_anon_1.uprobe_multi };
    let hook_type = match (multi.count, multi.flags & sys::BPF_F_UPROBE_MULTI_RETURN) {
        (0, _) => "uprobe_multi",
        (_, 0) => "uprobe",
        _ => "uretprobe",
    };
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
        let mut attachment = Attachment::new(info.prog_id, hook_type).in_mode("multi");
        attachment.row.binary_path = Some(c_text(&path)).filter(|path| !path.is_empty());
        return vec![attachment];
    };
    let at = |&offset| probe(info.prog_id, hook_type, c_text(&path), offset).in_mode("multi");
    offsets.iter().map(at).collect()
}
