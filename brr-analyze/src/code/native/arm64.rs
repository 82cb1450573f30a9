//! The output of the arm64 JIT.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand};

use super::super::bpf::{AX, FP};
use super::{Address, Mark, Native, Shape};

const MOV_FP_SP: u32 = 0x9100_03fd;
/// The registers in which the JIT works out an address.
const SCRATCH: std::ops::RangeInclusive<u16> = 10..=12;

fn instruction(code: &[u8]) -> Option<Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(code)).ok()
}

pub fn decode(code: &[u8]) -> Vec<Native> {
    let mut natives: Vec<Native> = Vec::new();
    // From an exclusive load up to the branch that retries it.
    let mut in_atomic_loop = false;
    // From the sum of an address and the arena's start up to the access.
    let mut in_arena = false;
    for (word, start) in code.chunks(4).zip((0..).step_by(4)) {
        let decoded = instruction(word);
        let previous = natives.last().map(|native| native.shape);
        let shape = match decoded.map_or(Shape::Other, |decoded| shape(&decoded, start)) {
            _ if word == MOV_FP_SP.to_le_bytes() => Shape::Prologue,
            shape if in_atomic_loop => {
                in_atomic_loop = !matches!(shape, Shape::Branch(target) if target < start);
                Shape::Rest
            }
            Shape::Write(0) if previous == Some(Shape::Call) => Shape::Rest,
            shape => shape,
        };
        in_atomic_loop |= decoded.is_some_and(|decoded| decoded.opcode == Opcode::LDXR);
        let whole = word.try_into().unwrap_or_default();
        let is_access = matches!(shape, Shape::Load { .. } | Shape::Store(_) | Shape::Atomic);
        let mark = match is_access && std::mem::take(&mut in_arena) {
            true => Some(Mark::InArena),
            false => unblinds(whole).then_some(Mark::Unblinds),
        };
        in_arena |= adds_arena(whole);
        natives.push(Native { bytes: start..start + word.len(), shape, mark });
    }
    natives
}

/// `eor x9, x9, x10` of either width, or the same with a key that fits in the instruction.
pub fn unblinds(word: [u8; 4]) -> bool {
    let word = u32::from_le_bytes(word);
    word & 0x7fff_ffff == 0x4a0a_0129 || word & 0x7f80_03ff == 0x5200_0129
}

/// An `add` of `x28`, which holds the arena's start, into a scratch register.
fn adds_arena(word: [u8; 4]) -> bool {
    let word = u32::from_le_bytes(word);
    word & 0xffff_fc00 == 0x8b1c_0000 && SCRATCH.contains(&(word as u16 & 31))
}

fn shape(instruction: &Instruction, offset: usize) -> Shape {
    use Opcode::*;
    let dst = register(instruction.operands[0]).and_then(bpf_register);
    match instruction.opcode {
        BL | BLR => Shape::Call,
        BR => Shape::TailCall,
        B => Shape::Jump(target(instruction, offset)),
        RET => Shape::Return,
        Bcc(_) | CBZ | CBNZ | TBZ | TBNZ => Shape::Branch(target(instruction, offset).unwrap_or(0)),
        LDXR | LDADD(_) | LDCLR(_) | LDEOR(_) | LDSET(_) | SWP(_) | CAS(_) => Shape::Atomic,
        LDR | LDRB | LDRH | LDRSB | LDRSH | LDRSW | LDUR | LDURB | LDURH | LDURSB | LDURSH
        | LDURSW | LDAR | LDARB | LDARH => dst
            .zip(address(instruction))
            .map_or(Shape::Other, |(dst, from)| Shape::Load { dst, from }),
        STR | STRB | STRH | STRW | STUR | STURB | STURH | STLR | STLRB | STLRH => {
            address(instruction).map_or(Shape::Other, Shape::Store)
        }
        MOVK if dst.is_some() => Shape::Rest,
        STP | LDP => Shape::Other,
        _ => dst.filter(|dst| *dst != FP).map_or(Shape::Other, Shape::Write),
    }
}

fn register(operand: Operand) -> Option<u16> {
    match operand {
        Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => Some(number),
        _ => None,
    }
}

fn target(instruction: &Instruction, offset: usize) -> Option<usize> {
    instruction.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => offset.checked_add_signed(*distance as isize),
        _ => None,
    })
}

fn address(instruction: &Instruction) -> Option<Address> {
    let (base, offset) = match instruction.operands[1] {
        Operand::RegPreIndex(base, offset, _) | Operand::RegPostIndex(base, offset) => {
            (base, Some(offset.into()))
        }
        Operand::RegRegOffset(base, ..) => (base, None),
        _ => return None,
    };
    match base {
        // The stack is also reached from its other end, through `x27` or `sp`.
        25 | 27 | 31 => Some(Address { base: Some(FP), offset: None }),
        _ if SCRATCH.contains(&base) => Some(Address { base: None, offset: None }),
        _ => Some(Address { base: Some(bpf_register(base)?), offset }),
    }
}

fn bpf_register(number: u16) -> Option<u8> {
    let number = u8::try_from(number).ok()?;
    match number {
        0..=4 => Some(number + 1),
        // Which of the two depends on the kernel.
        7 | 8 => Some(0),
        9 => Some(AX),
        19..=22 => Some(number - 13),
        25 => Some(FP),
        _ => None,
    }
}

pub fn text(code: &[u8], offset: usize) -> String {
    let Some(instruction) = instruction(code) else { return "(data)".into() };
    let text = instruction.to_string();
    match (text.split_once('$'), target(&instruction, offset)) {
        _ if instruction.opcode == Opcode::BL => "bl".into(),
        (Some((start, _)), Some(target)) => format!("{start}{target:#x}"),
        _ => text,
    }
}
