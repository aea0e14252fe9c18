//! Has the leader store each object again once its kind has a new storage version.
//!
//! Only the conversion webhook can read an object in an older one. So once the operator is removed, such an object fails every list
//! of its kind, and holds up the deletion of its namespace.
//!
//! `status.storedVersions` is left to `migrate`. It keeps a version from being dropped while clients may still use it.

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::unconverted::Unconverted;
use serde_json::json;

use super::stored::{SETTLE, StoredObjects, has_one_stored_version, main_version, storage_version};

const LONGEST_DELAY: Duration = Duration::from_secs(3600);

/// It ends when that is done, or when this install may not do it.
pub(crate) async fn follow(client: &Client, domain: &str, name: &str) {
    let mut left = None;
    let mut delay = SETTLE;
    loop {
        match attempt(client, domain, name, &mut left).await {
            Ok(()) => return,
            // The CRD is another install's, or is not there yet.
            Err(kube::Error::Api(status)) if left.is_none() && [403, 404].contains(&status.code) => return,
            Err(error) if left.is_some() => {
                tracing::warn!("an object of {name} is still stored in an older version: {error}")
            }
            // A list needs the webhook, which may not be ready yet. The caches report a list that keeps failing.
            Err(error) => tracing::debug!("cannot look for objects of {name} in an older version: {error}"),
        }
        tokio::time::sleep(delay).await;
        delay = LONGEST_DELAY.min(delay * 2);
    }
}

/// `left` has the objects that an earlier attempt could not store, so that one of those does not have all the others written again.
async fn attempt(client: &Client, domain: &str, name: &str, left: &mut Option<Vec<ObjectMeta>>) -> kube::Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let crd = crds.get(name).await?;
    let (annotation, version) = (format!("{domain}/stored-as"), storage_version(&crd));
    let is_done = has_one_stored_version(&crd) || crd.annotations().get(&annotation).is_some_and(|it| it == version);
    let Some(main) = main_version(&crd).filter(|_| !is_done) else {
        return Ok(());
    };
    let objects = StoredObjects::new(client, &crd, main);
    let left = match left {
        Some(left) => left,
        None => {
            tokio::time::sleep(SETTLE).await;
            left.insert(names_of(&objects).await?)
        }
    };
    let mut result = Ok(());
    // One at a time, as nobody waits for this.
    for object in std::mem::take(left) {
        // The write would store a placeholder, and then no later release would convert its object.
        if object.annotations.is_some() {
            left.push(object);
        } else if let Err(error) = objects.store_again(&object).await {
            left.push(object);
            result = Err(error);
        }
    }
    result?;
    if !left.is_empty() {
        tracing::warn!(
            "{} objects of {name} cannot be converted to {version}; `migrate` names them",
            left.len()
        );
        return Ok(());
    }
    let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation: version}}}));
    crds.patch(name, &PatchParams::default(), &patch).await?;
    tracing::info!("every object of {name} is stored as {version}");
    Ok(())
}

/// With only the annotation of a placeholder, as the others may be large.
async fn names_of(objects: &StoredObjects) -> kube::Result<Vec<ObjectMeta>> {
    let of_a_placeholder = Unconverted::annotation(&objects.resource.group);
    let mut names = Vec::new();
    let mut pages = pin!(objects.pages());
    while let Some(page) = pages.try_next().await? {
        names.extend(page.into_iter().map(|mut it| {
            ObjectMeta {
                annotations: it
                    .annotations_mut()
                    .remove_entry(&of_a_placeholder)
                    .map(|entry| [entry].into()),
                name: it.metadata.name,
                namespace: it.metadata.namespace,
                ..ObjectMeta::default()
            }
        }));
    }
    Ok(names)
}
