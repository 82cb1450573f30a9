//! The places that are reached by a jump, and seldom or never from the instruction above them.
//!
//! A sample that is not precise is charged to the instruction that ran last. At the head of a loop
//! that is the jump that closes the loop: the instruction above ran once, often for another line.

use std::collections::BTreeMap;

use super::native::{Native, Shape};

/// How many instructions are visited in search of loops, for each one of the function.
const EFFORT: usize = 256;

/// For each such place, where the jump to it starts. Of several jumps, the last.
pub fn arrivals(natives: &[Native]) -> BTreeMap<usize, usize> {
    let mut effort = natives.len() * EFFORT;
    let mut found = BTreeMap::new();
    for (from, native) in natives.iter().enumerate() {
        let Some(to) = destination(natives, from).filter(|&to| to > 0) else { continue };
        let closes_loop = to <= from && from - to < effort && {
            effort -= from - to;
            leads_to(natives, to, from)
        };
        if closes_loop || !falls_through(&natives[to - 1]) {
            found.insert(natives[to].bytes.start, native.bytes.start);
        }
    }
    found
}

/// The index of the instruction that one jumps to. A shared copy turns each jump that leaves the
/// function into one to the next instruction, so that counts as none.
fn destination(natives: &[Native], from: usize) -> Option<usize> {
    let (Shape::Branch(target) | Shape::Jump(Some(target))) = natives[from].shape else {
        return None;
    };
    let to = natives.binary_search_by_key(&target, |native| native.bytes.start).ok()?;
    (to != from + 1).then_some(to)
}

fn falls_through(native: &Native) -> bool {
    !matches!(native.shape, Shape::Jump(_) | Shape::Return)
}

/// Whether control can go forwards from `first` to `last`. A cold block that the compiler put
/// at the end jumps back too, but closes no loop.
fn leads_to(natives: &[Native], first: usize, last: usize) -> bool {
    let mut reached = vec![false; last - first + 1];
    reached[0] = true;
    for index in first..last {
        if reached[index - first] {
            let next = falls_through(&natives[index]).then_some(index + 1);
            for to in next.into_iter().chain(destination(natives, index)) {
                if (index..=last).contains(&to) {
                    reached[to - first] = true;
                }
            }
        }
    }
    reached[last - first]
}

#[cfg(test)]
mod tests {
    use super::Shape::{Branch, Jump, Other, Return};
    use super::*;

    fn of(shapes: &[Shape]) -> Vec<(usize, usize)> {
        let native = |(at, &shape)| Native { bytes: at..at + 1, shape, mark: None };
        arrivals(&shapes.iter().enumerate().map(native).collect::<Vec<_>>()).into_iter().collect()
    }

    #[test]
    fn a_loops_head_is_reached_from_its_end() {
        assert_eq!(of(&[Other, Other, Other, Branch(1), Return]), [(1, 3)]);
        assert_eq!(of(&[Other, Other, Branch(4), Jump(Some(1)), Return]), [(1, 3), (4, 2)]);
    }

    #[test]
    fn a_join_keeps_the_instruction_above() {
        assert_eq!(of(&[Branch(2), Other, Other, Return]), []);
        assert_eq!(of(&[Branch(4), Other, Other, Return, Other, Jump(Some(2))]), [(4, 0)]);
    }
}
