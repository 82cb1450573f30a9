//! Interns stacks, and decides which samples to keep. A frequent stack costs one lookup and no
//! allocation.

use std::hash::BuildHasher;
use std::num::NonZeroI64;

use brr_format::Rows;
use brr_format::kernel_roles::{Hook, Role};
use brr_format::tables::{Frame, PointedMap};
use rustc_hash::{FxBuildHasher, FxHashMap};
use xxhash_rust::xxh3::xxh3_128;

use super::cache::Cache;
use super::call_sites::CallSites;
use super::symbols::{Meaning, Nameless, Place, Symbols};

/// The ids are forgotten when there are so many, which costs some repeated stacks and keeps memory flat.
const MOST_STACKS: usize = 16_384;
/// On a busy host, most samples find their stack among so many.
const CACHED_STACKS: usize = 2048;
const CACHED_PLACES: usize = 1024;
/// So many of the outermost frames are the way into the kernel.
pub const ENTRY_FRAMES: usize = 3;

/// What the samples of one stack have in common. Thousands are kept, so its ids are packed.
#[derive(Clone, Copy)]
pub struct Stack {
    /// Negative when its samples are only counted.
    id: i64,
    pub leaf_function_id: i64,
    /// The ids of programs' functions are above 0.
    bpf_function_id: Option<NonZeroI64>,
    pub involves_bpf: bool,
    pub in_syscall: bool,
    /// Whether it is within a loop of `BPF_PROG_TEST_RUN`.
    pub in_test_run: bool,
    /// Whether the process entered the kernel by a trap such as a uprobe's.
    pub in_user_trap: bool,
}

impl Stack {
    /// `None` when its samples are only counted.
    pub fn id(&self) -> Option<i64> {
        (self.id >= 0).then_some(self.id)
    }

    /// The innermost function of a selected program.
    pub fn bpf_function_id(&self) -> Option<i64> {
        self.bpf_function_id.map(NonZeroI64::get)
    }
}

/// A `u128`, without the padding that its alignment would add to a table's entries.
type Digest = [u64; 2];

pub struct Stacks {
    keep_all: bool,
    /// Valid for one generation of the symbols. The key is a digest, too long ever to collide,
    /// since comparing the addresses themselves would miss the cache on every sample.
    by_addresses: Cache<Digest, Stack>,
    /// Likewise, by address and whether that is a return address. New stacks have few new frames.
    known_places: Cache<(u64, bool), Place>,
    generation: u64,
    /// The ids, by a digest of the frames.
    by_frames: FxHashMap<Digest, i64>,
    next_id: i64,
    call_sites: CallSites,
    places: Vec<Place>,
    frames: Vec<[i64; 2]>,
}

impl Stacks {
    pub fn new(keep_all: bool) -> Self {
        Self {
            keep_all,
            by_addresses: Cache::new(CACHED_STACKS),
            known_places: Cache::new(CACHED_PLACES),
            generation: 0,
            by_frames: FxHashMap::default(),
            next_id: 0,
            call_sites: CallSites::default(),
            places: Vec::new(),
            frames: Vec::new(),
        }
    }

    /// Whatever is seen next is described again.
    pub fn forget(&mut self) {
        self.by_addresses.clear();
        self.known_places.clear();
        self.by_frames.clear();
    }

    pub fn user(&mut self, which: Nameless, symbols: &mut Symbols, rows: &mut Rows) -> Stack {
        self.places.clear();
        self.places.push(symbols.nameless(which, rows));
        self.intern(&[], rows)
    }

    /// `addresses` is not empty, and has the innermost first. `maps` are those that the registers
    /// point at: equal frames with other maps are another stack.
    pub fn kernel(
        &mut self,
        addresses: &[u64],
        maps: &[(u32, bool)],
        symbols: &mut Symbols,
        rows: &mut Rows,
    ) -> Stack {
        if self.generation != symbols.generation() {
            self.generation = symbols.generation();
            self.by_addresses.clear();
            self.known_places.clear();
        }
        let digest =
            xxh3_128(bytemuck::cast_slice(addresses)) ^ u128::from(FxBuildHasher.hash_one(maps));
        let digest: Digest = bytemuck::cast(digest);
        if let Some(stack) = self.by_addresses.get(digest) {
            return stack;
        }
        self.places.clear();
        let mut is_return = false;
        for &address in addresses {
            let place = self.known_places.get((address, is_return)).unwrap_or_else(|| {
                self.known_places.put((address, is_return), symbols.place(address, is_return, rows))
            });
            // What an interrupt stopped had not called it.
            is_return = place.meaning != Meaning::Kernel(Role::Interrupt);
            self.places.push(place);
        }
        if self.call_sites.learn(&self.places) {
            // Stacks that were only counted so far may now be worth keeping.
            self.by_addresses.clear();
        }
        let stack = self.intern(maps, rows);
        self.by_addresses.put(digest, stack)
    }

    fn intern(&mut self, maps: &[(u32, bool)], rows: &mut Rows) -> Stack {
        let meanings = || self.places.iter().map(|place| place.meaning);
        let has = |wanted| meanings().any(|meaning| meaning == wanted);
        let innermost =
            self.places.iter().find(|p| p.meaning == Meaning::Program { selected: true });
        let (selected, bpf_function_id) = (innermost.is_some(), innermost.map(|p| p.function_id));
        let unselected = has(Meaning::Program { selected: false });
        let in_syscall = has(Meaning::Kernel(Role::Syscall));
        // The outermost such function also sets the loop up, which for XDP patches the kernel's code.
        let test_run = Meaning::Kernel(Role::Dispatch(Hook::TestRun));
        let in_test_run =
            meanings().filter(|&it| it == test_run).count() + usize::from(selected) >= 2;
        let trap = Meaning::Kernel(Role::Dispatch(Hook::Uprobe));
        let in_user_trap = meanings().rev().take(ENTRY_FRAMES).any(|meaning| meaning == trap);
        let around = meanings().any(|m| matches!(m, Meaning::Kernel(role) if role.involves_bpf()))
            || self.call_sites.is_under(&self.places);
        let involves_bpf = selected || unselected || around;
        let caused = meanings().any(|m| matches!(m, Meaning::Kernel(role) if role.may_be_caused()));
        let keep = selected || !unselected && (self.keep_all || around || caused);
        let leaf_function_id = self.places[0].function_id;
        let maps = if involves_bpf { maps } else { &[] };
        Stack {
            id: if keep { self.id(maps, rows) } else { -1 },
            leaf_function_id,
            bpf_function_id: bpf_function_id.and_then(NonZeroI64::new),
            involves_bpf,
            in_syscall,
            in_test_run,
            in_user_trap,
        }
    }

    fn id(&mut self, maps: &[(u32, bool)], rows: &mut Rows) -> i64 {
        self.frames.clear();
        let frame = |place: &Place| [place.function_id, place.byte_offset.into()];
        self.frames.extend(self.places.iter().map(frame));
        // No function has a negative id.
        self.frames.extend(maps.iter().map(|&(id, in_data)| [-1 - i64::from(in_data), id.into()]));
        let digest: Digest = bytemuck::cast(xxh3_128(bytemuck::cast_slice(&self.frames)));
        if let Some(&id) = self.by_frames.get(&digest) {
            return id;
        }
        if self.by_frames.len() >= MOST_STACKS {
            self.forget();
        }
        let stack_id = self.next_id;
        self.next_id += 1;
        self.by_frames.insert(digest, stack_id);
        let frames = &self.frames[..self.places.len()];
        rows.of().extend(frames.iter().zip(0..).map(|(&[function_id, byte_offset], depth)| {
            Frame { stack_id, depth, function_id, byte_offset }
        }));
        let pointed = |&(id, in_data)| PointedMap { stack_id, map_id: i64::from(id), in_data };
        rows.of().extend(maps.iter().map(pointed));
        stack_id
    }
}

/// Makes `ip` the innermost frame. A precise event gives the exact instruction, but the stack is
/// taken a little later, when that function may have called another or returned.
pub fn start_at(ip: u64, addresses: &mut Vec<u64>, mut function: impl FnMut(u64) -> i64) {
    if addresses.first() == Some(&ip) {
        return;
    }
    let wanted = function(ip);
    if let Some(depth) = addresses.iter().take(3).position(|&address| function(address) == wanted) {
        addresses.drain(..=depth);
    }
    addresses.insert(0, ip);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_precise_instruction_replaces_the_frames_that_ran_after_it() {
        let start = |ip, chain: &[u64]| {
            let mut addresses = chain.to_vec();
            start_at(ip, &mut addresses, |address| address as i64 / 100);
            addresses
        };
        assert_eq!(start(110, &[120, 250]), [110, 250]);
        assert_eq!(start(110, &[305, 120, 250]), [110, 250]);
        assert_eq!(start(110, &[255, 450]), [110, 255, 450]);
        assert_eq!(start(110, &[]), [110]);
    }

    #[test]
    fn a_reused_address_gives_a_new_stack() {
        let (mut symbols, mut rows) = (Symbols::default(), Rows::default());
        let mut stacks = Stacks::new(false);
        symbols.add_program(1, 100, 0x1000, 0x100, true);
        let first = stacks.kernel(&[0x1010], &[], &mut symbols, &mut rows);
        assert_eq!(stacks.kernel(&[0x1010], &[], &mut symbols, &mut rows).id(), first.id());
        symbols.add_program(2, 200, 0x1000, 0x100, true);
        stacks.kernel(&[0x1010], &[], &mut symbols, &mut rows);
        let functions: Vec<_> = rows.of::<Frame>().iter().map(|frame| frame.function_id).collect();
        assert_eq!(functions, [100, 200]);
    }

    #[test]
    fn other_maps_in_the_registers_give_a_new_stack() {
        let (mut symbols, mut rows) = (Symbols::default(), Rows::default());
        let mut stacks = Stacks::new(false);
        symbols.add_program(1, 100, 0x1000, 0x100, true);
        let ids = [&[(7, true)][..], &[(8, true)], &[], &[(7, true)]]
            .map(|maps| stacks.kernel(&[0x1010], maps, &mut symbols, &mut rows).id().unwrap());
        assert_eq!(ids, [0, 1, 2, 0]);
        assert_eq!((rows.of::<Frame>().len(), rows.of::<PointedMap>().len()), (3, 2));
    }
}
