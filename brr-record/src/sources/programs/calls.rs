//! Finds the direct calls in translated and native code, so that they can be named while the
//! kernel's symbols are at hand.

const CALL: u8 = 0x85;
const LOAD_WIDE: u8 = 0x18;
const PSEUDO_CALL: u8 = 1;
const PSEUDO_FUNC: u8 = 4;
/// The kernel dumps a tail call as a call of the helper of this number.
const TAIL_CALL: i32 = 12;

#[derive(Debug, PartialEq)]
pub enum Target {
    /// Relative to `__bpf_call_base`.
    Helper(i32),
    TailCall,
    /// A call, or a load of a callback's address.
    Subprogram {
        index: i32,
        relative: i16,
    },
}

/// Each call with its instruction's index.
pub fn translated(code: &[u8]) -> impl Iterator<Item = (usize, Target)> {
    let instructions = code.as_chunks::<8>().0;
    let immediate = |bytes: &[u8; 8]| i32::from_ne_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]);
    instructions.iter().enumerate().filter_map(move |(at, bytes)| {
        let relative = i16::from_ne_bytes([bytes[2], bytes[3]]);
        let target = match (bytes[0], bytes[1] >> 4, immediate(bytes)) {
            (CALL, PSEUDO_CALL, index) => Target::Subprogram { index, relative },
            (CALL, 0, TAIL_CALL) => Target::TailCall,
            (CALL, _, offset) => Target::Helper(offset),
            (LOAD_WIDE, PSEUDO_FUNC, _) => {
                Target::Subprogram { index: immediate(instructions.get(at + 1)?), relative }
            }
            _ => return None,
        };
        Some((at, target))
    })
}

/// Each call's offset and the address that it goes to.
pub fn native(code: &[u8], address: u64) -> Vec<(usize, u64)> {
    if cfg!(target_arch = "x86_64") { x86_64(code, address) } else { aarch64(code, address) }
}

fn x86_64(code: &[u8], address: u64) -> Vec<(usize, u64)> {
    iced_x86::Decoder::with_ip(64, code, address, iced_x86::DecoderOptions::NONE)
        .into_iter()
        .filter(iced_x86::Instruction::is_call_near)
        .map(|call| (call.ip().wrapping_sub(address) as usize, call.near_branch_target()))
        .collect()
}

/// The JIT calls with `bl`, or builds the address 16 bits at a time and calls with `blr`.
fn aarch64(code: &[u8], address: u64) -> Vec<(usize, u64)> {
    let mut calls = Vec::new();
    let mut built: Option<(u32, u64)> = None;
    for (index, &bytes) in code.as_chunks::<4>().0.iter().enumerate() {
        let (word, at) = (u32::from_le_bytes(bytes), index * 4);
        let (register, shift) = (word & 31, (word >> 21 & 3) * 16);
        let part = u64::from(word >> 5 & 0xffff) << shift;
        built = match (word & 0xff80_0000, built) {
            (0x9280_0000, _) => Some((register, !part)), // movn
            (0xd280_0000, _) => Some((register, part)),  // movz
            (0xf280_0000, Some((same, value))) if same == register => {
                Some((register, value & !(0xffff << shift) | part)) // movk
            }
            (_, Some((register, value))) if word == 0xd63f_0000 | register << 5 => {
                calls.push((at, value));
                None
            }
            _ => None,
        };
        if word >> 26 == 0b100101 {
            let distance = i64::from((word << 6) as i32 >> 4);
            calls.push((at, address.wrapping_add(at as u64).wrapping_add_signed(distance)));
        }
    }
    calls
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_opcode_inside_an_operand_is_no_call() {
        // mov eax, 0xe8; call +0x10
        let code = [0xb8, 0xe8, 0, 0, 0, 0xe8, 0x10, 0, 0, 0];
        assert_eq!(x86_64(&code, 0x1000), [(5, 0x101a)]);
    }

    #[test]
    fn both_forms_of_arm64_call_are_found() {
        // movn x10, #0xedcb; movk x10, #0x0812, lsl 16; movk x10, #0x8000, lsl 32; blr x10; bl -8
        let words = [0x929d_b96a_u32, 0xf2a1_024a, 0xf2d0_000a, 0xd63f_0140, 0x97ff_fffe];
        let code = words.map(u32::to_le_bytes);
        assert_eq!(
            aarch64(code.as_flattened(), 0x1000),
            [(12, 0xffff_8000_0812_1234), (16, 0x1008)]
        );
    }
}
