//! Headers and cells of tables. The ending of a column's name gives its unit.

use super::plain;
use crate::sql::{Column, Value};
use crate::units::number;

/// Numbers that name something, and so get no separators.
const LABELS: &[&str] = &["id", "pid", "tid", "uid", "line", "column", "col", "offset", "netns"];

fn ending(column: &str) -> &str {
    column.rsplit('_').next().unwrap_or(column)
}

/// A column's header. Durations and sizes carry their unit in each cell.
pub fn header(column: &Column) -> String {
    let name = column.name.as_str();
    let (stem, unit) = match name.rsplit_once('_') {
        Some((stem, "ns" | "bytes")) => (stem, None),
        Some(("prog", "id")) => ("id", None),
        Some(("cpu", "pct")) => return "% of 1 CPU".into(),
        Some((stem, "pct")) if stem.ends_with("_cpu") => {
            (&stem[..stem.len() - 4], Some("(% of 1 CPU)"))
        }
        Some((stem, "pct")) => (stem, Some("%")),
        _ => (name, None),
    };
    let stem = stem.replace('_', " ");
    match column.unit.as_deref().or(unit) {
        Some(unit) if unit.starts_with("% ") => unit.into(),
        Some(unit) if unit.starts_with('/') => format!("{stem}{unit}"),
        Some(unit) => format!("{stem} {unit}"),
        None => stem,
    }
}

/// A value of the column of that name.
pub fn cell(column: &str, value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
        // Tables have no room for the folders of a build.
        Value::String(path) if ending(column) == "file" => {
            plain(path.rsplit('/').next().unwrap_or(path)).into()
        }
        Value::String(text) => plain(text).into(),
        Value::Number(number) if LABELS.contains(&ending(column)) => number.to_string(),
        Value::Number(value) => number(value.as_f64().unwrap_or(f64::NAN), ending(column)),
        other => plain(&other.to_string()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_chooses_the_unit() {
        for (column, value, expected) in [
            ("avg_ns", Value::from(42), "42 ns"),
            ("avg_ns", 999.7.into(), "1.00 µs"),
            ("avg_ns", 13_940.into(), "13.9 µs"),
            ("size_bytes", (128 << 20).into(), "128 MiB"),
            ("cpu_pct", 0.001.into(), "<0.01"),
            ("runs", 1_234_567.into(), "1,234,567"),
            ("prog_id", 12_345.into(), "12345"),
            ("runs", Value::Null, "-"),
        ] {
            assert_eq!(cell(column, &value), expected);
        }
    }
}
