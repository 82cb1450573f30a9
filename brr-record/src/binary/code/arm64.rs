//! arm64. Every instruction is one word, and the few that matter here are told by a mask.

use super::{Condition, Effect, Flow, Instruction, Probe, truth_table};

const STACK_POINTER: u32 = 31;

#[derive(Clone, Copy)]
struct Word {
    bits: u32,
    address: u64,
}

impl Word {
    fn is(self, mask: u32, value: u32) -> bool {
        self.bits & mask == value
    }

    fn field(self, lowest: u32, width: u32) -> u32 {
        self.bits >> lowest & ((1 << width) - 1)
    }

    fn signed(self, lowest: u32, width: u32) -> i64 {
        i64::from((self.bits << (32 - lowest - width)) as i32 >> (32 - width))
    }

    /// The address that a field gives as a distance in words.
    fn relative(self, lowest: u32, width: u32) -> u64 {
        self.address.wrapping_add_signed(4 * self.signed(lowest, width))
    }

    fn destination(self) -> u32 {
        self.field(0, 5)
    }

    fn base(self) -> u32 {
        self.field(5, 5)
    }

    fn loads_literal(self) -> bool {
        self.is(0x3b00_0000, 0x1800_0000)
    }

    /// The kernel drops a probe on these, and says nothing if the process starts later.
    fn is_refused(self) -> bool {
        let is_exclusive = self.is(0x3f80_0000, 0x0800_0000);
        let raises_exception = self.is(0xff00_0000, 0xd400_0000);
        let is_authenticated_branch = self.is(0xfe00_0800, 0xd600_0800);
        self.loads_literal() || is_exclusive || raises_exception || is_authenticated_branch
    }

    /// The result of `adr` or `adrp`.
    fn formed_address(self) -> Option<u64> {
        let distance = self.signed(5, 19) << 2 | i64::from(self.field(29, 2));
        match self.bits & 0x9f00_0000 {
            0x1000_0000 => Some(self.address.wrapping_add_signed(distance)),
            0x9000_0000 => Some((self.address & !0xfff).wrapping_add_signed(distance << 12)),
            _ => None,
        }
    }

    /// The address that an `add` or `ldr` forms from an `adrp` before it and its own offset.
    fn in_page(self, scale: u32, before: &[Word]) -> Option<u64> {
        let page = before.iter().rev().find(|word| word.destination() == self.base())?;
        Some(page.formed_address()?.wrapping_add((self.field(10, 12) * scale).into()))
    }
}

pub fn decode(bytes: &[u8], address: u64) -> Vec<Instruction> {
    let words = bytes.as_chunks().0.iter().zip((address..).step_by(4));
    let words: Vec<_> =
        words.map(|(bytes, address)| Word { bits: u32::from_le_bytes(*bytes), address }).collect();
    let reduce = |(index, &word): (usize, &Word)| {
        let before = &words[index.saturating_sub(16)..index];
        let flow = flow(word, before);
        Instruction {
            address: word.address,
            end: word.address + 4,
            flow,
            probe: match flow {
                Flow::Stop => Probe::Unsafe,
                _ if word.is_refused() => Probe::Unsafe,
                Flow::Next => Probe::Stepped,
                _ => Probe::Emulated,
            },
            effect: effect(word),
            reference: match word.bits & 0xffc0_0000 {
                0x9100_0000 => word.in_page(1, before),
                _ => word.formed_address().filter(|_| word.bits >> 31 == 0),
            },
        }
    };
    let mut code: Vec<_> = words.iter().enumerate().map(reduce).collect();
    // Constants that `ldr` reads from among the instructions are data, whatever they look like.
    for load in words.iter().filter(|word| word.loads_literal()) {
        let first = (load.relative(5, 19).wrapping_sub(address) / 4) as usize;
        let is_signed_word = load.is(0xc400_0000, 0x8000_0000);
        let length = if is_signed_word { 1 } else { 1 << load.field(30, 2) };
        for data in code.iter_mut().skip(first).take(length) {
            (data.flow, data.probe, data.effect) = (Flow::Stop, Probe::Unsafe, Effect::Nothing);
        }
    }
    code
}

fn flow(word: Word, before: &[Word]) -> Flow {
    let patterns: [(u32, u32, &dyn Fn() -> Flow); 11] = [
        (0xfc00_0000, 0x1400_0000, &|| Flow::Jump(word.relative(0, 26))),
        (0xfc00_0000, 0x9400_0000, &|| Flow::Call(Some(word.relative(0, 26)))),
        (0xff00_0000, 0x5400_0000, &|| Flow::Branch(word.relative(5, 19), Some(condition(word)))),
        // cbz, cbnz; tbz, tbnz
        (0x7e00_0000, 0x3400_0000, &|| Flow::Branch(word.relative(5, 19), None)),
        (0x7e00_0000, 0x3600_0000, &|| Flow::Branch(word.relative(5, 14), None)),
        // ret, br and blr, each with or without pointer authentication
        (0xffff_f000, 0xd65f_0000, &|| Flow::Return),
        (0xfeff_f000, 0xd61f_0000, &|| indirect_jump(word, before)),
        (0xfeff_f000, 0xd63f_0000, &|| Flow::Call(None)),
        // svc; brk; udf
        (0xffe0_001f, 0xd400_0001, &|| Flow::Call(None)),
        (0xffe0_001f, 0xd420_0000, &|| Flow::Stop),
        (0xffff_0000, 0, &|| Flow::Stop),
    ];
    let found = patterns.iter().find(|(mask, value, _)| word.is(*mask, *value));
    found.map_or(Flow::Next, |(_, _, flow)| flow())
}

fn indirect_jump(jump: Word, before: &[Word]) -> Flow {
    let mut register = jump.base();
    for (index, word) in before.iter().enumerate().rev() {
        if word.destination() != register {
            continue;
        }
        return match word.bits {
            // mov, from another register
            _ if word.is(0xffe0_ffe0, 0xaa00_03e0) => {
                register = word.field(16, 5);
                continue;
            }
            // add, of two registers
            _ if word.is(0xff00_0000, 0x8b00_0000) => Flow::Switch,
            // ldr, at a fixed offset
            _ if word.is(0xffc0_0000, 0xf940_0000) => word
                .in_page(8, &before[..index])
                .map_or(Flow::Computed { indexed: false }, Flow::Slot),
            _ => Flow::Computed { indexed: word.is(0xffe0_0c00, 0xf860_0800) },
        };
    }
    Flow::Computed { indexed: false }
}

fn condition(word: Word) -> Condition {
    truth_table(|[overflow, carry, zero, negative, _]| {
        let holds = match word.field(1, 3) {
            0 => zero,
            1 => carry,
            2 => negative,
            3 => overflow,
            4 => carry && !zero,
            5 => negative == overflow,
            6 => negative == overflow && !zero,
            _ => return true,
        };
        holds != (word.field(0, 1) == 1)
    })
}

/// Nothing counts as trivial here, so entries stay on the first instruction and counts of
/// instructions are whole.
fn effect(word: Word) -> Effect {
    let adds = word.is(0xbf80_0000, 0x9100_0000) || word.is(0xbfe0_0000, 0x8b20_0000);
    let writes_back = word.is(0x3a80_0000, 0x2880_0000) || word.is(0x3b20_0400, 0x3800_0400);
    match word.bits {
        0 | 0xd503_201f => Effect::Nothing,
        _ if adds && word.destination() == STACK_POINTER => Effect::MovesStack,
        _ if writes_back && word.base() == STACK_POINTER => Effect::MovesStack,
        _ => Effect::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flows(words: &[u32]) -> Vec<Flow> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        decode(&bytes, 0x1000).iter().map(|instruction| instruction.flow).collect()
    }

    #[test]
    fn branches_go_both_ways() {
        // b .-4; b.eq .+8; cbnz x0, .-8; retaa
        let equal = Some(Condition(0xf0f0_f0f0));
        assert_eq!(
            flows(&[0x17ff_ffff, 0x5400_0040, 0xb5ff_ffc0, 0xd65f_0bff]),
            [
                Flow::Jump(0xffc),
                Flow::Branch(0x100c, equal),
                Flow::Branch(0x1000, None),
                Flow::Return
            ]
        );
    }

    #[test]
    fn what_the_kernel_drops_takes_no_probe() {
        let probe = |word: u32| decode(&word.to_le_bytes(), 0)[0].probe;
        // ldr w0, .+8; ldxr w0, [x1]; svc 0; retaa; then ret
        for word in [0x1800_0040, 0x885f_7c20, 0xd400_0001, 0xd65f_0bff] {
            assert_eq!(probe(word), Probe::Unsafe, "{word:#x}");
        }
        assert_eq!(probe(0xd65f_03c0), Probe::Emulated);
    }

    #[test]
    fn a_stub_jumps_through_its_slot() {
        // adrp x16, .+0x1000; ldr x17, [x16, #8]; add x16, x16, #8; br x17
        let stub = [0xb000_0010, 0xf940_0611, 0x9100_2210, 0xd61f_0220];
        assert_eq!(flows(&stub)[3], Flow::Slot(0x2008));
    }

    #[test]
    fn a_constant_that_looks_like_a_return_is_data() {
        // ldr w0, .+8; ret; the constant
        let found = flows(&[0x1800_0040, 0xd65f_03c0, 0xd65f_03c0]);
        assert_eq!(found, [Flow::Next, Flow::Return, Flow::Stop]);
    }
}
