//! Keeps text from acting on what shows it, and fits it to a width.

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Controls, line separators, and the marks that reorder or hide text.
pub(super) fn is_unsafe(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// The text on one line, with a visible escape for each character that a terminal would obey.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let escape = |c: char| match c {
        '\t' => " ".into(),
        c if is_unsafe(c) => c.escape_default().to_string(),
        c => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().into()
}

/// The text with no Markdown, HTML, link or mention left active in it.
pub fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for c in plain(text).chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '@' | '$' => {
                escaped.extend(['\\', c])
            }
            c => escaped.push(c),
        }
    }
    escaped.replace("://", "\\://")
}

/// Bold, where standard output is a terminal that wants it.
pub fn bold(text: &str) -> String {
    if super::is_styled(std::io::stdout()) { format!("\x1b[1m{text}\x1b[0m") } else { text.into() }
}

/// Cuts text that is wider than `width`: a sentence at its end, and a name in its middle, since
/// long names and paths tend to differ at the end.
pub fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let room = width.saturating_sub(1);
    let head_room = if text.contains(' ') { room } else { room / 2 };
    let head = fitting(text.chars(), head_room);
    let tail = fitting(text.chars().rev(), room - head_room);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect::<String>().into()
}

fn fitting(chars: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width && width > 0
    };
    chars.take_while(fits).collect()
}

/// Breaks text that starts at column `indent` into lines that start there too.
pub fn wrap(text: &str, indent: usize, width: usize) -> String {
    let (mut wrapped, mut column) = (String::new(), indent);
    for (index, word) in text.split(' ').enumerate() {
        if index > 0 && column + 1 + word.width() > width {
            wrapped += &format!("\n{:indent$}", "");
            column = indent;
        } else if index > 0 {
            wrapped.push(' ');
            column += 1;
        }
        wrapped += word;
        column += word.width();
    }
    wrapped
}

/// A sentence for standard output, wrapped to the terminal.
pub fn paragraph(text: &str) -> String {
    wrap(&plain(text), 0, super::terminal_width().unwrap_or(usize::MAX))
}

/// Names, each with its meaning beside it.
pub fn definitions<'a>(entries: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> String {
    let names = entries.clone().map(|entry| entry.0.len()).max().unwrap_or(0);
    let width = super::terminal_width().unwrap_or(100).min(100);
    let line = |(name, meaning)| format!("  {name:names$}  {}\n", wrap(meaning, names + 4, width));
    entries.map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_bidi_controls_become_visible() {
        assert_eq!(plain("a\x1b[2J\n\u{202e}\tb"), "a\\u{1b}[2J\\n\\u{202e} b");
    }

    #[test]
    fn wide_characters_count_double() {
        assert_eq!(shorten("日本語です", 6), "日…す");
        assert_eq!(shorten("日本語 です", 6), "日本…");
        assert_eq!(shorten("日本語", 6), "日本語");
    }

    #[test]
    fn markdown_cannot_leave_its_cell() {
        assert_eq!(markdown_text("<b>|[a](b)"), "&lt;b&gt;\\|\\[a\\](b)");
    }
}
