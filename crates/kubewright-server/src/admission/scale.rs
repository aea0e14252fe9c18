//! Shows a validator the object that a write to `scale` would store. The request itself holds only the number.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::GetParams;
use kube::core::{ApiResource, DynamicObject, Selector, SelectorExt};
use kube::{Api, Client, Resource};
use kubewright_api::Grant;
use kubewright_internal::json::items;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::denial::Denial;
use super::review::Request;

/// The kinds of Kubernetes that have the subresource.
const BUILT_IN: [(&str, &str); 4] = [
    ("", "replicationcontrollers"),
    ("apps", "deployments"),
    ("apps", "replicasets"),
    ("apps", "statefulsets"),
];
const REPLICAS: &str = ".spec.replicas";

fn is_built_in(kind: &ApiResource) -> bool {
    BUILT_IN.contains(&(&*kind.group, &*kind.plural))
}

fn crd_name(kind: &ApiResource) -> String {
    format!("{}.{}", kind.plural, kind.group)
}

/// Of another project's kind, only the cluster knows, so it is taken to have one.
pub(super) fn may_have(kind: &ApiResource, own: &[CustomResourceDefinition]) -> bool {
    match own.iter().find(|crd| crd.metadata.name == Some(crd_name(kind))) {
        Some(crd) => (crd.spec.versions.iter()).any(|it| it.subresources.as_ref().is_some_and(|it| it.scale.is_some())),
        None => is_built_in(kind) || (kind.group.contains('.') && !kind.group.ends_with(".k8s.io")),
    }
}

/// What [`read`] needs.
pub(super) fn grants(kind: &ApiResource, is_namespaced: bool) -> Vec<Grant> {
    let objects = Grant::new(&kind.group, &kind.plural, ["get"]);
    let mut grants = vec![if is_namespaced { objects } else { objects.cluster_wide() }];
    let crd = Grant::of::<CustomResourceDefinition>(["get"]).named([crd_name(kind)]);
    grants.extend((!is_built_in(kind)).then(|| crd.cluster_wide()));
    grants
}

/// The stored object that a request is to scale.
pub(super) struct Stored {
    pub(super) text: String,
    /// As in `.spec.replicas`.
    replicas_path: String,
}

/// It asks the API server, and no cache. If the object changes after that, the server sends the request here again.
///
/// Anyone can call the listener, and a denial may quote the object. So the caller must show that it knows the object's uid.
pub(super) async fn read(client: Client, kind: &ApiResource, request: &Request) -> Result<Stored, Denial> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Identity,
    }
    #[derive(Deserialize, PartialEq)]
    struct Identity {
        uid: String,
    }
    let gone = || Denial::new("the object that was to be scaled has gone");
    let namespace = request.namespace.as_deref().filter(|it| !it.is_empty());
    let is_a_name = |text: &str| !text.starts_with('.') && text.chars().all(is_in_names);
    let claimed = request.old::<Head>().ok_or_else(gone)?;
    if !is_a_name(&request.name) || !namespace.is_none_or(is_a_name) {
        return Err(gone());
    }
    let objects = kube::core::Request::new(DynamicObject::url_path(kind, namespace));
    let text = match client
        .request_text(objects.get(&request.name, &GetParams::default())?)
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => return Err(gone()),
        text => text?,
    };
    if serde_json::from_str::<Head>(&text)?.metadata != claimed.metadata {
        return Err(gone());
    }
    let replicas_path = replicas_path(&client, kind).await?;
    Ok(Stored { text, replicas_path })
}

/// Whether text of such characters stays one segment of a path.
fn is_in_names(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '-' || character == '.'
}

async fn replicas_path(client: &Client, kind: &ApiResource) -> Result<String, Denial> {
    if is_built_in(kind) {
        return Ok(REPLICAS.to_owned());
    }
    // The typed CRD would link a large decoder into every operator.
    let crds = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<CustomResourceDefinition>(&()));
    let Some(crd) = crds.get_opt(&crd_name(kind)).await? else {
        // An aggregated API has no CRD.
        return Ok(REPLICAS.to_owned());
    };
    let version = items(&crd.data["spec"]["versions"]).find(|it| it["name"] == kind.version);
    let path = version.and_then(|it| it["subresources"]["scale"]["specReplicasPath"].as_str());
    path.map(str::to_owned).ok_or_else(|| {
        Denial::new(format!(
            "the validator reads {}, which has no scale subresource; change the object itself",
            kind.api_version
        ))
    })
}

impl Stored {
    /// Turns `request` into the update of the whole object that has the same effect.
    pub(super) fn widen(self, request: &mut Request) -> Result<(), Denial> {
        // A Scale leaves out a zero.
        let replicas = json!(request.object()["spec"]["replicas"].as_i64().unwrap_or(0));
        let steps = self.replicas_path.trim_start_matches('.').rsplit('.');
        let change = steps.fold(replicas, |inner, name| json!({name: inner}));
        let mut object = serde_json::from_str(&self.text)?;
        json_patch::merge(&mut object, &change);
        request.object = serde_json::value::to_raw_value(&object)?;
        request.old_object = Some(RawValue::from_string(self.text)?);
        Ok(())
    }
}

/// A Scale lacks its object's labels, so the API server cannot apply a hook's object selector to it.
pub(super) fn is_selected(selector: Option<&LabelSelector>, object: &Value) -> Result<bool, Denial> {
    let labels = Option::<BTreeMap<String, String>>::deserialize(&object["metadata"]["labels"])?;
    let selector = Selector::try_from(selector.cloned().unwrap_or_default())?;
    Ok(selector.matches(&labels.unwrap_or_default()))
}
