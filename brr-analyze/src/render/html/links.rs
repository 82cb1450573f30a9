//! Links from findings and rows to their evidence. Only what the page shows is linked to.

use std::collections::HashMap;

use crate::sql::Row;

/// Something on the page. A program is told by its id, or else by its name, which stands for the
/// costliest of that name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Target {
    Source(String),
    /// A program, the name of a file without its folders, and a line.
    Line(String, String, i64),
    Frames(String),
    Map(String),
    Hook(String),
}

#[derive(Default)]
pub struct Links(HashMap<Target, usize>);

/// The ways to tell a row's program, the most exact first.
pub fn programs(row: Row) -> Vec<String> {
    let id = row.optional("prog_id").as_i64().map(|id| format!("id {id}"));
    id.into_iter()
        .chain(row.optional("program").as_str().map(|name| format!("name {name}")))
        .collect()
}

pub fn lines(row: Row) -> Vec<Target> {
    let file = row.optional("file").as_str().and_then(|path| path.rsplit('/').next());
    let Some((file, line)) = file.zip(row.optional("line").as_i64()) else { return Vec::new() };
    programs(row).into_iter().map(|program| Target::Line(program, file.into(), line)).collect()
}

pub fn maps(row: Row) -> Vec<Target> {
    let id = row.optional("map_id").as_i64().map(|id| format!("id {id}"));
    let name = row.optional("map").as_str().map(|name| format!("name {name}"));
    id.into_iter().chain(name).map(Target::Map).collect()
}

pub fn hook(row: Row) -> Option<Target> {
    row.optional("hook").as_str().map(|hook| Target::Hook(hook.into()))
}

impl Links {
    /// The attribute that makes an element each of these targets that no earlier one is.
    pub fn anchor(&mut self, targets: impl IntoIterator<Item = Target>) -> String {
        let id = self.0.len();
        targets.into_iter().for_each(|target| _ = self.0.entry(target).or_insert(id));
        if self.0.len() > id { format!(" id=\"at{id}\"") } else { String::new() }
    }

    /// `markup` as a link to the first of the targets, if the page has it. The others are less
    /// exact, and so could be another program's.
    pub fn link(&self, targets: impl IntoIterator<Item = Target>, markup: &str) -> Option<String> {
        let id = self.0.get(&targets.into_iter().next()?)?;
        Some(format!("<a href=\"#at{id}\">{markup}</a>"))
    }

    /// A link for a table's cell, where its column has something to lead to.
    pub fn cell(&self, row: Row, column: &str, markup: &str) -> Option<String> {
        match column {
            "program" => self.link(programs(row).into_iter().map(Target::Source), markup),
            "samples" => self
                .link(programs(row).into_iter().map(Target::Frames), markup)
                .filter(|_| row.optional("map").is_null()),
            "line" => self.link(lines(row), markup),
            "map" => self.link(maps(row), markup),
            _ => None,
        }
    }
}
