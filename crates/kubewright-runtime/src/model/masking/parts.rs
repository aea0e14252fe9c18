//! The pieces of a Secret's value that another program may quote. Pure.

use serde_json::Value;

/// A shorter value, such as a count, cannot be told from other text.
pub(super) const SHORTEST: usize = 4;
/// The same for a piece of a value. Files are full of short words that are no secret.
const SHORTEST_INSIDE: usize = 8;
/// A longer one is kept in pieces of this length, so that a quotation that is cut short still matches.
pub(super) const LONGEST: usize = 64;

/// A key that ends so says where or who, and opens nothing.
const DESCRIPTIVE_KEYS: [&str; 19] = [
    ".crt",
    "address",
    "bucket",
    "database",
    "endpoint",
    "host",
    "id",
    "mode",
    "name",
    "namespace",
    "port",
    "provider",
    "region",
    "server",
    "type",
    "uri",
    "url",
    "user",
    "version",
];

pub(super) struct Part {
    pub(super) bytes: Box<[u8]>,
    /// Whether it is something like a host or an ID, which a field of the status may well repeat.
    pub(super) is_descriptive: bool,
}

/// The value itself, and if it is a file or a URL, the lines and settings in it.
pub(super) fn of(key: &str, value: &[u8]) -> Vec<Part> {
    let mut parts = Parts(Vec::new());
    match str::from_utf8(value) {
        Ok(text) => parts.add_value(key, text.trim(), SHORTEST),
        Err(_) => {
            parts.add_bytes(value, false);
            parts.add_text(key, &String::from_utf8_lossy(value), SHORTEST);
        }
    }
    parts.0
}

struct Parts(Vec<Part>);

impl Parts {
    fn add_value(&mut self, key: &str, text: &str, shortest: usize) {
        self.add_text(key, text, shortest);
        match serde_json::from_str(text) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => self.add_json(key, &json),
            _ => text.lines().for_each(|line| self.add_line(key, line.trim())),
        }
    }

    fn add_json(&mut self, key: &str, json: &Value) {
        match json {
            Value::Object(fields) => fields.iter().for_each(|(key, field)| self.add_json(key, field)),
            Value::Array(items) => items.iter().for_each(|item| self.add_json(key, item)),
            // Its author has marked it out as one value, so it counts though it is short.
            Value::String(text) => self.add_value(key, text.trim(), SHORTEST),
            Value::Number(number) => self.add_text(key, &number.to_string(), SHORTEST),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// A line of YAML, of an INI or env file, of a connection string or of PEM.
    fn add_line(&mut self, key: &str, line: &str) {
        let unquoted = |text: &str| text.trim_matches([' ', '\t', '"', '\'', ',']).to_owned();
        match line.split_once([':', '=']) {
            Some((name, setting)) if !setting.starts_with("//") && !setting.trim_matches('=').is_empty() => {
                self.add_text(&unquoted(name), &unquoted(setting), SHORTEST_INSIDE);
            }
            _ if line.ends_with(':') => {}
            _ => self.add_text(key, &unquoted(line.trim_start_matches("- ")), SHORTEST_INSIDE),
        }
        let pieces: Vec<&str> = line.split([':', '=']).collect();
        for (before, after) in pieces.iter().zip(pieces.iter().skip(1)) {
            let after = unquoted(after);
            let word = after
                .split([' ', '"', '\'', ',', ';', '&', '@', '}'])
                .next()
                .unwrap_or_default();
            let name = unquoted(before).to_ascii_lowercase();
            if after[word.len()..].starts_with('@') || name.ends_with("password") {
                self.add_text("password", word, SHORTEST);
            } else if !word.starts_with("//") {
                self.add_text(&name, word, SHORTEST_INSIDE);
            }
        }
    }

    fn add_text(&mut self, key: &str, text: &str, shortest: usize) {
        if text.len() < shortest || ["true", "false", "null"].contains(&text) {
            return;
        }
        let is_descriptive = is_descriptive(key, text);
        self.add_bytes(text.as_bytes(), is_descriptive);
        // A library escapes what it quotes, and a log in JSON does so once more.
        let escapes: [fn(&str) -> String; 2] = [|text| format!("{text:?}"), |text| Value::from(text).to_string()];
        for escape in escapes {
            let mut form = text.to_owned();
            for _ in 0..2 {
                let quoted = escape(&form);
                form = quoted[1..quoted.len() - 1].to_owned();
                if form != text {
                    self.add_bytes(form.as_bytes(), is_descriptive);
                }
            }
        }
    }

    fn add_bytes(&mut self, bytes: &[u8], is_descriptive: bool) {
        let last = &bytes[bytes.len().saturating_sub(LONGEST)..];
        let pieces = bytes.chunks_exact(LONGEST).chain([last]);
        self.0
            .extend(pieces.filter(|it| it.len() >= SHORTEST).map(|piece| Part {
                bytes: piece.into(),
                is_descriptive,
            }));
    }
}

/// Whether a value only says where or who. A URL can carry a credential before its host, in its path or in its query.
pub fn is_descriptive(key: &str, text: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let may_hold_a_credential = text
        .split_once("://")
        .is_some_and(|(_, rest)| rest.trim_end_matches('/').contains(['@', '/', '?']));
    !may_hold_a_credential && DESCRIPTIVE_KEYS.iter().any(|ending| key.ends_with(ending))
}
