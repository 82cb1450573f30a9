//! perf's syntax for events: `NAME[:MODIFIERS]` and `PMU/TERM[=VALUE],…/[MODIFIERS]`.

use anyhow::{Context, Result, bail};

use super::Mode;

/// An event as the user wrote it.
#[derive(Debug, PartialEq)]
pub struct Spec<'a> {
    /// The PMU when there are terms, else the event.
    pub head: &'a str,
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: Modifiers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modifiers {
    /// `None` when the user named none.
    pub mode: Option<Mode>,
    pub precise: u8,
    /// Whether `precise` is only the most to try.
    pub precise_if_offered: bool,
    pub pinned: bool,
    pub exclude_idle: bool,
    pub exclude_guest: bool,
    pub exclude_host: bool,
}

/// Splits a list at the commas that are not between a PMU's slashes.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut in_terms = false;
    list.split(move |c| {
        in_terms ^= c == '/';
        c == ',' && !in_terms
    })
    .map(str::trim)
}

pub fn parse(text: &str) -> Result<Spec<'_>> {
    if text.is_empty() {
        bail!("the name is empty; look for a stray comma");
    }
    if text.contains(['{', '}']) {
        bail!("groups are not supported; list the events without braces");
    }
    let Some((pmu, rest)) = text.split_once('/') else {
        let (head, letters) = text.split_once(':').unwrap_or((text, ""));
        return Ok(Spec { head, terms: None, modifiers: Modifiers::parse(letters)? });
    };
    let (inside, letters) = rest.split_once('/').context("its terms lack the closing `/`")?;
    let modifiers = Modifiers::parse(letters.trim_start_matches(':'))?;
    Ok(Spec { head: pmu, terms: Some(terms(inside)), modifiers })
}

/// Reads `event=0x3c,edge`, as users and sysfs write it.
pub fn terms(text: &str) -> Vec<Term<'_>> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    items
        .map(|item| match item.split_once('=') {
            Some((key, value)) => Term { key, value: Some(value.trim_matches('\'')) },
            None => Term { key: item, value: None },
        })
        .collect()
}

/// The value of a raw code such as `r11d0`.
pub fn raw_code(text: &str) -> Option<u64> {
    let digits = text.strip_prefix('r')?;
    u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
}

impl Term<'_> {
    /// A term without a value is a flag.
    pub fn number(&self) -> Result<u64> {
        let value = self.value.unwrap_or("1");
        let parsed = match value.to_ascii_lowercase().strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => value.parse(),
        };
        parsed.ok().with_context(|| format!("`{}` needs a number, not `{value}`", self.key))
    }
}

impl Modifiers {
    fn parse(letters: &str) -> Result<Self> {
        if !letters.chars().all(|letter| "ukpPDIGH".contains(letter)) {
            bail!(
                "`{letters}` is not made of the modifiers u, k, p, P, D, I, G and H \
                 (and tracepoints are not supported as events)"
            );
        }
        let has = |letter| letters.contains(letter);
        let precise = match letters.matches('p').count() {
            4.. => bail!("the highest precision is `ppp`"),
            _ if has('P') => 3,
            level => level as u8,
        };
        let mode = match (has('u'), has('k')) {
            (true, true) => Some(Mode::All),
            (true, false) => Some(Mode::User),
            (false, true) => Some(Mode::Kernel),
            (false, false) => None,
        };
        Ok(Self {
            mode,
            precise,
            precise_if_offered: has('P'),
            pinned: has('D'),
            exclude_idle: has('I'),
            exclude_guest: has('H') && !has('G'),
            exclude_host: has('G') && !has('H'),
        })
    }

    /// The letters that say what was measured, as perf writes them after an event.
    pub fn letters(&self) -> String {
        let flags = [
            (self.mode == Some(Mode::User), "u"),
            (self.mode == Some(Mode::Kernel), "k"),
            (self.exclude_idle, "I"),
            (self.exclude_guest, "H"),
            (self.exclude_host, "G"),
        ];
        let set: String = flags.iter().filter(|(set, _)| *set).map(|(_, text)| *text).collect();
        set + &"p".repeat(self.precise.into())
    }
}
