//! The output of the arm64 JIT.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand};

use super::super::bpf::{AX, FP};
use super::{Address, Native, Shape, is_kernel_address};

const MOV_FP_SP: u32 = 0x9100_03fd;
/// The registers in which the JIT works out an address.
const SCRATCH: std::ops::RangeInclusive<u16> = 10..=12;
/// The 16 bits that a `movz`, `movn` or `movk` carries.
const MOVE_IMMEDIATE: u32 = 0xffff << 5;

fn instruction(code: &[u8]) -> Option<Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(code)).ok()
}

pub fn decode(code: &[u8]) -> Vec<Native> {
    let mut natives: Vec<Native> = Vec::new();
    // From an exclusive load up to the branch that retries it.
    let mut in_atomic_loop = false;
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
        natives.push(Native { bytes: start..start + word.len(), shape });
    }
    natives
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

pub fn scrub(code: &mut [u8]) {
    let bytes = code.len();
    let slots = code.as_chunks_mut().0;
    let mut words: Vec<u32> = slots.iter().map(|slot| u32::from_le_bytes(*slot)).collect();
    for index in 0..words.len() {
        let Some(decoded) = instruction(&words[index].to_le_bytes()) else { continue };
        let target = target(&decoded, index * 4).filter(|target| *target < bytes);
        match (decoded.opcode, target) {
            (Opcode::BL, _) | (Opcode::B, None) => words[index] &= 0xfc00_0000,
            // The address of an attached trampoline is a literal after the code.
            (Opcode::LDR, Some(literal)) if literal > index * 4 => {
                words.iter_mut().skip(literal / 4).take(2).for_each(|word| *word = 0);
            }
            (Opcode::MOVN | Opcode::MOVZ, _) => scrub_constant(&mut words[index..]),
            _ => {}
        }
    }
    slots.iter_mut().zip(words).for_each(|(slot, word)| *slot = word.to_le_bytes());
}

/// A constant is a `movn` or `movz`, and up to three `movk`.
fn scrub_constant(words: &mut [u32]) {
    const MOVK: u32 = 0x7280_0000;
    /// `eor x9, x9, x10` of either width, which unblinds a constant.
    const UNBLIND: u32 = 0x4a0a_0129;
    let first = words[0];
    let continues = |word: &&u32| **word & 0x7f80_001f == MOVK | first & 31;
    let length = 1 + words[1..].iter().take(3).take_while(continues).count();
    let shift = |word: u32| (word >> 21 & 3) * 16;
    let part = |word: u32| u64::from(word >> 5 & 0xffff) << shift(word);
    let start = if first >> 30 & 1 == 0 { !part(first) } else { part(first) };
    let keep = |value: u64, word: &u32| value & !(0xffff << shift(*word)) | part(*word);
    let is_address =
        first >> 31 == 1 && is_kernel_address(words[1..length].iter().fold(start, keep));
    if is_address || words.get(length).is_some_and(|word| word & 0x7fff_ffff == UNBLIND) {
        words[..length].iter_mut().for_each(|word| *word &= !MOVE_IMMEDIATE);
    }
}
