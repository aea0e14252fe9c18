//! Reads that go to the API server, for what no cache can answer.

use std::sync::Arc;

use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Cluster;
use crate::model::{ApiError, ErrorClass, Key, KindInfo, ManagerEntry, Object};
use crate::transport::{Access, BuiltRequest, Listing, Pager, describe_failure};

impl Cluster {
    /// Reads one object, and leaves the caches alone.
    pub(crate) async fn fetch(&self, kind: &KindInfo, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.get(kind, key).await {
            Ok(json) => self.parse(kind, &json).map(Some),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Every entry of an object's `managedFields`, which a cache does not always keep. One that has gone has none.
    pub(crate) async fn fetch_managed_fields<T: DeserializeOwned>(
        &self,
        kind: &KindInfo,
        key: &Key,
    ) -> Result<Vec<T>, ApiError> {
        #[derive(Deserialize)]
        struct WithManagers<T> {
            metadata: Managers<T>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Managers<T> {
            managed_fields: Vec<T>,
        }
        match self.get(kind, key).await {
            Ok(json) => {
                Ok(serde_json::from_str(&json).map_or(Vec::new(), |it: WithManagers<T>| it.metadata.managed_fields))
            }
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// The same, where they serve only to word a message, so that a failure gives none.
    pub(super) async fn fetch_managers(&self, kind: &KindInfo, key: &Key) -> Vec<ManagerEntry> {
        self.fetch_managed_fields(kind, key).await.unwrap_or_default()
    }

    /// The next page of a list of metadata, and whether another page follows.
    pub(crate) async fn list_metadata(
        &self,
        kind: &KindInfo,
        namespace: Option<&str>,
        pager: &mut Pager,
    ) -> Result<(Vec<Arc<Object>>, bool), ApiError> {
        let listing = Listing {
            kind,
            namespace,
            metadata_only: true,
        };
        let mut objects = Vec::new();
        let keep = |item: &RawValue| objects.push(self.parse(kind, item.get()));
        let has_more = self.transport.list_page(listing, pager, keep).await?;
        Ok((objects.into_iter().collect::<Result<_, _>>()?, has_more))
    }

    /// One object's metadata, for a controller without a status or a finalizer, which has no right to `get`.
    pub(crate) async fn find_by_list(&self, kind: &KindInfo, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        let name = key.name().replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let mut pager = Pager::new(ListParams::default().fields(&format!("metadata.name={name}")));
        match self.list_metadata(kind, key.namespace(), &mut pager).await {
            Ok((found, _)) => Ok(found.into_iter().find(|object| object.key == *key)),
            // Its CRD has been deleted.
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn get(&self, kind: &KindInfo, key: &Key) -> Result<String, ApiError> {
        self.call(
            "get",
            kind,
            key,
            kind.requests(key.namespace()).get(key.name(), &GetParams::default()),
        )
        .await
    }

    /// Sends a request about one object. `verb` is for the message of a failure.
    pub(super) async fn call(
        &self,
        verb: &str,
        kind: &KindInfo,
        key: &Key,
        request: BuiltRequest,
    ) -> Result<String, ApiError> {
        let answer = self.transport.text(request, Access::Leader).await;
        answer.map_err(|error| describe_failure(verb, kind, Some(&key.to_string()), error))
    }

    pub(crate) fn parse(&self, kind: &KindInfo, json: &str) -> Result<Arc<Object>, ApiError> {
        Object::parse_with_managers(json, &self.identity)
            .map(Arc::new)
            .map_err(|_| unreadable(kind))
    }
}

/// What was sent is not quoted, as it may hold a Secret.
fn unreadable(kind: &KindInfo) -> ApiError {
    ApiError::new(
        ErrorClass::Unreadable,
        format!("the API server sent a {kind} without usable metadata"),
    )
}
