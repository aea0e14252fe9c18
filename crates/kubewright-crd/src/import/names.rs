//! Rust names for a CRD's kinds, fields and values, which may be any text at all.

use std::collections::HashSet;

use heck::{ToSnakeCase, ToUpperCamelCase};

/// The source that we write, and the code that serde and schemars derive, need these for themselves.
const NEEDED_TYPES: &str = "BTreeMap Box Clone Debug Default Deserialize Err From IntOrString Into None Ok Option \
                            PartialEq Self Send Serialize Sized Some Stored String Sync Vec";
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn \
                        for gen if impl in let loop macro match mod move mut override priv pub ref return static struct \
                        trait true try type typeof unsafe unsized use virtual where while yield";
/// These keywords cannot be written with `r#`.
const NEVER_RAW: [&str; 3] = ["crate", "self", "super"];
/// Operators are often the values of an enum.
const SYMBOLS: [(char, &str); 9] = [
    ('!', "Not"),
    ('*', "Star"),
    ('+', "Plus"),
    ('-', "Minus"),
    ('/', "Slash"),
    ('<', "Less"),
    ('=', "Equal"),
    ('>', "Greater"),
    ('~', "Tilde"),
];

/// The names that are taken in one place: a module's types, a struct's fields, or an enum's variants.
pub(super) struct Scope {
    taken: HashSet<String>,
    /// What is put after a name that is taken.
    suffix: &'static str,
}

impl Scope {
    fn new<'a>(taken: impl IntoIterator<Item = &'a str>, suffix: &'static str) -> Self {
        Self {
            taken: taken.into_iter().map(str::to_owned).collect(),
            suffix,
        }
    }

    pub(super) fn of_types() -> Self {
        Self::new(NEEDED_TYPES.split(' '), "X")
    }

    pub(super) fn of_variants() -> Self {
        Self::new(["Self"], "X")
    }

    pub(super) fn of_fields(taken: &[&str]) -> Self {
        Self::new(taken.iter().copied(), "_x")
    }

    /// `wanted` if it is free, or else a name that is near it.
    pub(super) fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let stem = format!(
            "{}{}",
            wanted.trim_start_matches("r#").trim_end_matches('_'),
            self.suffix
        );
        let mut attempt = 1;
        while !self.taken.insert(name.clone()) {
            name = if attempt == 1 {
                stem.clone()
            } else {
                format!("{stem}{attempt}")
            };
            attempt += 1;
        }
        name
    }

    pub(super) fn give_back(&mut self, name: &str) {
        self.taken.remove(name);
    }
}

/// Rust warns of many letters beyond ASCII, so they only part the words.
fn ascii(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii(), " ")
}

fn not_a_number(name: String) -> String {
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        format!("_{name}")
    } else {
        name
    }
}

/// A part of a type's name.
pub(super) fn word(text: &str) -> String {
    ascii(text).to_upper_camel_case()
}

pub(super) fn root(kind: &str) -> String {
    if kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(|c| c.is_ascii_alphanumeric()) {
        kind.to_owned()
    } else {
        word(kind)
    }
}

pub(super) fn field(text: &str) -> String {
    match ascii(text).to_snake_case() {
        name if name.is_empty() => "unnamed".to_owned(),
        name if NEVER_RAW.contains(&&*name) => name + "_",
        name if KEYWORDS.split(' ').any(|keyword| keyword == name) => format!("r#{name}"),
        name => not_a_number(name),
    }
}

pub(super) fn variant(text: &str) -> String {
    let spell = |c: char| SYMBOLS.iter().find(|(symbol, _)| *symbol == c).map(|(_, name)| *name);
    let choices = [word(text), text.chars().filter_map(spell).collect()];
    let name = choices.into_iter().find(|name| !name.is_empty());
    not_a_number(name.unwrap_or_else(|| "Empty".to_owned()))
}
