//! From the JSON that the API server sends to what a cache keeps.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::sync::OnceLock;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{ALL_MANAGERS, Object};
use crate::model::packed::Text;
use crate::model::{Identity, Key, ManagerHash, OwnerAnnotation, Version};

#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    metadata: Header<'a>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header<'a> {
    name: Cow<'a, str>,
    namespace: Option<Cow<'a, str>>,
    #[serde(default)]
    uid: Cow<'a, str>,
    /// The result of a dry run may have none.
    #[serde(borrow)]
    resource_version: Option<&'a RawValue>,
    generation: Option<i64>,
    #[serde(borrow)]
    deletion_timestamp: Option<&'a RawValue>,
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
    #[serde(borrow)]
    annotations: Option<BTreeMap<Cow<'a, str>, &'a RawValue>>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields<'a> {
    manager: Cow<'a, str>,
    operation: Cow<'a, str>,
    subresource: Cow<'a, str>,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

impl Object {
    /// Reads only the metadata that the API server itself guarantees, so no stored value can make this fail.
    pub(crate) fn parse(json: &str, identity: &Identity) -> Result<Self, serde_json::Error> {
        Self::parse_keeping(json, identity, false)
    }

    /// Like `parse`, for an object that may be a child although it lacks our label.
    pub(crate) fn parse_with_managers(json: &str, identity: &Identity) -> Result<Self, serde_json::Error> {
        Self::parse_keeping(json, identity, true)
    }

    fn parse_keeping(json: &str, identity: &Identity, may_be_a_child: bool) -> Result<Self, serde_json::Error> {
        let Outline {
            metadata: header,
            status,
        } = serde_json::from_str(json)?;
        let version = header
            .resource_version
            .map(|raw| serde_json::from_str::<String>(raw.get()));
        let owner_annotation = header
            .annotations
            .as_ref()
            .and_then(|all| all.get(identity.owner_annotation.as_str()));
        let owner_annotation = owner_annotation.and_then(|raw| serde_json::from_str::<String>(raw.get()).ok());
        let owner_annotation = owner_annotation.and_then(|text| serde_json::from_str::<OwnerAnnotation>(&text).ok());
        let managed = header.managed_fields.map(RawValue::get);
        let entries: Vec<ManagedFields<'_>> = managed
            .and_then(|raw| serde_json::from_str(raw).ok())
            .unwrap_or_default();
        let mut text = String::with_capacity(json.len());
        match managed.map(|part| span(json, part)) {
            Some(cut) => text.extend([&json[..cut.start], "null", &json[cut.end..]]),
            None => text.push_str(json),
        }
        let json_length = text.len();
        let mut others_have_written = false;
        for entry in entries.iter().filter(|entry| entry.subresource != "status") {
            let is_apply = entry.operation == "Apply" && entry.subresource.is_empty();
            let is_ours = is_apply && identity.is_field_manager(&entry.manager);
            if is_ours && let Some(fields) = entry.fields_v1 {
                text.extend(["\0", &entry.manager, "\0", fields.get()]);
            }
            others_have_written |= !is_ours;
        }
        let has_our_label = || {
            header
                .labels
                .is_some_and(|labels| labels.get().contains(&identity.label))
        };
        let has_our_fields = || {
            let mut names = header.annotations.iter().flat_map(BTreeMap::keys);
            names.any(|name| name.starts_with(&identity.fields_prefix))
        };
        if others_have_written
            && (may_be_a_child || has_our_label() || has_our_fields())
            && let Some(managed) = managed
        {
            text.extend(["\0", ALL_MANAGERS, "\0", managed]);
        }
        Ok(Self {
            key: Key::new(header.namespace.as_deref(), &header.name),
            uid: header.uid.into(),
            version: Version::new(&version.transpose()?.unwrap_or_default()),
            generation: header.generation,
            terminating: header.deletion_timestamp.is_some(),
            marked_by: ManagerHash::of(owner_annotation.as_ref().map_or("", |it| &it.controller)),
            owner: owner_annotation
                .filter(|owner_annotation| owner_annotation.name != OwnerAnnotation::EVERY_TARGET)
                .map(|owner_annotation| owner_annotation.owner()),
            declared_part: hash_without(
                json,
                [header.resource_version, header.managed_fields, status],
                &text[json_length..],
            ),
            text: Text::Plain(text),
            index_values: Box::default(),
            last_apply: Mutex::default(),
            whole: OnceLock::new(),
        })
    }
}

/// A hash of `managers`, and of `json` without these parts of it.
fn hash_without(json: &str, parts: [Option<&RawValue>; 3], managers: &str) -> u64 {
    let mut cuts = parts.map(|part| part.map_or(0..0, |part| span(json, part.get())));
    cuts.sort_by_key(|cut| cut.start);
    let mut hasher = DefaultHasher::new();
    let mut from = 0;
    for cut in cuts {
        hasher.write(&json.as_bytes()[from..cut.start]);
        from = cut.end;
    }
    // A response ends with a line break, and the watch's copy of it does not.
    hasher.write(json[from..].trim_end().as_bytes());
    hasher.write(managers.as_bytes());
    hasher.finish()
}

/// Where `part`, which borrows from `whole`, lies in it.
fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
