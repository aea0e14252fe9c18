//! The stand-in for a controller that a local control plane lacks, such as another project's. It reports success, in the form
//! that the kind's schema has for that.

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::json::{entries, items};
use serde_json::{Value, json};

use super::StandIns;
use crate::Result;

pub const MANAGER: &str = "simulated-controller";
const TIME: &str = "2000-01-01T00:00:00Z";
/// The first of these that a field admits is its word for success.
const WORDS: [&str; 10] = [
    "completed",
    "succeeded",
    "ready",
    "healthy",
    "available",
    "green",
    "bound",
    "active",
    "enabled",
    "running",
];

pub struct SimulatedController {
    /// A status that says that all is well.
    status: Value,
    pub has_subresource: bool,
}

impl SimulatedController {
    /// `None` if the kind needs none: it has no status, or Kubernetes writes that here too.
    pub async fn of(client: &Client, kind: &ApiResource) -> Result<Option<Self>> {
        let built_in = |status| {
            Ok(Some(Self {
                status,
                has_subresource: true,
            }))
        };
        match (kind.group.as_str(), kind.kind.as_str()) {
            // No name in this domain resolves.
            ("networking.k8s.io", "Ingress") => {
                return built_in(json!({"loadBalancer": {"ingress": [{"hostname": "simulated.invalid"}]}}));
            }
            ("autoscaling", _) if kind.version == "v1" => return built_in(json!({"desiredReplicas": 1})),
            ("autoscaling", _) => return built_in(json!({"conditions": [{"type": "AbleToScale", "status": "True"}]})),
            ("", _) => return Ok(None),
            _ => {}
        }
        let crds = Api::<CustomResourceDefinition>::all(client.clone());
        let crd = json!(crds.get_opt(&format!("{}.{}", kind.plural, kind.group)).await?);
        let version = items(&crd["spec"]["versions"]).find(|version| version["name"] == kind.version);
        Ok(version.and_then(Self::for_version))
    }

    fn for_version(version: &Value) -> Option<Self> {
        let root = &version["schema"]["openAPIV3Schema"];
        let has_subresource = !version["subresources"]["status"].is_null();
        let schema = root["properties"]
            .get("status")
            .or(Some(root).filter(|it| has_subresource && is_open(it)))?;
        let mut status = successful(schema);
        if !has_subresource {
            // Each write of the status then raises the generation, which could never be caught up with.
            status.as_object_mut()?.remove("observedGeneration");
        }
        let says_something = entries(&status).next().is_some();
        says_something.then_some(Self {
            status,
            has_subresource,
        })
    }

    /// The JSON merge patch that `object` needs. A status that a test has written is left alone.
    pub fn patch(&self, object: &Value) -> Option<Value> {
        let metadata = &object["metadata"];
        let mut writers = items(&metadata["managedFields"]).filter(|entry| !entry["fieldsV1"]["f:status"].is_null());
        let mut status = self.status.clone();
        if let Some(observed) = status.get_mut("observedGeneration") {
            *observed = metadata["generation"].clone();
        }
        let mut patched = object["status"].clone();
        json_patch::merge(&mut patched, &status);
        let is_needed = patched != object["status"] && writers.all(|entry| entry["manager"] == MANAGER);
        is_needed.then(|| json!({"status": status}))
    }
}

fn is_open(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}

/// What `schema` requires, and each sign of success that it has a place for.
fn successful(schema: &Value) -> Value {
    let fields = &schema["properties"];
    let mut status = least(schema);
    for (name, field) in entries(fields) {
        let is_a_phase = ["phase", "state", "status", "health", "result"].contains(&&**name);
        let is_named_like_one = ["Phase", "State", "Status"].iter().any(|it| name.ends_with(it));
        status[name] = match (name.as_str(), field["type"].as_str().unwrap_or_default()) {
            ("conditions", "array") => json!([condition(&field["items"])]),
            ("ancestors" | "parents", "array") | ("health", "object") => match field.get("items") {
                Some(item) => json!([successful(item)]),
                None => successful(field),
            },
            ("ready" | "readyToUse" | "completed" | "succeeded", "boolean") => true.into(),
            ("observedGeneration", "integer") => 0.into(),
            (_, "string") if is_a_phase || (is_named_like_one && fields["conditions"].is_null()) => word(field),
            _ => continue,
        };
    }
    if is_open(schema) && fields["conditions"].is_null() {
        status["conditions"] = json!([condition(schema)]);
    }
    // With no such place, any field shows that it has been looked at.
    if let Some((name, field)) = entries(fields).next().filter(|_| entries(&status).next().is_none()) {
        status[name] = kubewright_schema::least(field);
    }
    status
}

fn least(schema: &Value) -> Value {
    Some(kubewright_schema::least(schema))
        .filter(Value::is_object)
        .unwrap_or_else(|| json!({}))
}

fn condition(schema: &Value) -> Value {
    let mut condition = least(schema);
    let all = json!({"type": "Ready", "status": "True", "reason": "Simulated", "lastTransitionTime": TIME});
    for (name, value) in entries(&all).filter(|(name, _)| is_open(schema) || !schema["properties"][name].is_null()) {
        condition[name] = value.clone();
    }
    condition
}

fn word(schema: &Value) -> Value {
    let admitted =
        |wanted: &&str| items(&schema["enum"]).find(|it| it.as_str().is_some_and(|it| it.eq_ignore_ascii_case(wanted)));
    let found = WORDS
        .iter()
        .find_map(admitted)
        .or_else(|| items(&schema["enum"]).next());
    found.cloned().unwrap_or_else(|| "Ready".into())
}

pub async fn start(client: Client, stand_ins: &StandIns, kind: ApiResource) -> Result<()> {
    let controller = SimulatedController::of(&client, &kind).await?.with_context(|| {
        format!(
            "{} has no status to simulate; if it is another project's kind, call `install_crds` first",
            kind.kind
        )
    })?;
    let objects = Api::<DynamicObject>::all_with(client.clone(), &kind);
    stand_ins.follow_api(objects.clone(), move |object| {
        let api = object.namespace().map_or_else(
            || objects.clone(),
            |it| Api::namespaced_with(client.clone(), &it, &kind),
        );
        let (patch, has_subresource) = (controller.patch(&json!(object)), controller.has_subresource);
        async move {
            let Some(mut patch) = patch else { return Ok(()) };
            // A test's own status may have arrived meanwhile.
            patch["metadata"] = json!({"resourceVersion": object.resource_version()});
            let params = PatchParams {
                field_manager: Some(MANAGER.to_owned()),
                ..PatchParams::default()
            };
            match has_subresource {
                true => {
                    api.patch_status(&object.name_any(), &params, &Patch::Merge(patch))
                        .await?
                }
                false => api.patch(&object.name_any(), &params, &Patch::Merge(patch)).await?,
            };
            Ok(())
        }
    });
    Ok(())
}
