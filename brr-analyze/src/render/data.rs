//! JSON and CSV, written as the rows come.

use std::io::{self, Write};

use super::Format;
use super::text::{is_unsafe, plain};
use crate::sql::{Column, Value};

pub struct DataWriter<W> {
    out: W,
    /// For JSON, each column's quoted name.
    keys: Option<Vec<String>>,
    rows: usize,
}

impl<W: Write> DataWriter<W> {
    pub fn new(mut out: W, format: Format, columns: &[Column]) -> io::Result<Self> {
        let names: Vec<Value> = columns.iter().map(|column| column.name.as_str().into()).collect();
        let keys = (format == Format::Json).then(|| names.iter().map(json).collect());
        match keys {
            Some(_) => out.write_all(b"[")?,
            None => write_csv(&mut out, &[names])?,
        }
        Ok(Self { out, keys, rows: 0 })
    }

    pub fn write(&mut self, rows: &[Vec<Value>]) -> io::Result<()> {
        let Some(keys) = &self.keys else { return write_csv(&mut self.out, rows) };
        for row in rows {
            let fields: Vec<_> =
                keys.iter().zip(row).map(|(k, v)| format!("{k}: {}", json(v))).collect();
            let comma = if self.rows > 0 { "," } else { "" };
            write!(self.out, "{comma}\n  {{{}}}", fields.join(", "))?;
            self.rows += 1;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.keys.is_some() {
            self.out.write_all(if self.rows > 0 { b"\n]\n" } else { b"]\n" })?;
        }
        self.out.flush()
    }
}

/// JSON lets some control characters stand. Escaped, they parse the same and are safe to print.
fn json(value: &Value) -> String {
    let json = value.to_string();
    if !json.contains(is_unsafe) {
        return json;
    }
    let escape = |c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    json.chars().map(escape).collect()
}

/// Goes through a buffer, since the csv crate would hide that an error is a closed pipe.
fn write_csv(out: &mut impl Write, rows: &[Vec<Value>]) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        writer.write_record(row.iter().map(csv_field))?;
    }
    out.write_all(&writer.into_inner().map_err(|error| error.into_error())?)
}

/// A leading apostrophe keeps a spreadsheet from running text as a formula.
fn csv_field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => {
            let text = plain(text);
            let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
            if formula { format!("'{text}") } else { text.into_owned() }
        }
        other => json(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(format: Format, values: Vec<Value>) -> String {
        let mut out = Vec::new();
        let mut writer = DataWriter::new(&mut out, format, &[Column::named("a")]).unwrap();
        writer.write(&values.into_iter().map(|value| vec![value]).collect::<Vec<_>>()).unwrap();
        writer.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn csv_has_no_formulas_and_keeps_negative_numbers() {
        let values = vec!["=1+1".into(), "\t@x".into(), (-3).into(), "a,\"b\"".into()];
        assert_eq!(written(Format::Csv, values), "a\n'=1+1\n' @x\n-3\n\"a,\"\"b\"\"\"\n");
    }

    #[test]
    fn json_keeps_text_exactly_yet_prints_no_controls() {
        let text = "\u{1b}[2J\u{9b}\u{202e}é";
        let json = written(Format::Json, vec![text.into()]);
        assert!(!json.replace('\n', "").contains(is_unsafe));
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap()[0]["a"], text);
    }
}
