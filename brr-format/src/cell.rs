//! The Rust types that a column may have, and their forms for Arrow and for Parquet.
//!
//! Every integer is a signed 64-bit one: Spark has no unsigned types, and one width spares
//! queries their casts. Parquet's encodings make the width free.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, BooleanArray, Int64Array, StringArray};
use arrow_schema::DataType;

use crate::write::{Cells, Values};

/// A value that is never null.
pub trait Value: Sized + 'static {
    const TYPE: DataType;
    fn collect<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef;
    fn collect_present<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef;
    fn for_parquet<'a>(values: impl Iterator<Item = &'a Self>) -> Values;
    /// Gives each row's value, or `None` for a null. `None` when the array has another type.
    fn reader(array: &dyn Array) -> Option<impl Fn(usize) -> Option<Self>>;
}

/// A field of a row: a [`Value`], or an `Option` of one.
pub trait Cell: Sized + 'static {
    const TYPE: DataType;
    const NULLABLE: bool;
    fn to_array<'a>(cells: impl Iterator<Item = &'a Self>) -> ArrayRef;
    fn for_parquet<'a>(cells: impl Iterator<Item = &'a Self> + Clone) -> Cells;
    /// Gives each row's cell, or `None` when the column, which may be absent, cannot supply this type.
    fn reader(array: Option<&ArrayRef>) -> impl Fn(usize) -> Option<Self>;
}

macro_rules! value {
    ($rust:ty, $arrow:ident, $array:ty, $view:expr, $cast:expr, $values:ident) => {
        impl Value for $rust {
            const TYPE: DataType = DataType::$arrow;
            fn collect<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> ArrayRef {
                Arc::new(values.map(|value| value.map($view)).collect::<$array>())
            }
            fn collect_present<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new(<$array>::from(values.map($view).collect::<Vec<_>>()))
            }
            fn for_parquet<'a>(values: impl Iterator<Item = &'a Self>) -> Values {
                Values::$values(values.map($view))
            }
            fn reader(array: &dyn Array) -> Option<impl Fn(usize) -> Option<Self>> {
                let array: &$array = $cast(array)?;
                Some(|row| array.is_valid(row).then(|| array.value(row).to_owned().into()))
            }
        }
    };
}

value!(i64, Int64, Int64Array, i64::clone, AsArray::as_primitive_opt::<Int64Type>, integers);
value!(bool, Boolean, BooleanArray, bool::clone, AsArray::as_boolean_opt, booleans);
value!(String, Utf8, StringArray, String::as_str, AsArray::as_string_opt::<i32>, bytes);
// For one of a few words, in a table of many rows.
value!(
    Cow<'static, str>,
    Utf8,
    StringArray,
    AsRef::<str>::as_ref,
    AsArray::as_string_opt::<i32>,
    bytes
);
value!(Vec<u8>, Binary, BinaryArray, Vec::as_slice, AsArray::as_binary_opt::<i32>, bytes);

impl<V: Value> Cell for V {
    const TYPE: DataType = <V as Value>::TYPE;
    const NULLABLE: bool = false;
    fn to_array<'a>(cells: impl Iterator<Item = &'a Self>) -> ArrayRef {
        V::collect_present(cells)
    }
    fn for_parquet<'a>(cells: impl Iterator<Item = &'a Self> + Clone) -> Cells {
        Cells::present(<V as Value>::for_parquet(cells))
    }
    fn reader(array: Option<&ArrayRef>) -> impl Fn(usize) -> Option<Self> {
        let read = array.and_then(|array| V::reader(array.as_ref()));
        move |row| read.as_ref()?(row)
    }
}

impl<V: Value> Cell for Option<V> {
    const TYPE: DataType = <V as Value>::TYPE;
    const NULLABLE: bool = true;
    fn to_array<'a>(cells: impl Iterator<Item = &'a Self>) -> ArrayRef {
        V::collect(cells.map(Option::as_ref))
    }
    fn for_parquet<'a>(cells: impl Iterator<Item = &'a Self> + Clone) -> Cells {
        let values = <V as Value>::for_parquet(cells.clone().flatten());
        Cells::nullable(values, cells.map(Option::is_some))
    }
    fn reader(array: Option<&ArrayRef>) -> impl Fn(usize) -> Option<Self> {
        let read = array.and_then(|array| V::reader(array.as_ref()));
        move |row| match &read {
            Some(read) => Some(read(row)),
            None => array.is_none_or(|array| array.is_null(row)).then_some(None),
        }
    }
}
