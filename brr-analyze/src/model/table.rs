//! How the model declares the tables that it emits.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow_schema::SchemaRef;

use super::Model;
use crate::parallel;

/// A table that is built when a query first names it. [`derived!`] declares one.
pub struct Derived {
    pub name: &'static str,
    pub doc: &'static str,
    /// The name and documentation of each.
    pub columns: &'static [(&'static str, &'static str)],
    pub schema: fn() -> Result<SchemaRef>,
    pub build: fn(&Model) -> Result<RecordBatch>,
}

/// A type that a column of a derived table may have.
pub trait Cell {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef
    where
        Self: 'a;
}

macro_rules! cells {
    ($($rust:ty => $array:ty, $view:expr;)+) => {$(
        impl Cell for $rust {
            fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new(cells.map(|cell| cell.map($view)).collect::<$array>())
            }
        }
    )+};
}

cells! {
    i64 => Int64Array, i64::clone;
    f64 => Float64Array, f64::clone;
    bool => BooleanArray, bool::clone;
    String => StringArray, String::as_str;
    &'static str => StringArray, |text| *text;
}

impl<C: Cell> Cell for Option<C> {
    fn array<'a>(cells: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef
    where
        Self: 'a,
    {
        C::array(cells.map(|cell| cell?.as_ref()))
    }
}

/// A column's name, and what makes its cells.
type Maker<'a> = (&'static str, &'a (dyn Fn() -> ArrayRef + Sync));

/// The columns of a long table are made side by side.
pub fn batch_of(rows: usize, columns: &[Maker]) -> Result<RecordBatch> {
    const CELLS_PER_THREAD: usize = 100_000;
    let threads = (rows * columns.len() / CELLS_PER_THREAD).clamp(1, parallel::cores());
    let make =
        |columns: &[Maker]| Ok(Vec::from_iter(columns.iter().map(|it| (it.0, it.1(), true))));
    let arrays = parallel::each(columns.chunks(columns.len().div_ceil(threads)), make)?;
    Ok(RecordBatch::try_from_iter_with_nullable(arrays.concat())?)
}

/// Declares a row type, and as its `TABLE` the table whose rows come from the function after
/// `from`, which takes the model and returns them in a `Result`. The comments become the help of
/// `sql --tables`.
macro_rules! derived {
    ($(
        $(#[doc = $doc:literal])+
        $table:ident: struct $row:ident from $build:path {
            $($(#[doc = $column_doc:literal])+ $column:ident: $type:ty,)+
        }
    )+) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $row {
            $($(#[doc = $column_doc])+ pub $column: $type,)+
        }

        impl $row {
            pub const TABLE: $crate::model::Derived = $crate::model::Derived {
                name: stringify!($table),
                doc: concat!($($doc),+),
                columns: &[$((stringify!($column), concat!($($column_doc),+))),+],
                schema: || Ok(Self::batch(&[] as &[Self])?.schema()),
                build: |model| Self::batch(&$build(model)?),
            };

            pub fn batch(
                rows: &[impl std::borrow::Borrow<Self> + Sync],
            ) -> anyhow::Result<arrow_array::RecordBatch> {
                let all = || rows.iter().map(std::borrow::Borrow::borrow);
                $crate::model::batch_of(rows.len(), &[$((stringify!($column), &|| {
                    <$type as $crate::model::Cell>::array(all().map(|r: &Self| Some(&r.$column)))
                })),+])
            }
        }
    )+};
}

pub(crate) use derived;
