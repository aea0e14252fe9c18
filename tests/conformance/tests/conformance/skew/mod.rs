//! An operator and a CRD of different releases.

mod conversions;
mod older_crd;
mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ApiResource, DynamicObject, Patch, PatchParams};
use kube::{CustomResourceExt, Resource};
use kubewright_test::{Cluster, Result, Sandbox, eventually};
use serde_json::{Value, json};

/// The objects as they are served, with the fields that `K` lacks.
fn untyped<K: Resource<DynamicType = ()>>(cluster: &Cluster, sandbox: &Sandbox) -> Api<DynamicObject> {
    Api::namespaced_with(cluster.client(), sandbox.name(), &ApiResource::erase::<K>(&()))
}

async fn patch(api: &Api<DynamicObject>, name: &str, patch: Value) -> Result<DynamicObject> {
    Ok(api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?)
}

/// The fields of the struct at `path` in a version of a CRD. `*` enters a list.
fn fields<'a>(version: &'a mut Value, path: &str) -> &'a mut Value {
    let root = &mut version["schema"]["openAPIV3Schema"];
    let found = path.split('.').fold(root, |schema, step| match step {
        "*" => &mut schema["items"],
        name => &mut schema["properties"][name],
    });
    &mut found["properties"]
}

/// Edits each version of the CRD of `K`, and waits until the API server works by the result.
async fn edit_crd<K: CustomResourceExt>(cluster: &Cluster, edit: impl Fn(&mut Value)) -> Result<()> {
    let crds = Api::<CustomResourceDefinition>::all(cluster.client());
    let crd = crds.get(K::crd_name()).await?;
    let mark = format!("edit {:x}", fastrand::u64(..));
    let mut versions = Vec::from_iter(crd.spec.versions.iter().map(|it| json!(it)));
    for version in &mut versions {
        edit(version);
        version["schema"]["openAPIV3Schema"]["description"] = json!(mark);
    }
    let patch = Patch::Merge(json!({"spec": {"versions": versions}}));
    crds.patch(K::crd_name(), &PatchParams::default(), &patch).await?;
    for version in &crd.spec.versions {
        eventually(async || {
            let request = http::Request::get(format!("/openapi/v3/apis/{}/{}", crd.spec.group, version.name));
            let document = cluster.client().request_text(request.body(Vec::new())?).await?;
            Ok(anyhow::ensure!(document.contains(&mark)))
        })
        .await?;
    }
    Ok(())
}

/// A kind whose status is the `StackStatus` in scope. Each test has a group of its own.
macro_rules! stacks {
    ($group:tt) => {
        #[derive(kube::CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[kube(group = $group, version = "v1", kind = "Stack", namespaced, status = "StackStatus")]
        #[kube(schema = "disabled", derive = "JsonSchema")]
        struct StackSpec {
            step: u8,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            zone: Option<String>,
        }

        fn stack(step: u8) -> Stack {
            Stack::new("s", StackSpec { step, zone: None })
        }
    };
}
use stacks;
