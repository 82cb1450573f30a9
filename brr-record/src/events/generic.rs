//! The events that the kernel names alike on every CPU.

use perf_event_open_sys::bindings as sys;

use super::Measure;

pub struct Generic {
    /// perf's spellings, the usual one first.
    pub names: Vec<String>,
    pub kind: u32,
    pub config: u64,
}

/// In the order of `enum perf_hw_id`.
const HARDWARE: [&[&str]; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

/// With their values in `enum perf_sw_ids`. The two left out never count.
const SOFTWARE: [(u64, &[&str]); 10] = [
    (0, &["cpu-clock"]),
    (1, &["task-clock"]),
    (2, &["page-faults", "faults"]),
    (3, &["context-switches", "cs"]),
    (4, &["cpu-migrations", "migrations"]),
    (5, &["minor-faults"]),
    (6, &["major-faults"]),
    (7, &["alignment-faults"]),
    (8, &["emulation-faults"]),
    (11, &["cgroup-switches"]),
];

/// In the order of `enum perf_hw_cache_id`, each with the operations that it can have.
const CACHES: [(&str, &[usize]); 7] = [
    ("L1-dcache", &[0, 1, 2]),
    ("L1-icache", &[0, 2]),
    ("LLC", &[0, 1, 2]),
    ("dTLB", &[0, 1, 2]),
    ("iTLB", &[0]),
    ("branch", &[0]),
    ("node", &[0, 1, 2]),
];

/// In the order of `enum perf_hw_cache_op_id`.
const OPERATIONS: [(&str, &str); 3] =
    [("load", "loads"), ("store", "stores"), ("prefetch", "prefetches")];

/// The name of the generic event for data TLB misses.
pub const TLB_MISSES: &str = "dTLB-load-misses";

pub fn all() -> Vec<Generic> {
    let listed = |kind, (config, names): (u64, &[&str])| Generic {
        names: names.iter().map(|name| name.to_string()).collect(),
        kind,
        config,
    };
    let mut events = Vec::new();
    events.extend(SOFTWARE.map(|event| listed(sys::PERF_TYPE_SOFTWARE, event)));
    events.extend((0..).zip(HARDWARE).map(|event| listed(sys::PERF_TYPE_HARDWARE, event)));
    for (id, (cache, operations)) in (0u64..).zip(CACHES) {
        for &operation in operations {
            let (one, many) = OPERATIONS[operation];
            for (result, end) in [(0, ""), (1, "-misses")] {
                let spellings = if result == 0 { [many, one] } else { [one, many] };
                events.push(Generic {
                    names: spellings.map(|word| format!("{cache}-{word}{end}")).into(),
                    kind: sys::PERF_TYPE_HW_CACHE,
                    config: id | (operation as u64) << 8 | result << 16,
                });
            }
        }
    }
    events
}

pub fn named(name: &str) -> Option<Generic> {
    all().into_iter().find(|event| event.names.iter().any(|n| n.eq_ignore_ascii_case(name)))
}

/// Whether the software event of that `config` is a page fault of some kind.
pub fn is_page_fault(config: u64) -> bool {
    matches!(config, 2 | 5 | 6)
}

impl Generic {
    pub fn measure(&self) -> Measure {
        match self.names[0].as_str() {
            "cpu-clock" | "task-clock" => Measure::Time,
            "cycles" => Measure::Cycles,
            "instructions" => Measure::Instructions,
            TLB_MISSES => Measure::TlbMisses,
            _ => Measure::Other,
        }
    }
}
