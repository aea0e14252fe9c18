//! The objects that a CRD stores, in whichever version.

use futures::stream::{self, Stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectList, ObjectMeta, Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client};
use serde_json::json;

const PAGE_SIZE: u32 = 200;

/// Each API server learns of a new storage version through a watch, and writes the old one until then.
pub(crate) const SETTLE: std::time::Duration = std::time::Duration::from_secs(2);

type Page = ObjectList<PartialObjectMeta<DynamicObject>>;

pub(crate) fn storage_version(crd: &CustomResourceDefinition) -> &str {
    let storage = crd.spec.versions.iter().find(|version| version.storage);
    storage.map_or("", |version| &version.name)
}

/// Whether the API server knows that no object is stored in another version.
pub(crate) fn has_one_stored_version(crd: &CustomResourceDefinition) -> bool {
    let stored = crd.status.as_ref().and_then(|status| status.stored_versions.as_ref());
    stored.is_some_and(|stored| *stored == [storage_version(crd)])
}

/// The version through which objects are stored again: the storage version, unless that is not served. `None` if none is.
pub(crate) fn main_version(crd: &CustomResourceDefinition) -> Option<&CustomResourceDefinitionVersion> {
    let served = crd.spec.versions.iter().filter(|version| version.served);
    served.max_by_key(|version| version.storage)
}

pub(crate) fn resource_of(crd: &CustomResourceDefinition, version: &str) -> ApiResource {
    let kind = GroupVersionKind::gvk(&crd.spec.group, version, &crd.spec.names.kind);
    ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural)
}

pub(crate) fn api_for(client: &Client, resource: &ApiResource, object: &ObjectMeta) -> Api<DynamicObject> {
    match &object.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}

pub(crate) struct StoredObjects {
    client: Client,
    pub(crate) resource: ApiResource,
    has_status: bool,
}

impl StoredObjects {
    pub(crate) fn new(
        client: &Client,
        crd: &CustomResourceDefinition,
        version: &CustomResourceDefinitionVersion,
    ) -> Self {
        Self {
            client: client.clone(),
            resource: resource_of(crd, &version.name),
            has_status: version.subresources.as_ref().is_some_and(|it| it.status.is_some()),
        }
    }

    /// The metadata of them all. Each page is asked for when the last has been dealt with.
    pub(crate) fn pages(&self) -> impl Stream<Item = kube::Result<Page>> {
        let first = Some(ListParams::default().limit(PAGE_SIZE));
        stream::try_unfold(first, move |params| self.page(params))
    }

    /// A page, and what asks for the next.
    async fn page(&self, params: Option<ListParams>) -> kube::Result<Option<(Page, Option<ListParams>)>> {
        let Some(mut params) = params else { return Ok(None) };
        let all = Api::<DynamicObject>::all_with(self.client.clone(), &self.resource);
        let page = match all.list_metadata(&params).await {
            // The snapshot has expired. What is written after it is in the storage version anyway.
            Err(kube::Error::Api(status)) if status.code == 410 && params.continue_token.is_some() => {
                params.continue_token = status.metadata.and_then(|metadata| metadata.continue_);
                all.list_metadata(&params).await?
            }
            page => page?,
        };
        let token = page.metadata.continue_.clone().filter(|token| !token.is_empty());
        Ok(Some((page, token.map(|token| params.continue_token(&token)))))
    }

    /// An empty patch is applied to whatever is current, so no edit is lost. It writes nothing if the object is already in
    /// the storage version.
    pub(crate) async fn store_again(&self, object: &ObjectMeta) -> kube::Result<()> {
        let api = api_for(&self.client, &self.resource, object);
        let name = object.name.as_deref().unwrap_or_default();
        let (params, patch) = (PatchParams::default(), Patch::Merge(json!({})));
        // A write to the status stores the whole object too, and no admission hook for the object can refuse or change it.
        let written = if self.has_status {
            api.patch_status(name, &params, &patch).await
        } else {
            api.patch(name, &params, &patch).await
        };
        match written {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            written => written.map(drop),
        }
    }
}
