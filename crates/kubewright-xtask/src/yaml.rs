//! YAML in which every string stays that string for kubectl, kustomize and Helm.

use anyhow::Result;
use kubewright_internal::yaml::whole_numbers_as_integers;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::{DoubleQuoted, LitStr};

/// Keys are sorted, after those that say what an object is.
const FIRST: [&str; 4] = ["apiVersion", "kind", "metadata", "name"];

pub(crate) fn write(documents: &[Value]) -> Result<String> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let mut texts = Vec::new();
    for mut document in documents.iter().cloned() {
        // A schema's bounds are floats, which would be written as `65535.0`.
        whole_numbers_as_integers(&mut document);
        texts.push(serde_saphyr::to_string_with_options(&Tidy(&document), options.clone())?);
    }
    Ok(texts.join("---\n"))
}

struct Tidy<'a>(&'a Value);

impl Serialize for Tidy<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Object(fields) => {
                let mut fields: Vec<_> = fields.iter().collect();
                fields.sort_by_key(|(name, _)| {
                    (
                        FIRST.iter().position(|first| first == name).unwrap_or(FIRST.len()),
                        *name,
                    )
                });
                serializer.collect_map(fields.into_iter().map(|(name, value)| (name, Tidy(value))))
            }
            Value::Array(items) => serializer.collect_seq(items.iter().map(Tidy)),
            Value::String(text) if suits_a_block(text) => LitStr(text).serialize(serializer),
            Value::String(text) if text.contains(is_awkward) => DoubleQuoted(text).serialize(serializer),
            other => other.serialize(serializer),
        }
    }
}

/// Go's parser takes the last three for line breaks.
fn is_awkward(c: char) -> bool {
    c.is_control() || ['\u{feff}', '\u{2028}', '\u{2029}'].contains(&c)
}

fn suits_a_block(text: &str) -> bool {
    let plain = |line: &str| !line.contains(is_awkward) && !line.ends_with(' ');
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(plain)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use kubewright_tools::Tool;
    use serde_json::json;

    use super::*;
    use crate::shell::Run;

    async fn as_kubectl_reads(text: &str) -> Value {
        let mut kubectl = Command::new(Tool::KUBECTL.path().await.unwrap());
        kubectl.env("KUBECONFIG", "/dev/null");
        kubectl.args(["patch", "--local", "--type=merge", "-p={}", "-f=-", "-o=json"]);
        serde_json::from_str(&kubectl.feed(text).unwrap()).unwrap()
    }

    #[tokio::test]
    async fn the_reader_takes_each_scalar_as_kubectl_does() {
        let scalars = "0644 -0644 0o644 0 00 1_000 0x1f 0b11 +1 2.0 1e3 08 1.5 .5 1e-3 1.10 1.2.3 10Gi 100m yes Yes NO on Off y N true TRUE \
                       ~ null Null 2001-01-01 2001-01-01T00:00:00Z 12:30:45 '0644' \"yes\" = 9007199254740993";
        let list: String = scalars.split(' ').map(|scalar| format!("- {scalar}\n")).collect();
        let text = format!("apiVersion: x.io/v1\nkind: T\nmetadata: {{name: t}}\nspec:\n{list}");
        let ours = kubewright_internal::yaml::values(text.as_bytes()).unwrap();
        assert_eq!(ours, [as_kubectl_reads(&text).await]);
    }

    #[tokio::test]
    async fn awkward_strings_survive_kustomize_and_kubectl() {
        let strings = [
            "",
            "on",
            "no",
            "y",
            "~",
            "null",
            "1e3",
            "0777",
            "0x1f",
            "1_000",
            "12:30:45",
            "2001-01-01",
            ".inf",
            "=",
            "<<",
            "- a",
            "a: b",
            "a #b",
            "{{ x }}",
            "$(X)",
            "*a",
            "&a",
            "!t",
            "'",
            "\"",
            "\\",
            " a",
            "a ",
            "a\nb",
            "a\nb\n",
            "a\n\n",
            "\ta\nb",
            " a\nb",
            "a \nb",
            "a\n  b\n\nc",
            "a\r\nb",
            "a\n---\nb",
            "a\u{2028}b",
            "é✓😀",
            "\u{1b}[0m",
            &"long words ".repeat(30),
        ];
        let keys: Value = strings
            .iter()
            .filter(|key| !key.contains('\n') && **key != "<<")
            .map(|key| (*key, "x"))
            .collect();
        let object = json!({"apiVersion": "x.io/v1", "kind": "T", "metadata": {"name": "t"}, "spec": {"values": &strings[..], "keys": keys}});
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(
            directory.path().join("t.yaml"),
            write(std::slice::from_ref(&object)).unwrap(),
        )
        .unwrap();
        std::fs::write(directory.path().join("kustomization.yaml"), "resources: [t.yaml]").unwrap();
        let built = Command::new(Tool::KUSTOMIZE.path().await.unwrap())
            .arg("build")
            .arg(directory.path())
            .read()
            .unwrap();
        for text in [write(std::slice::from_ref(&object)).unwrap(), built] {
            assert_eq!(as_kubectl_reads(&text).await, object);
        }
    }
}
