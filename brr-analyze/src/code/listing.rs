//! A function's translated and native instructions side by side, as text.

use std::ops::Range;

use super::align::Alignment;
use super::bpf::{self, Instruction, Operand, Place, Wide};
use super::native::Shape;
use super::program::Function;

/// A native instruction, a translated one that has no native code, or the first of both.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listed {
    /// The index within the program. The prologue and the epilogue may have none.
    pub instruction: Option<i64>,
    /// The translated instruction, on the first of its rows.
    pub bpf: Option<String>,
    pub bytes: Option<Range<usize>>,
    pub native: Option<String>,
}

pub fn listing(function: &Function, map_name: &dyn Fn(i64) -> String) -> Vec<Listed> {
    let alignment = Alignment::of(function);
    let translated = |index: usize| Listed {
        instruction: Some(function.in_program(index)),
        bpf: Some(text(function, index, map_name)),
        ..Listed::default()
    };
    let alone = |indexes: Range<usize>| {
        indexes
            .filter(|index| function.instructions[*index] != Instruction::Continued)
            .map(translated)
    };
    let (mut rows, mut next) = (Vec::new(), 0);
    for (native, owner) in alignment.natives.iter().zip(&alignment.owners) {
        let mut row =
            Listed { instruction: owner.map(|i| function.in_program(i)), ..Listed::default() };
        if let Some(index) = owner.filter(|index| *index >= next) {
            rows.extend(alone(next..index));
            (row, next) = (translated(index), index + 1);
        }
        let text = function.arch.map(|arch| arch.text(&function.native, native.bytes.clone()));
        let callee = owner.and_then(|index| function.target_name(index));
        row.native = match (native.shape, text, callee) {
            (Shape::Call, Some(text), Some(callee)) => Some(format!("{text} <{callee}>")),
            (_, text, _) => text,
        };
        rows.push(Listed { bytes: Some(native.bytes.clone()), ..row });
    }
    rows.extend(alone(next..function.instructions.len()));
    rows
}

/// In the notation of the verifier's log, but with the index that a jump leads to.
fn text(function: &Function, index: usize, map_name: &dyn Fn(i64) -> String) -> String {
    let goto = |jump| bpf::target(index, jump).map_or(-1, |target| function.in_program(target));
    let callee = function.target_name(index).unwrap_or("unknown");
    match function.instructions[index] {
        Instruction::Arithmetic { op, wide, dst, operand: right, variant } => {
            let (dst, right) = (operand(Operand::Register(dst), wide), operand(right, wide));
            match (op, variant) {
                (bpf::NEG, _) => format!("{dst} = -{dst}"),
                (bpf::MOV, 1) => format!("{dst} = addr_space_cast({right})"),
                (bpf::MOV, 2..) => format!("{dst} = (s{variant}){right}"),
                (_, 1) => format!("{dst} s{}= {right}", operator(op)),
                _ => format!("{dst} {}= {right}", operator(op)),
            }
        }
        Instruction::Swap { dst, bits } => format!("r{dst} = swap{bits} r{dst}"),
        Instruction::ThisCpu { dst, src } => format!("r{dst} = this_cpu(r{src})"),
        Instruction::LoadWide { dst, value } => match value {
            Wide::Number(number) => format!("r{dst} = {number:#x}"),
            Wide::Map(map_id) => format!("r{dst} = map[{}]", map_name(map_id.into())),
            Wide::MapValue { map_id, offset } => {
                format!("r{dst} = map[{}][0]+{offset}", map_name(map_id.into()))
            }
            Wide::Function => format!("r{dst} = &{callee}"),
        },
        Instruction::Load { dst, from, signed } => format!("r{dst} = {}", memory(from, signed)),
        Instruction::Store { to, value } => {
            format!("{} = {}", memory(to, false), operand(value, true))
        }
        Instruction::Atomic { at, src, op } => {
            let (at, sign) = (memory(at, false), operator(op as u8 & 0xf0));
            match op {
                bpf::COMPARE_EXCHANGE => format!("r0 = cmpxchg({at}, r0, r{src})"),
                0xe1 => format!("r{src} = xchg({at}, r{src})"),
                _ if op & bpf::FETCH != 0 => format!("r{src} = fetch({at} {sign}= r{src})"),
                _ => format!("lock {at} {sign}= r{src}"),
            }
        }
        Instruction::Branch { op, wide, left, right, jump } => {
            const TESTS: [&str; 14] =
                ["?", "==", ">", ">=", "&", "!=", "s>", "s>=", "?", "?", "<", "<=", "s<", "s<="];
            let (left, right) = (operand(Operand::Register(left), wide), operand(right, wide));
            let test = TESTS.get(usize::from(op >> 4)).unwrap_or(&"?");
            format!("if {left} {test} {right} goto {}", goto(jump))
        }
        Instruction::Jump(jump) => format!("goto {}", goto(jump)),
        Instruction::JumpTo(register) => format!("gotox r{register}"),
        Instruction::Call { .. } => format!("call {callee}"),
        Instruction::Exit => "exit".into(),
        Instruction::Barrier => "nospec".into(),
        Instruction::Continued => String::new(),
        Instruction::Unknown(code) => format!("(opcode {code:#04x})"),
    }
}

fn operator(op: u8) -> &'static str {
    const OPERATORS: [&str; 13] =
        ["+", "-", "*", "/", "|", "&", "<<", ">>", "-", "%", "^", "", "s>>"];
    OPERATORS.get(usize::from(op >> 4)).unwrap_or(&"?")
}

fn operand(operand: Operand, wide: bool) -> String {
    match operand {
        Operand::Register(register) => format!("{}{register}", if wide { 'r' } else { 'w' }),
        Operand::Immediate(number) => number.to_string(),
    }
}

fn memory(place: Place, signed: bool) -> String {
    let sign = if signed { 's' } else { 'u' };
    format!("*({sign}{} *)(r{} {:+})", place.bytes * 8, place.base, place.offset)
}
