use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kubewright_api::Grant;
use kubewright_internal::description::{is_dns_label, is_dns_subdomain};

use super::Shard;

/// The Lease that replicas compete for, and its timings. The defaults are client-go's.
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(super) lease_duration: Duration,
    pub(super) renew_deadline: Duration,
    pub(super) retry_period: Duration,
    pub(crate) shares_slots: bool,
    /// What each of its Leases says about this instance of the operator.
    pub(crate) annotations: BTreeMap<String, String>,
}

impl LeaderElection {
    /// How long one request may take. One dead connection must not use up the whole term.
    pub(super) fn patience(&self) -> Duration {
        self.renew_deadline / 2
    }

    /// Uses the Lease `name` in `namespace`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
            shares_slots: false,
            annotations: BTreeMap::new(),
        }
    }

    /// How long a standby waits, after it last saw the Lease change, before it takes over. The default is 15 seconds.
    pub fn lease_duration(mut self, duration: Duration) -> Self {
        self.lease_duration = duration;
        self
    }

    /// How long a leader goes on without a renewal. The default is 10 seconds.
    pub fn renew_deadline(mut self, deadline: Duration) -> Self {
        self.renew_deadline = deadline;
        self
    }

    /// How often the leader renews. The default is 2 seconds.
    pub fn retry_period(mut self, period: Duration) -> Self {
        self.retry_period = period;
        self
    }

    /// Has every replica reconcile a share of the Targets, and not only the leader. The shares follow as replicas come
    /// and go, and a Target has one writer at all times. The timings apply to each replica's own Lease too.
    pub fn auto_shard(mut self) -> Self {
        self.shares_slots = true;
        self
    }

    /// The RBAC rule that leader election needs.
    pub fn grant() -> Grant {
        Grant::of::<Lease>(["get", "list", "watch", "create", "update"]).in_own_namespace()
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let Self {
            namespace,
            name,
            lease_duration,
            renew_deadline,
            retry_period,
            ..
        } = self;
        if !is_dns_label(namespace) || !is_dns_subdomain(name) {
            return Some(format!(
                "`{namespace}/{name}` cannot be a Lease; use lowercase letters, digits and dashes"
            ));
        }
        let day = Duration::from_secs(24 * 3600);
        if [Duration::ZERO, *retry_period, *renew_deadline, *lease_duration, day].is_sorted_by(|a, b| a < b) {
            return None;
        }
        Some(format!(
            "leader election needs 0 < retry period ({retry_period:?}) < renew deadline ({renew_deadline:?}) < \
             lease duration ({lease_duration:?}) < 1 day"
        ))
    }

    /// A named shard has a Lease of its own.
    pub(crate) fn for_shard(mut self, shard: Option<&Shard>) -> Self {
        if let Some(Shard { name: Some(name), .. }) = shard {
            self.name = format!("{}.{name}", self.name);
        }
        self
    }
}
