//! The rows of `annotate` as a listing.

use std::io::{self, Write};

use super::bold;
use super::grid::{same, text};
use crate::sql::{Row, Rows};

/// A function of more rows than this shows only those near a sample.
const SHORT_FUNCTION: usize = 120;
const CONTEXT: usize = 6;

/// With `all`, long functions are listed whole.
pub fn write(out: &mut impl Write, rows: &Rows, all: bool) -> io::Result<()> {
    // The JIT pads code with traps, which never run.
    let rows: Vec<_> =
        rows.iter().filter(|row| row.get("native") != "int3" || samples(row) > 0).collect();
    let together = |a: &Row, b: &Row| {
        a.optional("recording") == b.optional("recording")
            && same(*a, *b, &["prog_id", "function_id"])
    };
    rows.chunk_by(together).try_for_each(|function| write_function(out, function, all))
}

fn samples(row: &Row) -> i64 {
    row.number("samples") as i64
}

fn write_function(out: &mut impl Write, rows: &[Row], all: bool) -> io::Result<()> {
    let (first, total) = (rows[0], rows.iter().map(samples).sum::<i64>());
    let [function, program, id] =
        ["function", "program", "prog_id"].map(|column| text(first, column));
    let recording = super::plain(first.optional("recording").as_str().unwrap_or_default());
    let title = format!("{recording} {function} in program {program} ({id}): {total} samples");
    writeln!(out, "{}", bold(title.trim_start()))?;

    let near_sample = |index: usize| {
        rows.iter()
            .take(index + CONTEXT + 1)
            .skip(index.saturating_sub(CONTEXT))
            .any(|row| samples(row) > 0)
    };
    let whole = all || total == 0 || rows.len() <= SHORT_FUNCTION;
    let marked: Vec<_> =
        rows.iter().enumerate().map(|(i, row)| (whole || near_sample(i), *row)).collect();
    let shown = marked.iter().filter(|entry| entry.0);
    let width = shown.map(|entry| text(entry.1, "bpf").chars().count().min(60)).max().unwrap_or(0);
    let line = |[samples, share, index, bpf, offset, native]: [&str; 6]| {
        format!("{samples:>8} {share:>6} {index:>5}  {bpf:width$} {offset:>6}  {native}")
    };
    writeln!(out, "{}", bold(&line(["samples", "% prog", "index", "BPF", "offset", "native"])))?;

    for stretch in marked.chunk_by(|a, b| a.0 == b.0) {
        if !stretch[0].0 {
            writeln!(out, "{:16}… {} rows without samples; --all shows them", "", stretch.len())?;
            continue;
        }
        let mut previous = None;
        for &(_, row) in stretch {
            let follows = |columns| previous.is_some_and(|previous| same(previous, row, columns));
            if !follows(&["file", "line", "inlined"]) && !row.get("line").is_null() {
                writeln!(out, "{:16}{}", "", bold(&source(row)))?;
            }
            let sampled =
                |column| if samples(&row) > 0 { text(row, column) } else { String::new() };
            let bpf = text(row, "bpf");
            let index =
                if bpf.is_empty() { String::new() } else { row.get("instruction").to_string() };
            let offset = row.get("offset").as_i64().map_or(String::new(), |at| format!("{at:#x}"));
            let mut native = text(row, "native");
            if !row.get("map").is_null() {
                native = format!("{native:32}  ; {} {}", text(row, "operation"), text(row, "map"));
            }
            let cells =
                [&sampled("samples"), &sampled("program_pct"), &index, &bpf, &offset, &native];
            writeln!(out, "{}", line(cells.map(String::as_str)).trim_end())?;
            previous = Some(row);
        }
    }
    writeln!(out)
}

fn source(row: Row) -> String {
    let place = match text(row, "inlined") {
        chain if chain.is_empty() => format!("{}:{}", text(row, "file"), text(row, "line")),
        chain => chain,
    };
    format!("{place}  {}", text(row, "source")).trim_end().into()
}
