//! Reads YAML or JSON into objects, as kubectl would. No message quotes a value, which may be a Secret's.

use std::sync::Arc;

use kube::core::{DynamicObject, GroupVersionKind, ResourceExt};
use kubewright_internal::description::{is_dns_label, is_dns_subdomain};
use kubewright_internal::helm;
use kubewright_internal::json::drop_nulls;
use kubewright_internal::yaml::{self, Manifest, YamlError};
use serde_json::{Value, json};

use super::published;
use crate::model::Stage;
use crate::pass::decide::drift::FirstValue;

#[derive(Clone)]
pub(super) struct Document {
    /// Its file and line, or where else it came from.
    pub(super) origin: Arc<str>,
    pub(super) kind: GroupVersionKind,
    pub(super) object: Arc<DynamicObject>,
    /// Set if it is not in the stage of its kind.
    pub(super) stage: Option<Stage>,
    /// Each with the JSON pointer of a placeholder, or with none if the author has named it.
    pub(super) first_values: Vec<(Option<String>, FirstValue)>,
    pub(super) changed_job: published::ChangedJob,
}

impl Document {
    /// An error goes on from the origin.
    pub(super) fn new(origin: Arc<str>, mut value: Value) -> Result<Self, String> {
        if !value.is_object() {
            return Err("this is no object; each document needs `apiVersion`, `kind` and `metadata`".to_owned());
        }
        drop_nulls(&mut value);
        let text = |pointer: &str| {
            let found = value
                .pointer(pointer)
                .and_then(Value::as_str)
                .filter(|it| !it.is_empty());
            found.ok_or_else(|| {
                format!(
                    "`{}` is missing, or is not text; set it",
                    pointer[1..].replace('/', ".")
                )
            })
        };
        let api_version = text("/apiVersion")?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        // These become a part of each request's path.
        if !is_dns_label(version) || !(group.is_empty() || is_dns_subdomain(group)) {
            return Err("`apiVersion` is not a group and a version; write one such as `apps/v1`".to_owned());
        }
        let kind = GroupVersionKind::gvk(group, version, text("/kind")?);
        text("/metadata/name")?;
        let mut object: DynamicObject = serde_json::from_value(value.clone()).map_err(|_| {
            let metadata = serde_path_to_error::deserialize::<_, kube::core::ObjectMeta>(&value["metadata"]);
            let path = metadata.err().map(|error| error.path().to_string()).unwrap_or_default();
            format!("`metadata.{path}` has the wrong type; put a number, `yes` or `true` in quotes to make it text")
        })?;
        // These are in what `kubectl get` prints. A reference to an owner in another cluster would get the object deleted.
        object.metadata.owner_references = None;
        object.metadata.managed_fields = None;
        if let Some(annotations) = &mut object.metadata.annotations {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        Ok(Self {
            origin,
            kind,
            object: Arc::new(object),
            stage: published::stage(&value),
            first_values: Vec::new(),
            changed_job: published::changed_job(&value),
        })
    }

    fn from_a_file(origin: Arc<str>, value: Value) -> Result<Self, String> {
        let mut document = Self::new(origin, value.clone())?;
        let placeholders = published::placeholders(&document.kind, &value).into_iter();
        document.first_values = placeholders.map(|(pointer, it)| (Some(pointer), it)).collect();
        Ok(document)
    }

    /// This document with another content. A placeholder that has been given a value is one no longer.
    pub(super) fn edited(&self, value: Value) -> Result<Self, String> {
        let before = json!(*self.object);
        let placeholders = published::placeholders(&self.kind, &value);
        let is_untouched = |old: &str, first: &FirstValue| {
            let (new, _) = placeholders.iter().find(|(_, it)| it.field == first.field)?;
            (before.pointer(old) == value.pointer(new)).then(|| new.clone())
        };
        let first_values = self.first_values.iter().filter_map(|(pointer, first)| match pointer {
            Some(pointer) => Some((Some(is_untouched(pointer, first)?), first.clone())),
            None => Some((None, first.clone())),
        });
        Ok(Self {
            stage: self.stage,
            first_values: first_values.collect(),
            ..Self::new(self.origin.clone(), value.clone())?
        })
    }

    /// A webhook configuration whose calls may fail, so that it holds up no write while its server is not there.
    pub(super) fn failing_open(&self) -> Self {
        let mut document = self.clone();
        let webhooks = Arc::make_mut(&mut document.object).data.get_mut("webhooks");
        for webhook in webhooks.and_then(Value::as_array_mut).into_iter().flatten() {
            json_patch::merge(webhook, &json!({"failurePolicy": "Ignore"}));
        }
        document
    }

    pub(super) fn is(&self, group: &str, kind: &str) -> bool {
        self.kind.group == group && self.kind.kind == kind
    }

    pub(super) fn is_a_crd(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.object.metadata.name.as_deref() == Some(name)
    }

    /// A sentence about it, from its predicate.
    pub(super) fn remark(&self, predicate: &str) -> String {
        format!(
            "{}: {} {} {predicate}",
            self.origin,
            self.kind.kind,
            self.object.name_any()
        )
    }
}

/// Empty documents are left out, and so are the hooks of a chart that no install runs. Lists are unpacked.
pub(super) fn read(file: &str, content: &[u8]) -> Result<Vec<Document>, String> {
    let manifests = yaml::manifests(content).map_err(|YamlError { line, column, .. }| {
        let fix = "look for a tab, a repeated key, an open quote or a template that was not rendered";
        format!("{file}:{line}: this is not valid YAML at column {column}; {fix}")
    })?;
    let document = |Manifest { position, value }| {
        let origin: Arc<str> = format!("{file}:{position}").into();
        Document::from_a_file(origin.clone(), value).map_err(|why| format!("{origin}: {why}"))
    };
    let installed = manifests.into_iter().filter(|it| !helm::is_not_installed(&it.value));
    installed.map(document).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: a\nspec:\n  mode: 420\n  on: true\n  text: |\n    x\n    y\n";

    fn objects(content: &[u8]) -> Vec<Arc<DynamicObject>> {
        read("f", content).unwrap().into_iter().map(|it| it.object).collect()
    }

    #[test]
    fn a_file_as_people_have_it_equals_a_clean_one() {
        let utf16: Vec<u8> = format!("\u{feff}{CLEAN}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let json = serde_json::to_string(&*objects(CLEAN.as_bytes())[0]).unwrap();
        for content in [
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into_bytes(),
            format!("---\n# Source: empty.yaml\n---\n{CLEAN}...\n---\n").into_bytes(),
            CLEAN.replace("420", "0644").replace("true", "yes").into_bytes(),
            CLEAN
                .replace("name: a", "name: a\n  creationTimestamp: null\n  labels:")
                .into_bytes(),
            format!(r#"{{"kind": "List", "items": [{json}]}}"#).into_bytes(),
            utf16,
        ] {
            assert_eq!(
                objects(&content),
                objects(CLEAN.as_bytes()),
                "{}",
                String::from_utf8_lossy(&content)
            );
        }
    }

    #[test]
    fn a_bad_document_is_named_by_file_and_line_and_not_quoted() {
        for (second, expected) in [
            ("kind: Secret\ndata: {a: hunter2}", "f:12: `apiVersion` is missing"),
            (
                "apiVersion: v1\nkind: Secret\nmetadata: {generateName: hunter2}",
                "f:12: `metadata.name`",
            ),
            ("a: hunter2\na: hunter2", "f:13: this is not valid YAML"),
            ("hunter2", "f:12: this is no object"),
            (
                "{apiVersion: v1, kind: A, metadata: {name: a, labels: {v: 1.0}}}",
                "f:12: `metadata.labels.v`",
            ),
            (&"[".repeat(10_000), "f:12: this is not valid YAML"),
        ] {
            let error = read("f", format!("{CLEAN}---\n{second}").as_bytes()).err().unwrap();
            assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
