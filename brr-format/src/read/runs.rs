//! Columns as their runs of equal cells.
//!
//! Most columns of `samples` are stored as long runs. The parquet crate would spell out each row, and
//! a reader that takes equal samples together would then have to find the runs again.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, RecordBatch};
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;

use super::decode::Groups;
use super::skim::{self, holds};

/// Shorter runs are quicker to find in the crate's rows.
const LONG_RUN_ROWS: usize = 8;
/// A member's runs are all in memory at once.
const MOST_RUNS: usize = 1 << 16;

/// Rows in which a column stays the same. They begin where the run before ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    /// The row after the last.
    pub end: usize,
    /// A boolean is 0 or 1.
    pub cell: Option<i64>,
}

/// Some rows of a member.
pub struct RunBatch {
    /// The columns that were asked for row by row, and maybe others.
    pub rows: RecordBatch,
    /// Each of those that were asked for as runs, in that order.
    pub runs: Vec<Vec<Run>>,
}

/// A column of a member, which is handed out a batch at a time.
pub(super) struct Stored {
    runs: Vec<Run>,
    /// The first run and the first row that have not been handed out.
    next: usize,
    start: usize,
}

/// Adds so many rows, and gives how many runs there are then.
fn add(runs: &mut Vec<Run>, cell: Option<i64>, rows: usize) -> usize {
    match runs.last_mut() {
        Some(last) if last.cell == cell => last.end += rows,
        last => {
            let end = last.map_or(0, |last| last.end) + rows;
            runs.push(Run { end, cell });
        }
    }
    runs.len()
}

/// The runs of a column of integers or booleans that the crate has decoded.
pub(super) fn of_array(array: &ArrayRef) -> Vec<Run> {
    let mut runs = Vec::new();
    match array.as_boolean_opt() {
        Some(booleans) if booleans.null_count() == 0 => {
            let ends = booleans.values().set_slices().flat_map(|(start, end)| [start, end]);
            let mut start = 0;
            for (end, cell) in ends.chain([array.len()]).zip([0, 1].into_iter().cycle()) {
                runs.extend((end > start).then_some(Run { end, cell: Some(cell) }));
                start = end;
            }
        }
        Some(booleans) => booleans.iter().for_each(|it| _ = add(&mut runs, it.map(i64::from), 1)),
        None => {
            let integers = array.as_primitive::<Int64Type>();
            integers.iter().for_each(|cell| _ = add(&mut runs, cell, 1));
        }
    }
    runs
}

impl Stored {
    /// `None` unless the column is long runs of a dictionary's integers, as the writer stores them.
    pub fn read(all: &Groups, position: usize) -> Option<Self> {
        let column = all.metadata.file_metadata().schema_descr().column(position);
        holds(column.physical_type() == Type::INT64)?;
        let rows: i64 = all.groups.iter().map(|group| group.num_rows()).sum();
        let (most, mut runs) = (MOST_RUNS.min(rows as usize / LONG_RUN_ROWS), Vec::new());
        for mut pages in all.pages(position).ok()? {
            let Page::DictionaryPage { buf, encoding: Encoding::PLAIN, .. } = pages.next()?.ok()?
            else {
                return None;
            };
            let dictionary = Vec::from_iter(skim::integers(&buf));
            for page in pages {
                add_page(&mut runs, most, &page.ok()?, &dictionary, column.max_def_level() > 0)?;
            }
        }
        holds(runs.last()?.end as i64 == rows)?;
        Some(Self { runs, next: 0, start: 0 })
    }

    /// The runs of the next rows, counted from the first of those.
    pub fn take(&mut self, rows: usize) -> Vec<Run> {
        let (start, end, left) = (self.start, self.start + rows, &self.runs[self.next..]);
        let ended = left.partition_point(|run| run.end < end);
        let cut = |run: &Run| Run { end: run.end.min(end) - start, ..*run };
        let taken = left.iter().take(ended + 1).filter(|run| run.end > start).map(cut).collect();
        (self.next, self.start) = (self.next + ended, end);
        taken
    }
}

fn add_page(
    runs: &mut Vec<Run>,
    most: usize,
    page: &Page,
    dictionary: &[i64],
    nullable: bool,
) -> Option<()> {
    let Page::DataPage { buf, num_values, encoding, def_level_encoding, .. } = page else {
        return None;
    };
    holds((*encoding, *def_level_encoding) == (Encoding::RLE_DICTIONARY, Encoding::RLE))?;
    let (mut data, count) = (&buf[..], *num_values as usize);
    // The page as so many nulls and then so many values, over and over.
    let (mut stretches, mut present) = (vec![(0, 0)], 0);
    let mut note = |is_present, rows| {
        match (is_present, stretches.last_mut()?) {
            (true, (_, values)) => (*values, present) = (*values + rows, present + rows),
            (false, (nulls, 0)) => *nulls += rows,
            (false, _) => stretches.push((rows, 0)),
        }
        holds(stretches.len() <= most)
    };
    if nullable {
        skim::presence(&mut data, count, note)?
    } else {
        note(true, count)?
    }
    stretches.reverse();

    let (&width, data) = data.split_first()?;
    skim::runs(data, width.into(), present, |entry, mut rows| {
        let cell = Some(*dictionary.get(entry)?);
        while rows > 0 {
            let (nulls, values) = stretches.last_mut()?;
            if *nulls > 0 {
                add(runs, None, std::mem::take(nulls));
            }
            let taken = rows.min(*values);
            (rows, *values) = (rows - taken, *values - taken);
            holds(add(runs, cell, taken) <= most)?;
            stretches.pop_if(|stretch| stretch.1 == 0);
        }
        Some(())
    })?;
    stretches.into_iter().for_each(|(nulls, _)| _ = add(runs, None, nulls));
    Some(())
}

#[cfg(test)]
mod tests {
    //! The parquet crate's rows are the truth. The samples are synthetic.

    use std::iter::repeat_n;

    use bytes::Bytes;
    use fastrand::Rng;

    use super::*;
    use crate::Row;
    use crate::read::check;
    use crate::read::limits::Decoding;
    use crate::read::{Member, pages};
    use crate::tables::Sample;

    const IN_RUNS: [&str; 5] = ["cpu", "pid", "bpf_command", "data_address", "stats_on"];

    /// `pid` and `bpf_command` change about once in so many rows.
    fn member(rng: &mut Rng, rows: usize, lasting: usize) -> Member {
        let mut sample = Sample::default();
        let samples = Vec::from_iter((0..rows).map(|row| {
            sample.stack_id = row as i64;
            sample.cpu = row as i64 / 500;
            sample.stats_on ^= rng.usize(..lasting) == 0;
            if rng.usize(..lasting) == 0 {
                sample.pid = rng.i64(-1..300);
            }
            if rng.usize(..lasting) == 0 {
                sample.bpf_command = rng.bool().then(|| rng.i64(0..3));
            }
            sample.clone()
        }));
        let data = crate::write::encode_member(Sample::TABLE, [Sample::to_batch(&samples)]);
        let (name, data) = ("samples/0.parquet".into(), Bytes::from(data.unwrap()));
        Member { name, data, table: Sample::TABLE, intervals: None, decoded: None }
    }

    /// Holds the member's runs against its rows, and gives how many columns came as they were stored.
    fn compare(member: &Member, batch_rows: usize) -> usize {
        let mut found = Vec::new();
        for batch in member.in_runs(&["stack_id"], &IN_RUNS, batch_rows, &|_, _| true).unwrap() {
            let RunBatch { rows: batch, runs: columns } = batch.unwrap();
            let spelt = Vec::from_iter(columns.iter().map(|runs| {
                assert!(
                    runs.windows(2).all(|it| it[0].end < it[1].end && it[0].cell != it[1].cell)
                );
                let starts = [0].into_iter().chain(runs.iter().map(|run| run.end));
                let cells =
                    runs.iter().zip(starts).flat_map(|(it, at)| repeat_n(it.cell, it.end - at));
                Vec::from_iter(cells)
            }));
            assert!(spelt.iter().all(|cells| cells.len() == batch.num_rows()));
            let row = |row| Vec::from_iter(spelt.iter().map(|cells| cells[row]));
            found.extend((0..batch.num_rows()).map(row));
        }
        let batches = member.batches().unwrap();
        let rows = batches.iter().flat_map(|batch| Sample::from_batch(batch).unwrap());
        let cells = |it: Sample| {
            vec![
                Some(it.cpu),
                Some(it.pid),
                it.bpf_command,
                it.data_address,
                Some(it.stats_on.into()),
            ]
        };
        assert_eq!(found, Vec::from_iter(rows.map(cells)));

        let (data, metadata) = (&member.data, &pages::footer(&member.data).unwrap());
        let all = Groups { data, metadata, groups: metadata.row_groups().iter().collect() };
        let positions = IN_RUNS.map(|name| Sample::TABLE.schema().index_of(name).unwrap());
        positions.into_iter().filter(|&position| Stored::read(&all, position).is_some()).count()
    }

    #[test]
    fn runs_spell_out_the_crate_s_rows_whatever_the_batches() {
        let mut rng = Rng::with_seed(1);
        for (rows, lasting, stored) in
            [(1, 1, 0), (63, 9, 0), (9000, 1, 2), (9000, 50, 4), (90_000, 15, 4)]
        {
            let member = member(&mut rng, rows, lasting);
            for batch_rows in [7, 500, 4096] {
                assert_eq!(compare(&member, batch_rows), stored, "{rows} rows");
            }
        }
    }

    #[test]
    fn they_do_so_in_any_changed_member_that_passes_for_sound() {
        let (mut rng, mut stored) = (Rng::with_seed(2), 0);
        let whole = member(&mut rng, 150, 20);
        let pages = pages::footer(&whole.data).unwrap().row_group(0).compressed_size() as usize;
        for _ in 0..2000 {
            let mut data = whole.data.to_vec();
            data[rng.usize(4..pages)] ^= 1 << rng.u8(..8);
            let changed = Member { data: data.into(), ..whole.clone() };
            if check::member(Sample::TABLE, &changed.data, &Decoding::new(0)).is_ok() {
                stored += compare(&changed, 64);
            }
        }
        assert!(stored > 1000, "{stored}");
    }
}
