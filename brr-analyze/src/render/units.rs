//! Numbers as people read them. The ending of a column's name gives its unit.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, StringArray};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

use super::plain;
use crate::rows::{Column, Value};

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

fn number(value: f64, unit: &str) -> String {
    match unit {
        "ns" => duration(value),
        "bytes" => {
            scaled(value, &[("B", 1024.), ("KiB", 1024.), ("MiB", 1024.), ("GiB", f64::MAX)])
        }
        "pct" if value > 0.0 && value < 0.005 => "<0.01".into(),
        "pct" => format!("{value:.2}"),
        _ if value.fract() == 0.0 || value.abs() >= 100.0 => separated(value),
        _ => significant(value),
    }
}

pub fn duration(ns: f64) -> String {
    scaled(ns, &[("ns", 1e3), ("µs", 1e3), ("ms", 1e3), ("s", f64::MAX)])
}

/// Each unit comes with how many of it make the next.
fn scaled(mut value: f64, units: &[(&str, f64)]) -> String {
    for (index, (unit, step)) in units.iter().enumerate() {
        if value.abs() < step - 0.5 {
            let whole = index == 0 && value.fract() == 0.0;
            return format!("{} {unit}", if whole { separated(value) } else { significant(value) });
        }
        value /= step;
    }
    value.to_string()
}

/// Three significant digits, or all of the whole ones.
fn significant(value: f64) -> String {
    match value.abs() {
        99.95.. => separated(value),
        9.995.. => format!("{value:.1}"),
        0.1.. | 0.0 => format!("{value:.2}"),
        0.001.. => format!("{value:.4}"),
        _ => format!("{value:.1e}"),
    }
}

fn separated(value: f64) -> String {
    let sign = if value <= -0.5 { "-" } else { "" };
    format!("{sign}{}", indicatif::HumanCount(value.abs().round() as u64))
}

/// SQL's `pretty(number, unit)`, for sentences. The unit is `ns`, `bytes`, `pct` or `count`.
pub fn pretty_function() -> ScalarUDF {
    let pretty = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let pairs =
            arrays[0].as_primitive::<Float64Type>().iter().zip(arrays[1].as_string::<i32>());
        let texts = pairs.map(|(value, unit)| Some(number(value?, unit?)));
        Ok(ColumnarValue::Array(Arc::new(texts.collect::<StringArray>())))
    };
    let input = vec![DataType::Float64, DataType::Utf8];
    create_udf("pretty", input, DataType::Utf8, Volatility::Immutable, Arc::new(pretty))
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
