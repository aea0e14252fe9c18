//! What the chart's hook does once the operator has gone, so that nothing in the cluster goes on waiting for it.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::description::{Description, Finalizer, is_converted};
use kubewright_internal::json::items;
use serde_json::json;

use crate::cli::AfterUninstall;

pub(super) async fn run(client: Client, description: &Description, args: &AfterUninstall) -> kube::Result<()> {
    // Whoever pipes `helm template` into kubectl gets the hook together with the operator.
    let own = client.default_namespace().to_owned();
    let services = Api::namespaced_with(client.clone(), &own, &ApiResource::erase::<Service>(&()));
    let service: Option<DynamicObject> = services.get_opt(&description.names().metrics_service()).await?;
    if service.is_some_and(|service| service.metadata.deletion_timestamp.is_none()) {
        eprintln!("The operator is still installed, so nothing was changed");
        return Ok(());
    }
    let converted = description
        .crds
        .iter()
        .filter(|crd| is_converted(crd) && !args.keep_conversion);
    for crd in converted {
        serve_only_storage_version(&client, &crd.name_any()).await?;
    }
    for finalizer in description.finalizers.iter().filter(|_| args.release_finalizers) {
        release(&client, finalizer, args.own_namespace_only.then_some(&own)).await?;
    }
    Ok(())
}

/// Without the webhook every request for another version fails, which stops namespaces from being deleted.
async fn serve_only_storage_version(client: &Client, name: &str) -> kube::Result<()> {
    let crds = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<CustomResourceDefinition>(&()));
    let Some(mut crd) = crds.get_opt(name).await? else {
        return Ok(());
    };
    let managers = crd.metadata.managed_fields.take().unwrap_or_default();
    let installer = managers.into_iter().find(|entry| {
        entry.operation.as_deref() == Some("Apply") && json!(entry.fields_v1)["f:spec"]["f:versions"].is_object()
    });
    let versions = items(&crd.data["spec"]["versions"]).cloned().map(|mut version| {
        version["served"] = version["storage"].clone();
        version
    });
    crd.data["spec"]["versions"] = versions.collect();
    // This is applied in the installer's name, since its next install would otherwise conflict with us.
    let manager = installer
        .and_then(|entry| entry.manager)
        .unwrap_or_else(|| "helm".to_owned());
    if let Some(client_config) = crd.data.pointer_mut("/spec/conversion/webhook/clientConfig") {
        client_config.as_object_mut().map(|fields| fields.remove("caBundle"));
    }
    crds.patch(name, &PatchParams::apply(&manager).force(), &Patch::Apply(crd))
        .await?;
    eprintln!("{name} serves only its storage version until the operator is installed again");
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
