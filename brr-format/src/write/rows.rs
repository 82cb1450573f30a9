//! Rows of any table, waiting to be written.

use std::any::{Any, TypeId};

use parquet::errors::Result;

use super::encode;
use crate::{Row, Table};

/// The rows of one flush.
#[derive(Default)]
pub struct Rows(Vec<(TypeId, Box<dyn TableRows>)>);

pub(super) trait TableRows: Any + Send {
    fn table(&self) -> &'static Table;
    fn count(&self) -> usize;
    fn encode(&self) -> Result<Vec<u8>>;
}

impl<R: Row> TableRows for Vec<R> {
    fn table(&self) -> &'static Table {
        R::TABLE
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn encode(&self) -> Result<Vec<u8>> {
        encode::parquet_of_rows(self)
    }
}

impl Rows {
    pub fn push<R: Row>(&mut self, row: R) {
        self.of().push(row);
    }

    /// The rows of one table.
    pub fn of<R: Row>(&mut self) -> &mut Vec<R> {
        let row_type = TypeId::of::<R>();
        let position = self.0.iter().position(|table| table.0 == row_type).unwrap_or_else(|| {
            self.0.push((row_type, Box::new(Vec::<R>::new())));
            self.0.len() - 1
        });
        // Samples come one at a time, and then need no search.
        self.0.swap(0, position);
        let rows = &mut self.0[0].1;
        (rows.as_mut() as &mut dyn Any).downcast_mut().expect("each table has one row type")
    }

    /// The rows of all tables.
    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, rows)| rows.count()).sum()
    }

    pub(super) fn into_tables(mut self) -> impl Iterator<Item = Box<dyn TableRows>> {
        self.0.sort_by_key(|(_, rows)| rows.table().name);
        self.0.into_iter().map(|(_, rows)| rows).filter(|rows| rows.count() > 0)
    }
}
