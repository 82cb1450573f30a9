//! The size of the data TLB.

use super::machine::Cpu;
use super::models;

/// How many base pages the largest data TLB holds.
pub fn tlb_entries() -> Option<u64> {
    let cpu = Cpu::read();
    from_cpuid(cpu, cpuid).or_else(|| models::tlb_entries(cpu))
}

/// `eax` to `edx` of a leaf and subleaf; zeros for a leaf that the CPU lacks.
#[cfg(target_arch = "x86_64")]
fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    use std::arch::x86_64::__cpuid_count;
    if leaf > __cpuid_count(leaf & 0x8000_0000, 0).eax {
        return [0; 4];
    }
    let answer = __cpuid_count(leaf, subleaf);
    [answer.eax, answer.ebx, answer.ecx, answer.edx]
}

#[cfg(not(target_arch = "x86_64"))]
fn cpuid(_leaf: u32, _subleaf: u32) -> [u32; 4] {
    [0; 4]
}

/// Hypervisors often blank these leaves.
fn from_cpuid(cpu: Cpu, cpuid: impl Fn(u32, u32) -> [u32; 4]) -> Option<u64> {
    let entries = match cpu {
        // The second level may be described as several arrays that all take 4 KiB pages.
        Cpu::Intel { .. } => (0..=cpuid(0x18, 0)[0].min(64))
            .map(|subleaf| cpuid(0x18, subleaf))
            .filter(|[_, ebx, _, edx]| {
                let (data_or_unified, level) = (matches!(edx & 0x1f, 1 | 3), edx >> 5 & 7);
                data_or_unified && level == 2 && ebx & 1 == 1
            })
            .map(|[_, ebx, sets, _]| u64::from(ebx >> 16) * u64::from(sets))
            .sum(),
        Cpu::Amd { .. } => {
            // Zen 5 outgrew the field, and says that it counts in units of 32.
            let unit = if cpuid(0x8000_0021, 0)[0] & 1 << 14 == 0 { 1 } else { 32 };
            u64::from(cpuid(0x8000_0006, 0)[1] >> 16 & 0xfff) * unit
        }
        _ => 0,
    };
    (entries > 0).then_some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intel_adds_up_the_second_level_arrays_for_small_pages() {
        let leaf = |_, subleaf| match subleaf {
            0 => [4, 0, 0, 0],
            1 => [0, 4 << 16 | 0b0001, 16, 1 << 5 | 4],
            2 => [0, 8 << 16 | 0b0111, 128, 2 << 5 | 3],
            3 => [0, 8 << 16 | 0b1001, 128, 2 << 5 | 3],
            _ => [0, 4 << 16 | 0b1000, 4, 2 << 5 | 3],
        };
        assert_eq!(from_cpuid(Cpu::Intel { model: 0x6a }, leaf), Some(2048));
        assert_eq!(from_cpuid(Cpu::Intel { model: 0x6a }, |_, _| [0; 4]), None);
    }

    #[test]
    fn amd_may_count_in_units_of_32() {
        let leaves = |size: u32, features| {
            move |leaf, _| if leaf == 0x8000_0006 { [0, size << 16, 0, 0] } else { [features; 4] }
        };
        assert_eq!(from_cpuid(Cpu::Amd { family: 0x19 }, leaves(0x6800, 0)), Some(2048));
        assert_eq!(from_cpuid(Cpu::Amd { family: 0x1a }, leaves(0x4080, 1 << 14)), Some(4096));
    }
}
