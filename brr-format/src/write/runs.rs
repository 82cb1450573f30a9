//! A column of integers that seldom changes, kept as its runs of equal cells.

use std::iter::repeat_n;

use super::cells::{Cells, Values};

/// Runs that are shorter on average take less room as the parquet crate packs them.
const LONG_RUN_ROWS: usize = 8;
/// So many runs are kept however short they are, since longer ones may follow.
const TRIAL_RUNS: usize = 512;
/// More would take as much memory as the crate's writer.
const MOST_RUNS: usize = 3072;

#[derive(Default)]
pub(super) struct Runs {
    pub rows: usize,
    /// Each cell that differs from the one before it, and for how many rows it lasts.
    runs: Vec<(Option<i64>, usize)>,
}

impl Runs {
    pub fn are_long(&self) -> bool {
        !self.runs.is_empty() && self.rows >= LONG_RUN_ROWS * self.runs.len()
    }

    /// Whether this is still a good way to keep the column.
    pub fn may_go_on(&self) -> bool {
        self.runs.len() <= if self.are_long() { MOST_RUNS } else { TRIAL_RUNS }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Option<i64>, usize)> {
        self.runs.iter().copied()
    }

    /// `values` and `levels` are as in [`Cells`].
    pub fn add(&mut self, values: &[i64], levels: Option<&[i16]>) {
        let Some(levels) = levels else { return self.add_present(values) };
        let mut values = values;
        for alike in levels.chunk_by(i16::eq) {
            if alike[0] == 0 {
                self.push(None, alike.len());
            } else {
                let (present, rest) = values.split_at(alike.len());
                self.add_present(present);
                values = rest;
            }
        }
    }

    fn add_present(&mut self, values: &[i64]) {
        values.chunk_by(i64::eq).for_each(|run| self.push(Some(run[0]), run.len()));
    }

    fn push(&mut self, cell: Option<i64>, rows: usize) {
        self.rows += rows;
        match self.runs.last_mut() {
            Some(last) if last.0 == cell => last.1 += rows,
            _ => self.runs.push((cell, rows)),
        }
    }

    /// The cells again, in batches of so many rows.
    pub fn into_batches(self, rows: usize, nullable: bool) -> impl Iterator<Item = Cells> {
        let mut runs = self.runs.into_iter().peekable();
        std::iter::from_fn(move || {
            runs.peek()?;
            let (mut values, mut levels) = (Vec::new(), Vec::with_capacity(rows));
            while let Some((cell, left)) = runs.peek_mut().filter(|_| levels.len() < rows) {
                let taken = (*left).min(rows - levels.len());
                if let Some(value) = *cell {
                    values.extend(repeat_n(value, taken));
                }
                levels.extend(repeat_n(i16::from(cell.is_some()), taken));
                *left -= taken;
                runs.next_if(|run| run.1 == 0);
            }
            Some(Cells { values: Values::Integers(values), levels: nullable.then_some(levels) })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cells_come_back_whatever_the_batches() {
        let mut runs = Runs::default();
        runs.add(&[7, 7, 7], Some(&[0, 1, 1, 0, 0, 1]));
        runs.add(&[7, 8], Some(&[1, 1, 0]));
        assert_eq!((runs.iter().count(), runs.rows), (6, 9));
        let parts = |cells: Cells| match cells.values {
            Values::Integers(values) => (values, cells.levels.unwrap()),
            _ => panic!("not integers"),
        };
        assert_eq!(
            runs.into_batches(4, true).map(parts).collect::<Vec<_>>(),
            [(vec![7, 7], vec![0, 1, 1, 0]), (vec![7, 7, 8], vec![0, 1, 1, 1]), (vec![], vec![0])]
        );
    }
}
