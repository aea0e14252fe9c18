//! The traits that authors implement, and their adapters to JSON.

use std::sync::Arc;

use futures::future::BoxFuture;
use json_patch::Patch;
use kube::Resource;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::denial::Denial;
use super::options::HookOptions;
use super::patch;
use super::review::{Request, Review};

/// Admits or refuses requests for one kind.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kubewright_server::{Denial, Review, Validator};
///
/// struct NoBinaryData;
///
/// impl Validator for NoBinaryData {
///     type Object = ConfigMap;
///
///     async fn validate(&self, config_map: &ConfigMap, _: &Review<ConfigMap>) -> Result<(), Denial> {
///         match config_map.binary_data {
///             Some(_) => Err(Denial::forbidden("binaryData", "use a Secret")),
///             None => Ok(()),
///         }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a validator",
    note = "add `impl Validator for {Self}` with an `Object` type and an `async fn validate`"
)]
pub trait Validator: Send + Sync + 'static {
    /// The kind to check. Requests for its other versions are converted to this one.
    type Object: Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + Sync + 'static;

    /// When to be called.
    fn options(&self) -> HookOptions {
        HookOptions::default()
    }

    /// Checks `object`. A panic or a timeout is a denial.
    ///
    /// Objects that were stored before a rule existed come here on every update, also the operator's own. Compare with
    /// [`Review::old`] to refuse only what the request changes.
    fn validate(
        &self,
        object: &Self::Object,
        review: &Review<Self::Object>,
    ) -> impl Future<Output = Result<(), Denial>> + Send;
}

/// Changes objects of one kind before they are validated and stored.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use kubewright_server::{Denial, Mutator, Review};
///
/// struct Freeze;
///
/// impl Mutator for Freeze {
///     type Object = ConfigMap;
///
///     async fn mutate(&self, config_map: &mut ConfigMap, _: &Review<ConfigMap>) -> Result<(), Denial> {
///         config_map.immutable.get_or_insert(true);
///         Ok(())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mutator",
    note = "add `impl Mutator for {Self}` with an `Object` type and an `async fn mutate`"
)]
pub trait Mutator: Send + Sync + 'static {
    /// The kind to change. Requests for its other versions are converted to this one.
    type Object: Resource<DynamicType = ()> + DeserializeOwned + Serialize + Send + Sync + 'static;

    /// When to be called.
    fn options(&self) -> HookOptions {
        HookOptions::default()
    }

    /// Changes `object`. Only what this changes is patched, so fields that the Rust type lacks are kept. On delete,
    /// changes are ignored.
    fn mutate(
        &self,
        object: &mut Self::Object,
        review: &Review<Self::Object>,
    ) -> impl Future<Output = Result<(), Denial>> + Send;
}

pub(crate) trait Hook: Send + Sync {
    /// Returns what the hook has changed.
    fn call<'a>(&'a self, object: &'a RawValue, request: &'a Arc<Request>) -> BoxFuture<'a, Result<Patch, Denial>>;
}

pub(crate) struct Validating<V>(pub(crate) V);

impl<V: Validator> Hook for Validating<V> {
    fn call<'a>(&'a self, object: &'a RawValue, request: &'a Arc<Request>) -> BoxFuture<'a, Result<Patch, Denial>> {
        Box::pin(async move {
            self.0.validate(&decode(object, request)?, &review(request)).await?;
            Ok(Patch::default())
        })
    }
}

pub(crate) struct Mutating<M>(pub(crate) M);

impl<M: Mutator> Hook for Mutating<M> {
    fn call<'a>(&'a self, object: &'a RawValue, request: &'a Arc<Request>) -> BoxFuture<'a, Result<Patch, Denial>> {
        Box::pin(async move {
            let mut typed: M::Object = decode(object, request)?;
            let before = to_raw_value(&typed)?;
            self.0.mutate(&mut typed, &review(request)).await?;
            let after = to_raw_value(&typed)?;
            drop(typed);
            Ok(patch::between(object, &before, &after)?)
        })
    }
}

fn review<K: DeserializeOwned>(request: &Arc<Request>) -> Review<K> {
    Review {
        request: request.clone(),
        old: request.old(),
    }
}

fn decode<K: DeserializeOwned>(object: &RawValue, request: &Request) -> Result<K, Denial> {
    // Tracking the path costs time, so it is done only to explain a failure.
    if let Ok(typed) = serde_json::from_str(object.get()) {
        return Ok(typed);
    }
    let object: Value = serde_json::from_str(object.get())?;
    serde_path_to_error::deserialize(&object).map_err(|error| {
        let path = error.path().to_string();
        let cause = error.inner().to_string();
        if let Some(name) = cause
            .strip_prefix("missing field `")
            .and_then(|rest| rest.strip_suffix('`'))
        {
            let field = format!("{path}.{name}");
            return Denial::field(
                field.trim_start_matches('.'),
                "FieldValueRequired",
                "Required value".to_owned(),
            );
        }
        // serde quotes the value that it refuses.
        let cause = if request.kind.kind == "Secret" {
            "wrong type"
        } else {
            &cause
        };
        Denial::field(&path, "FieldValueInvalid", format!("Invalid value: {cause}"))
    })
}
