//! A Secret's value goes nowhere else. Pure.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kubewright_internal::json::entries;
use kubewright_runtime::internal::is_descriptive;
use serde_json::Value;

use super::rules::{Problem, problem};

/// A shorter value turns up by chance.
const SHORTEST: usize = 8;

#[derive(Default)]
pub(super) struct Leaks {
    /// Each value that a Secret has had, as it would stand in JSON, with the Secret and the key.
    values: BTreeMap<String, String>,
    /// What the test itself has written outside Secrets. A value that comes from there is no secret.
    public: BTreeSet<String>,
    /// What the operator has written outside Secrets since the last check, each with its name.
    unchecked: BTreeSet<(String, String)>,
}

impl Leaks {
    pub(super) fn written_by_test(&mut self, object: &Value, body: &Value) {
        if !self.add_if_secret(object) {
            self.public.insert(body.to_string());
        }
    }

    pub(super) fn written_by_operator(&mut self, object: &Value) {
        if !self.add_if_secret(object) {
            self.unchecked.insert((name(object), object.to_string()));
        }
    }

    fn add_if_secret(&mut self, object: &Value) -> bool {
        if object["kind"] != "Secret" || object["apiVersion"] != "v1" {
            return false;
        }
        for (key, encoded) in entries(&object["data"]) {
            let encoded = encoded.as_str().unwrap_or_default();
            let bytes = STANDARD.decode(encoded).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            if text.trim().len() >= SHORTEST && !is_descriptive(key, &text) {
                let quoted = Value::from(text.trim()).to_string();
                for form in [&quoted[1..quoted.len() - 1], encoded] {
                    self.values
                        .insert(form.to_owned(), format!("{}.data.{key}", name(object)));
                }
            }
        }
        true
    }

    /// Those since the last call. No value is shown.
    pub(super) fn take(&mut self) -> Vec<Problem> {
        let mut found = BTreeSet::new();
        for (object, text) in std::mem::take(&mut self.unchecked) {
            let is_leaked = |value: &str| text.contains(value) && !self.public.iter().any(|it| it.contains(value));
            let leaked = self.values.iter().filter(|(value, _)| is_leaked(value));
            found.extend(leaked.map(|(_, source)| (object.clone(), source)));
        }
        let describe = |(object, source)| {
            problem(
                object,
                format!("has the value of {source}; refer to the Secret in its place"),
            )
        };
        found.into_iter().map(describe).collect()
    }
}

fn name(object: &Value) -> String {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default());
    format!("{kind} {name}")
}
