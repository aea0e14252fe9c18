//! Converts objects between versions. Every conversion goes through the storage version.
//!
//! The CRD and its objects may be of a later release than the Rust types. What the types lack is carried around them.

mod annotations;
mod carry;
mod counterparts;
mod lookups;
mod object;
mod path;
pub(crate) mod review;
mod stash;
#[cfg(test)]
mod tests;
mod unknown;
mod version;

use std::collections::HashMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kube::core::ApiResource;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use self::carry::{Served, carry};
use self::lookups::Lookups;
use self::object::{Convert, Converted, typed};
pub use self::version::Version;
use crate::admission::client::LateClient;
use crate::body::{Common, PANICKED};

#[derive(Clone)]
struct Spoke {
    storage_version: String,
    to_storage: Convert,
    from_storage: Convert,
}

/// An `apiVersion` and a kind.
type VersionName = (String, String);

#[derive(Clone, Default)]
pub(crate) struct Conversions {
    spokes: HashMap<VersionName, Spoke>,
    /// The storage versions too.
    versions: HashMap<VersionName, ApiResource>,
    lookups: Lookups,
}

impl Conversions {
    pub(crate) fn add<V, S>(&mut self)
    where
        V: Version + TryFrom<S, Error: Display>,
        S: Version + TryFrom<V, Error: Display>,
    {
        let (version, storage) = (ApiResource::erase::<V>(&()), ApiResource::erase::<S>(&()));
        let name = |it: &ApiResource| (it.api_version.clone(), it.kind.clone());
        let spoke = Spoke {
            storage_version: storage.api_version.clone(),
            to_storage: typed::<V, S>(),
            from_storage: typed::<S, V>(),
        };
        self.spokes.insert(name(&version), spoke);
        self.versions.extend([version, storage].map(|it| (name(&it), it)));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spokes.is_empty()
    }

    pub(crate) fn connect(&mut self, client: &LateClient) {
        self.lookups.client = Some(client.clone());
    }

    /// An object that cannot be converted is refused if it is being written. One that is stored gets a placeholder.
    async fn convert(&self, raw: &RawValue, desired: &str, common: &Common) -> Result<Box<RawValue>, String> {
        let read = || {
            let object = serde_json::from_str(raw.get()).map_err(|error| format!("cannot read an object: {error}"));
            object.map(|it| annotations::original(it, |version| self.versions.keys().any(|it| it.0 == version)))
        };
        let object: Value = read()?;
        let [from, kind, name] = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]]
            .map(|text| text.as_str().unwrap_or_default().to_owned());
        let failure = |cause: &str| format!("cannot convert {kind} {name} from {from} to {desired}: {cause}");
        let version = |name: &str| self.versions.get(&(name.to_owned(), kind.clone()));
        let converted = match (version(&from), version(desired)) {
            _ if from == desired => object,
            (Some(source), Some(target)) => match self.keeping_all(object, source, target, common).await {
                Ok(converted) => converted,
                Err(cause) => {
                    let (object, failure) = (read()?, failure(&cause));
                    if !self.lookups.is_stored(&object, source).await {
                        return Err(failure);
                    }
                    tracing::warn!("{failure}. It is served without its content");
                    annotations::placeholder(&object, desired, &failure)
                        .map_err(|more| format!("{failure}, and {more}"))?
                }
            },
            _ => return Err(failure(UNREGISTERED)),
        };
        to_raw_value(&converted).map_err(|error| failure(&error.to_string()))
    }

    async fn keeping_all(
        &self,
        mut object: Value,
        source: &ApiResource,
        target: &ApiResource,
        common: &Common,
    ) -> Result<Value, String> {
        let converted = catch_unwind(AssertUnwindSafe(|| self.by_types(&mut object, source, target)));
        let mut converted = converted.map_err(|_| {
            common.panics.inc();
            PANICKED
        })??;
        let mut homeless = Vec::new();
        if !converted.unknown.is_empty() {
            let shapes = (self.lookups.served(source).await, self.lookups.served(target).await);
            let served = Served {
                source: shapes.0.get(&source.kind),
                target: shapes.1.get(&target.kind),
            };
            homeless = carry(&object, &mut converted, served);
        }
        annotations::swap_stashes(&object, &mut converted, &homeless, self.spoke(target).is_none())?;
        Ok(converted.object)
    }

    fn spoke(&self, version: &ApiResource) -> Option<&Spoke> {
        self.spokes.get(&(version.api_version.clone(), version.kind.clone()))
    }

    fn by_types(&self, object: &mut Value, source: &ApiResource, target: &ApiResource) -> Result<Converted, String> {
        match (self.spoke(source), self.spoke(target)) {
            (Some(up), Some(down)) => {
                let mut stored = (up.to_storage)(object)?;
                let Converted {
                    object, target_shape, ..
                } = (down.from_storage)(&mut stored.object)?;
                Ok(Converted {
                    object,
                    target_shape,
                    ..stored
                })
            }
            (Some(up), None) if up.storage_version == target.api_version => (up.to_storage)(object),
            (None, Some(down)) if down.storage_version == source.api_version => (down.from_storage)(object),
            _ => Err(UNREGISTERED.to_owned()),
        }
    }
}

const UNREGISTERED: &str = "no conversion is registered";
