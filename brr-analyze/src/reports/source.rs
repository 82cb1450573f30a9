//! Programs' source, with the cost of each line.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use crate::reports::Report;
use crate::sql::Session;
use crate::sql::{Row, Rows, Value};

/// A line's program, function, file and number.
type Place<'a> = (Option<i64>, Option<&'a str>, Option<&'a str>, Option<i64>);

fn place(row: Row<'_>) -> Place<'_> {
    let (id, line) = (row.get("prog_id").as_i64(), row.get("line").as_i64());
    (id, row.get("function").as_str(), row.get("file").as_str(), line)
}

/// The rows of `lines`, and among them the lines without samples, whose costs are null. The
/// costliest program comes first, in it the costliest function, and in that the costliest file,
/// whose lines are in order. `source` is indented.
pub fn annotated_source(session: &Session) -> Result<Rows> {
    let sampled = merge_lineless(Report::named("lines")?.rows(session)?);
    let all = Report::named("source")?.rows(session)?;
    let mut lines: HashMap<_, _> = all.iter().map(|row| (place(row), row)).collect();
    // Each row comes with the one that has its text.
    let mut rows: Vec<_> =
        sampled.iter().map(|row| (row, lines.remove(&place(row)).unwrap_or(row))).collect();
    rows.extend(lines.into_values().map(|row| (row, row)));

    let levels = |row| {
        let (id, function, file, _) = place(row);
        [(0, id, None, None), (1, id, function, None), (2, id, function, file)]
    };
    let mut costs = HashMap::new();
    for row in sampled.iter() {
        for level in levels(row) {
            *costs.entry(level).or_insert(0.0) += row.number("cpu_ns");
        }
    }
    rows.sort_by_cached_key(|&(row, _)| {
        let rank = |level| (-costs.get(&level).copied().unwrap_or(0.0) as i64, level);
        (levels(row).map(rank), place(row).3)
    });

    let values = rows.iter().map(|(row, listed)| {
        let value = |name: &str| match (name, listed.get("source")) {
            ("source", Value::String(text)) => text.replace('\t', "    ").trim_end().into(),
            _ => row.optional(name).clone(),
        };
        sampled.columns.iter().map(|column| value(&column.name)).collect()
    });
    Ok(Rows { values: values.collect(), columns: sampled.columns.clone(), query: sampled.query })
}

/// `lines` has a row for each offset that has no line. Here a function's are one.
fn merge_lineless(rows: Rows) -> Rows {
    let mut lineless = BTreeMap::<_, Vec<_>>::new();
    for row in rows.iter().filter(|row| row.get("line").is_null()) {
        lineless.entry((place(row).0, place(row).1)).or_default().push(row);
    }
    let merged = lineless.values().map(|parts| {
        let value = |name: &str| match name {
            "program" | "prog_id" | "function" => parts[0].get(name).clone(),
            "samples" | "program_pct" | "cpu_pct" | "cpu_ns" => {
                parts.iter().map(|part| part.get(name).as_f64()).sum::<Option<f64>>().into()
            }
            "source"
                if parts[0].get("function").is_null() && parts[0].get("source").is_string() =>
            {
                parts[0].get("source").clone()
            }
            "source" => "(code without a source line)".into(),
            _ => Value::Null,
        };
        rows.columns.iter().map(|column| value(&column.name)).collect()
    });
    let mut all = rows.clone();
    all.retain(|row| !row.get("line").is_null());
    all.values.extend(merged);
    all
}
