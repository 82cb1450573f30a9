//! What a register or a stack slot may hold.

use std::rc::Rc;

/// More possibilities than this say nothing useful, and would make joins slow.
const MAX_POINTERS: usize = 32;

/// A map, as far as instructions tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub map_id: u32,
    /// It is a map in a slot of `map_id`.
    pub in_slot: bool,
    /// The slot of an array of maps, when the key was a constant.
    pub slot: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pointer {
    Map(Origin),
    /// Into a map's memory: a value, a ring's record, or the structure around them.
    Into(Origin),
    /// `frame` is the depth of calls. The offset is `None` when it varies.
    Stack {
        frame: usize,
        offset: Option<i32>,
    },
    Function(usize),
    /// Eight bytes from elsewhere: a number, or a pointer that is none of the above.
    Foreign,
}

/// The variants rise in order: a join of two kinds gives the later one. Pointers absorb numbers,
/// such as a failed lookup's null, because the verifier lets no number be used as a pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Unset,
    Constant(i64),
    Number,
    /// Sorted, and with one entry at most for each frame.
    Pointers(Rc<[Pointer]>),
    /// Anything.
    Lost,
}

impl Origin {
    pub fn map(map_id: u32) -> Self {
        Self { map_id, in_slot: false, slot: None }
    }
}

impl From<Pointer> for Value {
    fn from(pointer: Pointer) -> Self {
        Self::Pointers(Rc::new([pointer]))
    }
}

impl FromIterator<Pointer> for Value {
    fn from_iter<I: IntoIterator<Item = Pointer>>(pointers: I) -> Self {
        let mut pointers: Vec<_> = pointers.into_iter().collect();
        pointers.sort_unstable();
        pointers.dedup();
        pointers.dedup_by(|next, kept| match (next, kept) {
            (Pointer::Stack { frame: other, .. }, Pointer::Stack { frame, offset })
                if other == frame =>
            {
                *offset = None;
                true
            }
            _ => false,
        });
        match pointers.len() {
            0 => Self::Number,
            1..=MAX_POINTERS => Self::Pointers(pointers.into()),
            _ => Self::Lost,
        }
    }
}

impl Value {
    pub fn pointers(&self) -> impl Iterator<Item = Pointer> + '_ {
        let pointers: &[Pointer] = if let Self::Pointers(pointers) = self { pointers } else { &[] };
        pointers.iter().copied()
    }

    pub fn may_point(&self) -> bool {
        matches!(self, Self::Pointers(_) | Self::Lost)
    }

    /// What each pointer leads to, where `step` knows.
    pub fn follow(&self, step: impl FnMut(Pointer) -> Option<Pointer>) -> Self {
        if *self == Self::Lost { Self::Lost } else { self.pointers().filter_map(step).collect() }
    }

    pub fn join(&self, other: &Self) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Lost, _) | (_, Self::Lost) => Self::Lost,
            (Self::Pointers(_), Self::Pointers(_)) => {
                self.pointers().chain(other.pointers()).collect()
            }
            (kept @ Self::Pointers(_), _) | (_, kept @ Self::Pointers(_)) => kept.clone(),
            (Self::Unset, kept) | (kept, Self::Unset) => kept.clone(),
            _ => Self::Number,
        }
    }

    /// Joins `other` in, and says whether that changed anything.
    pub fn absorb(&mut self, other: &Self) -> bool {
        let joined = self.join(other);
        std::mem::replace(self, joined) != *self
    }

    /// The verifier lets no two pointers be added, so the other operand of a pointer is a number.
    pub fn add(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Constant(a), Self::Constant(b)) => Self::Constant(a.wrapping_add(*b)),
            _ => self.moved_by(other).join(&other.moved_by(self)),
        }
    }

    pub fn subtract(&self, other: &Self) -> Self {
        match other {
            Self::Constant(amount) => self.add(&Self::Constant(amount.wrapping_neg())),
            _ => self.moved_by(other),
        }
    }

    /// Where `self` points when `amount` is the number in a sum.
    fn moved_by(&self, amount: &Self) -> Self {
        if matches!(amount, Self::Pointers(all) if !all.contains(&Pointer::Foreign)) {
            return Self::Number;
        }
        let by = if let Self::Constant(by) = amount { i32::try_from(*by).ok() } else { None };
        self.follow(|pointer| match pointer {
            Pointer::Stack { frame, offset } => {
                let offset = offset.zip(by).and_then(|(offset, by)| offset.checked_add(by));
                Some(Pointer::Stack { frame, offset })
            }
            other => Some(other),
        })
    }
}
