//! The operator's part of `cargo xtask preview`: the passes of a plan, against objects in memory.

use std::sync::Arc;

use kubewright_internal::explanation::PassEnd;
use kubewright_internal::preview::Preview;
use kubewright_internal::rollouts;
use kubewright_runtime::Runtime;
use kubewright_runtime::internal::{OnDemand, mask};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::plan;
use crate::in_memory::respond;
use crate::in_memory::store::{NAMESPACE, Store};

/// Each round lets a workflow take at least one more step.
const ROUNDS: usize = 50;

pub(crate) async fn run(runtime: Runtime, objects: Vec<Value>, domain: &str) -> Result<Preview, String> {
    let store = Arc::<Mutex<Store>>::default();
    let served = store.clone();
    let service = tower::service_fn(move |request| {
        let store = served.clone();
        async move { respond(&store, request).await }
    });
    let stage = plan::start(runtime, kube::Client::new(service, NAMESPACE)).await?;
    store.lock().add_system_namespace();
    let mut remarks = Vec::new();
    for object in objects {
        if let Some(unused) = give(&stage, &store, object)? {
            remarks.push(unused);
        }
    }
    let mut written = String::new();
    for _ in 0..ROUNDS {
        match round(&stage, &store, domain).await {
            Ok(preview) => return Ok(Preview { remarks, ..preview }),
            Err(object) => written = object,
        }
    }
    Err(format!(
        "{written} still changes after {ROUNDS} rounds of passes; does it have a value that differs each time?"
    ))
}

/// Returns a remark if the operator has no use for it.
fn give(stage: &OnDemand, store: &Mutex<Store>, object: Value) -> Result<Option<String>, String> {
    let [version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap_or_default());
    let Some((resource, namespaced)) = stage.kind(version, kind) else {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        return Ok(Some(format!(
            "{kind} {name} is left out, as no controller reads {version} {kind}"
        )));
    };
    store.lock().give(&resource, namespaced, object)?;
    Ok(None)
}

/// A pass for each Target. If any of them changes an object the next may declare more, so the error then names that object.
async fn round(stage: &OnDemand, store: &Mutex<Store>, domain: &str) -> Result<Preview, String> {
    catch_up(stage, store);
    let mut preview = Preview::default();
    let before = store.lock().contents();
    let mut has_a_target = false;
    for controller in stage.controllers().into_iter().filter(|it| !it.is_a_companion) {
        for key in &controller.targets {
            has_a_target = true;
            let pass = if controller.skipped {
                None
            } else {
                stage.pass(&controller.name, key).await
            };
            catch_up(stage, store);
            let title = format!("{} {key} (controller {})", controller.kind.kind, controller.name);
            let Some(pass) = pass.filter(|pass| pass.result != PassEnd::Skipped) else {
                preview.gaps.push(format!("{title} was skipped: {}", plan::SKIPPED));
                continue;
            };
            if pass.result != PassEnd::Done || pass.not_ready.is_some() {
                preview
                    .gaps
                    .push(mask(&format!("{title} is not done: {}: {}", pass.reason, pass.message)).to_string());
            }
            let children = pass.declared.into_iter();
            preview
                .children
                .extend(children.map(|(_, child)| plan::as_shown(child, domain)));
        }
    }
    if !has_a_target {
        preview
            .gaps
            .push("none of these objects is a Target of this operator".to_owned());
    }
    // With no `managedFields` here, a pass cannot tell that an apply would change nothing.
    let after = store.lock().contents();
    let changed = before
        .keys()
        .chain(after.keys())
        .find(|path| before.get(*path) != after.get(*path));
    changed.cloned().map_or(Ok(preview), Err)
}

/// Does the work of Kubernetes' controllers, and then that of the watches.
fn catch_up(stage: &OnDemand, store: &Mutex<Store>) {
    loop {
        let changes = std::mem::take(&mut store.lock().changes);
        if changes.is_empty() {
            return;
        }
        for (object, is_gone) in changes {
            stage.learn(&object, is_gone);
            if !is_gone && let Some(finished) = finished(object) {
                let _ = give(stage, store, finished);
            }
        }
    }
}

/// A workload, a Job or a claim with the status that it would get in the end, if it lacks that.
fn finished(mut object: Value) -> Option<Value> {
    let kind = object["kind"].as_str()?.to_owned();
    let is_built_in = !object["apiVersion"].as_str()?.contains('.');
    let mut defaulted = object.clone();
    if rollouts::runs_pods_for_good(&kind) && kind != "DaemonSet" {
        let spec = defaulted.get_mut("spec")?.as_object_mut()?;
        spec.entry("replicas").or_insert(json!(1));
    }
    if !is_built_in || rollouts::is_finished(&kind, &defaulted) {
        return None;
    }
    object["status"] = rollouts::finish(&kind, &defaulted);
    Some(object)
}
