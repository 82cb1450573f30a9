//! Rows of any table, waiting to be written.

use std::any::Any;
use std::collections::BTreeMap;

use arrow_array::RecordBatch;

use crate::{Row, Table};

/// Rows are converted this many at a time, so that no table is in memory twice.
const BATCH_ROWS: usize = 4096;

/// The rows of one flush.
#[derive(Default)]
pub struct Rows(BTreeMap<&'static str, Box<dyn TableRows>>);

pub(super) trait TableRows: Any + Send {
    fn table(&self) -> &'static Table;
    fn count(&self) -> usize;
    fn batches(&self) -> Box<dyn Iterator<Item = RecordBatch> + '_>;
}

impl<R: Row> TableRows for Vec<R> {
    fn table(&self) -> &'static Table {
        R::TABLE
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn batches(&self) -> Box<dyn Iterator<Item = RecordBatch> + '_> {
        Box::new(self.chunks(BATCH_ROWS).map(R::to_batch))
    }
}

impl Rows {
    pub fn push<R: Row>(&mut self, row: R) {
        self.of().push(row);
    }

    /// The rows of one table.
    pub fn of<R: Row>(&mut self) -> &mut Vec<R> {
        let rows = self.0.entry(R::TABLE.name).or_insert_with(|| Box::new(Vec::<R>::new()));
        (rows.as_mut() as &mut dyn Any).downcast_mut().expect("each table has one row type")
    }

    /// The rows of all tables.
    pub fn count(&self) -> usize {
        self.0.values().map(|rows| rows.count()).sum()
    }

    pub(super) fn into_tables(self) -> impl Iterator<Item = Box<dyn TableRows>> {
        self.0.into_values().filter(|rows| rows.count() > 0)
    }
}
