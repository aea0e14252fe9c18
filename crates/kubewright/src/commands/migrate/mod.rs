//! `<operator> migrate`.
//!
//! It stores each object again, and restates its `managedFields`, so that nothing in it needs an older version. No edit is
//! lost, and a second run repeats no work.

mod managers;
mod object;

use std::pin::pin;

use futures::{StreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use self::object::{Rewriter, explain};
use crate::crds::stored::{SETTLE, has_one_stored_version, storage_version};

const CONCURRENT_WRITES: usize = 4;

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

async fn migrate(client: &Client, name: &str) -> Result<(), String> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let crd = crds
        .get_opt(name)
        .await
        .map_err(explain)?
        .ok_or("it is not installed; deploy the operator first")?;
    let storage = storage_version(&crd);
    let is_trimmed = has_one_stored_version(&crd);
    let rewriter = Rewriter::new(client, &crd, !is_trimmed);
    if is_trimmed {
        // A client that uses another version leaves that in `managedFields`, whatever is stored. A retired kind has no clients.
        if let Some(rewriter) = rewriter {
            rewrite_all(&rewriter, &crd.spec.names.plural).await?;
        }
        println!("{name}: everything is stored as {storage}");
        return Ok(());
    }
    let rewriter = rewriter.ok_or("it serves no version")?;
    tokio::time::sleep(SETTLE).await;
    let count = rewrite_all(&rewriter, &crd.spec.names.plural).await?;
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

async fn rewrite_all(rewriter: &Rewriter, plural: &str) -> Result<usize, String> {
    let rewrite = async |listed: ObjectMeta| {
        let cause = rewriter.rewrite(&listed).await.err()?;
        let [namespace, name] = [listed.namespace, listed.name].map(Option::unwrap_or_default);
        Some(format!("{namespace}/{name}: {cause}"))
    };
    let mut count = 0;
    let mut failures = Vec::new();
    let mut pages = pin!(rewriter.objects.pages());
    while let Some(page) = pages.next().await {
        let page =
            page.map_err(|error| format!("{}; a conversion needs the operator to be running", explain(error)))?;
        count += page.items.len();
        let writes = stream::iter(page.items)
            .map(|item| rewrite(item.metadata))
            .buffer_unordered(CONCURRENT_WRITES);
        failures.extend(writes.collect::<Vec<_>>().await.into_iter().flatten());
        let left = page.metadata.remaining_item_count.unwrap_or(0);
        eprintln!("{plural}: {count} done, about {left} to go");
    }
    match &failures[..] {
        [] => Ok(count),
        [first, ..] => Err(format!(
            "{} objects were not rewritten, such as {first}; correct that, and run this again",
            failures.len()
        )),
    }
}
