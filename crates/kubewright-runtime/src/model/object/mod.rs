//! One version of one object, kept as text and decoded on demand.

mod meta;
mod parse;

use std::sync::{Arc, OnceLock};

use kubewright_internal::condition::Condition;
use kubewright_internal::json::items;
use kubewright_internal::unconverted;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

pub(crate) use self::meta::{Meta, WithMetadata};
use super::packed::{Packer, Text};
use super::{ApiError, ErrorClass, FieldSet, Key, KindInfo, ManagerEntry, ManagerHash, Version, masking, secret};

/// The name under which an object's text holds all of its `managedFields`.
const ALL_MANAGERS: &str = "";

pub(crate) struct Object {
    pub(crate) key: Key,
    pub(crate) uid: Box<str>,
    pub(crate) version: Version,
    pub(crate) generation: Option<i64>,
    pub(crate) terminating: bool,
    /// The Target that the owner annotation names. That is whom a change wakes. `Owner::ownership` decides
    /// whether the object really is that Target's.
    pub(crate) owner: Option<Key>,
    /// The controller that the owner annotation names.
    pub(crate) marked_by: ManagerHash,
    /// A hash of all that an apply is compared with. Two versions that differ only in their status have the same.
    declared_part: u64,
    /// Its JSON without `managedFields`, and then the field manager and `fieldsV1` of each of this operator's applies.
    /// If others have written a child, or an object with our `Fields`, all of its `managedFields` follow, in place of a manager with no name. The parts
    /// are separated by NUL, which JSON cannot hold.
    text: Text,
    /// What each index of its cache finds it under.
    pub(crate) index_values: Box<[Vec<IndexValue>]>,
    last_apply: Mutex<Option<LastApply>>,
    /// It is boxed because few objects have one.
    whole: OnceLock<Box<Whole>>,
}

/// The whole of an object whose metadata alone is cached, once it has been read. It is `None` if the object had gone.
pub(crate) type Whole = tokio::sync::OnceCell<Option<Arc<Object>>>;

/// One entry of an index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum IndexValue {
    Is(String),
    /// The object could not be decoded, or the author's function panicked, so it could belong under any value.
    Unknown,
}

/// Tells one apply from another.
#[derive(Clone, Copy)]
pub(crate) struct ApplyHashes {
    /// Of the body that is sent.
    pub(crate) body: u64,
    /// Of the author's value and the owner that the body was made from. It is known without building the body.
    pub(crate) input: u64,
}

/// What this process remembers of its last apply to an object, so that it need not send the same one again.
#[derive(Clone)]
pub(crate) struct LastApply {
    pub(crate) hashes: ApplyHashes,
    pub(crate) checked: Checked,
}

/// The latest version of an object that the last apply is known not to change.
#[derive(Clone)]
pub(crate) enum Checked {
    ThisVersion,
    Earlier(Arc<Object>),
}

impl Object {
    /// For an object that is to stay. A response is soon replaced by the watch's copy, so it is not worth packing.
    pub(crate) fn packed(self, packer: &mut Packer) -> Self {
        Self {
            text: packer.pack(&self.text.get()),
            ..self
        }
    }

    fn with_json<T>(&self, read: impl FnOnce(&str) -> T) -> T {
        read(json_of(&self.text.get()))
    }

    /// The same version with nothing but its metadata, and no annotation that is a copy of the rest.
    pub(crate) fn metadata_only(&self) -> Self {
        let text = self.text.get();
        let (json, managers) = text.split_at(json_of(&text).len());
        let metadata = serde_json::from_str::<WithMetadata<&RawValue>>(json).map_or("{}", |m| m.metadata.get());
        let metadata = secret::without_copies(metadata);
        self.with_text(Text::Plain(format!(r#"{{"metadata":{metadata}}}{managers}"#)), None)
    }

    /// The same version with another status.
    pub(crate) fn with_status(&self, status: Value) -> Self {
        let text = self.text.get();
        let (json, managers) = text.split_at(json_of(&text).len());
        let mut fields: serde_json::Map<String, Value> = serde_json::from_str(json).unwrap_or_default();
        fields.insert("status".to_owned(), status);
        self.with_text(Text::Plain(format!("{}{managers}", Value::Object(fields))), None)
    }

    /// What is put here lasts as long as this version stays in its cache.
    pub(crate) fn whole(&self) -> &Whole {
        self.whole.get_or_init(Box::default)
    }

    /// A copy that another cache can keep with its own index values.
    pub(crate) fn duplicate(&self) -> Self {
        self.with_text(self.text.clone(), self.last_apply())
    }

    fn with_text(&self, text: Text, last_apply: Option<LastApply>) -> Self {
        Self {
            key: self.key.clone(),
            uid: self.uid.clone(),
            version: self.version.clone(),
            generation: self.generation,
            terminating: self.terminating,
            owner: self.owner.clone(),
            marked_by: self.marked_by,
            declared_part: self.declared_part,
            text,
            index_values: Box::default(),
            last_apply: Mutex::new(last_apply),
            whole: OnceLock::new(),
        }
    }

    pub(crate) fn meta(&self) -> Meta {
        self.part::<WithMetadata<Meta>>()
            .map(|object| object.metadata)
            .unwrap_or_default()
    }

    /// The fields that `T` names, or `None` if they do not have its shape.
    pub(crate) fn part<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(json_of(&self.text.get())).ok()
    }

    pub(crate) fn status(&self) -> Value {
        #[derive(Deserialize)]
        struct OnlyStatus {
            status: Value,
        }
        self.part::<OnlyStatus>()
            .map(|object| object.status)
            .unwrap_or_default()
    }

    /// The conditions of its status. Any that do not have a condition's shape are left out.
    pub(crate) fn conditions(&self) -> Option<Vec<Condition>> {
        let status = self.status();
        let conditions = status.get("conditions").filter(|conditions| !conditions.is_null())?;
        Some(
            items(conditions)
                .filter_map(|condition| Condition::deserialize(condition).ok())
                .collect(),
        )
    }

    /// This operator's field managers that have applied to the object.
    pub(crate) fn managers(&self) -> Vec<String> {
        self.text
            .get()
            .split('\0')
            .skip(1)
            .step_by(2)
            .filter(|manager| *manager != ALL_MANAGERS)
            .map(str::to_owned)
            .collect()
    }

    /// The fields that one of this operator's managers owns by an apply.
    pub(crate) fn applied_by(&self, manager: &str) -> Option<FieldSet> {
        self.kept_for(manager)
    }

    /// All of a child's `managedFields`. `None` unless they hold more than our applies and writes of the status.
    pub(crate) fn managed_fields<T: DeserializeOwned>(&self) -> Option<Vec<T>> {
        self.kept_for(ALL_MANAGERS)
    }

    /// The entries of a child's `managedFields`, but for the applies of `manager` and writes of the status.
    pub(crate) fn writers_beside(&self, manager: &str) -> Vec<ManagerEntry> {
        let mut entries: Vec<ManagerEntry> = self.managed_fields().unwrap_or_default();
        entries.retain(|entry| entry.subresource != "status" && !(entry.is_apply() && entry.manager == manager));
        entries
    }

    fn kept_for<T: DeserializeOwned>(&self, manager: &str) -> Option<T> {
        let text = self.text.get();
        serde_json::from_str(text.split('\0').skip_while(|part| *part != manager).nth(1)?).ok()
    }

    /// For the author's code. Whatever it then says of a Secret's values is masked.
    pub(crate) fn decode<T: DeserializeOwned>(&self, kind: &KindInfo) -> Result<T, ApiError> {
        self.mask_if_secret(kind);
        let (decoded, may_be_a_placeholder) =
            self.with_json(|json| (serde_json::from_str(json).ok(), json.contains(unconverted::SUFFIX)));
        if may_be_a_placeholder {
            self.meta().require_converted(kind)?;
        }
        // Tracking the path costs time, so it is done only to explain a failure.
        decoded.map_or_else(|| self.decode_with_path(kind), Ok)
    }

    pub(crate) fn mask_if_secret(&self, kind: &KindInfo) {
        if kind.is_secret() {
            masking::remember_secret(&self.part().unwrap_or_default());
        }
    }

    #[cold]
    fn decode_with_path<T: DeserializeOwned>(&self, kind: &KindInfo) -> Result<T, ApiError> {
        self.with_json(|json| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
                // serde quotes the value that it refuses, and its column moves as the status is written.
                let cause = if kind.is_secret() {
                    "wrong type".to_owned()
                } else {
                    error.inner().to_string()
                };
                let cause = cause
                    .rsplit_once(" at line ")
                    .map_or(cause.as_str(), |(cause, _)| cause);
                let key = &self.key;
                let path = error.path();
                let fix = "correct that field, or the Rust type";
                ApiError::new(
                    ErrorClass::Unreadable,
                    format!("cannot read {kind} {key}: {path}: {cause}; {fix}"),
                )
            })
        })
    }

    pub(crate) fn last_apply(&self) -> Option<LastApply> {
        self.last_apply.lock().clone()
    }

    /// Remembers that this apply would not change this version.
    pub(crate) fn remember_apply(&self, hashes: ApplyHashes) {
        *self.last_apply.lock() = Some(LastApply {
            hashes,
            checked: Checked::ThisVersion,
        });
    }

    /// Takes over an earlier version's memory of the last apply, unless this version has its own.
    pub(crate) fn inherit_last_apply(&self, earlier: &Arc<Self>) {
        if let Some(inherited) = self.last_apply_of(earlier) {
            self.last_apply.lock().get_or_insert(inherited);
        }
    }

    /// Takes over the memory of the apply that `response` answered. That apply is the latest, so it replaces any other.
    pub(crate) fn learn_last_apply(&self, response: &Arc<Self>) {
        if let Some(latest) = self.last_apply_of(response) {
            *self.last_apply.lock() = Some(latest);
        }
    }

    pub(crate) fn differs_only_in_status_from(&self, other: &Self) -> bool {
        self.declared_part == other.declared_part
    }

    /// What `other` remembers, as it holds for this version.
    fn last_apply_of(&self, other: &Arc<Self>) -> Option<LastApply> {
        if other.uid != self.uid {
            return None;
        }
        let mut last_apply = other.last_apply()?;
        let is_the_same = other.version == self.version || self.differs_only_in_status_from(other);
        if matches!(last_apply.checked, Checked::ThisVersion) && !is_the_same {
            last_apply.checked = Checked::Earlier(other.clone());
        }
        Some(last_apply)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.bytes()
    }
}

fn json_of(text: &str) -> &str {
    text.split_once('\0').map_or(text, |(json, _)| json)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;
    use crate::model::Identity;

    fn parse(value: &Value) -> Object {
        Object::parse(&value.to_string(), &Identity::new("op", "example.com")).unwrap()
    }

    #[test]
    fn only_our_own_applies_are_kept_from_managed_fields() {
        let entry = |manager, operation| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:a": {}}});
        let entries = [entry("op/a", "Apply"), entry("op/b", "Update"), entry("op2/a", "Apply")];
        let object = parse(&json!({"metadata": {"name": "x", "resourceVersion": "1", "managedFields": entries}}));
        let object = object.packed(&mut Packer::default());
        assert_eq!(object.managers(), ["op/a"]);
        assert_eq!(
            object.applied_by("op/a"),
            serde_json::from_value(json!({"f:a": {}})).ok()
        );
        assert_eq!(object.part::<Secret>().unwrap().metadata.managed_fields, None);
    }

    #[test]
    fn others_entries_are_kept_only_for_a_child_that_they_have_written() {
        let writers = |labels: Value, subresource| {
            let entries =
                json!([{"manager": "op/a", "operation": "Apply"}, {"manager": "b", "subresource": subresource}]);
            let object = parse(&json!({"metadata": {"name": "x", "labels": labels, "managedFields": entries}}));
            object.metadata_only().writers_beside("op/a").len()
        };
        let ours = || json!({"example.com/managed-by": "op"});
        assert_eq!(
            [
                writers(ours(), "scale"),
                writers(ours(), "status"),
                writers(json!({}), "")
            ],
            [1, 0, 0]
        );
    }

    #[test]
    fn an_apply_needs_no_second_look_after_a_change_of_the_status_alone() {
        let version = |version: &str, patch: Value| {
            let ours = json!({"manager": "op/a", "operation": "Apply", "fieldsV1": {"f:spec": {}}});
            let metadata = json!({"name": "x", "resourceVersion": version, "managedFields": [ours]});
            let mut object = json!({"metadata": metadata, "spec": 1, "status": 1});
            json_patch::merge(&mut object, &patch);
            Arc::new(parse(&object))
        };
        let first = version("1", json!({}));
        first.remember_apply(ApplyHashes { body: 1, input: 1 });
        for (patch, is_checked) in [
            (json!({"status": 22}), true),
            (json!({"spec": 2}), false),
            (json!({"metadata": {"labels": {"a": "b"}}}), false),
            (json!({"metadata": {"managedFields": []}}), false),
        ] {
            let second = version("2", patch.clone());
            second.inherit_last_apply(&first);
            let checked = second.last_apply().unwrap().checked;
            assert_eq!(matches!(checked, Checked::ThisVersion), is_checked, "{patch}");
        }
    }

    #[test]
    fn an_unreadable_secret_is_described_without_its_value() {
        let object = parse(&json!({"metadata": {"name": "x", "resourceVersion": "1"}, "immutable": "hunter2"}));
        let message = object
            .decode::<Secret>(&KindInfo::of::<Secret>())
            .unwrap_err()
            .to_string();
        assert!(
            message.contains("Secret x: immutable") && !message.contains("hunter2"),
            "{message}"
        );
    }
}
