//! Rows of any table, waiting to be written.

use std::any::{Any, TypeId};
use std::borrow::Cow;

use parquet::errors::Result;

use super::encode;
use crate::{Row, Table};

/// The rows of one flush.
#[derive(Default)]
pub struct Rows(Vec<(TypeId, Box<dyn TableRows>)>);

/// A form in which a row waits: the row itself, or something smaller from which it can be made.
pub trait Pending: Sized + Send + 'static {
    type Row: Row;
    fn rows(pending: &[Self]) -> Cow<'_, [Self::Row]>;
}

impl<R: Row> Pending for R {
    type Row = R;

    fn rows(pending: &[R]) -> Cow<'_, [R]> {
        pending.into()
    }
}

pub(super) trait TableRows: Any + Send {
    fn table(&self) -> &'static Table;
    fn count(&self) -> usize;
    fn encode(&self) -> Result<Vec<u8>>;
}

impl<P: Pending> TableRows for Vec<P> {
    fn table(&self) -> &'static Table {
        P::Row::TABLE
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

    /// The rows of one table that wait in this form.
    pub fn of<P: Pending>(&mut self) -> &mut Vec<P> {
        let row_type = TypeId::of::<P>();
        let position = self.0.iter().position(|table| table.0 == row_type).unwrap_or_else(|| {
            self.0.push((row_type, Box::new(Vec::<P>::new())));
            self.0.len() - 1
        });
        // Samples come one at a time, and then need no search.
        self.0.swap(0, position);
        let rows = &mut self.0[0].1;
        (rows.as_mut() as &mut dyn Any).downcast_mut().expect("it was found by its type")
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
