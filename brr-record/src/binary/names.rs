//! Source names from symbols, and which of them a user's name means.

use cpp_demangle::DemangleOptions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cpp,
    Rust,
    Go,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub language: Language,
    /// With generic arguments and parameters.
    pub full: String,
    /// Without them, so all instances and overloads of a function have the same.
    pub plain: String,
    /// What the compiler appended to a piece or a clone, such as `.cold` or `.constprop.0`.
    pub suffix: String,
}

impl Name {
    pub fn new(language: Language, full: String) -> Self {
        Self { language, plain: without_arguments(&full, language), full, suffix: String::new() }
    }

    pub fn of_symbol(symbol: &str, is_go: bool) -> Self {
        if is_go {
            return Self::new(Language::Go, symbol.into());
        }
        // Rust's older mangling has dots of its own, before the hash that ends the name.
        let hash_end = symbol.rmatch_indices("17h").map(|(at, _)| at + 20).find(|&end| {
            symbol.starts_with("_ZN") && symbol.as_bytes().get(end - 1) == Some(&b'E')
        });
        let end = hash_end.or_else(|| symbol.find('.').filter(|&at| at > 0));
        let (stem, suffix) = symbol.split_at(end.unwrap_or(symbol.len()));
        let rust = || {
            let is_rust = hash_end.is_some() || stem.starts_with("_R");
            let name = rustc_demangle::try_demangle(stem).ok().filter(|_| is_rust)?;
            Some(Self::new(Language::Rust, format!("{name:#}")))
        };
        let cpp = || {
            let name = stem.starts_with("_Z").then(|| cpp_demangle::Symbol::new(stem).ok())??;
            let options = DemangleOptions::new().no_return_type();
            let full = name.demangle_with_options(&options).ok()?;
            let path = name.demangle_with_options(&options.no_params()).ok()?;
            Some(Self { full, ..Self::new(Language::Cpp, path) })
        };
        let name = rust().or_else(cpp).unwrap_or_else(|| Self::new(Language::C, stem.into()));
        Self { suffix: suffix.into(), ..name }
    }

    /// Code that the compiler moved out of the function's way: no call begins there.
    pub fn is_cold(&self) -> bool {
        self.suffix.contains(".cold")
    }

    /// The rest of a function whose first lines the compiler split off to inline them.
    pub fn is_part(&self) -> bool {
        self.suffix.contains(".part")
    }

    /// Whether `wanted` is the whole of this name, and not just its end.
    pub fn is_exactly(&self, wanted: &str) -> bool {
        let wanted = without_arguments(wanted.trim_start_matches("::"), self.language);
        paths(&self.plain, self.language)[0] == paths(&wanted, self.language)[0]
    }

    /// Whether `wanted` is an end of this name's path. Arguments in it narrow the match.
    pub fn matches(&self, wanted: &str) -> bool {
        if wanted.starts_with("::") && !self.is_exactly(wanted) {
            return false;
        }
        let wanted = wanted.trim_start_matches("::");
        let plain = without_arguments(wanted, self.language);
        let own = paths(&self.plain, self.language);
        let asked = paths(&plain, self.language);
        let fits = match &asked[..] {
            [path] => !path.is_empty() && own.iter().any(|own| own.ends_with(path)),
            _ => own.len() == asked.len() && own.iter().zip(&asked).all(|(o, a)| o.ends_with(a)),
        };
        let squeezed = |text: &str| text.replace(' ', "").replace("::<", "<");
        fits && (plain == wanted || squeezed(&self.full).contains(&squeezed(wanted)))
    }

    /// How many edits turn the end of this name into `wanted`.
    pub fn distance(&self, wanted: &str) -> usize {
        let wanted = without_arguments(wanted, self.language);
        let last = |name| paths(name, self.language)[0].last().map(|part| part.to_lowercase());
        let [own, asked] = [last(&self.plain), last(&wanted)].map(Option::unwrap_or_default);
        let edits = strsim::osa_distance(&own, &asked);
        if asked.len() > 3 && own.contains(&asked) { edits.min(2) } else { edits }
    }
}

/// A word that the symbol of every function matching `wanted` contains, however it is mangled.
/// Looking for it saves demangling the others.
pub fn keyword(wanted: &str) -> String {
    if wanted.contains("operator") || wanted.contains("std::") || !wanted.is_ascii() {
        return String::new();
    }
    let plain = without_arguments(&without_arguments(wanted, Language::Go), Language::Cpp);
    let words = plain.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let made_up = |word: &str| ["", "closure", "lambda"].contains(&word);
    let mut words = words.filter(|word| !made_up(word) && word.parse::<u32>().is_err());
    words.next_back().unwrap_or_default().into()
}

/// Drops generic arguments, parameters and ABI tags, but keeps Rust's `<Type as Trait>`.
fn without_arguments(name: &str, language: Language) -> String {
    let mut plain = String::new();
    let mut depth = 0usize;
    let mut rest = name;
    while let Some(c) = rest.chars().next() {
        let operator = rest.strip_prefix("operator").filter(|_| language == Language::Cpp);
        let taken = match operator {
            Some(sign) if sign.starts_with("()") || sign.starts_with("[]") => "operator()".len(),
            Some(sign) => rest.len() - sign.trim_start_matches(['<', '>', '=', '-']).len(),
            None if rest.starts_with("->") => 2,
            None if rest.starts_with("(anonymous namespace)") => "(anonymous namespace)".len(),
            None => c.len_utf8(),
        };
        let (token, after) = rest.split_at(taken);
        let follows_name = plain.ends_with(|c: char| c.is_alphanumeric() || "_)]<>=".contains(c));
        let opens = match (language, token) {
            (Language::Go, _) => token == "[",
            (_, "<" | "(" | "[") if depth > 0 => true,
            (Language::Rust, "<") if plain.ends_with("::") => !after.starts_with("impl "),
            (Language::Rust, _) => token == "<" && follows_name,
            (_, "[") => after.starts_with("abi:"),
            (_, "<" | "(") => !plain.is_empty(),
            _ => false,
        };
        let closes = token == "]" || language != Language::Go && matches!(token, ">" | ")");
        if opens {
            if depth == 0 {
                plain.truncate(plain.trim_end_matches([':', ' ']).len());
            }
            depth += 1;
        } else if depth == 0 {
            plain.push_str(token);
        } else if closes {
            depth -= 1;
        }
        rest = after;
    }
    plain.strip_suffix(" const").unwrap_or(&plain).into()
}

/// The paths by which a plain name is known. A trait's method has two: its type's and its trait's.
fn paths(plain: &str, language: Language) -> Vec<Vec<&str>> {
    fn parts(path: &str, language: Language) -> impl Iterator<Item = &str> {
        let separators = if language == Language::Go { ":./(*)" } else { ":" };
        let parts = path.split(move |c| separators.contains(c));
        parts.filter(|part| !["", "(anonymous namespace)"].contains(part))
    }
    let qualified = plain.split_once('<').filter(|_| language == Language::Rust);
    let Some((owner, method)) = qualified.and_then(|(_, rest)| rest.rsplit_once(">::")) else {
        return vec![parts(plain, language).collect()];
    };
    let owners = match owner.strip_prefix("impl ") {
        Some(owner) => owner.rsplit(" for ").collect::<Vec<_>>(),
        None => owner.split(" as ").collect(),
    };
    let path = |owner| parts(owner, language).chain(parts(method, language)).collect();
    owners.into_iter().map(path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(symbol: &str, plain: &str, matching: &[&str], others: &[&str]) {
        let name = Name::of_symbol(symbol, symbol.contains('/'));
        assert_eq!(name.plain, plain);
        for wanted in matching.iter().chain([&plain, &&*name.full]) {
            assert!(name.matches(wanted), "{wanted} should match {name:?}");
            assert!(symbol.contains(&keyword(wanted)), "the keyword of {wanted}");
        }
        for wanted in others {
            assert!(!name.matches(wanted), "{wanted} should not match {name:?}");
        }
    }

    #[test]
    fn c_clones_keep_their_name() {
        check("parse.constprop.0.isra.0", "parse", &["::parse"], &["arse", "a::parse", ""]);
        assert!(Name::of_symbol("parse.part.0.cold", false).is_cold());
    }

    #[test]
    fn cpp_matches_by_suffix_and_narrows_by_arguments() {
        let matching = ["get", "Cache::get", "get(int)", "Cache<long>::get"];
        let others = ["::get", "che::get", "get(long)", "Cache<int>::get", "db::get"];
        check("_ZNK2db5CacheIlE3getEi", "db::Cache::get", &matching, &others);
        check("_Z5twiceIiET_S0_.cold", "twice", &["twice<int>"], &["twice<long>"]);
        check("_ZN2db3KeyltERKS0_", "db::Key::operator<", &["operator<"], &["operator<<"]);
        check("_ZN2db3KeyclEv", "db::Key::operator()", &["Key::operator()"], &["operator"]);
        check("_ZN2db3KeyD2Ev", "db::Key::~Key", &["~Key"], &["Key"]);
        check("_ZN12_GLOBAL__N_14scanEv", "(anonymous namespace)::scan", &["scan"], &[]);
        check("_ZN2db4nameB5cxx11Ev", "db::name", &["name"], &[]);
    }

    #[test]
    fn rust_matches_by_type_or_trait() {
        check(
            "_ZN3app2db4scan17h0123456789abcdefE.llvm.7",
            "app::db::scan",
            &["db::scan"],
            &["db"],
        );
        check(
            "_ZN54_$LT$app..Row$LT$T$GT$$u20$as$u20$core..fmt..Debug$GT$3fmt17h0123456789abcdefE",
            "<app::Row as core::fmt::Debug>::fmt",
            &["fmt", "Row::fmt", "app::Row::fmt", "Debug::fmt", "<Row as Debug>::fmt"],
            &["Display::fmt", "<Row as Display>::fmt"],
        );
        check(
            "_RINvCs1234_3app4scanmEB2_",
            "app::scan",
            &["scan::<u32>", "scan<u32>"],
            &["scan<u8>"],
        );
    }

    #[test]
    fn go_matches_with_or_without_the_receiver_marks() {
        let matching = ["Serve", "Server.Serve", "(*Server).Serve", "http::Server::Serve"];
        let name = "net/http.(*Server).Serve";
        check(name, name, &matching, &["http.Serve", "Server"]);
        check("x/y.Map[go.shape.[]int]", "x/y.Map", &["y.Map"], &["int"]);
    }
}
