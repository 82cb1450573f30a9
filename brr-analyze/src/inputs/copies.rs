//! Counts each moment of a recording once, however many copies of it there are.
//!
//! A copy, be it compressed, shared or trimmed, keeps the id of the recorder's run and the times
//! of its intervals. The files that one run rotated through have that id too, and other times.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use brr_format::Recording;

/// The part of a recorder's run that a file holds.
#[derive(Clone, Debug)]
pub struct Extent {
    run_id: String,
    time_ns: Range<i64>,
    /// How much was taken out of it for sharing, or lost to damage.
    flaws: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Whole,
    /// The rest of it is in the file with this index, and perhaps in more.
    Part {
        time_ns: Range<i64>,
        rest_in: usize,
    },
    /// The same, of all of it.
    Copy {
        of: usize,
    },
}

impl Extent {
    pub fn of(recording: &Recording) -> Self {
        let manifest = recording.manifest();
        Self {
            run_id: manifest.run_id.clone(),
            time_ns: manifest.start_ns..recording.end_ns(),
            flaws: manifest.redactions.len() + recording.damage().len(),
        }
    }
}

/// What counts of each file. The longest counts first, and of equals the least changed.
pub fn judge(extents: &[Extent]) -> Vec<Verdict> {
    let mut order: Vec<_> = extents.iter().enumerate().collect();
    order.retain(|(_, extent)| !extent.run_id.is_empty());
    order.sort_by_key(|(_, it)| (Reverse(it.time_ns.end.abs_diff(it.time_ns.start)), it.flaws));
    let mut verdicts = vec![Verdict::Whole; extents.len()];
    let mut counted = HashMap::<_, Vec<(usize, &Range<i64>)>>::new();
    for (index, extent) in order {
        let longer = counted.entry(&extent.run_id).or_default();
        let (own, mut left, mut other) = (&extent.time_ns, extent.time_ns.clone(), None);
        // A longer stretch cannot lie inside this one, so it takes away one end or the other.
        for &(at, taken) in longer.iter() {
            if taken.start < own.end && own.start < taken.end || taken == own {
                other.get_or_insert(at);
                match taken.start <= own.start {
                    true => left.start = left.start.max(taken.end),
                    false => left.end = left.end.min(taken.start),
                }
            }
        }
        verdicts[index] = match other {
            None => Verdict::Whole,
            Some(of) if left.is_empty() => Verdict::Copy { of },
            Some(rest_in) => Verdict::Part { time_ns: left, rest_in },
        };
        longer.push((index, own));
    }
    verdicts
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Copy, Part, Whole};
    use super::*;

    fn of(files: &[(&str, Range<i64>, usize)]) -> Vec<Verdict> {
        let extent =
            |(run, time_ns, flaws): (&str, _, _)| Extent { run_id: run.into(), time_ns, flaws };
        judge(&files.iter().cloned().map(extent).collect::<Vec<_>>())
    }

    #[test]
    fn the_original_counts_in_place_of_its_copies() {
        let found = of(&[("a", 0..9, 4), ("a", 2..5, 5), ("a", 0..9, 0)]);
        assert_eq!(found, [Copy { of: 2 }, Copy { of: 2 }, Whole]);
    }

    #[test]
    fn rotated_files_and_other_runs_are_no_copies() {
        let found = of(&[("a", 0..9, 0), ("a", 9..18, 0), ("b", 0..9, 0)]);
        assert_eq!(found, [Whole, Whole, Whole]);
    }

    #[test]
    fn of_overlapping_parts_each_moment_counts_once() {
        let found = of(&[("a", 0..5, 0), ("a", 4..8, 0), ("a", 7..12, 0)]);
        assert_eq!(found, [Whole, Part { time_ns: 5..7, rest_in: 0 }, Whole]);
    }
}
