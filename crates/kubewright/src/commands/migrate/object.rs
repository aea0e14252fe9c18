//! Brings one object to the storage version.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::api::{ApiResource, DynamicObject, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::shape::Shape;
use kubewright_internal::unconverted::Unconverted;
use serde_json::json;

use super::managers::{self, View};
use crate::crds::stored::{StoredObjects, api_for, main_version, resource_of};

/// How often an object may change between our read and our write.
const ATTEMPTS: usize = 10;

pub(super) fn explain(error: kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        status.message
    } else {
        error.to_string()
    }
}

struct Served {
    resource: ApiResource,
    shape: Shape,
}

pub(super) struct Rewriter {
    client: Client,
    pub(super) objects: StoredObjects,
    /// The storage version, unless that is not served.
    main: Served,
    others: Vec<Served>,
    /// Whether objects may be stored in other versions.
    stores_again: bool,
}

impl Rewriter {
    /// `None` if no version is served.
    pub(super) fn new(client: &Client, crd: &CustomResourceDefinition, stores_again: bool) -> Option<Self> {
        let main = main_version(crd)?;
        let others = crd.spec.versions.iter().filter(|it| it.served && it.name != main.name);
        let describe = |version: &CustomResourceDefinitionVersion| Served {
            resource: resource_of(crd, &version.name),
            shape: Shape::of(json!(version.schema.as_ref().map(|it| &it.open_api_v3_schema))),
        };
        Some(Self {
            client: client.clone(),
            main: describe(main),
            others: others.map(describe).collect(),
            objects: StoredObjects::new(client, crd, main),
            stores_again,
        })
    }

    fn api(&self, version: &Served, listed: &ObjectMeta) -> Api<DynamicObject> {
        api_for(&self.client, &version.resource, listed)
    }

    pub(super) async fn rewrite(&self, listed: &ObjectMeta) -> Result<(), String> {
        let name = listed.name.as_deref().unwrap_or_default();
        let unconverted = listed.annotations.as_ref();
        let unconverted = unconverted.and_then(|all| Unconverted::among(all, &self.main.resource.group));
        let mut managers = listed.managed_fields.iter().flatten();
        let written = if let Some(unconverted) = unconverted {
            match self.convert_again(name, listed, &unconverted).await {
                Ok(true) => self.restate_managers(name, listed).await,
                _ => return Err(unconverted.explanation()),
            }
        } else if managers.any(|it| it.api_version.as_ref() != Some(&self.main.resource.api_version)) {
            self.restate_managers(name, listed).await
        } else if self.stores_again {
            self.objects.store_again(listed).await
        } else {
            Ok(())
        };
        match written {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            written => written.map_err(explain),
        }
    }

    /// Writes the object in the version that it came from, and says whether that has ended its placeholder. The patch changes
    /// something, so that the webhook refuses it if it still cannot convert. The webhook takes the annotation off again.
    async fn convert_again(&self, name: &str, listed: &ObjectMeta, unconverted: &Unconverted) -> kube::Result<bool> {
        let Some(version) = self
            .others
            .iter()
            .find(|it| it.resource.api_version == unconverted.api_version)
        else {
            return Ok(false);
        };
        let annotation = Unconverted::annotation(&version.resource.group);
        let patch = Patch::Merge(json!({"metadata": {"annotations": {&annotation: "try again"}}}));
        self.api(version, listed)
            .patch(name, &PatchParams::default(), &patch)
            .await?;
        let now = self.api(&self.main, listed).get_metadata(name).await?;
        Ok(!now.annotations().contains_key(&annotation))
    }

    /// This stores the object again too. It cannot go to the status, where `managedFields` are ignored.
    async fn restate_managers(&self, name: &str, listed: &ObjectMeta) -> kube::Result<()> {
        let mut attempts = 1;
        loop {
            match self.try_to_restate(name, listed).await {
                Err(kube::Error::Api(status)) if status.code == 409 && attempts < ATTEMPTS => attempts += 1,
                result => return result,
            }
        }
    }

    async fn try_to_restate(&self, name: &str, listed: &ObjectMeta) -> kube::Result<()> {
        let api = self.api(&self.main, listed);
        // This is read first, so the guard on its version covers the other reads too.
        let object = api.get(name).await?;
        let entries = object.managed_fields();
        let mut others = Vec::new();
        for version in &self.others {
            if entries
                .iter()
                .any(|it| it.api_version.as_ref() == Some(&version.resource.api_version))
            {
                others.push((version, self.api(version, listed).get(name).await?));
            }
        }
        let old = others
            .iter()
            .map(|(version, it)| (&*version.resource.api_version, View::new(&it.data, &version.shape)));
        let new = View::new(&object.data, &self.main.shape);
        let entries = managers::restate(
            entries,
            &self.main.resource.api_version,
            &new,
            &BTreeMap::from_iter(old),
        );
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "managedFields": entries}});
        api.patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .map(drop)
    }
}
