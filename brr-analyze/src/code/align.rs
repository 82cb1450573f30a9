//! Finds each translated instruction in the native code. The kernel keeps no such table.
//!
//! The JIT keeps the order of instructions and puts each BPF register in a fixed register, so the
//! calls and memory accesses of the translated code are a subsequence of the native ones. Where
//! the earliest and the latest way to find that subsequence agree, there is no other: only then
//! is an instruction *pinned*. Line information, where there is any, narrows the search first,
//! and so do blinded constants, since both forms of the code have those in the same order.

use std::ops::Range;

use super::bpf::{self, AX, FP, Instruction, Operand, Place};
use super::helpers::jit_may_inline;
use super::native::{Address, Arch, Mark, Native, Shape};
use super::program::Function;

/// How far to look for an instruction that is not pinned.
const LOOK_AHEAD: usize = 24;

pub struct Alignment {
    pub natives: Vec<Native>,
    /// For each translated instruction, the native one that does its work.
    keys: Vec<Option<Key>>,
    /// For each native instruction, the translated one that it was made for. Exact for those
    /// pinned, and the best fit for the arithmetic and the jumps between them.
    pub owners: Vec<Option<usize>>,
    /// The stretches between pins and anchors, in order.
    gaps: Vec<Stretch>,
    /// Translated instructions and the offsets at which they are known to start, in order.
    anchors: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
struct Key {
    native: usize,
    pinned: bool,
}

/// Translated instructions, and the native ones among which they must be.
#[derive(Clone)]
struct Stretch {
    translated: Range<usize>,
    native: Range<usize>,
}

impl Alignment {
    pub fn of(function: &Function) -> Self {
        let mut natives =
            function.arch.map(|arch| arch.decode(&function.native)).unwrap_or_default();
        let mut anchors = blinded_constants(function, &mut natives);
        anchors.extend(&function.anchors);
        anchors.sort_unstable();
        let gaps = between_anchors(function, &anchors, &natives);
        let (keys, owners) = (vec![None; function.instructions.len()], vec![None; natives.len()]);
        let mut alignment = Self { natives, keys, owners, gaps, anchors };
        let instruction = |index: usize| function.instructions[index];
        let is_call = |index| matches!(instruction(index), Instruction::Call { .. });
        alignment.pin(function, is_call);
        alignment.pin(function, |index| {
            is_call(index) && !function.target_name(index).is_some_and(jit_may_inline)
        });
        alignment.pin(function, |index| is_off_stack(instruction(index)));
        alignment.fit_the_rest(function);
        alignment
    }

    /// The bytes of a pinned instruction, without those that prepare its operands.
    pub fn pinned(&self, index: usize) -> Option<Range<usize>> {
        let key = self.keys.get(index)?.filter(|key| key.pinned)?;
        let rest =
            self.natives[key.native + 1..].iter().take_while(|next| next.shape == Shape::Rest);
        self.bytes(key.native..key.native + 1 + rest.count())
    }

    /// All bytes that were made for an instruction.
    pub fn owned(&self, index: usize) -> Option<Range<usize>> {
        let key = (*self.keys.get(index)?)?.native;
        let mine = |owner: &&Option<usize>| **owner == Some(index);
        let start = key - self.owners[..key].iter().rev().take_while(mine).count();
        self.bytes(start..key + self.owners[key..].iter().take_while(mine).count())
    }

    /// Where the native code of an instruction starts, or else that of the next which has any.
    pub fn start(&self, index: usize) -> Option<usize> {
        if index == 0 {
            return Some(0);
        }
        let anchor = self.anchors.get(self.anchors.partition_point(|anchor| anchor.0 < index));
        let mut later = index..anchor.map_or(self.keys.len(), |anchor| anchor.0);
        let found = later.find_map(|index| self.owned(index)).map(|bytes| bytes.start);
        found.or(anchor.map(|anchor| anchor.1))
    }

    /// The bytes among which an instruction that is not pinned must be.
    pub fn around(&self, index: usize) -> Option<Range<usize>> {
        let gap = self.gaps.get(self.gaps.partition_point(|gap| gap.translated.end <= index))?;
        self.bytes(gap.native.clone())
    }

    /// Where a pinned call returns to.
    pub fn return_offset(&self, index: usize) -> Option<usize> {
        self.keys.get(index)?.filter(|key| key.pinned).map(|key| self.natives[key.native].bytes.end)
    }

    fn bytes(&self, natives: Range<usize>) -> Option<Range<usize>> {
        let natives = self.natives.get(natives)?;
        Some(natives.first()?.bytes.start..natives.last()?.bytes.end)
    }

    /// Pins what it can of the chosen instructions, and splits the gaps there.
    fn pin(&mut self, function: &Function, chosen: impl Fn(usize) -> bool) {
        for mut gap in std::mem::take(&mut self.gaps) {
            let wanted: Vec<_> = gap.translated.clone().filter(|index| chosen(*index)).collect();
            let fit = |index, native: usize| fits(function, index, self.natives[native].shape);
            let earliest = embed(wanted.iter().copied(), gap.native.clone(), fit);
            let latest = embed(wanted.iter().copied().rev(), gap.native.clone().rev(), fit);
            let both = earliest.into_iter().flatten().zip(latest.into_iter().flatten().rev());
            for (&index, (native, other)) in wanted.iter().zip(both) {
                if native == other {
                    self.keys[index] = Some(Key { native, pinned: true });
                    let translated = gap.translated.start..index;
                    self.gaps.push(Stretch { translated, native: gap.native.start..native });
                    (gap.translated.start, gap.native.start) = (index + 1, native + 1);
                }
            }
            self.gaps.push(gap);
        }
    }

    fn fit_the_rest(&mut self, function: &Function) {
        for gap in &self.gaps {
            let mut next = gap.native.start;
            for index in gap.translated.clone() {
                let usable = (next..gap.native.end).take(LOOK_AHEAD);
                let mut usable = usable.filter(|at| fits(function, index, self.natives[*at].shape));
                if let Some(native) = usable.next() {
                    self.keys[index] = Some(Key { native, pinned: false });
                    next = native + 1;
                }
            }
        }
        let mut next = 0;
        for (index, key) in self.keys.iter().enumerate() {
            let Some(key) = key else { continue };
            let rest = self.natives[key.native + 1..].iter().take_while(|n| n.shape == Shape::Rest);
            let end = key.native + 1 + rest.count();
            for native in next..end {
                self.owners[native] =
                    (self.natives[native].shape != Shape::Prologue).then_some(index);
            }
            next = end;
        }
    }
}

/// The first match for each of `wanted` in turn, if all have one.
pub fn embed<A: Copy, B: Copy>(
    wanted: impl Iterator<Item = A>,
    mut among: impl Iterator<Item = B>,
    fits: impl Fn(A, B) -> bool,
) -> Option<Vec<B>> {
    wanted.map(|one| among.find(|other| fits(one, *other))).collect()
}

/// An anchor for each blinded instruction. The second constant of a 16-byte load is marked as the
/// rest of that load.
fn blinded_constants(function: &Function, natives: &mut [Native]) -> Vec<(usize, usize)> {
    let (mut constants, mut start) = (Vec::new(), 0);
    for (at, native) in natives.iter().enumerate() {
        match native.mark {
            Some(Mark::Unblinds) => constants.push(std::mem::replace(&mut start, at + 1)..at + 1),
            _ if native.shape == Shape::Write(AX) => start = at,
            _ => {}
        }
    }
    if constants.len() != function.blinding.keys() {
        return Vec::new();
    }
    let mut constants = constants.into_iter();
    let anchor = |&(index, wide): &(usize, bool)| {
        let start = natives[constants.next()?.start].bytes.start;
        if wide {
            let lower = constants.next()?;
            let rest = natives[lower.start..].iter_mut().take(lower.len() + 1);
            rest.for_each(|native| native.shape = Shape::Rest);
        }
        Some((index, start))
    };
    function.blinding.constants.iter().filter_map(anchor).collect()
}

fn between_anchors(
    function: &Function,
    anchors: &[(usize, usize)],
    natives: &[Native],
) -> Vec<Stretch> {
    let mut rest = Stretch { translated: 0..function.instructions.len(), native: 0..natives.len() };
    let mut stretches = Vec::new();
    for &(index, offset) in anchors {
        if let Ok(native) = natives.binary_search_by_key(&offset, |native| native.bytes.start)
            && index > rest.translated.start
            && native >= rest.native.start
        {
            let translated = rest.translated.start..index;
            stretches.push(Stretch { translated, native: rest.native.start..native });
            (rest.translated.start, rest.native.start) = (index, native);
        }
    }
    stretches.push(rest);
    stretches
}

fn is_off_stack(instruction: Instruction) -> bool {
    match instruction {
        Instruction::Load { from: place, .. } | Instruction::Store { to: place, .. } => {
            place.base != FP
        }
        Instruction::Atomic { .. } => true,
        _ => false,
    }
}

/// Whether the JIT could have made an instruction of that shape for this one.
fn fits(function: &Function, index: usize, shape: Shape) -> bool {
    let same = |register: u8, other: u8| register.min(AX) == other;
    let reaches = |address: Address, place: Place| {
        address.base.is_none_or(|base| same(place.base, base))
            && address.offset.is_none_or(|offset| offset == i64::from(place.offset))
    };
    match (function.instructions[index], shape) {
        (Instruction::Call { .. }, Shape::Call) => !function.is_tail_call(index),
        (Instruction::Call { .. }, Shape::TailCall) => function.is_tail_call(index),
        (Instruction::Load { dst, from, .. }, Shape::Load { dst: other, from: address }) => {
            same(dst, other) && reaches(address, from)
        }
        (Instruction::Store { to, .. }, Shape::Store(address)) => reaches(address, to),
        // These two need no code.
        (Instruction::Jump(0), _) => false,
        (Instruction::Arithmetic { op: bpf::MOV, wide: true, dst, operand, variant: 0 }, _)
            if operand == Operand::Register(dst) =>
        {
            false
        }
        (Instruction::Arithmetic { op: bpf::DIV | bpf::MOD, .. }, _)
            if function.arch == Some(Arch::X86) =>
        {
            shape == Shape::Divide
        }
        (
            Instruction::Arithmetic { dst, .. }
            | Instruction::Swap { dst, .. }
            | Instruction::ThisCpu { dst, .. }
            | Instruction::LoadWide { dst, .. },
            Shape::Write(other),
        ) => same(dst, other),
        (Instruction::Atomic { .. }, Shape::Atomic)
        | (Instruction::Branch { .. }, Shape::Branch(_))
        | (Instruction::Jump(_) | Instruction::JumpTo(_) | Instruction::Exit, Shape::Jump(_))
        | (Instruction::Exit, Shape::Return) => true,
        _ => false,
    }
}
