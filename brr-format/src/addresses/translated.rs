//! Kernel addresses in BPF instructions, as the kernel dumps them.
//!
//! With `bpf_jit_harden`, the kernel *blinds* each constant: it moves the constant, mixed with a
//! random key, into a register of its own, and then takes the key out with an exclusive or.

use super::{is_kernel_address, is_negated_address};

type Slot = [u8; 8];

/// The register that the kernel keeps for its own rewrites.
const AX: u8 = 11;
const LOAD_WIDE: u8 = 0x18;
const CALL: u8 = 0x85;
const PSEUDO_CALL: u8 = 1;
const PSEUDO_FUNC: u8 = 4;
const ADD_IMMEDIATE: u8 = 0x07;
const ADD_REGISTER: u8 = 0x0f;
const MOVE_IMMEDIATE: u8 = 0xb7;
const MOVE_IMMEDIATE_32: u8 = 0xb4;
const MOVE_REGISTER: u8 = 0xbf;
const STORE_IMMEDIATE: u8 = 0x7a;
/// The opcodes of a blinded 16-byte load: the upper half, a shift, a move, the lower half, and an or.
pub const BLINDED_WIDE: [u8; 7] = [0xb7, 0xa7, 0x67, 0xbf, 0xb4, 0xa4, 0x4f];

pub fn scrub(code: &mut [u8]) {
    let slots = code.as_chunks_mut().0;
    unblind(slots);
    for index in 0..slots.len() {
        for secret in secret_slots(&slots[index..]) {
            let slot = &mut slots[index + secret];
            slot[4..].fill(0);
            // A move of 0 is never blinded, so one that only looks so is marked, in a spare field.
            if slot[0] == MOVE_IMMEDIATE && slot[1] < AX {
                slot[1] |= 1 << 4;
            }
        }
    }
}

/// Leaves each blinded constant plain, with a key of 0, so that it can be judged like any other.
fn unblind(slots: &mut [Slot]) {
    for index in 1..slots.len() {
        let [first, second] = [slots[index - 1], slots[index]];
        let is_move = matches!(first[0], MOVE_IMMEDIATE | MOVE_IMMEDIATE_32);
        if is_move && second[0] == first[0] - 0x10 && [first[1], second[1]] == [AX; 2] {
            let plain = immediate(&first) ^ immediate(&second);
            slots[index - 1][4..].copy_from_slice(&plain.to_le_bytes());
            slots[index][4..].fill(0);
        }
    }
}

/// The slots whose immediates make up an address, for the instruction that `slots` starts with.
fn secret_slots(slots: &[Slot]) -> &'static [usize] {
    let (code, source) = (slots[0][0], slots[0][1] >> 4);
    let extended = i64::from(immediate(&slots[0])).cast_unsigned();
    // The address of per-CPU data is a distance, and can be any number.
    let is_address = |high: usize, low: usize, next: usize| {
        let half = |index: usize| u64::from(immediate(&slots[index]).cast_unsigned());
        let this_cpu = |slot: &Slot| slot[0] == MOVE_REGISTER && slot[2..4] == [0xff; 2];
        is_kernel_address(half(high) << 32 | half(low))
            || source == 0 && slots.get(next).is_some_and(this_cpu)
    };
    let is_blinded_wide = slots.iter().map(|slot| slot[0]).take(7).eq(BLINDED_WIDE);
    let is_added = code == ADD_IMMEDIATE
        || slots[0][..2] == [MOVE_IMMEDIATE, AX]
            && slots.get(2).is_some_and(|slot| slot[0] == ADD_REGISTER);
    // Arithmetic and comparisons of 64 bits, whose second operand is the immediate.
    let extends = matches!(code & 0x0f, 0x05 | 0x07) || code == STORE_IMMEDIATE;
    match code {
        CALL if source == PSEUDO_CALL => &[],
        CALL => &[0],
        LOAD_WIDE if slots.len() > 1 && (source == PSEUDO_FUNC || is_address(1, 0, 2)) => &[0, 1],
        _ if is_blinded_wide && is_address(0, 4, 7) => &[0, 4],
        _ if extends && is_kernel_address(extended) => &[0],
        _ if is_added && is_negated_address(extended) => &[0],
        _ => &[],
    }
}

/// Both supported architectures are little-endian.
fn immediate(slot: &Slot) -> i32 {
    i32::from_le_bytes([slot[4], slot[5], slot[6], slot[7]])
}
