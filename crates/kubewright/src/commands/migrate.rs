//! `<operator> migrate`.
//!
//! An empty patch makes the API server store an object again. It is applied to whatever is current, so no edit is lost,
//! and it writes nothing if the object is already in the storage version, so a second run repeats no work.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

const PAGE_SIZE: u32 = 200;
const CONCURRENT_WRITES: usize = 4;
/// Each API server learns of a new storage version through a watch, and writes the old one until then.
const SETTLE: Duration = Duration::from_secs(2);

pub(crate) async fn run(client: Client, host: &str, names: &[String]) -> Result<(), String> {
    eprintln!("Migrating in the cluster at {host}");
    let mut failures = Vec::new();
    for name in names {
        failures.extend(
            migrate(&client, name)
                .await
                .err()
                .map(|cause| format!("cannot migrate {name}: {cause}")),
        );
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(failures.join("\n"))
    }
}

fn explain(error: kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        status.message
    } else {
        error.to_string()
    }
}

fn storage_version(crd: &CustomResourceDefinition) -> &str {
    crd.spec
        .versions
        .iter()
        .find(|version| version.storage)
        .map_or("", |version| &version.name)
}

async fn migrate(client: &Client, name: &str) -> Result<(), String> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let crd = crds
        .get_opt(name)
        .await
        .map_err(explain)?
        .ok_or("it is not installed; deploy the operator first")?;
    let storage = storage_version(&crd);
    let stored = crd.status.as_ref().and_then(|status| status.stored_versions.clone());
    if stored.as_ref().is_some_and(|stored| *stored == [storage]) {
        println!("{name}: everything is stored as {storage}");
        return Ok(());
    }
    tokio::time::sleep(SETTLE).await;
    let count = rewrite_all(client, &crd).await?;
    let latest = crds.get(name).await.map_err(explain)?;
    if (&latest.metadata.uid, storage_version(&latest)) != (&crd.metadata.uid, storage) {
        return Err("its storage version changed meanwhile; run this again".to_owned());
    }
    let trim = json!({"metadata": {"resourceVersion": latest.metadata.resource_version}, "status": {"storedVersions": [storage]}});
    crds.patch_status(name, &PatchParams::default(), &Patch::Merge(trim))
        .await
        .map_err(explain)?;
    println!("{name}: all {count} objects are stored as {storage}, and older versions can be dropped");
    Ok(())
}

async fn rewrite_all(client: &Client, crd: &CustomResourceDefinition) -> Result<usize, String> {
    let served = crd.spec.versions.iter().filter(|version| version.served);
    let version = served
        .max_by_key(|version| version.storage)
        .ok_or("it serves no version")?;
    let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &crd.spec.names.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, &crd.spec.names.plural);
    // A write to the status stores the whole object too, and no admission hook for the object can refuse or change it.
    let by_status = version
        .subresources
        .as_ref()
        .is_some_and(|subresources| subresources.status.is_some());
    let rewrite = async |ObjectMeta { namespace, name, .. }: ObjectMeta| {
        let api: Api<DynamicObject> = match &namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        let name = name.unwrap_or_default();
        let params = PatchParams::default();
        let patch = Patch::Merge(json!({}));
        let written = if by_status {
            api.patch_status(&name, &params, &patch).await
        } else {
            api.patch(&name, &params, &patch).await
        };
        match written {
            Err(kube::Error::Api(status)) if status.is_not_found() => None,
            written => written
                .err()
                .map(|error| format!("{}/{name}: {}", namespace.unwrap_or_default(), explain(error))),
        }
    };
    let all = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let mut params = ListParams::default().limit(PAGE_SIZE);
    let mut count = 0;
    let mut failures = Vec::new();
    loop {
        let page = match all.list_metadata(&params).await {
            // The snapshot has expired. What is written after it is in the storage version anyway.
            Err(kube::Error::Api(status)) if status.code == 410 && params.continue_token.is_some() => {
                params.continue_token = status.metadata.and_then(|metadata| metadata.continue_);
                continue;
            }
            page => {
                page.map_err(|error| format!("{}; a conversion needs the operator to be running", explain(error)))?
            }
        };
        count += page.items.len();
        let writes = stream::iter(page.items)
            .map(|item| rewrite(item.metadata))
            .buffer_unordered(CONCURRENT_WRITES);
        failures.extend(writes.collect::<Vec<_>>().await.into_iter().flatten());
        let left = page.metadata.remaining_item_count.unwrap_or(0);
        eprintln!("{}: {count} done, about {left} to go", crd.spec.names.plural);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            break;
        }
    }
    match &failures[..] {
        [] => Ok(count),
        [first, ..] => Err(format!(
            "{} objects were not rewritten, such as {first}; correct that, and run this again",
            failures.len()
        )),
    }
}
