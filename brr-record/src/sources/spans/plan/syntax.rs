//! The text of `--pair`.

use anyhow::{Result, bail, ensure};

/// How a kernel function is probed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Fentry,
    Kprobe,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place<'a> {
    /// A tracepoint, a raw tracepoint or a kernel function.
    Bare(&'a str),
    /// A category and a tracepoint, or a binary and a function.
    Qualified(&'a str, &'a str),
    Tracepoint(&'a str, &'a str),
    Raw(&'a str),
    Kernel(&'a str, Option<Method>),
    User(&'a str, &'a str),
    Usdt(&'a str, &'a str),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event<'a> {
    pub place: Place<'a>,
    pub at_return: bool,
    /// The fields to pair by.
    pub key: Vec<&'a str>,
}

/// A key that only one of the two names holds for both.
pub fn pair(text: &str) -> Result<[Event<'_>; 2]> {
    let mut depth = 0i32;
    let is_divider = |character| {
        match character {
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = (depth - 1).max(0),
            _ => {}
        }
        character == ',' && depth == 0
    };
    let parts: Vec<_> = text.split(is_divider).map(str::trim).filter(|p| !p.is_empty()).collect();
    let [begin, end] = parts[..] else {
        bail!("a pair needs exactly two events, BEGIN,END, and this has {}", parts.len());
    };
    let (mut begin, mut end) = (event(begin)?, event(end)?);
    if begin.key.is_empty() {
        begin.key.clone_from(&end.key);
    } else if end.key.is_empty() {
        end.key.clone_from(&begin.key);
    }
    ensure!(begin.key.len() == end.key.len(), "the two keys need the same number of fields");
    ensure!(begin.key.len() <= 2, "a key has one field or two");
    Ok([begin, end])
}

/// bpftrace's names for the kinds of probe work too.
pub fn event(text: &str) -> Result<Event<'_>> {
    // A function's name can end in `@file.c`, and a path can have an `@` too.
    let is_field = |field: &str| {
        !field.is_empty() && field.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let (text, key) = match text.rsplit_once('@') {
        Some((name, key)) if key.split('+').all(is_field) => (name, key.split('+').collect()),
        _ => (text, Vec::new()),
    };
    let (text, suffixed) = text.strip_suffix("%return").map_or((text, false), |name| (name, true));
    let Some((prefix, rest)) = text.split_once(':') else {
        let place = if suffixed { Place::Kernel(text, None) } else { Place::Bare(text) };
        return Ok(Event { place, at_return: suffixed, key });
    };
    let halves = |form: &str| match rest.split_once(':') {
        Some(halves) => Ok(halves),
        None => bail!("`{text}` should be {prefix}:{form}"),
    };
    let place = match prefix {
        "tracepoint" => {
            halves("CATEGORY:NAME").map(|(group, name)| Place::Tracepoint(group, name))?
        }
        "raw" | "rawtracepoint" => Place::Raw(rest),
        "kprobe" | "kretprobe" => Place::Kernel(rest, Some(Method::Kprobe)),
        "fentry" | "fexit" => Place::Kernel(rest, Some(Method::Fentry)),
        "uprobe" | "uretprobe" => {
            halves("BINARY:FUNCTION").map(|(b, name)| Place::User(b, name))?
        }
        "usdt" => halves("BINARY:PROVIDER:NAME").map(|(binary, name)| Place::Usdt(binary, name))?,
        _ if suffixed || prefix.contains('/') => Place::User(prefix, rest),
        _ => Place::Qualified(prefix, rest),
    };
    let is_function = matches!(place, Place::Kernel(..) | Place::User(..));
    ensure!(is_function || !suffixed, "`{text}` is no function, so it has no %return");
    let at_return = suffixed || ["kretprobe", "fexit", "uretprobe"].contains(&prefix);
    Ok(Event { place, at_return, key })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_at_signs_in_names_stay_there() {
        let [begin, end] = pair("./a@1/b:f(int, int)@arg0, ./b:g<a,b>@x.c%return").unwrap();
        assert_eq!((begin.place, begin.at_return), (Place::User("./a@1/b", "f(int, int)"), false));
        assert_eq!((end.place, end.at_return), (Place::User("./b", "g<a,b>@x.c"), true));
        assert_eq!((begin.key, end.key), (vec!["arg0"], vec!["arg0"]));
    }

    #[test]
    fn malformed_pairs_are_refused() {
        for bad in ["", "a", "a,", "a,b,c", "a@x,b@y+z", "a@x+y+z,b", "usdt:a,b", "raw:a%return,b"]
        {
            assert!(pair(bad).is_err(), "{bad}");
        }
    }
}
