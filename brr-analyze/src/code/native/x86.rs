//! The output of the x86-64 JIT.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, Instruction, IntelFormatter, Mnemonic, OpKind,
    Register,
};

use super::super::bpf::{AX, FP};
use super::{Address, Native, Shape};

/// A division saves `rax`, and restores it within this many instructions.
const DIVISION_TAIL: usize = 3;

pub fn decode(code: &[u8]) -> Vec<Native> {
    let mut since_division = usize::MAX;
    let lift = |instruction: Instruction| {
        let divides = matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv);
        since_division = if divides { 0 } else { since_division.saturating_add(1) };
        let shape = match shape(&instruction) {
            Shape::TailCall if since_division <= DIVISION_TAIL => Shape::Rest,
            shape => shape,
        };
        Native { bytes: instruction.ip() as usize..instruction.next_ip() as usize, shape }
    };
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(lift).collect()
}

fn shape(instruction: &Instruction) -> Shape {
    use Mnemonic::*;
    let (first, second) = (instruction.op0_register(), instruction.op1_register());
    let in_memory = |operand| instruction.op_kind(operand) == OpKind::Memory;
    match (instruction.flow_control(), instruction.mnemonic()) {
        (FlowControl::Call | FlowControl::IndirectCall, _) => Shape::Call,
        (FlowControl::ConditionalBranch, _) => Shape::Branch(instruction.near_branch64() as usize),
        (FlowControl::UnconditionalBranch, _) => {
            Shape::Jump(Some(instruction.near_branch64() as usize))
        }
        (FlowControl::IndirectBranch, _) => Shape::Jump(None),
        (FlowControl::Return, _) => Shape::Return,
        (_, Int3) => Shape::Rest,
        // A tail call pops its counter there, whether it then jumps directly or not.
        (_, Pop) if first == Register::RAX => Shape::TailCall,
        // Into the frame pointer, or to point at the counter of tail calls.
        (_, Mov) if second == Register::RSP => Shape::Prologue,
        (_, Push | Pop | Cmp | Test | Div | Idiv) => Shape::Other,
        (_, Xchg) if in_memory(0) => Shape::Atomic,
        _ if instruction.has_lock_prefix() => Shape::Atomic,
        (_, Mov) if in_memory(0) => address(instruction).map_or(Shape::Other, Shape::Store),
        (_, Mov | Movzx | Movsx | Movsxd) if in_memory(1) => {
            let load = bpf_register(first).zip(address(instruction));
            load.map_or(Shape::Other, |(dst, from)| Shape::Load { dst, from })
        }
        _ => bpf_register(first).filter(|dst| *dst != FP).map_or(Shape::Other, Shape::Write),
    }
}

/// An arena's accesses add its start, which is in `r12`.
fn address(instruction: &Instruction) -> Option<Address> {
    let base = match (instruction.memory_base(), instruction.memory_index()) {
        (base, Register::None | Register::R12) => bpf_register(base)?,
        _ => return None,
    };
    let offset = instruction.memory_displacement64().cast_signed();
    Some(Address { base: Some(base), offset: Some(offset) })
}

fn bpf_register(register: Register) -> Option<u8> {
    use Register::{R8, R9, R10, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RSI};
    match register.full_register() {
        // A program with a private stack has its frame pointer in `r9`.
        RBP | R9 => Some(FP),
        R10 => Some(AX),
        register => {
            let order = [RAX, RDI, RSI, RDX, RCX, R8, RBX, R13, R14, R15];
            (0..).zip(order).find_map(|(number, known)| (known == register).then_some(number))
        }
    }
}

pub fn text(code: &[u8], offset: usize) -> String {
    let instruction = Decoder::with_ip(64, code, offset as u64, DecoderOptions::NONE).decode();
    if instruction.is_call_near() {
        return "call".into();
    }
    if instruction.is_jmp_near() && instruction.near_branch64() == instruction.next_ip() {
        return "jmp (outside)".into();
    }
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_signed_immediate_operands(true);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let mut text = String::new();
    formatter.format(&instruction, &mut text);
    text
}
