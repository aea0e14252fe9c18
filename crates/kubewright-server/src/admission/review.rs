use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::options::Operation;
use crate::budget::Share;

/// The `request` of an AdmissionReview.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    pub(crate) uid: String,
    pub(crate) kind: Gvk,
    #[serde(default)]
    pub(crate) name: String,
    pub(crate) namespace: Option<String>,
    pub(crate) sub_resource: Option<String>,
    pub(crate) operation: Operation,
    #[serde(default)]
    pub(crate) user_info: UserInfo,
    #[serde(default)]
    pub(crate) object: Box<RawValue>,
    /// It stays text, which takes far less memory, since most hooks need it only as their own type.
    pub(crate) old_object: Option<Box<RawValue>>,
    #[serde(default)]
    pub(crate) dry_run: bool,
    #[serde(skip)]
    pub(crate) warnings: Mutex<Vec<String>>,
    /// It is here because a hook that blocks can hold the request after the answer has gone.
    #[serde(skip)]
    pub(crate) share: Option<Share>,
}

#[derive(Deserialize)]
pub(crate) struct Gvk {
    #[serde(default)]
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
}

/// What a hook knows about a request, besides the object.
pub struct Review<K> {
    pub(crate) request: Arc<Request>,
    pub(crate) old: Option<K>,
}

impl<K> Review<K> {
    /// What the request does.
    pub fn operation(&self) -> Operation {
        self.request.operation
    }

    /// The stored object. It is `None` on create, and when `K` cannot decode it, so that an update can repair it.
    pub fn old(&self) -> Option<&K> {
        self.old.as_ref()
    }

    /// The namespace of the request.
    pub fn namespace(&self) -> Option<&str> {
        self.request
            .namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty())
    }

    /// The name of the object that the request is for. It is empty if the API server is still to generate one.
    pub fn name(&self) -> &str {
        &self.request.name
    }

    /// The subresource that the request is for, such as `scale`.
    pub fn subresource(&self) -> Option<&str> {
        self.request.sub_resource.as_deref().filter(|name| !name.is_empty())
    }

    /// Who sent the request.
    pub fn user(&self) -> &UserInfo {
        &self.request.user_info
    }

    /// Whether nothing will be stored. A hook must have no side effects either way.
    pub fn is_dry_run(&self) -> bool {
        self.request.dry_run
    }

    /// Shows the user a warning, whether or not the request is admitted.
    pub fn warn(&self, warning: impl Into<String>) {
        // The API server drops a warning that holds a control character.
        let warning = warning.into().replace(char::is_control, " ");
        self.request.warnings.lock().push(warning);
    }
}

impl Request {
    /// It is null if it cannot be decoded.
    pub(crate) fn object(&self) -> Value {
        serde_json::from_str(self.object.get()).unwrap_or_default()
    }

    /// `None` if there is none, or if `T` cannot decode it.
    pub(crate) fn old<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.old_object.as_ref()?.get()).ok()
    }

    /// Whether this update does nothing but take finalizers off a terminating object.
    pub(crate) fn only_removes_finalizers(&self) -> bool {
        // No update can change this field, so the new object says it too.
        if self.operation != Operation::Update || !self.object.get().contains("deletionTimestamp") {
            return false;
        }
        let object = self.object();
        if !object["metadata"]["deletionTimestamp"].is_string() {
            return false;
        }
        let split = |mut object: Value| {
            let finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
            if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.retain(|name, _| !["finalizers", "managedFields", "resourceVersion"].contains(&name.as_str()));
            }
            (finalizers, object)
        };
        let (old, old_rest) = split(self.old().unwrap_or_default());
        let (new, new_rest) = split(object);
        new.iter().all(|finalizer| old.contains(finalizer)) && old_rest == new_rest
    }
}
