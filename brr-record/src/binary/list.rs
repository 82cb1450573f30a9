//! `brr-record functions`.

use std::io::{self, Write};

use anyhow::{Result, bail};
use wildmatch::WildMatch;

use super::catalog::{Catalog, Entry};
use super::file::Binary;
use super::names::Name;
use super::symbols::Kind;
use super::symbols::Symbol;
use super::{counted, locate, select, usdt};

/// The arguments of `brr-record functions`.
#[derive(clap::Args)]
pub struct ListArgs {
    /// A path, a command on PATH, or a library such as libc
    binary: String,
    /// List only the names that contain this text, or that match it if it has * or ?
    pattern: Option<String>,
    /// Find the binary as this process sees it, for example in its container
    #[arg(short, long, value_name = "PID")]
    pid: Option<u32>,
}

pub fn list(args: &ListArgs) -> Result<()> {
    let location = locate::binary(&args.binary, args.pid.as_slice())?.swap_remove(0);
    let binary = Binary::open(location)?;
    let pattern = args.pattern.as_deref().unwrap_or_default();
    let globs = ["", "*::", "*.", "*/"].map(|scope| WildMatch::new(&format!("{scope}{pattern}")));
    let is_glob = pattern.contains(['*', '?']);
    let fits =
        |name: &str| name.contains(pattern) || is_glob && globs.iter().any(|g| g.matches(name));
    let wanted = |name: &Name, symbol: Option<&Symbol>| {
        fits(&name.plain) || symbol.is_some_and(|s| s.text == pattern) || name.matches(pattern)
    };
    let catalog = Catalog::new(&binary, "", wanted);
    let mut rows: Vec<_> = catalog.entries.iter().filter_map(|(name, e)| row(name, e)).collect();

    let mut probes = usdt::notes(&binary.image);
    probes.sort_by(|a, b| a.name.cmp(&b.name));
    for sites in probes.chunk_by(|a, b| a.name == b.name) {
        let name = format!("usdt:{}", sites[0].name);
        if fits(&name) {
            let code = [
                counted(sites.len(), "site", "sites"),
                counted(sites[0].operands.len(), "argument", "arguments"),
            ];
            rows.push([name, code.join(", "), String::new()]);
        }
    }

    let shown = binary.location.name.display();
    let advice = select::stripped_advice(&binary);
    if rows.is_empty() {
        let close = select::close_matches(binary.symbols.iter().map(|s| s.name()), pattern);
        let mut message = format!("{shown} has no function or USDT probe");
        message.extend(args.pattern.as_ref().map(|pattern| format!(" that matches {pattern}")));
        message
            .extend((!close.is_empty()).then(|| format!("; close matches: {}", close.join(", "))));
        message.extend(advice.map(|advice| format!("\n{advice}")));
        bail!(message);
    }
    if let Some(advice) = advice {
        say!("note: {shown}: {advice}");
    } else if let Some(error) = &catalog.dwarf_error {
        say!("warning: the DWARF of {shown} is unreadable: {error}");
    } else if !catalog.has_dwarf {
        say!("note: {shown} has no debug information, so inlined functions are missing");
    }
    Ok(print(&rows)?)
}

fn row(name: &str, entry: &Entry) -> Option<[String; 3]> {
    let mut code = Vec::new();
    match entry.callable().count() {
        0 => {}
        _ if entry.callable().any(|i| i.symbol.kind == Kind::Resolver) => code.push("ifunc".into()),
        count => code.push(counted(count, "instance", "instances")),
    }
    if !entry.copies.is_empty() {
        code.push(counted(entry.copies.len(), "inlined copy", "inlined copies"));
    }
    let source = entry.source().map(|(file, line)| format!("{file}:{line}"));
    (!code.is_empty()).then(|| [name.into(), code.join(", "), source.unwrap_or_default()])
}

fn print(rows: &[[String; 3]]) -> io::Result<()> {
    const WIDEST: usize = 60;
    let header = ["function", "code", "source"].map(String::from);
    let rows = || [&header].into_iter().chain(rows);
    let width = |n: usize| rows().map(|row| row[n].len()).max().unwrap_or_default().min(WIDEST);
    let (names, codes) = (width(0), width(1));
    let mut out = io::BufWriter::new(io::stdout().lock());
    for [name, code, source] in rows() {
        let line = format!("{name:names$}  {code:codes$}  {source}");
        // Names come from a file, and must not steer the terminal.
        writeln!(out, "{}", line.trim_end().replace(char::is_control, "\u{fffd}"))?;
    }
    out.flush()
}
