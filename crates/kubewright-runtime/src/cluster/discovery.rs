//! Asks the API server about a kind: how it is served, and whether it has a status.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::core::{ApiResource, GroupVersionKind};
use kube::discovery::Scope;
use kubewright_internal::description::{is_dns_label, is_dns_subdomain};
use kubewright_internal::shape::Shape;
use serde::de::DeserializeOwned;

use super::Cluster;
use crate::model::{ApiError, ErrorClass, KindInfo, StatusSchema, text};
use crate::transport::Access;

impl Cluster {
    /// `None` if the cluster does not serve this version of the kind.
    pub(crate) async fn discover(&self, wanted: &GroupVersionKind) -> Result<Option<KindInfo>, ApiError> {
        if let Some(known) = self.discovered.lock().get(wanted) {
            return Ok(Some(known.clone()));
        }
        let GroupVersionKind { group, version, kind } = wanted;
        // These become a part of the request's path, and may be a user's text.
        let path = match group.as_str() {
            _ if !is_dns_label(version) => return Ok(None),
            "" => format!("/api/{version}"),
            _ if is_dns_subdomain(group) => format!("/apis/{group}/{version}"),
            _ => return Ok(None),
        };
        let list: Option<APIResourceList> = self.ask(&path).await?;
        let mut resources = list.into_iter().flat_map(|list| list.resources);
        // A subresource has a slash in its name, which is then no label.
        let Some(resource) = resources.find(|it| it.kind == *kind && is_dns_label(&it.name)) else {
            return Ok(None);
        };
        let scope = if resource.namespaced {
            Scope::Namespaced
        } else {
            Scope::Cluster
        };
        let found = KindInfo::dynamic(ApiResource::from_gvk_with_plural(wanted, &resource.name), &scope);
        self.discovered.lock().insert(wanted.clone(), found.clone());
        Ok(Some(found))
    }

    /// Like `discover`, but if that version is no longer served, any other will do.
    pub(crate) async fn discover_any_version(&self, wanted: &GroupVersionKind) -> Result<Option<KindInfo>, ApiError> {
        let found = self.discover(wanted).await?;
        if found.is_some() || !is_dns_subdomain(&wanted.group) {
            return Ok(found);
        }
        let group: Option<APIGroup> = self.ask(&format!("/apis/{}", wanted.group)).await?;
        for served in group.into_iter().flat_map(|group| group.versions) {
            let other = GroupVersionKind::gvk(&wanted.group, &served.version, &wanted.kind);
            if let Some(found) = self.discover(&other).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Has the kind looked up again, because its watch says that it has gone.
    pub(crate) fn forget_discovery(&self, kind: &KindInfo) {
        self.discovered.lock().retain(|_, known| known.api != kind.api);
    }

    /// What [`learn_status_schema`](Self::learn_status_schema) has found so far.
    pub(crate) fn status_schema(&self, kind: &KindInfo) -> StatusSchema {
        self.status_schemas.get(kind)
    }

    /// Reads the kind's schema, unless that was done lately. Every account may read OpenAPI, so this needs no rights to CRDs.
    pub(crate) async fn learn_status_schema(&self, kind: &KindInfo) -> Result<(), ApiError> {
        let schemas = &self.status_schemas;
        if schemas.is_fresh(kind) {
            return Ok(());
        }
        let _reading = schemas.reading.lock().await;
        if schemas.is_fresh(kind) {
            return Ok(());
        }
        let path = Shape::open_api_path(&kind.api.api_version);
        let schema = self.read_path(&path).await.and_then(|document| {
            let schema = document.and_then(|document| StatusSchema::from_open_api(&document, kind));
            schema.ok_or_else(|| ApiError::new(ErrorClass::Refused(404), format!("{path} does not describe {kind}")))
        });
        schemas.put(kind, schema?);
        Ok(())
    }

    /// The fields of each kind in one version of a group, as the cluster has them now.
    pub(crate) async fn shapes(&self, version: &ApiResource) -> Result<BTreeMap<String, Shape>, ApiError> {
        let document = self.read_path(&Shape::open_api_path(&version.api_version)).await?;
        Ok(Shape::all_in(&document.unwrap_or_default(), &version.group))
    }

    /// `None` if there is no such path.
    async fn ask<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ApiError> {
        let unreadable = |_| {
            let message = format!("cannot read {path}: it is not in the API's format");
            ApiError::new(ErrorClass::Unreadable, message)
        };
        let json = self.read_path(path).await?;
        json.map(|json| serde_json::from_str(&json).map_err(unreadable))
            .transpose()
    }

    async fn read_path(&self, path: &str) -> Result<Option<String>, ApiError> {
        let failure = |class, cause: String| ApiError::new(class, format!("cannot read {path}: {cause}"));
        let request = http::Request::get(path).body(Vec::new());
        let request = request.map_err(kube::core::request::Error::BuildRequest);
        match self.transport.text(request, Access::Leader).await {
            Ok(json) => Ok(Some(json)),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(kube::Error::Api(status)) => Err(failure(ErrorClass::Refused(status.code), status.message)),
            Err(error) => Err(failure(ErrorClass::Unanswered, text::chain(&error))),
        }
    }
}
