//! Some of a report's columns, as text.

use crate::render;
use crate::rows::{Row, Rows};

#[derive(Clone, Debug, Default)]
pub struct Grid {
    pub heads: Vec<Head>,
}

#[derive(Clone, Debug)]
pub struct Head {
    pub name: String,
    pub title: String,
    pub numeric: bool,
}

impl Grid {
    /// Those of the named columns that have a value in some row.
    pub fn new(rows: &Rows, names: &[&str]) -> Self {
        let head = |name: &&str| {
            let column = rows.columns.iter().find(|column| column.name == *name)?;
            let value = rows.iter().map(|row| row.get(name)).find(|value| !value.is_null())?;
            let title = match *name {
                "runs_per_second" => "runs/s".into(),
                _ => render::header(column),
            };
            Some(Head { name: column.name.clone(), title, numeric: value.is_number() })
        };
        Self { heads: names.iter().filter_map(head).collect() }
    }

    pub fn cells(&self, row: Row) -> Vec<String> {
        let cell = |head: &Head| match text(row, &head.name) {
            text if text.is_empty() && head.numeric => "-".into(),
            text => text,
        };
        self.heads.iter().map(cell).collect()
    }
}

/// A value as tables have it, safe for a terminal, and empty for null. A count of runs that is not
/// exact is marked, and a counter of time has its unit.
pub fn text(row: Row, column: &str) -> String {
    let mark = match (column, row.get("runs_basis").as_str()) {
        _ if row.get(column).is_null() => return String::new(),
        ("runs" | "runs_per_second", Some("scaled")) => "~",
        ("runs" | "runs_per_second", Some("lower_bound")) => "≥",
        _ => "",
    };
    let is_time = ["per_run", "total"].contains(&column)
        && matches!(row.get("event").as_str(), Some("time" | "busy"));
    format!("{mark}{}", render::cell(if is_time { "ns" } else { column }, row.get(column)))
}
