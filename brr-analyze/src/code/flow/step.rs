//! What one instruction does to the state.

use std::collections::BTreeSet;

use super::super::bpf::{self, Instruction, Operand, Place, Wide};
use super::super::helpers::{ATOMIC, LOOKUP, READ, WRITE};
use super::state::State;
use super::value::{Origin, Pointer, Value};
use super::{OverBudget, Site, Use, Uses, Walk};

/// No lookup that the verifier inlines has more instructions.
const MAX_INLINED: usize = 12;
/// The register that points at a lookup's key.
const KEY: u8 = 2;

impl Walk<'_> {
    pub(super) fn step(
        &mut self,
        site: Site,
        instruction: Instruction,
        state: &mut State,
        uses: &mut Uses,
    ) -> Result<(), OverBudget> {
        let function = &self.program.functions[site.0];
        match instruction {
            Instruction::Arithmetic {
                op: bpf::ADD, dst, operand: Operand::Immediate(_), ..
            } if state.get(dst).pointers().any(|pointer| matches!(pointer, Pointer::Map(_))) => {
                // Programs may not add to a map's address: the verifier inlined an array lookup.
                let rest = &function.instructions[site.1..];
                let ends = |&index: &usize| rest[index] == Instruction::Jump(1);
                let inlined = inlinable(rest).find(ends).map_or(0, |jump| jump + 1);
                uses.insert(
                    site.1,
                    Use { operation: LOOKUP, maps: certain_maps(state.get(dst)), inlined },
                );
                state.set(dst, self.element(state, state.get(dst)));
            }
            Instruction::Arithmetic { op, wide, dst, operand, variant } => {
                let (left, right) = (state.get(dst), state.operand(operand));
                let result = match (op, wide, variant, &right) {
                    (bpf::MOV, true, 0, _) => right,
                    (bpf::MOV, false, 0, Value::Constant(number)) => {
                        Value::Constant(number & 0xffff_ffff)
                    }
                    (bpf::XOR, ..) if operand == Operand::Register(dst) => Value::Constant(0),
                    (bpf::ADD, true, ..) => left.add(&right),
                    (bpf::SUB, true, ..) => left.subtract(&right),
                    _ => Value::Number,
                };
                state.set(dst, result);
            }
            Instruction::Swap { dst, .. } => state.set(dst, Value::Number),
            Instruction::ThisCpu { dst, src } => state.set(dst, state.get(src).clone()),
            Instruction::LoadWide { dst, value } => {
                let callback = || function.targets.get(&site.1)?.function.map(Pointer::Function);
                let pointer = match value {
                    Wide::Map(map_id) => Pointer::Map(Origin::map(map_id)),
                    Wide::MapValue { map_id, .. } => Pointer::Into(Origin::map(map_id)),
                    Wide::Function => callback().unwrap_or(Pointer::Foreign),
                    Wide::Number(_) => Pointer::Foreign,
                };
                state.set(dst, pointer.into());
            }
            Instruction::Load { dst, from, signed } => {
                let address = self.access(site, READ, from, state, uses)?;
                let per_cpu = Instruction::ThisCpu { dst, src: dst };
                let value = if function.instructions.get(site.1 + 1) == Some(&per_cpu) {
                    address
                } else if signed {
                    Value::Number
                } else {
                    self.load(state, &address, from.bytes)
                };
                state.set(dst, value);
            }
            Instruction::Store { to, value } => {
                let address = self.access(site, WRITE, to, state, uses)?;
                state.store(&address, to.bytes, &state.operand(value));
            }
            Instruction::Atomic { at, src, op } => {
                let address = self.access(site, ATOMIC, at, state, uses)?;
                state.store(&address, at.bytes, &Value::Number);
                if op & bpf::FETCH != 0 {
                    let register = if op == bpf::COMPARE_EXCHANGE { 0 } else { src };
                    state.set(register, Pointer::Foreign.into());
                }
            }
            Instruction::Call { subprogram } => self.call(site, subprogram, state, uses)?,
            Instruction::Unknown(_) => {
                (0..bpf::FP).for_each(|register| state.set(register, Value::Lost))
            }
            _ => {}
        }
        Ok(())
    }

    /// Notes an access to memory, and gives its address.
    fn access(
        &mut self,
        (_, index): Site,
        operation: &'static str,
        place: Place,
        state: &State,
        uses: &mut Uses,
    ) -> Result<Value, OverBudget> {
        let address = match state.get(place.base) {
            Value::Unset => Value::Lost,
            base => base.add(&Value::Constant(place.offset.into())),
        };
        let varies = |pointer| matches!(pointer, Pointer::Stack { offset: None, .. });
        if address == Value::Lost || address.pointers().any(varies) {
            self.spend(state.size())?;
        }
        note_memory(uses, index, operation, &address);
        Ok(address)
    }

    fn load(&self, state: &State, address: &Value, bytes: u8) -> Value {
        let inner = address.follow(|pointer| match pointer {
            Pointer::Into(origin) if bytes == 8 => self.inner_map(origin),
            _ => None,
        });
        if matches!(inner, Value::Pointers(_)) { inner } else { state.load(address, bytes) }
    }

    fn map_type(&self, origin: Origin) -> Option<&str> {
        let map_type = self.program.map_types.get(&origin.map_id.into());
        map_type.filter(|_| !origin.in_slot).map(String::as_str)
    }

    /// The map that an element of `outer` holds, if that is a map of maps.
    pub(super) fn inner_map(&self, outer: Origin) -> Option<Pointer> {
        let inner = Pointer::Map(Origin { in_slot: true, ..outer });
        self.map_type(outer)?.ends_with("_of_maps").then_some(inner)
    }

    /// The element that a lookup in `map` finds.
    pub(super) fn element(&self, state: &State, map: &Value) -> Value {
        let slot = match state.load(state.get(KEY), 4) {
            Value::Constant(key) => u32::try_from(key).ok(),
            _ => None,
        };
        map.follow(|pointer| match pointer {
            Pointer::Map(origin) if self.map_type(origin) == Some("array_of_maps") => {
                Some(Pointer::Into(Origin { slot, ..origin }))
            }
            Pointer::Map(origin) => Some(Pointer::Into(origin)),
            _ => None,
        })
    }
}

/// The indexes of as many of the first instructions as an inlined lookup can have.
pub(super) fn inlinable(instructions: &[Instruction]) -> impl Iterator<Item = usize> {
    // Blinding makes seven slots of one instruction at most.
    let slots = 0..instructions.len().min(7 * MAX_INLINED);
    slots.filter(|&index| instructions[index] != Instruction::Continued).take(MAX_INLINED)
}

/// The maps of an operand that the verifier has found to be a map, or to point into one.
pub(super) fn certain_maps(operand: &Value) -> BTreeSet<Option<Origin>> {
    let maps: BTreeSet<_> = operand.pointers().filter_map(origin).map(Some).collect();
    if maps.is_empty() { [None].into() } else { maps }
}

/// Notes the use of an address that may point into a map.
pub(super) fn note_memory(uses: &mut Uses, index: usize, operation: &'static str, address: &Value) {
    let into = |pointer| matches!(pointer, Pointer::Into(_));
    if address.pointers().any(into) {
        let maps = address.pointers().map(origin).collect();
        uses.insert(index, Use { operation, maps, inlined: 0 });
    } else if *address == Value::Lost {
        uses.entry(index).and_modify(|known| known.maps = [None].into());
    }
}

/// The accesses within an inlined lookup are the lookup's, but for reading a key from another map.
pub(super) fn absorb_inlined(uses: &mut Uses, instructions: &[Instruction]) {
    let mut end = 0;
    uses.retain(|&index, found| {
        let reads_key =
            matches!(instructions[index], Instruction::Load { from, .. } if from.base == KEY);
        let inside = index < end;
        end = end.max(index + 1 + found.inlined);
        !inside || reads_key
    });
}

fn origin(pointer: Pointer) -> Option<Origin> {
    let (Pointer::Map(origin) | Pointer::Into(origin)) = pointer else { return None };
    Some(Origin { slot: origin.slot.filter(|_| origin.in_slot), ..origin })
}
