//! Machine code, reduced to what ties it to the BPF instructions that it was made from.

mod arm64;
mod x86;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86,
    Arm64,
}

/// One machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Native {
    pub bytes: Range<usize>,
    pub shape: Shape,
    pub mark: Option<Mark>,
}

/// What only the native code may show of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It reaches into the program's arena. The kernel dumps that as an ordinary access.
    InArena,
    /// It takes the key out of a blinded constant.
    Unblinds,
}

/// Registers are given as the BPF registers that the JIT keeps in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Prologue,
    Call,
    /// The instruction that tells a tail call from any other code.
    TailCall,
    Load {
        dst: u8,
        from: Address,
    },
    Store(Address),
    Atomic,
    /// A division, where that needs its operands in fixed registers.
    Divide,
    /// A conditional jump to that offset.
    Branch(usize),
    /// To that offset, unless it is indirect.
    Jump(Option<usize>),
    Return,
    /// Computes a register's value.
    Write(u8),
    /// Finishes what the instruction before it began.
    Rest,
    Other,
}

/// A part is `None` when the JIT put it in a register of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Option<u8>,
    pub offset: Option<i64>,
}

impl Arch {
    /// By the manifest's name for it.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "x86_64" => Some(Self::X86),
            "aarch64" => Some(Self::Arm64),
            _ => None,
        }
    }

    /// Instructions that cover all of `code`.
    pub fn decode(self, code: &[u8]) -> Vec<Native> {
        let mut natives = match self {
            Self::X86 => x86::decode(code),
            Self::Arm64 => arm64::decode(code),
        };
        mark_prologue(&mut natives);
        mark_tail_calls(&mut natives);
        natives
    }

    /// The lengths that a preamble for control-flow integrity can have.
    pub fn preambles(self) -> &'static [usize] {
        match self {
            Self::X86 => &[5, 16, 64],
            Self::Arm64 => &[4],
        }
    }

    /// False for nearly all code that has no blinded constant, and much quicker than decoding it.
    pub fn may_be_blinded(self, code: &[u8]) -> bool {
        match self {
            // `xor r10, imm32` of either width.
            Self::X86 => code.windows(3).any(|bytes| matches!(bytes, [0x41 | 0x49, 0x81, 0xf2])),
            Self::Arm64 => code.as_chunks().0.iter().any(|word| arm64::unblinds(*word)),
        }
    }

    /// The assembly text of the instruction at `bytes`. A call's has no target.
    pub fn text(self, code: &[u8], bytes: Range<usize>) -> String {
        let (offset, code) = (bytes.start, code.get(bytes).unwrap_or_default());
        match self {
            Self::X86 => x86::text(code, offset),
            Self::Arm64 => arm64::text(code, offset),
        }
    }
}

/// The decoders mark the instructions that copy the stack pointer. A call before them is that of
/// an attached trampoline, and what follows them saves registers.
fn mark_prologue(natives: &mut [Native]) {
    let Some(frame) = natives.iter().rposition(|native| native.shape == Shape::Prologue) else {
        return;
    };
    let saves = |native: &&Native| matches!(native.shape, Shape::Other | Shape::Prologue);
    let end = frame + natives[frame..].iter().take_while(saves).count();
    natives[..end].iter_mut().for_each(|native| native.shape = Shape::Prologue);
}

/// A tail call ends where its checks jump to when they fail.
fn mark_tail_calls(natives: &mut [Native]) {
    let (mut last_branch, mut end) = (0, 0);
    for native in natives {
        match native.shape {
            _ if native.bytes.start < end => native.shape = Shape::Rest,
            Shape::Branch(target) => last_branch = target,
            Shape::TailCall if last_branch > native.bytes.start => end = last_branch,
            Shape::TailCall => native.shape = Shape::Other,
            _ => {}
        }
    }
}
