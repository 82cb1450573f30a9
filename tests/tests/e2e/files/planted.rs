//! A marker in every column of every table, for two programs, and a search of the shared copy.
//! The recording is synthetic.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BinaryArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use brr_format::{Column, StopReason, Table, Writer, tables};
use brr_tests::Folder;

use super::answers::{contents, holds};
use super::{Test, synthetic};

pub const TESTS: &[Test] = &[("each_column_is_shared_as_it_is_classified", each_column)];

/// The id of a program, and of all that belongs to it.
const CHOSEN: i64 = 10;
const OTHER: i64 = 20;
const ADDRESS: u64 = 0xffff_9a1b_2c3d_4e50;

/// The class of each `(table, column)`.
fn classes() -> BTreeMap<(&'static str, &'static str), &'static str> {
    let lines = include_str!("columns.txt").lines().filter(|line| !line.starts_with('#'));
    let mut classes = BTreeMap::new();
    for (heading, columns) in lines.filter_map(|line| line.split_once(':')) {
        let (table, class) = heading.split_once(' ').unwrap();
        classes.extend(columns.split_whitespace().map(|column| ((table, column), class)));
    }
    classes
}

fn marker(table: &Table, column: &Column, id: i64) -> String {
    format!("<{} {} {id}>", table.name, column.name).to_uppercase()
}

/// `selected` says whether the recorder's `--prog` chose the program.
fn cell(table: &Table, column: &Column, class: &str, id: i64, selected: bool) -> ArrayRef {
    let (marker, start_ns) = (marker(table, column, id), synthetic::manifest().start_ns);
    match column.data_type {
        DataType::Utf8 => Arc::new(StringArray::from(vec![match class {
            "path" => format!("/FOLDER{marker}/{marker}"),
            "source" => marker,
            _ => format!("{marker} at {ADDRESS:#x}"),
        }])),
        DataType::Binary => Arc::new(BinaryArray::from(vec![marker.as_bytes()])),
        DataType::Boolean => {
            Arc::new(BooleanArray::from(vec![column.name == "selected" && selected]))
        }
        _ => Arc::new(Int64Array::from(vec![match column.name {
            _ if class == "secret" => ADDRESS.cast_signed(),
            "interval_id" | "event_id" | "depth" | "subprogram" => 0,
            "start_ns" | "time_ns" | "load_ns" => start_ns,
            "end_ns" => start_ns + 1000,
            name if name.ends_with("id") => id,
            _ => 1,
        }])),
    }
}

fn write(folder: &Folder, name: &str, other_is_selected: bool) -> Result<()> {
    let (manifest, classes) = (synthetic::manifest(), classes());
    let mut writer = Writer::new(File::create(folder.path(name))?, &manifest)?;
    for table in tables::all() {
        let row = |(id, selected)| {
            let cell = |c: &Column| cell(table, c, classes[&(table.name, c.name)], id, selected);
            RecordBatch::try_new(table.schema(), table.columns.iter().map(cell).collect()).unwrap()
        };
        let count = if table.name == "intervals" { 1 } else { 2 };
        let rows = [(CHOSEN, true), (OTHER, other_is_selected)].into_iter().take(count);
        writer.write_batches(table, rows.map(row))?;
    }
    writer.finish(manifest.start_ns + 1000, Some(StopReason::Duration))?;
    Ok(())
}

fn each_column(folder: &Folder) -> Result<()> {
    let classes = classes();
    let columns = || tables::all().flat_map(|table| table.columns.iter().map(move |c| (table, c)));
    let declared: BTreeSet<_> = columns().map(|(table, c)| (table.name, c.name)).collect();
    let unclassified = &declared ^ &classes.keys().copied().collect();
    assert!(unclassified.is_empty(), "columns.txt and the tables differ in {unclassified:?}");

    write(folder, "all.brr", true)?;
    write(folder, "chosen.brr", false)?;
    let original = contents(folder, "all.brr")?;
    for (flags, has_other, has_source) in [
        (&["all.brr"][..], true, false),
        (&["all.brr", "--source"], true, true),
        (&["all.brr", "--prog", "10"], false, false),
        (&["all.brr", "--prog", "10", "--source"], false, true),
        (&["chosen.brr"], false, false),
        (&["chosen.brr", "--source"], false, true),
    ] {
        folder.analyze(&[&["share", "-o", "x.zip", "--force"], flags].concat())?.success()?;
        let copy = contents(folder, "x.zip")?;
        for secret in [&ADDRESS.to_le_bytes()[..], format!("{ADDRESS:x}").as_bytes(), b"FOLDER"] {
            let found = [&original, &copy].map(|contents| holds(contents, secret));
            assert_eq!(found, [true, false], "{flags:?}: {}", secret.escape_ascii());
        }
        for (table, column) in columns() {
            let class = classes[&(table.name, column.name)];
            if !matches!(column.data_type, DataType::Utf8 | DataType::Binary) {
                assert!(matches!(class, "number" | "secret"), "{}.{}", table.name, column.name);
                continue;
            }
            for (id, is_chosen) in [(CHOSEN, true), (OTHER, has_other)] {
                let marker = marker(table, column, id);
                let stays = match class {
                    // Rows that only the other program has may go, or stay.
                    "word" if !is_chosen => continue,
                    // These rows are made anew from the code.
                    "word" if table.name == "accesses" => continue,
                    "word" | "name" | "path" => is_chosen,
                    "source" => is_chosen && has_source,
                    "secret" => false,
                    _ => panic!("{marker} is text, and cannot be a {class}"),
                };
                assert!(holds(&original, &marker), "{marker}");
                assert_eq!(holds(&copy, &marker), stays, "{flags:?}: {marker}");
            }
        }
    }
    Ok(())
}
