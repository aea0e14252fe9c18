//! Children in other namespaces: copies a Secret to every namespace that matches a selector.
//!
//! `cargo xtask dev --example replicator`, and then `kubectl apply -f examples/replicator/sample.yaml`. Whoever may
//! create a Replication can put a Secret into any namespace, so grant that with care.

use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use kube::core::{Selector, SelectorExt};
use kubewright::prelude::*;

/// Only Secrets with this label are watched, so the others cost no memory.
const SOURCE_LABEL: &str = "example.com/replicable";

#[resource(group = "example.com", version = "v1", status = ReplicationStatus)]
struct ReplicationSpec {
    /// A Secret in this namespace, labelled example.com/replicable.
    secret: String,
    namespace_selector: LabelSelector,
}

#[status]
struct ReplicationStatus {
    /// The namespaces that have a current copy.
    copies: Vec<String>,
}

#[derive(Handles)]
struct Replicator {
    #[watched(labels = SOURCE_LABEL, whole_objects)]
    sources: Watched<Secret>,
    namespaces: Watched<Namespace>,
    // No ownerReference can cross a namespace, so a finalizer deletes these. A Secret's type cannot change.
    #[owned(other_namespaces, recreate)]
    copies: Owned<Secret>,
    status: Status<ReplicationStatus>,
}

impl Reconciler for Replicator {
    type Target = Replication;

    async fn reconcile(&self, replication: &Replication, pass: &Pass<Replication>) -> Result<Outcome> {
        let name = &replication.spec.secret;
        let Some(source) = self.sources.get(pass, name)? else {
            // Waiting prunes nothing, so the copies outlast a source that is being replaced.
            return Ok(Outcome::waiting(
                "NoSource",
                format!("there is no Secret {name} labelled {SOURCE_LABEL}"),
            ));
        };
        let selector = Selector::try_from(replication.spec.namespace_selector.clone()).map_err(Error::terminal)?;
        let mut namespaces = self.namespaces.list(pass)?;
        namespaces.retain(|namespace| {
            let usable =
                namespace.metadata.deletion_timestamp.is_none() && namespace.metadata.name != source.metadata.namespace;
            usable && selector.matches(namespace.labels())
        });
        let copy = |namespace: &std::sync::Arc<Namespace>| Secret {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                namespace: Some(namespace.name_any()),
                ..ObjectMeta::default()
            },
            data: source.data.clone(),
            type_: source.type_.clone(),
            ..Secret::default()
        };
        // A namespace that fails is named in Ready and retried. It stops neither the others nor pruning.
        let copies = self.copies.apply_all(pass, namespaces.iter().map(copy)).await;
        self.status.update(pass, |status| {
            status.copies = copies
                .iter()
                .filter_map(|copy| copy.namespace().map(str::to_owned))
                .collect()
        });
        Ok(Outcome::done())
    }
}

fn operator() -> Operator {
    Operator::new("replicator", "example.com")
        .crd::<Replication>()
        .controller("replication", Replicator::new)
}

fn main() -> std::process::ExitCode {
    operator().main()
}

#[cfg(test)]
mod tests;
