//! Takes the kernel's addresses out of a function's code.

use brr_format::tables::Code;

use super::bpf::{self, AX, Instruction, Operand, Wide};
use super::native::{Arch, is_kernel_address};

/// Zeroes every kernel address, and every distance to a kernel function, in both forms of the
/// code. Each instruction keeps its place. A constant that looks like an address goes too, and so
/// does native code of an architecture that cannot be decoded.
pub fn scrub(arch: &str, code: &mut Code) {
    code.address = None;
    if let Some(translated) = &mut code.translated {
        scrub_translated(translated);
    }
    match (Arch::named(arch), &mut code.native) {
        (Some(arch), Some(native)) => arch.scrub(native),
        (_, native) => *native = None,
    }
}

fn scrub_translated(code: &mut [u8]) {
    let instructions = bpf::decode(code);
    let slots: &mut [[u8; 8]] = code.as_chunks_mut().0;
    for (index, instruction) in instructions.into_iter().enumerate() {
        let secret_slots = match instruction {
            Instruction::Call { subprogram: false } => 1,
            Instruction::LoadWide { value: Wide::Number(number), .. }
                if is_kernel_address(number) =>
            {
                2
            }
            Instruction::LoadWide { value: Wide::Function, .. } => 2,
            Instruction::Arithmetic { op, wide, operand: Operand::Immediate(imm), dst, .. } => {
                let address =
                    op == bpf::MOV && wide && is_kernel_address(i64::from(imm).cast_unsigned());
                // A blinded constant is the exclusive or of two immediates.
                usize::from(address || op == bpf::XOR && dst >= AX)
            }
            _ => 0,
        };
        slots.iter_mut().skip(index).take(secret_slots).for_each(|slot| slot[4..].fill(0));
    }
}
