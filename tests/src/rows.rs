//! A report's JSON. The accessors are assertions: they panic, and show the rows.

use std::fmt;
use std::ops::Deref;

use anyhow::{Context, Result};
use serde_json::Value;

/// One object of a report.
#[derive(Clone, PartialEq)]
pub struct Row(pub Value);

impl Row {
    /// A column, which must exist.
    #[track_caller]
    pub fn get(&self, column: &str) -> &Value {
        match self.0.get(column) {
            Some(value) => value,
            None => panic!("no column `{column}` in {self:?}"),
        }
    }

    /// A column that holds an integer.
    #[track_caller]
    pub fn int(&self, column: &str) -> i64 {
        self.typed(column, "an integer", Value::as_i64)
    }

    /// A column that holds any number.
    #[track_caller]
    pub fn float(&self, column: &str) -> f64 {
        self.typed(column, "a number", Value::as_f64)
    }

    /// A column that holds text.
    #[track_caller]
    pub fn text(&self, column: &str) -> &str {
        self.typed(column, "text", Value::as_str)
    }

    #[track_caller]
    fn typed<'a, T>(&'a self, column: &str, kind: &str, read: fn(&'a Value) -> Option<T>) -> T {
        match read(self.get(column)) {
            Some(value) => value,
            None => panic!("`{column}` is not {kind} in {self:?}"),
        }
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)
    }
}

/// A report's rows, which are also a slice.
#[derive(Clone, PartialEq)]
pub struct Rows(Vec<Row>);

impl Rows {
    /// Reads the output of `--format json`.
    pub fn parse(json: &str) -> Result<Self> {
        let rows: Vec<Value> =
            serde_json::from_str(json).with_context(|| format!("not a JSON array: {json}"))?;
        Ok(Self(rows.into_iter().map(Row).collect()))
    }

    /// The rows that have this value in this column.
    pub fn with(&self, column: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.filter(|row| *row.get(column) == value)
    }

    /// The rows that pass a test.
    pub fn filter(&self, keep: impl Fn(&Row) -> bool) -> Self {
        Self(self.iter().filter(|row| keep(row)).cloned().collect())
    }

    /// The only row.
    #[track_caller]
    pub fn one(&self) -> Row {
        assert!(self.len() == 1, "expected one row, found {self:?}");
        self[0].clone()
    }

    /// The only row that has this value in this column.
    #[track_caller]
    pub fn find(&self, column: &str, value: impl Into<Value>) -> Row {
        let value = value.into();
        let found = self.with(column, value.clone());
        assert!(found.len() == 1, "expected one row with {column} = {value} in {self:?}");
        found.one()
    }

    /// The sum of a column of integers.
    pub fn sum(&self, column: &str) -> i64 {
        self.iter().map(|row| row.int(column)).sum()
    }
}

impl Deref for Rows {
    type Target = [Row];

    fn deref(&self) -> &[Row] {
        &self.0
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 60;
        write!(f, "{} rows", self.len())?;
        self.iter().take(SHOWN).try_for_each(|row| write!(f, "\n  {row:?}"))
    }
}
