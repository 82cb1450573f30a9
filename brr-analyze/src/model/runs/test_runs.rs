//! The runs of a program in each interval, from the counts that its loops of `BPF_PROG_TEST_RUN` gave
//! when they ended. Only the loops at the two ends of the counting are estimated.

use std::collections::BTreeMap;

use brr_format::tables::TestRun;

use super::estimate::Measure;

/// The doubt about runs that are placed by their loop's rate, as a share of them.
const RATE_SPREAD: f64 = 0.1;

/// An interval of the program.
#[derive(Clone, Copy)]
pub struct Slot {
    pub start_ns: i64,
    pub end_ns: i64,
    /// Its runs, if statistics were on throughout.
    pub exact: Option<f64>,
}

/// For the intervals that some loop reaches and statistics did not count. The standard deviations are
/// of errors that do not cancel out over all intervals.
pub fn spread(loops: &[TestRun], slots: &BTreeMap<i64, Slot>) -> BTreeMap<i64, Measure> {
    let mut spread = BTreeMap::<_, Measure>::new();
    let last = loops.iter().max_by_key(|row| row.end_ns);
    for row in loops {
        let length_ns = row.end_ns.saturating_sub(row.start_ns).max(1) as f64;
        let rate = row.runs.max(0) as f64 / length_ns;
        let mut add = |from_ns: i64, to_ns: i64, rate: f64, doubt: f64| {
            for (id, _, ns) in overlaps(slots, row, from_ns, to_ns).filter(|it| it.1.is_none()) {
                let runs = spread.entry(id).or_default();
                runs.value += rate * ns;
                runs.sigma += rate * ns * doubt;
            }
        };
        add(row.start_ns.saturating_sub(row.missed_before_ns), row.start_ns, rate, RATE_SPREAD);
        if last == Some(row) {
            add(row.end_ns, row.end_ns.saturating_add(row.seen_after_ns), rate, RATE_SPREAD);
        }

        // A loop is slower while statistics are on, so what they did not count came after them.
        let (mut inside_ns, mut open_ns, mut counted) = (0.0, 0.0, 0.0);
        for (_, exact, ns) in overlaps(slots, row, row.start_ns, row.end_ns) {
            inside_ns += ns;
            match exact {
                Some(runs) => counted += runs.min(rate * ns),
                None => open_ns += ns,
            }
        }
        let open = rate * inside_ns - counted;
        let placed = counted + rate * (length_ns - inside_ns);
        let doubt = RATE_SPREAD * (placed / open.max(1.0)).min(1.0);
        add(row.start_ns, row.end_ns, open / open_ns.max(1.0), doubt);
    }
    spread
}

/// Each interval that some of this time is in, its exact runs, and how much of the time it has.
fn overlaps(
    slots: &BTreeMap<i64, Slot>,
    row: &TestRun,
    from_ns: i64,
    to_ns: i64,
) -> impl Iterator<Item = (i64, Option<f64>, f64)> {
    // A loop can end just after the interval that it is reported in.
    let until = slots.range(..=row.interval_id.saturating_add(1)).rev();
    until.take_while(move |(_, slot)| slot.end_ns > from_ns).filter_map(move |(&id, slot)| {
        let ns = to_ns.min(slot.end_ns).saturating_sub(from_ns.max(slot.start_ns));
        (ns > 0).then_some((id, slot.exact, ns as f64))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Intervals last 100 ns, and the first may have been counted.
    fn runs(loops: &[TestRun], exact: Option<f64>) -> Vec<(i64, i64)> {
        let slot = |id: i64| {
            (
                id,
                Slot {
                    start_ns: 100 * id,
                    end_ns: 100 * id + 100,
                    exact: exact.filter(|_| id == 0),
                },
            )
        };
        let spread = spread(loops, &(0..4).map(slot).collect());
        spread.into_iter().map(|(id, runs)| (id, runs.value.round() as i64)).collect()
    }

    fn ended(start_ns: i64, end_ns: i64, runs: i64) -> TestRun {
        TestRun { interval_id: end_ns / 100, start_ns, end_ns, runs, ..TestRun::default() }
    }

    #[test]
    fn a_loop_s_runs_fall_in_the_intervals_that_it_ran_in() {
        assert_eq!(runs(&[ended(50, 250, 400)], None), [(0, 100), (1, 200), (2, 100)]);
        assert_eq!(runs(&[ended(-100, 150, 500)], None), [(0, 200), (1, 100)]);
    }

    #[test]
    fn what_statistics_counted_of_a_loop_is_not_counted_again() {
        assert_eq!(runs(&[ended(50, 150, 400)], Some(80.0)), [(1, 320)]);
        assert_eq!(runs(&[ended(50, 150, 400)], Some(9000.0)), [(1, 200)]);
    }

    #[test]
    fn only_the_loops_at_the_two_ends_are_estimated() {
        let first = TestRun { missed_before_ns: 10, seen_after_ns: 50, ..ended(20, 50, 60) };
        let last = TestRun { seen_after_ns: 30, ..ended(50, 150, 200) };
        assert_eq!(runs(&[first, last], None), [(0, 20 + 60 + 100), (1, 100 + 60)]);
    }
}
