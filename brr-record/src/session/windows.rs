//! When statistics are on, in an interval that has them for only part of its time.

use crate::kernel::clock::{MILLISECOND, SECOND};

/// A window that is opened for a burst.
const EXTRA_NS: i64 = 2 * MILLISECOND;
const EXTRAS_PER_SECOND: usize = 4;

#[derive(Default)]
pub struct Windows {
    /// When each opens, the last first.
    openings: Vec<i64>,
    length_ns: i64,
    closing_ns: Option<i64>,
    /// By how much they have closed late, in all.
    pub late_ns: i64,
    /// When the latest extra windows opened, the earliest first.
    extras: [i64; EXTRAS_PER_SECOND],
}

impl Windows {
    /// Spreads `total_ns` over equal parts of the interval, one for each of `places`. Those are random,
    /// so as not to keep step with periodic work.
    pub fn plan(&mut self, start_ns: i64, interval_ns: i64, total_ns: i64, places: &[u32]) {
        let count = places.len() as i64;
        let (part_ns, length_ns) = (interval_ns / count, total_ns / count);
        let opening = |index: i64| {
            let fraction = f64::from(places[index as usize]) / (f64::from(u32::MAX) + 1.0);
            start_ns + index * part_ns + (fraction * (part_ns - length_ns) as f64) as i64
        };
        (self.openings, self.length_ns) = ((0..count).rev().map(opening).collect(), length_ns);
    }

    /// Forgets the windows of the interval that has ended.
    pub fn clear(&mut self) {
        *self = Self { extras: self.extras, ..Self::default() };
    }

    pub fn has_room_for_extra(&self, now_ns: i64) -> bool {
        !self.is_open() && now_ns - self.extras[0] >= SECOND
    }

    /// Statistics have just been switched on, for a window that was not planned.
    pub fn opened_extra(&mut self, now_ns: i64) {
        self.closing_ns = Some(now_ns + EXTRA_NS);
        self.extras[0] = now_ns;
        self.extras.rotate_left(1);
    }

    pub fn next_switch_ns(&self) -> i64 {
        self.closing_ns.or(self.openings.last().copied()).unwrap_or(i64::MAX)
    }

    pub fn is_open(&self) -> bool {
        self.closing_ns.is_some()
    }

    /// Statistics have just been switched. A window that opens late keeps its length.
    pub fn switched(&mut self, now_ns: i64) {
        self.closing_ns = match self.closing_ns {
            Some(_) => None,
            None => self.openings.pop().map(|_| now_ns + self.length_ns),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times of all switches, in milliseconds.
    fn switches(total_ms: i64, places: &[u32]) -> Vec<i64> {
        let mut windows = Windows::default();
        windows.plan(0, 1000 * MILLISECOND, total_ms * MILLISECOND, places);
        let next = || {
            let at_ns = Some(windows.next_switch_ns()).filter(|&at_ns| at_ns < i64::MAX)?;
            windows.switched(at_ns);
            Some(at_ns / MILLISECOND)
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn there_are_at_most_four_extra_windows_a_second() {
        let mut windows = Windows::default();
        let open = |&now_ns: &i64| {
            let has_room = windows.has_room_for_extra(now_ns);
            if has_room {
                windows.opened_extra(now_ns);
            }
            windows.clear();
            has_room
        };
        assert_eq!((100..130).map(|step| step * SECOND / 10).filter(open).count(), 12);
    }

    #[test]
    fn the_time_is_spread_over_the_interval() {
        assert_eq!(switches(120, &[0; 4]), [0, 30, 250, 280, 500, 530, 750, 780]);
        assert_eq!(switches(120, &[u32::MAX; 4]), [219, 249, 469, 499, 719, 749, 969, 999]);
        assert_eq!(switches(40, &[1 << 31]), [480, 520]);
    }
}
