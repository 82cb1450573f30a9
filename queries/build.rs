//! Lists every `FOLDER/NAME.sql` of this crate, and refuses one whose header is malformed.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

#[path = "src/header.rs"]
pub mod header;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=.");
    let mut list = String::from("&[\n");
    for folder in sorted(Path::new("."))?.iter().filter(|path| path.is_dir()) {
        for path in sorted(folder)?.iter().filter(|path| path.extension() == Some("sql".as_ref())) {
            let [folder, name] =
                [folder, path].map(|p| p.file_stem().unwrap_or_default().display());
            header::Query::parse("", fs::read_to_string(path)?.leak())
                .map_err(|error| format!("{folder}/{name}.sql: {error}"))?;
            let file = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{folder}/{name}.sql\")");
            writeln!(list, "(\"{folder}\", \"{name}\", include_str!({file})),")?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("files.rs"), list + "]")?)
}

fn sorted(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
