//! Ends a kept CRD's calls to a conversion webhook that has gone. Each would fail, which stops namespaces from being deleted.

use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::description::{Description, is_converted};
use kubewright_internal::json::items;
use serde_json::json;

/// The names of the CRDs that call the conversion webhook.
pub(crate) fn converted(description: &Description) -> Vec<String> {
    let crds = description.crds.iter().filter(|crd| is_converted(crd));
    crds.map(ResourceExt::name_any).collect()
}

pub(crate) async fn has_gone(client: &Client, namespace: &str, service: &str) -> kube::Result<bool> {
    let services = Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Service>(&()));
    let service: Option<DynamicObject> = services.get_opt(service).await?;
    Ok(service.is_none_or(|service| service.metadata.deletion_timestamp.is_some()))
}

/// Has each of these CRDs serve only its storage version, if the Service that it calls has gone.
pub(crate) async fn stop_dead_conversions(client: &Client, names: &[String]) -> kube::Result<()> {
    let crds = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<CustomResourceDefinition>(&()));
    for name in names {
        let Some(crd) = crds.get_opt(name).await? else {
            continue;
        };
        let service = &crd.data["spec"]["conversion"]["webhook"]["clientConfig"]["service"];
        if let (Some(namespace), Some(service)) = (service["namespace"].as_str(), service["name"].as_str())
            && has_gone(client, namespace, service).await?
        {
            let (manager, crd) = with_only_storage_version(crd);
            crds.patch(name, &PatchParams::apply(&manager).force(), &Patch::Apply(crd))
                .await?;
            tracing::warn!("{name} serves only its storage version until the operator is installed again");
        }
    }
    Ok(())
}

/// The CRD to apply, and the field manager that installed it. Under another name the next install would conflict with us.
fn with_only_storage_version(mut crd: DynamicObject) -> (String, DynamicObject) {
    let managers = crd.metadata.managed_fields.take().unwrap_or_default();
    let installer = managers.into_iter().find(|entry| {
        entry.operation.as_deref() == Some("Apply") && json!(entry.fields_v1)["f:spec"]["f:versions"].is_object()
    });
    let versions = items(&crd.data["spec"]["versions"]).cloned().map(|mut version| {
        version["served"] = version["storage"].clone();
        version
    });
    crd.data["spec"]["versions"] = versions.collect();
    if let Some(client_config) = crd.data.pointer_mut("/spec/conversion/webhook/clientConfig") {
        client_config.as_object_mut().map(|fields| fields.remove("caBundle"));
    }
    // Helm 3 does not apply, and Helm 4 will.
    let manager = installer.and_then(|entry| entry.manager);
    (manager.unwrap_or_else(|| "helm".to_owned()), crd)
}
