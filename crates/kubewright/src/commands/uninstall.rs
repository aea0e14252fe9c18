//! What the chart's hook does once the operator has gone, so that nothing in the cluster goes on waiting for it.

use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::description::{Description, Finalizer};
use serde_json::json;

use crate::cli::AfterUninstall;
use crate::crds::removal;

/// It changes nothing while the operator's Services are there: whoever pipes `helm template` into kubectl gets the hook with them.
pub(super) async fn run(client: Client, description: &Description, args: &AfterUninstall) -> kube::Result<()> {
    if !args.keep_conversion {
        removal::stop_dead_conversions(&client, &removal::converted(description)).await?;
    }
    let own = client.default_namespace().to_owned();
    if args.release_finalizers && removal::has_gone(&client, &own, &description.names().metrics_service()).await? {
        for finalizer in &description.finalizers {
            release(&client, finalizer, args.own_namespace_only.then_some(&own)).await?;
        }
    }
    Ok(())
}

async fn release(client: &Client, finalizer: &Finalizer, namespace: Option<&String>) -> kube::Result<()> {
    let (plural, group) = finalizer.resource.split_once('.').unwrap_or((&finalizer.resource, ""));
    let resources = match kube::discovery::group(client, group).await {
        Err(kube::Error::Discovery(_)) => return Ok(()),
        found => found?.resources_by_stability(),
    };
    let Some((kind, _)) = resources.into_iter().find(|(kind, _)| kind.plural == plural) else {
        return Ok(());
    };
    let api = |namespace: Option<&String>| match namespace {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind),
        None => Api::all_with(client.clone(), &kind),
    };
    for object in api(namespace).list(&ListParams::default()).await? {
        let Some(place) = object.finalizers().iter().position(|name| *name == finalizer.name) else {
            continue;
        };
        let mut rest = object.finalizers().to_vec();
        rest.remove(place);
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": rest}});
        let api = api(object.metadata.namespace.as_ref());
        api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .await?;
        eprintln!("removed {} from {} {}", finalizer.name, kind.kind, object.name_any());
    }
    Ok(())
}
