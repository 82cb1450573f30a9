//! Guesses at what a user meant to type.

/// The name that a mistyped one most likely stands for.
pub fn closest<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = names.map(|name| (strsim::jaro_winkler(typed, name), name));
    scored.filter(|entry| entry.0 > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|entry| entry.1)
}
