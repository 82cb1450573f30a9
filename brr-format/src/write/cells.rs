//! Some rows of one column, in the form that the parquet crate's column writers take.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use bytes::Bytes;
use parquet::data_type::ByteArray;

pub struct Cells {
    /// Those that are not null.
    pub(super) values: Values,
    /// For each row of a column that may be null, 1 if it has a value, or else 0.
    pub(super) levels: Option<Vec<i16>>,
}

pub enum Values {
    Integers(Vec<i64>),
    Booleans(Vec<bool>),
    Bytes(Vec<ByteArray>),
}

impl Values {
    pub(crate) fn integers(values: impl Iterator<Item = i64>) -> Self {
        Self::Integers(values.collect())
    }

    pub(crate) fn booleans(values: impl Iterator<Item = bool>) -> Self {
        Self::Booleans(values.collect())
    }

    pub(crate) fn bytes<'a, V: AsRef<[u8]> + ?Sized + 'a>(
        values: impl Iterator<Item = &'a V>,
    ) -> Self {
        Self::in_one_buffer(&values.map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn in_one_buffer(values: &[&[u8]]) -> Self {
        let mut all = Bytes::from(values.concat());
        Self::Bytes(values.iter().map(|value| all.split_to(value.len()).into()).collect())
    }
}

impl Cells {
    pub(crate) fn present(values: Values) -> Self {
        Self { values, levels: None }
    }

    pub(crate) fn nullable(values: Values, are_present: impl Iterator<Item = bool>) -> Self {
        Self { values, levels: Some(are_present.map(i16::from).collect()) }
    }

    /// `None` for an array of a type that no column has, and for nulls where there may be none.
    pub(super) fn of_array(array: &dyn Array, nullable: bool) -> Option<Self> {
        let values = if let Some(integers) = array.as_primitive_opt::<Int64Type>() {
            Values::Integers(integers.iter().flatten().collect())
        } else if let Some(booleans) = array.as_boolean_opt() {
            Values::Booleans(booleans.iter().flatten().collect())
        } else if let Some(texts) = array.as_string_opt::<i32>() {
            Values::bytes(texts.iter().flatten())
        } else {
            Values::bytes(array.as_binary_opt::<i32>()?.iter().flatten())
        };
        match nullable {
            true => Some(Self::nullable(values, (0..array.len()).map(|row| array.is_valid(row)))),
            false => (array.null_count() == 0).then(|| Self::present(values)),
        }
    }
}
