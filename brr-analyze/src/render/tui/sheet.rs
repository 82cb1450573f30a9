//! What a page shows, and how that becomes rows of text of some width.

use std::cmp::Ordering;
use std::collections::HashSet;

use unicode_width::UnicodeWidthStr;

use super::pages::Page;
use crate::render;
use crate::render::grid::Grid;
use crate::sql::{Row, Value};

const GAP: &str = "  ";
/// A last column is dropped when there is less room than this for it.
const NARROWEST_TEXT: usize = 12;

/// A table, prose, or a table with prose between its rows. All its text is safe for a terminal.
#[derive(Default)]
pub struct Sheet {
    pub grid: Grid,
    pub entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Entry {
    /// Tells it from the others, and stays the same when the sheet is made anew.
    pub key: String,
    pub kind: Kind,
    /// One for each column, or one sentence.
    pub cells: Vec<String>,
    /// What the cells sort by.
    pub values: Vec<Value>,
    /// Its share of the hottest entry's cost.
    pub heat: Option<f64>,
    /// Said in the status line while it is selected.
    pub detail: String,
    pub opens: Option<Page>,
    /// The lines that it expands into.
    pub inside: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Row,
    Heading,
    Prose,
    Note,
    Inside,
}

/// How the user has arranged a sheet.
#[derive(Default)]
pub struct Arrangement {
    /// The column's name.
    pub sort: Option<String>,
    /// Unless reversed, numbers fall and text rises.
    pub reversed: bool,
    pub filter: String,
    /// The keys of the entries that show what is inside them.
    pub expanded: HashSet<String>,
}

/// A row of the screen.
pub struct Shown<'a> {
    pub entry: &'a Entry,
    /// Which of the entry's rows it is.
    pub part: usize,
    pub kind: Kind,
    pub text: String,
}

impl Entry {
    pub fn row(grid: &Grid, row: Row, key: &[&str]) -> Self {
        Self {
            key: key.iter().map(|column| row.get(column).to_string() + " ").collect(),
            cells: grid.cells(row),
            values: grid.heads.iter().map(|head| row.get(&head.name).clone()).collect(),
            ..Self::default()
        }
    }

    pub fn sentence(kind: Kind, text: &str) -> Self {
        let text = render::plain(text).into_owned();
        Self { key: text.clone(), kind, cells: vec![text], ..Self::default() }
    }
}

impl Sheet {
    /// Adds sentences, after a blank line.
    pub fn say(&mut self, kind: Kind, sentences: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut blank = !self.entries.is_empty();
        for sentence in sentences {
            if std::mem::take(&mut blank) {
                self.entries.push(Entry::sentence(Kind::Prose, ""));
            }
            self.entries.push(Entry::sentence(kind, sentence.as_ref()));
        }
    }

    /// The header, and the rows under it.
    pub fn layout(&self, arrangement: &Arrangement, width: usize) -> (String, Vec<Shown<'_>>) {
        let titles = self.grid.heads.iter().map(|head| {
            let mark = match arrangement.sort.as_ref() == Some(&head.name) {
                true if head.numeric == arrangement.reversed => "▲",
                true => "▼",
                false => "",
            };
            format!("{}{mark}", head.title)
        });
        let titles: Vec<_> = titles.collect();
        let widths = self.widths(&titles, width);
        let mut shown = Vec::new();
        for entry in self.arranged(arrangement) {
            let own = match entry.kind {
                Kind::Row => self.join(&entry.cells, &widths),
                _ => render::wrap(&entry.cells.concat(), 0, width),
            };
            let inside = entry.inside.iter().filter(|_| arrangement.expanded.contains(&entry.key));
            let parts = own.split('\n').map(|text| (entry.kind, text.to_owned()));
            let parts = parts.chain(inside.map(|text| (Kind::Inside, text.clone())));
            shown.extend((0..).zip(parts).map(|(part, (kind, text))| Shown {
                entry,
                part,
                kind,
                text,
            }));
        }
        (self.join(&titles, &widths), shown)
    }

    fn arranged(&self, arrangement: &Arrangement) -> Vec<&Entry> {
        let wanted = arrangement.filter.to_lowercase();
        let matches = |text: &String| text.to_lowercase().contains(&wanted);
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.retain(|entry| entry.cells.iter().chain([&entry.detail]).any(matches));
        let sorted_by = |name| self.grid.heads.iter().position(|head| head.name == name);
        if let Some(column) = arrangement.sort.as_deref().and_then(sorted_by) {
            // Rows stay under their headings.
            for rows in entries.split_mut(|entry| entry.kind != Kind::Row) {
                rows.sort_by(|a, b| {
                    order(&a.values[column], &b.values[column], arrangement.reversed)
                });
            }
        }
        entries
    }

    /// The widths of the columns that fit, from the first on. Numbers are never cut.
    fn widths(&self, titles: &[String], width: usize) -> Vec<usize> {
        let (mut widths, mut room) = (Vec::new(), width);
        for (index, (head, title)) in self.grid.heads.iter().zip(titles).enumerate() {
            let rows = self.entries.iter().filter(|entry| entry.kind == Kind::Row);
            let mut wanted =
                rows.map(|row| row.cells[index].width()).fold(title.width(), usize::max);
            if !head.numeric && index + 1 < titles.len() {
                wanted = wanted.min((width * 3 / 10).max(NARROWEST_TEXT));
            }
            if wanted > room && (head.numeric || room < NARROWEST_TEXT) {
                break;
            }
            widths.push(wanted.min(room));
            room = room.saturating_sub(wanted + GAP.len());
        }
        widths
    }

    fn join(&self, cells: &[String], widths: &[usize]) -> String {
        let columns = self.grid.heads.iter().zip(cells).zip(widths);
        let padded = columns.map(|((head, cell), &width)| {
            let text = render::shorten(cell, width);
            let padding = " ".repeat(width.saturating_sub(text.width()));
            if head.numeric { padding + &text } else { text.into_owned() + &padding }
        });
        padded.collect::<Vec<_>>().join(GAP)
    }
}

/// What was not measured comes last either way.
fn order(a: &Value, b: &Value, reversed: bool) -> Ordering {
    let order = match (a.as_f64(), b.as_f64()) {
        _ if a.is_null() || b.is_null() => return a.is_null().cmp(&b.is_null()),
        (Some(a), Some(b)) => b.total_cmp(&a),
        _ => a.as_str().cmp(&b.as_str()),
    };
    if reversed { order.reverse() } else { order }
}
