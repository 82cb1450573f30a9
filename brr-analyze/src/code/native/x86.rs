//! The output of the x86-64 JIT.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, Instruction, IntelFormatter, Mnemonic, OpKind,
    Register,
};

use super::super::bpf::{AX, FP};
use super::{Address, Mark, Native, Shape};

pub fn decode(code: &[u8]) -> Vec<Native> {
    let (mut saved, mut previous) = (0, Shape::Other);
    let lift = |instruction: Instruction| {
        // A division, a multiplication or a shift saves these and restores them, with no jump in
        // between. A tail call pops `rax` too, but only after its checks.
        let is_fixed =
            matches!(instruction.op0_register(), Register::RAX | Register::RDX | Register::RCX);
        let restores = is_fixed && instruction.mnemonic() == Mnemonic::Pop && saved > 0;
        saved = match instruction.mnemonic() {
            _ if instruction.flow_control() != FlowControl::Next => 0,
            Mnemonic::Push if is_fixed => saved + 1,
            _ => saved - usize::from(restores),
        };
        let finishes = restores || previous == Shape::Divide;
        previous = if finishes { Shape::Rest } else { shape(&instruction) };
        let bytes = instruction.ip() as usize..instruction.next_ip() as usize;
        Native { bytes, shape: previous, mark: mark(&instruction) }
    };
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(lift).collect()
}

fn mark(instruction: &Instruction) -> Option<Mark> {
    let unblinds = instruction.mnemonic() == Mnemonic::Xor
        && bpf_register(instruction.op0_register()) == Some(AX)
        && instruction.try_immediate(1).is_ok();
    let in_arena = instruction.memory_index() == Register::R12;
    unblinds.then_some(Mark::Unblinds).or(in_arena.then_some(Mark::InArena))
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
        (_, Push | Pop | Cmp | Test) => Shape::Other,
        (_, Div | Idiv) => Shape::Divide,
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
