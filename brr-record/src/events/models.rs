//! The data TLB events of each CPU, as in the kernel's `tools/perf/pmu-events`.
//!
//! Intel moves event numbers between generations, and a wrong one counts something else without
//! complaint. So a model that is not listed gets no event from here.

use super::Measure;
use super::machine::{Cpu, Machine, Pmu};

/// An event under its vendor's name.
#[derive(Clone, Copy)]
pub struct Native {
    pub name: &'static str,
    pub config: u64,
    pub measure: Measure,
    /// Whether it is worth sampling only with PEBS, which gives the instruction and the address.
    pub precise: bool,
}

const fn misses(name: &'static str, config: u64) -> Native {
    Native { name, config, measure: Measure::TlbMisses, precise: false }
}

const fn completed_walks(config: u64) -> Native {
    misses("dtlb_load_misses.walk_completed", config)
}

const fn retired_misses(name: &'static str) -> Native {
    Native { precise: true, ..misses(name, 0x11d0) }
}

const fn walk_cycles(name: &'static str, config: u64) -> Native {
    Native { name, config, measure: Measure::TlbWalkCycles, precise: false }
}

/// With a counter mask of 1, so that a cycle with several walks under way counts once.
const fn walk_active(config: u64) -> Native {
    walk_cycles("dtlb_load_misses.walk_active", 1 << 24 | config)
}

const RETIRED: Native = retired_misses("mem_inst_retired.stlb_miss_loads");

const HASWELL: &[Native] = &[
    retired_misses("mem_uops_retired.stlb_miss_loads"),
    completed_walks(0x0e08),
    walk_cycles("dtlb_load_misses.walk_duration", 0x1008),
];
const SKYLAKE: &[Native] = &[RETIRED, completed_walks(0x0e08), walk_active(0x1008)];
const GOLDEN_COVE: &[Native] = &[RETIRED, completed_walks(0x0e12), walk_active(0x1012)];
const LION_COVE: &[Native] = &[completed_walks(0x0e12), walk_active(0x1012)];
const ATOM: &[Native] = &[completed_walks(0x0e08)];
const ZEN: &[Native] = &[misses("ls_l1_d_tlb_miss.all_l2_miss", 0xf045)];
const ARM: &[Native] = &[misses("dtlb_walk", 0x34)];

/// The events of a model's big cores, or of its only kind, and how many 4 KiB pages their second
/// level TLB holds.
fn intel(model: u32) -> (&'static [Native], Option<u64>) {
    match model {
        // Haswell
        0x3c | 0x3f | 0x45 | 0x46 => (HASWELL, Some(1024)),
        // Broadwell
        0x3d | 0x47 | 0x4f | 0x56 => (HASWELL, Some(1536)),
        // Skylake to Comet Lake, and Cascade Lake
        0x4e | 0x55 | 0x5e | 0x8e | 0x9e | 0xa5 | 0xa6 => (SKYLAKE, Some(1536)),
        // Ice Lake, Tiger Lake, Rocket Lake
        0x6a | 0x6c | 0x7d | 0x7e | 0x8c | 0x8d | 0xa7 => (SKYLAKE, Some(2048)),
        // Sapphire, Emerald and Granite Rapids
        0x8f | 0xad | 0xae | 0xcf => (GOLDEN_COVE, Some(2048)),
        // Alder Lake, Raptor Lake, Meteor Lake
        0x97 | 0x9a | 0xaa | 0xac | 0xb5 | 0xb7 | 0xba | 0xbf => (GOLDEN_COVE, Some(2048)),
        // Lunar Lake, Arrow Lake, Panther Lake
        0xbd | 0xc5 | 0xc6 | 0xcc | 0xd5 | 0xe5 => (LION_COVE, None),
        // Snow Ridge, Elkhart Lake, Sierra Forest, Grand Ridge, Alder Lake N
        0x86 | 0x96 | 0x9c | 0xaf | 0xb6 | 0xbe => (ATOM, None),
        _ => (&[], None),
    }
}

/// The TLB events of one core PMU, the better of two for a purpose first.
pub fn tlb_events(machine: &Machine, pmu: &Pmu) -> &'static [Native] {
    match machine.cpu {
        Cpu::Intel { model } => match (intel(model).0, pmu.name.as_str()) {
            ([_, ..], "cpu_atom" | "cpu_lowpower") => ATOM,
            (events, _) => events,
        },
        Cpu::Amd { family: 0x17 | 0x19 | 0x1a } => ZEN,
        // The number is architectural, and the kernel lists it only where the core has it.
        Cpu::Arm { .. } if pmu.aliases.contains_key("dtlb_walk") => ARM,
        _ => &[],
    }
}

/// The size of the second level TLB by the vendor's manuals, for a CPU that does not tell.
pub fn tlb_entries(cpu: Cpu) -> Option<u64> {
    match cpu {
        Cpu::Intel { model } => intel(model).1,
        Cpu::Arm { implementer: 0x41, part } => match part {
            // Cortex-A57, Cortex-A72
            0xd07 | 0xd08 => Some(1024),
            // Cortex-A76, Neoverse N1, Neoverse N2
            0xd0b | 0xd0c | 0xd49 => Some(1280),
            // Neoverse V1, Neoverse V2
            0xd40 | 0xd4f => Some(2048),
            _ => None,
        },
        _ => None,
    }
}
