//! The registers and stack frames at one instruction.

use std::collections::BTreeMap;

use super::super::bpf::{FP, Operand};
use super::value::{Pointer, Value};

#[derive(Clone, Debug, Default)]
pub struct State {
    registers: [Value; 16],
    /// The callers' frames, then the function's own.
    frames: Vec<Frame>,
}

/// A slot that is absent holds a number: only a store can put a pointer on the stack.
#[derive(Clone, Debug, Default)]
struct Frame {
    /// The size and the value of what was stored at each offset.
    slots: BTreeMap<i32, (u8, Value)>,
    /// Pointers that were stored at an offset that is not known.
    anywhere: Value,
}

impl State {
    /// The state in which a function starts when this state calls it.
    pub fn enter(&self, arguments: &[Value]) -> Self {
        let mut entered = Self { frames: self.frames.clone(), ..Self::default() };
        for (register, argument) in (1..=5).zip(arguments) {
            entered.set(register, argument.clone());
        }
        entered.set(FP, Pointer::Stack { frame: self.frames.len(), offset: Some(0) }.into());
        entered.frames.push(Frame::default());
        entered
    }

    /// Takes over the result, and the changes to the stack, of a function that was entered.
    pub fn resume(&mut self, mut exit: Self) {
        exit.frames.truncate(self.frames.len());
        self.set(0, exit.get(0).clone());
        self.frames = exit.frames;
    }

    pub fn get(&self, register: u8) -> &Value {
        &self.registers[usize::from(register & 15)]
    }

    pub fn set(&mut self, register: u8, value: Value) {
        self.registers[usize::from(register & 15)] = value;
    }

    pub fn arguments(&self) -> [Value; 5] {
        [1, 2, 3, 4, 5].map(|register| self.get(register).clone())
    }

    pub fn operand(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.get(register).clone(),
            Operand::Immediate(number) => Value::Constant(number.into()),
        }
    }

    /// What it costs to copy.
    pub fn size(&self) -> usize {
        self.registers.len() + self.frames.iter().map(|frame| frame.slots.len() + 1).sum::<usize>()
    }

    /// Joins `other` in, and says whether that changed anything.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for (mine, theirs) in self.registers.iter_mut().zip(&other.registers) {
            changed |= mine.absorb(theirs);
        }
        for (mine, theirs) in self.frames.iter_mut().zip(&other.frames) {
            changed |= mine.absorb(theirs);
        }
        changed
    }

    /// The bytes at `address`. Of memory other than the stack, nothing is known.
    pub fn load(&self, address: &Value, bytes: u8) -> Value {
        let read = |pointer| match pointer {
            Pointer::Stack { frame, offset } => {
                self.frames.get(frame).map_or(Value::Lost, |frame| frame.load(offset, bytes))
            }
            _ if bytes == 8 => Pointer::Foreign.into(),
            _ => Value::Number,
        };
        match address {
            Value::Pointers(all) => all.iter().fold(Value::Unset, |sum, &one| sum.join(&read(one))),
            Value::Lost if bytes == 8 => Value::Lost,
            _ => read(Pointer::Foreign),
        }
    }

    pub fn store(&mut self, address: &Value, bytes: u8, value: &Value) {
        if let Value::Pointers(all) = address
            && let [Pointer::Stack { frame, offset: Some(offset) }] = **all
            && let Some(frame) = self.frames.get_mut(frame)
        {
            frame.store(offset, bytes, value);
        } else {
            self.scatter(address, if bytes == 8 { value } else { &Value::Number });
        }
    }

    /// Notes that `value` may have been stored at `address`, or anywhere above it.
    pub fn scatter(&mut self, address: &Value, value: &Value) {
        for (depth, frame) in self.frames.iter_mut().enumerate() {
            let start = address.pointers().find_map(|pointer| match pointer {
                Pointer::Stack { frame, offset } if frame == depth => Some(offset),
                _ => None,
            });
            if let Some(start) = start.or((*address == Value::Lost).then_some(None)) {
                frame.scatter(start.unwrap_or(i32::MIN), value);
            }
        }
    }
}

impl Frame {
    fn load(&self, offset: Option<i32>, bytes: u8) -> Value {
        let stored = match offset {
            Some(offset) => match self.slots.get(&offset) {
                Some((size, value)) if *size >= bytes => value.clone(),
                _ => Value::Number,
            },
            None => self.slots.values().fold(Value::Number, |sum, (_, value)| sum.join(value)),
        };
        match (bytes, stored) {
            (8, stored) => stored.join(&self.anywhere),
            (4, Value::Constant(number)) => Value::Constant(number & 0xffff_ffff),
            _ => Value::Number,
        }
    }

    fn store(&mut self, offset: i32, bytes: u8, value: &Value) {
        let end = |start: i32, bytes: u8| start.saturating_add(bytes.into());
        for start in offset.saturating_sub(7)..end(offset, bytes) {
            if self.slots.get(&start).is_some_and(|(size, _)| end(start, *size) > offset) {
                self.slots.remove(&start);
            }
        }
        if matches!((bytes, value), (4 | 8, Value::Constant(_))) || bytes == 8 && value.may_point()
        {
            self.slots.insert(offset, (bytes, value.clone()));
        }
    }

    /// A pointer that was overwritten with a number may stay: the program can no longer use it.
    fn scatter(&mut self, start: i32, value: &Value) {
        self.slots.retain(|offset, (size, value)| {
            value.may_point() || offset.saturating_add((*size).into()) <= start
        });
        if value.may_point() {
            self.anywhere.absorb(value);
        }
    }

    fn absorb(&mut self, other: &Self) -> bool {
        let count = self.slots.len();
        self.slots
            .retain(|offset, slot| slot.1.may_point() || other.slots.get(offset) == Some(slot));
        let mut changed = count != self.slots.len();
        for (offset, (_, value)) in other.slots.iter().filter(|(_, slot)| slot.1.may_point()) {
            changed |= self.slots.entry(*offset).or_insert((8, Value::Number)).1.absorb(value);
        }
        changed | self.anywhere.absorb(&other.anywhere)
    }
}
