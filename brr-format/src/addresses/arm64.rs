//! Kernel addresses in the output of the arm64 JIT.

use super::is_kernel_address;

/// The 16 bits that a `movz`, `movn` or `movk` carries.
const MOVE_IMMEDIATE: u32 = 0xffff << 5;
/// The opcode of a `b` or a `bl`. The other bits are the distance.
const BRANCH_OPCODE: u32 = 0xfc00_0000;

pub fn scrub(code: &mut [u8]) {
    let slots = code.as_chunks_mut().0;
    let mut words: Vec<u32> = slots.iter().map(|slot| u32::from_le_bytes(*slot)).collect();
    for index in 0..words.len() {
        let word = words[index];
        // The word that a signed field of so many bits, from this bit up, leads to.
        let target = |lowest: u32, bits: u32| {
            let distance = (word << (32 - lowest - bits)).cast_signed() >> (32 - bits);
            index.checked_add_signed(distance as isize).filter(|&target| target < words.len())
        };
        let is_call = word & BRANCH_OPCODE == 0x9400_0000;
        let is_jump = word & BRANCH_OPCODE == 0x1400_0000;
        let loads_literal = word >> 24 == 0x58;
        let starts_constant = word & 0x3f80_0000 == 0x1280_0000;
        if is_call || is_jump && target(0, 26).is_none() {
            words[index] &= BRANCH_OPCODE;
        } else if let Some(literal) = target(5, 19).filter(|&at| loads_literal && at > index) {
            // The address of an attached trampoline is a literal after the code.
            words.iter_mut().skip(literal).take(2).for_each(|word| *word = 0);
        } else if starts_constant {
            scrub_constant(&mut words[index..]);
        }
    }
    slots.iter_mut().zip(words).for_each(|(slot, word)| *slot = word.to_le_bytes());
}

/// A constant is a `movn` or `movz`, and up to three `movk`.
fn scrub_constant(words: &mut [u32]) {
    const MOVK: u32 = 0x7280_0000;
    /// `eor x9, x9, x10` of either width, which unblinds a constant.
    const UNBLIND: u32 = 0x4a0a_0129;
    /// `mrs` of `tpidr_el1` or `tpidr_el2`, which hold this CPU's offset. The address of per-CPU
    /// data, such as a private stack, comes just before, and can be any number.
    const THIS_CPU: [u32; 2] = [0xd538_d080, 0xd53c_d040];
    let first = words[0];
    let continues = |word: &&u32| **word & 0x7f80_001f == MOVK | first & 31;
    let length = 1 + words[1..].iter().take(3).take_while(continues).count();
    let shift = |word: u32| (word >> 21 & 3) * 16;
    let part = |word: u32| u64::from(word >> 5 & 0xffff) << shift(word);
    let start = if first >> 30 & 1 == 0 { !part(first) } else { part(first) };
    let keep = |value: u64, word: &u32| value & !(0xffff << shift(*word)) | part(*word);
    let is_address =
        first >> 31 == 1 && is_kernel_address(words[1..length].iter().fold(start, keep));
    let tells = |next: &u32| next & 0x7fff_ffff == UNBLIND || THIS_CPU.contains(&(next & !31));
    if is_address || words.get(length).is_some_and(tells) {
        words[..length].iter_mut().for_each(|word| *word &= !MOVE_IMMEDIATE);
    }
}
