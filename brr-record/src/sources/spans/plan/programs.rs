//! The loaded programs that `--time-prog` names.

use anyhow::{Context, Result, bail, ensure};
use libbpf_rs::libbpf_sys as sys;
use wildmatch::WildMatch;

use crate::events::suggestion;
use crate::kernel::bpf::{self, Kind};
use crate::kernel::btf::BtfCache;
use crate::sources::programs::Dump;

/// What tells the cost of a program that cannot be timed.
pub const INSTEAD: &str = "Samples still give its share of the CPU and its lines, run-time \
    statistics its average time, and sections (brr.h) time and count parts of it";

/// `wanted` is an id or a glob.
pub fn find(wanted: &str) -> Result<Vec<Dump>> {
    let mut btf = BtfCache::default();
    let ids = bpf::ids(Kind::Program).context("cannot list the loaded programs")?;
    let loaded = ids.into_iter().filter_map(|id| Dump::read(id, &mut btf).ok());
    let glob = WildMatch::new(wanted);
    let (found, others): (Vec<_>, Vec<_>) =
        loaded.partition(|program| wanted.parse() == Ok(program.id) || glob.matches(&program.name));
    if found.is_empty() {
        let close = suggestion(wanted, others.into_iter().map(|program| program.name));
        bail!("no such program is loaded{close}. It must be before the recorder starts");
    }
    let targets = tail_call_targets()?;
    for Dump { id, name, details, .. } in &found {
        ensure!(
            !targets.contains(id),
            "`{name}` is a tail-call target, and a tail call jumps past the place where probes \
             attach. Time the program that starts the chain. {INSTEAD}"
        );
        ensure!(
            details.as_ref().is_some_and(|details| !details.starts.is_empty()),
            "`{name}` has no BTF, which fentry needs; compile it with -g. {INSTEAD}"
        );
    }
    Ok(found)
}

fn tail_call_targets() -> Result<Vec<u32>> {
    let maps = bpf::ids(Kind::Map)?.into_iter().filter_map(|id| bpf::map(id).ok());
    let arrays = maps.filter(|(_, info)| info.type_ == sys::BPF_MAP_TYPE_PROG_ARRAY);
    let slots = |(map, info): (bpf::Object, sys::bpf_map_info)| {
        (0..info.max_entries).filter_map(move |key| map.slot(&info, &key.to_ne_bytes()))
    };
    Ok(arrays.flat_map(slots).collect())
}

/// Whether it runs for packets, on behalf of no process in particular.
pub fn handles_packets(program: &Dump) -> bool {
    const TYPES: [u32; 14] = [
        sys::BPF_PROG_TYPE_XDP,
        sys::BPF_PROG_TYPE_SCHED_CLS,
        sys::BPF_PROG_TYPE_SCHED_ACT,
        sys::BPF_PROG_TYPE_SOCKET_FILTER,
        sys::BPF_PROG_TYPE_CGROUP_SKB,
        sys::BPF_PROG_TYPE_SOCK_OPS,
        sys::BPF_PROG_TYPE_SK_SKB,
        sys::BPF_PROG_TYPE_SK_REUSEPORT,
        sys::BPF_PROG_TYPE_SK_LOOKUP,
        sys::BPF_PROG_TYPE_LWT_IN,
        sys::BPF_PROG_TYPE_LWT_OUT,
        sys::BPF_PROG_TYPE_LWT_XMIT,
        sys::BPF_PROG_TYPE_FLOW_DISSECTOR,
        sys::BPF_PROG_TYPE_NETFILTER,
    ];
    program.details.as_ref().is_some_and(|details| TYPES.contains(&details.prog_type))
}
