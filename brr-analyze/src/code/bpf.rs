//! BPF instructions as the kernel dumps them, after the verifier's rewrites.

/// The frame pointer.
pub const FP: u8 = 10;
/// The register that the kernel keeps for its own rewrites.
pub const AX: u8 = 11;

/// The fields of one 8-byte slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Slot {
    code: u8,
    dst: u8,
    src: u8,
    offset: i16,
    imm: i32,
}

/// The second operand of arithmetic, a comparison or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Register(u8),
    Immediate(i32),
}

/// The memory at `base + offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub base: u8,
    pub offset: i16,
    pub bytes: u8,
}

/// What a 16-byte load puts in its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wide {
    Number(u64),
    Map(u32),
    MapValue { map_id: u32, offset: u32 },
    Function,
}

/// Jumps are relative to the next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// `variant` is the offset field, which selects signed forms and casts.
    Arithmetic {
        op: u8,
        wide: bool,
        dst: u8,
        operand: Operand,
        variant: i16,
    },
    Swap {
        dst: u8,
        bits: i32,
    },
    /// Turns a per-CPU pointer into this CPU's address.
    ThisCpu {
        dst: u8,
        src: u8,
    },
    LoadWide {
        dst: u8,
        value: Wide,
    },
    /// A slot that belongs to another instruction: the second half of a [`Self::LoadWide`], or one
    /// that blinding added.
    Continued,
    Load {
        dst: u8,
        from: Place,
        signed: bool,
    },
    Store {
        to: Place,
        value: Operand,
    },
    Atomic {
        at: Place,
        src: u8,
        op: i32,
    },
    Branch {
        op: u8,
        wide: bool,
        left: u8,
        right: Operand,
        jump: i32,
    },
    Jump(i32),
    JumpTo(u8),
    Call {
        subprogram: bool,
    },
    Exit,
    /// A barrier against speculation.
    Barrier,
    Unknown(u8),
}

pub const ADD: u8 = 0x00;
pub const SUB: u8 = 0x10;
pub const DIV: u8 = 0x30;
pub const NEG: u8 = 0x80;
pub const MOD: u8 = 0x90;
pub const XOR: u8 = 0xa0;
pub const MOV: u8 = 0xb0;
pub const EQUAL: u8 = 0x10;
/// The code of the first slot of a 16-byte load.
const LOAD_WIDE: u8 = 0x18;
/// The bit of an atomic operation that returns the old value.
pub const FETCH: i32 = 0x01;
pub const COMPARE_EXCHANGE: i32 = 0xf1;

impl Wide {
    /// `source` is the field that says what the two halves mean.
    pub fn new(source: u8, low: i32, high: i32) -> Self {
        let (low, high) = (low.cast_unsigned(), high.cast_unsigned());
        match source {
            1 => Self::Map(low),
            2 => Self::MapValue { map_id: low, offset: high },
            4 => Self::Function,
            _ => Self::Number(u64::from(high) << 32 | u64::from(low)),
        }
    }
}

impl Slot {
    /// Both supported architectures are little-endian.
    fn read(bytes: &[u8; 8]) -> Self {
        let [code, registers, o0, o1, imm @ ..] = *bytes;
        let (offset, imm) = (i16::from_le_bytes([o0, o1]), i32::from_le_bytes(imm));
        Self { code, dst: registers & 15, src: registers >> 4, offset, imm }
    }

    fn operand(self) -> Operand {
        if self.code & 0x08 == 0 {
            Operand::Immediate(self.imm)
        } else {
            Operand::Register(self.src)
        }
    }

    fn decode(self, next: Slot) -> Instruction {
        match self.code & 7 {
            0 if self.code == LOAD_WIDE => Instruction::LoadWide {
                dst: self.dst,
                value: Wide::new(self.src, self.imm, next.imm),
            },
            0 if self.code == 0 => Instruction::Continued,
            1..=3 => self.memory(),
            4 | 7 => self.arithmetic(),
            5 | 6 => self.control(),
            _ => Instruction::Unknown(self.code),
        }
    }

    fn memory(self) -> Instruction {
        const LOAD_ACQUIRE: i32 = 0x100;
        const STORE_RELEASE: i32 = 0x110;
        let (class, mode) = (self.code & 7, self.code & 0xe0);
        let place = |base| Place {
            base,
            offset: self.offset,
            bytes: [4, 2, 1, 8][usize::from(self.code >> 3 & 3)],
        };
        let load = |signed| Instruction::Load { dst: self.dst, from: place(self.src), signed };
        let store = |value| Instruction::Store { to: place(self.dst), value };
        match (class, mode, self.imm) {
            (1, ..) => load(matches!(mode, 0x40 | 0x80 | 0xc0)),
            (2, 0xc0, _) => Instruction::Barrier,
            (2, _, imm) => store(Operand::Immediate(imm)),
            (_, 0xc0 | 0xe0, LOAD_ACQUIRE) => load(false),
            (_, 0xc0 | 0xe0, op) if op != STORE_RELEASE => {
                Instruction::Atomic { at: place(self.dst), src: self.src, op }
            }
            _ => store(Operand::Register(self.src)),
        }
    }

    fn arithmetic(self) -> Instruction {
        let Self { dst, src, offset: variant, .. } = self;
        match (self.code & 0xf0, self.operand()) {
            (0xd0, _) => Instruction::Swap { dst, bits: self.imm },
            (MOV, Operand::Register(_)) if variant == -1 => Instruction::ThisCpu { dst, src },
            (op, operand) => {
                Instruction::Arithmetic { op, wide: self.code & 7 == 7, dst, operand, variant }
            }
        }
    }

    fn control(self) -> Instruction {
        let (wide, jump) = (self.code & 7 == 5, i32::from(self.offset));
        match (self.code & 0xf0, self.operand()) {
            (0x00, Operand::Register(_)) => Instruction::JumpTo(self.dst),
            (0x00, _) => Instruction::Jump(if wide { jump } else { self.imm }),
            (0x80 | 0xf0, _) => Instruction::Call { subprogram: self.src == 1 },
            (0x90, _) => Instruction::Exit,
            (op, right) => Instruction::Branch { op, wide, left: self.dst, right, jump },
        }
    }
}

/// One instruction for each slot, so that indexes are the kernel's.
pub fn decode(bytes: &[u8]) -> Vec<Instruction> {
    let slots = bytes.as_chunks().0;
    let slot = |index: usize| slots.get(index).map(Slot::read).unwrap_or_default();
    (0..slots.len()).map(|index| slot(index).decode(slot(index + 1))).collect()
}

/// Where a jump at `index` leads.
pub fn target(index: usize, jump: i32) -> Option<usize> {
    (index + 1).checked_add_signed(jump as isize)
}
