//! `docs/tables.md` is generated from the declarations. `BRR_BLESS=1` writes it anew.

use std::fmt::Write;
use std::path::Path;

use arrow_schema::DataType;
use brr_format::{Sharing, tables};

const INTRODUCTION: &str = "\
# Tables

The tables of [a recording](format.md), as generated from their declarations in
`brr-format/src/tables/`. A `?` marks a column that can be null. The last column says what
[a shared copy](sharing.md) does with it; where it is empty, the value stays.
";

fn render() -> Result<String, std::fmt::Error> {
    let mut page = String::from(INTRODUCTION);
    for table in tables::all() {
        writeln!(page, "\n## `{}`\n\n{}\n", table.name, table.doc())?;
        writeln!(page, "| column | type | meaning | shared |\n| --- | --- | --- | --- |")?;
        for column in table.columns {
            let kind = match &column.data_type {
                DataType::Utf8 => "text".into(),
                other => other.to_string().to_lowercase(),
            };
            let shared = match column.sharing {
                Sharing::Keep => "",
                Sharing::Remove => "removed",
                Sharing::Pseudonym(_) => "pseudonym",
                Sharing::SourcePath => "file name only",
                Sharing::SourceText | Sharing::Code => "only with `--source`",
            };
            let (nullable, meaning) =
                (if column.nullable { "?" } else { "" }, column.doc().replace('|', "\\|"));
            writeln!(page, "| `{}` | {kind}{nullable} | {meaning} | {shared} |", column.name)?;
        }
    }
    Ok(page)
}

#[test]
fn the_manual_has_every_table_as_declared() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/tables.md");
    let page = render().unwrap();
    if std::env::var_os("BRR_BLESS").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    let on_disk = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(on_disk == page, "docs/tables.md is out of date; run this test with BRR_BLESS=1");
}
