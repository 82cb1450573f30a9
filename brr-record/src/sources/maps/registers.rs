//! What a sample's registers say about maps. Only the conclusion leaves this module's caller: no
//! register is stored.

use super::directory::{Area, Directory, Part};
use crate::kernel::perf_record::Registers;

/// The mask of the registers to sample: all general ones of x86-64. On arm64, `x0` to `x8`, `x19`
/// to `x24` and `sp`, which hold BPF's registers and most of what a small function uses.
pub const SAMPLED: u64 = if cfg!(target_arch = "x86_64") { 0x00ff_00ff } else { 0x81f8_01ff };

/// Positions among the sampled registers.
struct Layout {
    stack: usize,
    /// BPF's `r1`, in which a program passes the map.
    argument: usize,
    /// All but the stack pointer, those that hold the newest values first: `r0`, the registers
    /// that a call may change, then those that it keeps.
    newest_first: [usize; 15],
}

const LAYOUT: Layout = if cfg!(target_arch = "x86_64") {
    Layout {
        stack: 7,
        argument: 5,
        newest_first: [0, 5, 4, 3, 2, 8, 9, 10, 11, 1, 13, 14, 15, 12, 6],
    }
} else {
    Layout {
        stack: 15,
        argument: 0,
        newest_first: [7, 8, 0, 1, 2, 3, 4, 5, 6, 9, 10, 11, 12, 13, 14],
    }
};

/// No host has more memory than this in the direct map, where slab objects are.
const DIRECT_MAP_BYTES: u64 = 4 << 40;
/// Stacks and large maps are allocated from the bottom of the vmalloc region, and per-CPU memory
/// from its top, at least this far away.
const PER_CPU_DISTANCE: u64 = 64 << 30;
/// Kernel code, and small negative numbers, are above this.
const TOP: u64 = 0xffff_ffff_0000_0000;

/// Values that take no more than this, such as most global data, are not worth counting pages in.
const SMALL_BYTES: u64 = 4096;

/// A place in a map that a register points at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Touch {
    /// Unknown for a per-CPU value or a trie's node, since those of all maps are mixed.
    pub map_id: Option<u32>,
    pub part: Part,
    pub address: u64,
    /// The size of that part, where it is one stretch.
    pub part_bytes: Option<u64>,
}

#[derive(Default)]
pub struct Pointers {
    /// The maps pointed at, in order of id, and whether at an element or value.
    pub maps: Vec<(u32, bool)>,
    /// At most one for each part of a map.
    touches: Vec<Touch>,
    /// The pointers that are in no range of a map, and what they can be told by.
    loose: Vec<u64>,
    stack: u64,
    slab_map: Option<(Option<u32>, (u64, u32))>,
    any_trie: Option<(u64, u32)>,
    has_per_cpu_map: bool,
}

pub fn is_kernel_address(address: u64) -> bool {
    address >> 63 == 1
}

impl Pointers {
    pub fn clear(&mut self) {
        self.maps.clear();
        self.touches.clear();
        self.loose.clear();
    }

    /// Adds what the registers point at, and first the address that a precise event gave, or 0.
    pub fn resolve(
        &mut self,
        directory: &Directory,
        time_ns: i64,
        registers: &Registers,
        data_address: u64,
    ) {
        // Which registers hold pointers is too random to branch on.
        let (mut pointers, mut count) = ([(0, false); 16], 0);
        let mut offer = |address, is_argument| {
            pointers[count] = (address, is_argument);
            count += usize::from(is_kernel_address(address) & (address < TOP));
        };
        offer(data_address, false);
        LAYOUT.newest_first.iter().for_each(|&at| offer(registers[at], at == LAYOUT.argument));
        (self.stack, self.slab_map) = (registers[LAYOUT.stack], None);
        (self.any_trie, self.has_per_cpu_map) = (directory.any_trie, directory.has_per_cpu_map);
        for &(address, is_argument) in &pointers[..count] {
            match directory.find(address, time_ns) {
                Some(area) => {
                    self.add(area, address, is_argument);
                    self.slab_map =
                        self.slab_map.or(area.slab.map(|slab| (Some(area.map_id), slab)));
                }
                None => self.loose.push(address),
            }
        }
        self.maps.sort_unstable();
    }

    /// The places pointed at. What has no fixed range is told by the region that it is in, and by
    /// its alignment.
    pub fn touches(&self, in_trie_walk: bool) -> impl Iterator<Item = Touch> {
        let find = |map_id, part, fits: &dyn Fn(u64) -> bool| {
            let address = self.loose.iter().copied().find(|&address| fits(address))?;
            Some(Touch { map_id, part, address, part_bytes: None })
        };
        // The walk down a trie has no more need of the trie's own address.
        let trie = self.any_trie.filter(|_| in_trie_walk).map(|slab| (None, slab));
        let element = trie.or(self.slab_map).and_then(|(map_id, (near, remainder))| {
            find(map_id, Part::Slab, &|address| {
                address.abs_diff(near) < DIRECT_MAP_BYTES.min(address.abs_diff(self.stack))
                    && address % 32 == u64::from(remainder)
            })
        });
        let value = find(None, Part::PerCpu, &|address| {
            self.has_per_cpu_map && address.saturating_sub(self.stack) > PER_CPU_DISTANCE
        });
        self.touches.iter().copied().chain(element).chain(value)
    }

    fn add(&mut self, area: &Area, address: u64, is_argument: bool) {
        // A lookup keeps the start of an array or of the buckets at hand, whichever slot it wants.
        let is_base = address == area.start && (is_argument || area.part == Part::Index);
        let part = if is_base { Part::Head } else { area.part };
        match self.maps.iter_mut().find(|(id, _)| *id == area.map_id) {
            Some((_, in_data)) => *in_data |= part == Part::Data,
            None => self.maps.push((area.map_id, part == Part::Data)),
        }
        let map_id = Some(area.map_id);
        let is_same = |touch: &Touch| (touch.map_id, touch.part) == (map_id, part);
        let is_small = part == Part::Data && area.end - area.start <= SMALL_BYTES;
        if part != Part::Head && !is_small && !self.touches.iter().any(is_same) {
            let part_bytes = Some(area.end - area.start);
            self.touches.push(Touch { map_id, part, address, part_bytes });
        }
    }
}

#[cfg(test)]
mod tests {
    use brr_bpf::maps::range;

    use super::*;
    use crate::sources::maps::iterator::{Reading, shape};

    const DIRECT: u64 = 0xffff_8880_0000_0000;
    const VMALLOC: u64 = 0xffff_c900_0000_0000;
    const PER_CPU: u64 = 0xffff_e8ff_ffc0_0000;

    /// Map 1 is an array, 2 a trie and 3 a per-CPU map. `values` go to the newest registers.
    fn resolve(values: &[u64]) -> Pointers {
        let map =
            |id, start| Reading { id, head: range { start, bytes: 256 }, ..Reading::default() };
        let maps = [
            Reading { data: range { start: VMALLOC + 256, bytes: 1 << 20 }, ..map(1, VMALLOC) },
            Reading {
                shape: shape::TRIE,
                entries: 1,
                entry_bytes: 32,
                entry_remainder: 8,
                ..map(2, DIRECT)
            },
            Reading { per_cpu_bytes: 8, ..map(3, DIRECT + 1024) },
        ];
        let (mut directory, mut pointers) = (Directory::default(), Pointers::default());
        directory.update(&maps, 0);
        let mut registers = [0; 16];
        registers[LAYOUT.stack] = VMALLOC + (1 << 30);
        let others = LAYOUT.newest_first.into_iter().filter(|&at| at != LAYOUT.argument);
        others.zip(values).for_each(|(at, &value)| registers[at] = value);
        registers[LAYOUT.argument] = VMALLOC + 256;
        pointers.resolve(&directory, 1, &registers, 0);
        pointers
    }

    fn places(pointers: &Pointers) -> Vec<(Option<u32>, Part, u64)> {
        pointers.touches(false).map(|touch| (touch.map_id, touch.part, touch.address)).collect()
    }

    #[test]
    fn the_start_of_an_array_in_the_argument_names_the_map_and_no_page() {
        let pointers = resolve(&[7, u64::MAX]);
        assert_eq!((&pointers.maps[..], places(&pointers)), (&[(1, false)][..], vec![]));
        let pointers = resolve(&[VMALLOC + 256, VMALLOC + 9000]);
        assert_eq!(pointers.maps, [(1, true)]);
        assert_eq!(places(&pointers), [(Some(1), Part::Data, VMALLOC + 256)]);
    }

    #[test]
    fn a_node_is_told_from_a_packet_and_the_stack() {
        let (packet, on_stack, node) = (DIRECT + 0x5000, VMALLOC + (1 << 30) + 8, DIRECT + 0x7048);
        let found = places(&resolve(&[packet, on_stack, node, DIRECT]));
        assert_eq!(found, [(Some(2), Part::Slab, node)]);
        assert_eq!(places(&resolve(&[packet, on_stack, node])), []);
        let walking = Vec::from_iter(resolve(&[packet, on_stack, node]).touches(true));
        assert_eq!(
            walking,
            [Touch { map_id: None, part: Part::Slab, address: node, part_bytes: None }]
        );
    }

    #[test]
    fn a_per_cpu_value_has_a_page_and_no_map() {
        assert_eq!(places(&resolve(&[PER_CPU])), [(None, Part::PerCpu, PER_CPU)]);
    }
}
