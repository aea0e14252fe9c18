//! The ConfigMap that lists what `deploy` has applied, so that a later one knows what the manifests no longer have.

use anyhow::{Context, Result};
use kube::api::DeleteParams;
use kubewright_install::protection::{is_protected_kind, is_protection_policy};
use kubewright_internal::json::items;
use serde_json::{Value, json};

use super::overlay::Rendered;
use crate::session::{MANAGER, Session, Timeout, name_of, reference, title};

/// Release 0.1.0 kept no list, so its objects are looked for among these by their label.
const GENERATED: [&str; 16] = [
    "certificates.cert-manager.io",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "clusterroles.rbac.authorization.k8s.io",
    "configmaps",
    "deployments.apps",
    "issuers.cert-manager.io",
    "mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "networkpolicies.networking.k8s.io",
    "poddisruptionbudgets.policy",
    "prometheusrules.monitoring.coreos.com",
    "rolebindings.rbac.authorization.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "serviceaccounts",
    "servicemonitors.monitoring.coreos.com",
    "services",
    "validatingwebhookconfigurations.admissionregistration.k8s.io",
];

pub(crate) struct Inventory {
    map: Value,
    current: Vec<Value>,
    /// What was applied before, and is not in the manifests now.
    pub(crate) leftovers: Vec<Value>,
}

/// The ConfigMap itself.
pub(crate) fn map_of(rendered: &Rendered) -> Value {
    reference(
        "v1",
        "ConfigMap",
        Some(&rendered.namespace),
        &format!("{}-inventory", rendered.name),
    )
}

fn reference_to(object: &Value) -> Value {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    reference(
        text("apiVersion"),
        text("kind"),
        object["metadata"]["namespace"].as_str(),
        name_of(object),
    )
}

/// An object that has moved to another version of its API is still the same.
fn is_same(a: &Value, b: &Value) -> bool {
    let group = |object: &Value| {
        object["apiVersion"]
            .as_str()
            .and_then(|it| Some(it.split_once('/')?.0.to_owned()))
    };
    a["kind"] == b["kind"] && a["metadata"] == b["metadata"] && group(a) == group(b)
}

fn was_applied_by_us(object: &Value) -> bool {
    items(&object["metadata"]["managedFields"]).any(|entry| entry["manager"] == MANAGER)
}

impl Inventory {
    pub(crate) async fn read(session: &Session, rendered: &Rendered) -> Result<Self> {
        let map = map_of(rendered);
        let mut leftovers: Vec<Value> = match session.get(&map).await?["data"]["objects"].as_str() {
            Some(text) => {
                serde_json::from_str(text).with_context(|| format!("the {} is damaged; delete it", title(&map)))?
            }
            None => labelled(session, rendered).await,
        };
        // Deleting a CRD or a Namespace would delete all that it holds. Their policy stays for as long as they do.
        let may_go = |object: &Value| !is_protected_kind(object) && !is_protection_policy(object);
        let current: Vec<Value> = rendered
            .objects
            .iter()
            .filter(|it| may_go(it))
            .map(reference_to)
            .collect();
        leftovers.retain(|old| may_go(old) && !current.iter().any(|new| is_same(old, new)));
        Ok(Self {
            map,
            current,
            leftovers,
        })
    }

    pub(super) async fn store(&self, session: &Session) -> Result<()> {
        let mut map = self.map.clone();
        map["data"]["objects"] = json!([&self.current[..], &self.leftovers].concat()).to_string().into();
        session.apply(&map, &map.to_string()).await
    }

    /// The leftovers that are still there. One that someone has replaced since is no longer ours, and stays.
    pub(super) async fn prunable(&self, session: &Session) -> Result<Vec<Value>> {
        let mut uids = Vec::new();
        for object in &self.current {
            uids.push(session.get(object).await?["metadata"]["uid"].take());
        }
        let mut prunable = Vec::new();
        for object in &self.leftovers {
            let live = session.get(object).await?;
            // Two references can be to one object, as when an overlay gives a namespace to a kind that has none.
            if was_applied_by_us(&live) && !uids.contains(&live["metadata"]["uid"]) {
                prunable.push(object.clone());
            }
        }
        Ok(prunable)
    }

    /// Deletes those of `agreed` that are still prunable after the rollout, and forgets every leftover.
    pub(super) async fn prune(mut self, session: &Session, agreed: &[Value], timeout: Timeout) -> Result<()> {
        self.leftovers = agreed.to_vec();
        let doomed = self.prunable(session).await?;
        // These may be the rights that were kept for a conversion webhook, which this build no longer has.
        session.unprotect(&doomed).await?;
        session.delete(&doomed, &DeleteParams::background(), timeout).await?;
        self.leftovers.clear();
        self.store(session).await
    }
}

async fn labelled(session: &Session, rendered: &Rendered) -> Vec<Value> {
    let labels = format!("app.kubernetes.io/name={}", rendered.name);
    let mut found = Vec::new();
    for resource in GENERATED {
        // Whoever deploys need not be allowed to list a kind that they have never deployed.
        let listed = session.list(resource, Some(&rendered.namespace), &labels).await;
        found.extend(
            listed
                .iter()
                .flatten()
                .filter(|it| was_applied_by_us(it))
                .map(reference_to),
        );
    }
    found
}
