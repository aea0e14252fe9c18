//! Keeps a process that was started by hand from working beside the deployed operator.
//!
//! A process with no election, or with its Lease in another namespace, is not held back by the deployed one's Lease. So it
//! watches the cluster's Leases, and ends when one of this operator's is renewed. It does not stand by, since it would
//! then take over during a rollout.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, ResourceExt};
use kubewright_internal::LogOnce;
use kubewright_internal::description::Names;
use kubewright_internal::watch::{Seen, is_a_refusal, list_and_watch};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::lease::holder;
use crate::cluster::Cluster;
use crate::model::{ErrorClass, KindInfo};
use crate::transport::{Access, describe_failure};

const OVERRIDE: &str = "If the two work on different objects, pass --allow-other-instances";
const RETRY: Duration = Duration::from_secs(1);

/// One install or one run of an operator, with all its replicas and shards.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub(crate) operator: String,
    pub(crate) domain: String,
    /// The namespaces of its Targets. It is empty if they can be anywhere, or have none.
    pub(crate) namespaces: BTreeSet<String>,
    /// The namespace and the name of the Lease that its replicas compete for.
    pub(crate) lease: Option<(String, String)>,
}

/// Whether `lease` is the one named `leaders`, or that of one of its shards or seats.
fn belongs_to(lease: &Lease, leaders: &str) -> bool {
    let name = lease.name_any();
    name == leaders || name.starts_with(&format!("{leaders}."))
}

fn title(lease: &Lease) -> String {
    format!("{}/{}", lease.namespace().unwrap_or_default(), lease.name_any())
}

impl Instance {
    fn annotation(&self, name: &str) -> String {
        format!("{}/{name}", self.domain)
    }

    /// What its Leases say of it, so that others know them under any name.
    pub(crate) fn lease_annotations(&self) -> BTreeMap<String, String> {
        let namespaces = Vec::from_iter(self.namespaces.iter().cloned()).join(",");
        BTreeMap::from([
            (self.annotation("operator"), self.operator.clone()),
            (self.annotation("namespaces"), namespaces),
        ])
    }

    /// Whether another instance holds this Lease, and may have some of our Targets.
    fn overlaps(&self, lease: &Lease) -> bool {
        let said = |name| lease.annotations().get(&self.annotation(name));
        // Before 0.3.0 a Lease had no annotations.
        let is_this_operators = said("operator").map_or(belongs_to(lease, &self.operator), |it| *it == self.operator);
        let is_ours = self.lease.as_ref().is_some_and(|(namespace, name)| {
            lease.metadata.namespace.as_ref() == Some(namespace) && belongs_to(lease, name)
        });
        let is_apart = said("namespaces").is_some_and(|theirs| {
            let is_shared = theirs.split(',').any(|it| self.namespaces.contains(it));
            !theirs.is_empty() && !self.namespaces.is_empty() && !is_shared
        });
        holder(lease).is_some() && is_this_operators && !is_ours && !is_apart
    }

    /// Cancels `alone` once no other instance runs. Returns why this process must end, once one does.
    pub(crate) async fn watch_for_others(&self, cluster: &Cluster, alone: &CancellationToken) -> String {
        let client = cluster.transport.client(Access::AnyReplica);
        let mut held = HeldLeases::default();
        let mut namespace: Option<String> = None;
        let mut failure = LogOnce::default();
        loop {
            let api = match &namespace {
                Some(namespace) => Api::namespaced(client.clone(), namespace),
                None => Api::all(client.clone()),
            };
            let error = match self.wait_for_renewal(api, &mut held, alone).await {
                Ok(lease) => {
                    return format!(
                        "{} already runs in this cluster: {} holds the Lease {}. Two would undo each other's writes, and \
                         delete each other's children. Scale that one to 0 first, or use `plan` or `cargo xtask dev`. {OVERRIDE}",
                        self.operator,
                        holder(&lease).unwrap_or_default(),
                        title(&lease),
                    );
                }
                Err(error) => describe_failure("list", &KindInfo::of::<Lease>(), namespace.as_deref(), error),
            };
            if error.class == ErrorClass::Refused(403) && namespace.is_none() {
                // These are the rights of the operator's own account, whose election covers all that it can see.
                if self.lease.is_some() {
                    alone.cancel();
                    return std::future::pending().await;
                }
                namespace = Some(Names(&self.operator).namespace());
                continue;
            }
            if !alone.is_cancelled() && error.class != ErrorClass::Unreachable && failure.is_new(error.class) {
                tracing::error!("no pass runs until it is known that no other instance does: {error}. {OVERRIDE}");
            }
            sleep(RETRY).await;
        }
    }

    async fn wait_for_renewal(
        &self,
        api: Api<Lease>,
        held: &mut HeldLeases,
        alone: &CancellationToken,
    ) -> kube::Result<Lease> {
        // Every node renews a Lease there.
        let mut events = list_and_watch(api, "metadata.namespace!=kube-node-lease");
        let mut is_listed = false;
        loop {
            let event = tokio::select! {
                biased;
                event = events.next() => event,
                () = sleep_until(held.expiry.unwrap_or_else(Instant::now)), if is_listed && !alone.is_cancelled() => {
                    alone.cancel();
                    continue;
                }
            };
            let leases = match event {
                Some(Ok(Seen::Listed(leases))) => leases,
                Some(Ok(Seen::Changed(lease))) => vec![lease],
                Some(Ok(Seen::Deleted(_))) => continue,
                Some(Err(error)) if !is_listed || is_a_refusal(&error) => return Err(error),
                Some(Err(_)) | None => return Err(kube::Error::Service("the watch ended".into())),
            };
            if let Some(lease) = leases.into_iter().find(|it| self.overlaps(it) && held.is_renewed(it)) {
                return Ok(lease);
            }
            (is_listed, held.is_complete) = (true, true);
        }
    }
}

/// The Leases that were held when this process started. A holder that was killed leaves its name there for good, and
/// clocks cannot be compared, so only a change shows that it lives.
#[derive(Default)]
struct HeldLeases {
    first_seen: BTreeMap<String, Option<LeaseSpec>>,
    /// Whether the first list has ended. A Lease that is new after that has just been taken.
    is_complete: bool,
    /// When the last of them runs out, unless it is renewed.
    expiry: Option<Instant>,
}

impl HeldLeases {
    fn is_renewed(&mut self, lease: &Lease) -> bool {
        if let Some(first) = self.first_seen.get(&title(lease)) {
            return *first != lease.spec;
        }
        if self.is_complete {
            return true;
        }
        let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        let duration = Duration::from_secs(seconds.unwrap_or(0).unsigned_abs().into());
        tracing::info!(
            "waiting up to {duration:?} to see whether the holder of the Lease {} still runs",
            title(lease)
        );
        self.expiry = self.expiry.max(Some(Instant::now() + duration));
        self.first_seen.insert(title(lease), lease.spec.clone());
        false
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn instance(namespaces: &[&str], lease: Option<(&str, &str)>) -> Instance {
        Instance {
            operator: "op".to_owned(),
            domain: "example.com".to_owned(),
            namespaces: namespaces.iter().map(|it| (*it).to_owned()).collect(),
            lease: lease.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())),
        }
    }

    fn lease(name: &str, of: Option<&Instance>) -> Lease {
        let metadata = json!({"namespace": "system", "name": name, "annotations": of.map(Instance::lease_annotations)});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"holderIdentity": "pod"}})).unwrap()
    }

    #[test]
    fn a_lease_without_annotations_is_known_by_its_name() {
        let overlaps = |name| instance(&["a"], None).overlaps(&lease(name, None));
        assert!(["op", "op.shard", "op.slots.seat-3"].into_iter().all(overlaps));
        assert!(!["op-two", "other", "other.op"].into_iter().any(overlaps));
    }

    #[test]
    fn only_an_instance_with_other_namespaces_or_with_our_lease_is_no_rival() {
        let theirs = |namespaces| lease("custom.a", Some(&instance(namespaces, None)));
        assert!(instance(&[], None).overlaps(&theirs(&["a"])));
        assert!(instance(&["a"], None).overlaps(&theirs(&[])));
        assert!(instance(&["b"], None).overlaps(&theirs(&["a", "b"])));
        assert!(!instance(&["c"], None).overlaps(&theirs(&["a", "b"])));
        assert!(instance(&[], Some(("default", "custom"))).overlaps(&theirs(&[])));
        assert!(!instance(&[], Some(("system", "custom"))).overlaps(&theirs(&[])));
    }
}
