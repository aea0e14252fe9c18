//! The one reader of YAML and JSON. It reads values as kubectl does: `0644` is octal, and `yes` is true.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Budget, Options, Spanned, UserMessageFormatter};

const DEPTH_LIMIT: usize = 120;
/// YAML is slow to parse, so a file that would run out of memory is refused before it does.
const NODE_LIMIT: usize = 2_000_000;
/// How many nodes the aliases of one file may expand to.
const ALIAS_LIMIT: usize = 500_000;
/// An unoptimised parser needs more stack for each level than a thread has by default.
const STACK: usize = 64 << 20;

/// Why a file cannot be read.
#[derive(Debug)]
pub struct YamlError {
    pub line: u64,
    pub column: u64,
    /// It can quote a key or a value, so it must not be shown for a file that may hold secrets.
    pub message: String,
}

impl YamlError {
    fn about_the_file(message: impl ToString) -> Self {
        Self {
            line: 1,
            column: 1,
            message: message.to_string(),
        }
    }
}

impl From<serde_saphyr::Error> for YamlError {
    fn from(error: serde_saphyr::Error) -> Self {
        let (line, column) = error.location().map_or((1, 1), |place| (place.line(), place.column()));
        let message = error.render_with_formatter(&UserMessageFormatter);
        // The parser's own words for its limits are its field names.
        let message = if message.contains("too large or too complex") || message.contains("limit exceeded") {
            "it is past the limits on depth, size and aliases; split it, or write its aliases out".to_owned()
        } else {
            message
        };
        Self { line, column, message }
    }
}

impl std::fmt::Display for YamlError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for YamlError {}

/// A document of a file, or an item of a List there. It need not be an object.
pub struct Manifest {
    /// As in `12`, or `12, item 3`. The first number is the document's line.
    pub position: String,
    pub value: Value,
}

/// The text of a file, in the encoding that its byte-order mark names.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, YamlError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(YamlError::about_the_file("it is not UTF-8 text; save it as UTF-8")),
    }
}

/// A file of settings, which has one document. Anyone may have written it, so it gets the parser's tighter limits.
pub fn settings<T: DeserializeOwned + Send>(bytes: &[u8]) -> Result<T, YamlError> {
    let text = text(bytes)?;
    on_a_large_stack(|| {
        Ok(serde_saphyr::from_str_with_options(
            &text,
            options(Some(Budget::default())),
        )?)
    })
}

/// A file of manifests. Empty documents are left out, and Lists are unpacked.
pub fn manifests(bytes: &[u8]) -> Result<Vec<Manifest>, YamlError> {
    let text = text(bytes)?;
    on_a_large_stack(|| {
        let mut manifests = Vec::new();
        for (line, mut value) in json_values(&text).map_or_else(|| yaml_documents(&text), Ok)? {
            whole_numbers_as_integers(&mut value);
            unpack(line.to_string(), value, &mut manifests);
        }
        Ok(manifests)
    })
}

/// The values of [`manifests`].
pub fn values(bytes: &[u8]) -> Result<Vec<Value>, YamlError> {
    Ok(manifests(bytes)?.into_iter().map(|manifest| manifest.value).collect())
}

fn options(budget: Option<Budget>) -> Options {
    serde_saphyr::options! {
        // The neighbouring lines may hold secrets.
        with_snippet: false,
        legacy_octal_numbers: true,
        budget: budget,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_LIMIT },
    }
}

fn on_a_large_stack<T: Send>(parse: impl FnOnce() -> Result<T, YamlError> + Send) -> Result<T, YamlError> {
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, parse);
        let parsed = parser.map_err(YamlError::about_the_file)?.join();
        parsed.map_err(|_| YamlError::about_the_file("the parser failed on it"))?
    })
}

/// jq prints one value after another, which kubectl takes, and which is not YAML. Each comes with its line.
fn json_values(text: &str) -> Option<Vec<(u64, Value)>> {
    let mut values = Vec::new();
    let mut rest = text.trim_start();
    let mut passed = &text[..text.len() - rest.len()];
    let mut line = 1;
    while rest.starts_with(['{', '[']) {
        line += passed.matches('\n').count() as u64;
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
        values.push((line, stream.next()?.ok()?));
        let next = rest[stream.byte_offset()..].trim_start();
        (passed, rest) = rest.split_at(rest.len() - next.len());
    }
    rest.is_empty().then_some(values)
}

fn yaml_documents(text: &str) -> Result<Vec<(u64, Value)>, YamlError> {
    let budget = serde_saphyr::budget! {
        max_depth: DEPTH_LIMIT,
        max_documents: NODE_LIMIT,
        max_events: 2 * NODE_LIMIT,
        max_nodes: NODE_LIMIT,
        enforce_alias_anchor_ratio: false,
    };
    // kubectl takes files that were joined with `cat`, each with its byte-order mark. The parser does not.
    let text = text.replace("\n\u{feff}", "\n");
    let documents: Vec<Spanned<Value>> = serde_saphyr::from_multiple_with_options(&text, options(budget))?;
    Ok(documents
        .into_iter()
        .map(|it| (it.referenced.line(), it.value))
        .collect())
}

/// kubectl sends `2.0` as `2`, so a field of integers takes it.
pub fn whole_numbers_as_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(whole_numbers_as_integers),
        Value::Object(fields) => fields.values_mut().for_each(whole_numbers_as_integers),
        Value::Number(number) if number.is_f64() => {
            // Past this size, a float does not hold every integer.
            if let Some(whole) = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 9e15) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn unpack(position: String, mut value: Value, manifests: &mut Vec<Manifest>) {
    let listed = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    // A custom kind's name can end in `List` too.
    if let Some(kind) = listed
        .filter(|_| value["metadata"]["name"].is_null())
        .map(str::to_owned)
    {
        let mut items = value["items"].take();
        // The API server leaves these off the items of a typed list.
        for item in items.as_array_mut().into_iter().flatten() {
            if item.is_object() && item["kind"].is_null() && !kind.is_empty() {
                item["kind"] = kind.as_str().into();
                item["apiVersion"] = value["apiVersion"].clone();
            }
        }
        value = items;
    }
    match value {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                unpack(format!("{position}, item {}", index + 1), item, manifests);
            }
        }
        value => manifests.push(Manifest { position, value }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_manifest_has_its_position() {
        for (text, expected) in [
            (
                "# a\n---\na: 1\n---\n---\nkind: List\nitems: [{}, {}]",
                ["3", "6, item 1", "6, item 2"],
            ),
            ("\n{\n}\n\n{} [{}]\n", ["2", "5", "5, item 1"]),
            (
                "{a: 1}\n---\n{kind: AllowList, metadata: {name: a}, items: [{}, {}]}\n---\ntext",
                ["1", "3", "5"],
            ),
        ] {
            let found = manifests(text.as_bytes()).unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(|it| &it.position)), expected, "{text}");
        }
    }
}
