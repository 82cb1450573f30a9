//! Kernel addresses in the output of the x86-64 JIT.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::{is_kernel_address, is_negated_address};

pub fn scrub(code: &mut [u8]) {
    let mut fields = Vec::new();
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    // The immediate of the instruction before.
    let mut previous = None;
    while decoder.can_decode() {
        let instruction = decoder.decode();
        let (start, at) = (instruction.ip() as usize, decoder.get_constant_offsets(&instruction));
        let immediate =
            at.has_immediate().then(|| (start + at.immediate_offset(), at.immediate_size()));
        fields.extend(immediate.filter(|_| has_secret_immediate(&instruction, code.len())));
        let per_cpu = instruction.segment_prefix() == Register::GS;
        let absolute = matches!(instruction.memory_base(), Register::None | Register::RIP);
        if at.has_displacement() && (absolute || per_cpu) {
            fields.push((start + at.displacement_offset(), at.displacement_size()));
        }
        // The address of per-CPU data, such as a private stack, can be any number. What tells it
        // is that this CPU's offset is added next.
        fields.extend(previous.filter(|_| per_cpu && instruction.mnemonic() == Mnemonic::Add));
        previous = immediate.filter(|_| instruction.mnemonic() == Mnemonic::Mov);
    }
    for (start, size) in fields {
        code.iter_mut().skip(start).take(size).for_each(|byte| *byte = 0);
    }
}

fn has_secret_immediate(instruction: &Instruction, code_bytes: usize) -> bool {
    let last = instruction.op_count().saturating_sub(1);
    match (instruction.mnemonic(), instruction.op_kind(last)) {
        (_, OpKind::NearBranch64) => {
            instruction.is_call_near() || instruction.near_branch64() > code_bytes as u64
        }
        // A blinded constant is the exclusive or of two immediates, and says nothing without this.
        (Mnemonic::Xor, _) if instruction.op0_register().full_register() == Register::R10 => true,
        (mnemonic, OpKind::Immediate64 | OpKind::Immediate32to64) => {
            let value = instruction.immediate(last);
            is_kernel_address(value) || mnemonic == Mnemonic::Add && is_negated_address(value)
        }
        _ => false,
    }
}
