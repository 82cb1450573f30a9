//! Hive-partitioned Parquet, with attribution resolved: `TABLE/date=…/host=…/RECORDING_ID.parquet`.
//! A recording has one file in each table, so adding one touches no other.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use brr_queries::Query;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::properties::WriterProperties;

use crate::destination::Unfinished;
use crate::session::Session;

/// Written last, so that a recording that it lists is there in full.
const INDEX: &str = "recordings";

pub fn append(folder: &Path, session: &Session) -> Result<()> {
    let manifest = session.recording().manifest();
    ensure!(!manifest.recording_id.is_empty(), "{} has no recording id", session.name());
    let start = UNIX_EPOCH + Duration::from_nanos(manifest.start_unix_ns.max(0) as u64);
    let date = &humantime::format_rfc3339_seconds(start).to_string()[..10];
    let host = Some(escaped(&manifest.host.name))
        .filter(|host| !host.is_empty())
        .unwrap_or("unknown".into());
    let mut tables: Vec<_> = brr_queries::folder("dataset").collect();
    tables.sort_by_key(|table| table.name == INDEX);
    for table in tables {
        let partition =
            folder.join(table.name).join(format!("date={date}")).join(format!("host={host}"));
        write_table(&partition, &escaped(&manifest.recording_id), table, session)
            .with_context(|| format!("cannot write {}", partition.display()))?;
    }
    let queries = folder.join("_queries");
    fs::create_dir_all(&queries)?;
    for query in brr_queries::folder("fleet") {
        fs::write(queries.join(format!("{}.sql", query.name)), query.sql)?;
    }
    Ok(())
}

fn write_table(partition: &Path, name: &str, table: &Query, session: &Session) -> Result<()> {
    fs::create_dir_all(partition)?;
    let mut file = Unfinished::new(&partition.join(format!("{name}.parquet")))?;
    let (schema, batches) = session.batches(table.sql)?;
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .build();
    let mut writer = ArrowWriter::try_new(&mut file, schema, Some(properties))?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.close()?;
    file.place(true)
}

/// As Hive escapes a partition's value. A name from a recording can then never leave its folder.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for (index, character) in text.char_indices() {
        let plain = character.is_alphanumeric()
            || character == '-'
            || index > 0 && matches!(character, '.' | '_');
        match plain {
            true => escaped.push(character),
            false => {
                character.to_string().bytes().for_each(|byte| _ = write!(escaped, "%{byte:02X}"))
            }
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_stays_one_visible_part_of_a_path() {
        assert_eq!(super::escaped("web-1.example"), "web-1.example");
        assert_eq!(super::escaped("../a b=*"), "%2E.%2Fa%20b%3D%2A");
    }
}
