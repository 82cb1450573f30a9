//! Constants that the kernel has blinded, as it does under `bpf_jit_harden`.
//!
//! To *blind* an instruction, the kernel puts two before it: one moves its constant, mixed with a
//! random key, into `AX`, and one takes the key out again. The dump of a program shows them. The
//! dump of one with subprograms may not, since each function can be blinded in a copy of its own.

use brr_format::addresses::BLINDED_WIDE;

use super::bpf::{AX, Instruction, Operand, Wide};

/// How many slots a blinded constant adds, and a blinded 16-byte load.
const GROWTH: usize = 2;
const WIDE_GROWTH: usize = 5;

/// The instructions of a function that blinding has changed, or would change.
#[derive(Debug, Default)]
pub struct Blinding {
    /// Whether the translated code shows it.
    pub shown: bool,
    /// The first slot of each, and whether it is a 16-byte load, which has two constants.
    pub constants: Vec<(usize, bool)>,
}

impl Blinding {
    /// Makes each blinded instruction among `instructions`, decoded from `code`, plain again. It
    /// stays in its last slots, so that jumps keep their distances.
    pub fn undo(code: &[u8], instructions: &mut [Instruction]) -> Self {
        let slots: &[[u8; 8]] = code.as_chunks().0;
        let (mut constants, mut index) = (Vec::new(), 0);
        while index < slots.len() {
            let Some((plain, growth)) = plain(&slots[index..], &instructions[index..]) else {
                index += 1;
                continue;
            };
            let wide = growth == WIDE_GROWTH;
            let end = index + growth + 1 + usize::from(wide);
            instructions[index..end].fill(Instruction::Continued);
            instructions[index + growth] = plain;
            constants.push((index, wide));
            index = end;
        }
        let shown = !constants.is_empty();
        if !shown {
            let blindable = slots.iter().enumerate().filter(|(_, slot)| is_blindable(slot));
            constants.extend(blindable.map(|(index, slot)| (index, slot[0] == 0x18)));
        }
        Self { shown, constants }
    }

    /// How many keys the native code takes out, if it is blinded.
    pub fn keys(&self) -> usize {
        self.constants.iter().map(|&(_, wide)| 1 + usize::from(wide)).sum()
    }

    /// Turns indexes that blinding has pushed along back into what they were. They must be in
    /// order. `None` if one of them is in the midst of what blinding added.
    pub fn pull_back(&self, indexes: &[usize]) -> Option<Vec<usize>> {
        // Each slot of a 16-byte load grows by itself.
        let growths = self.constants.iter().flat_map(|&(index, wide)| match wide {
            true => vec![(index, WIDE_GROWTH - GROWTH), (index + 1, GROWTH)],
            false => vec![(index, GROWTH)],
        });
        let (mut growths, mut added) = (growths.peekable(), 0);
        let pull = |&pushed: &usize| {
            while let Some((index, growth)) = growths.next_if(|(index, _)| index + added < pushed) {
                added += growth;
                (index + added < pushed).then_some(())?;
            }
            pushed.checked_sub(added)
        };
        indexes.iter().map(pull).collect()
    }
}

/// The instruction that was blinded into those at the start, and how many slots that added.
fn plain(slots: &[[u8; 8]], instructions: &[Instruction]) -> Option<(Instruction, usize)> {
    let constant = |at: usize| {
        let [first, second] = [slots.get(at)?, slots.get(at + 1)?];
        let is_pair = matches!([first[0], second[0]], [0xb7, 0xa7] | [0xb4, 0xa4]);
        (is_pair && first[1] & 15 == AX && second[1] == AX)
            .then(|| immediate(first) ^ immediate(second))
    };
    let value = constant(0)?;
    if slots.iter().map(|slot| slot[0]).take(BLINDED_WIDE.len()).eq(BLINDED_WIDE) {
        // The recorder marks a map as the kernel does in a plain load.
        let value = Wide::new(slots[0][1] >> 4, constant(4)?, value);
        return Some((Instruction::LoadWide { dst: slots[3][1] & 15, value }, WIDE_GROWTH));
    }
    let mut instruction = *instructions.get(GROWTH)?;
    match &mut instruction {
        Instruction::Arithmetic { operand, .. }
        | Instruction::Branch { right: operand, .. }
        | Instruction::Store { value: operand, .. } => *operand = Operand::Immediate(value),
        _ => return None,
    }
    Some((instruction, GROWTH))
}

/// As the kernel's `bpf_jit_blind_insn` decides.
fn is_blindable(slot: &[u8; 8]) -> bool {
    let (code, dst, src) = (slot[0], slot[1] & 15, slot[1] >> 4);
    dst != AX
        && match (code & 0x0f, code >> 4) {
            // A move of 0 becomes an exclusive or. One whose 0 stands for an address is marked.
            (0x04 | 0x07, 0xb) => immediate(slot) != 0 || src != 0,
            (0x04 | 0x07, operation) => matches!(operation, 0..=5 | 9 | 0xa),
            (0x05 | 0x06, test) => matches!(test, 1..=7 | 0xa..=0xd),
            (0x02 | 0x0a, mode) => matches!(mode, 6 | 7),
            // The address of a function is filled in later.
            _ => code == 0x18 && src != 4,
        }
}

fn immediate(&[_, _, _, _, bytes @ ..]: &[u8; 8]) -> i32 {
    i32::from_le_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_are_pulled_back_past_each_constant() {
        let blinding = Blinding { shown: false, constants: vec![(1, false), (3, true)] };
        assert_eq!(blinding.pull_back(&[0, 1, 4, 5, 12, 20]), Some(vec![0, 1, 2, 3, 5, 13]));
        assert_eq!(blinding.pull_back(&[2]), None);
    }
}
