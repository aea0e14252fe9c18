//! Leader election with client-go's Lease protocol.

mod candidate;
mod record;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kubewright_api::Grant;
use kubewright_internal::description::{is_dns_label, is_dns_subdomain};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::candidate::Candidate;
use crate::runtime::Core;

/// The Lease that replicas compete for, and its timings. The defaults are client-go's.
#[derive(Clone, Debug)]
#[must_use]
pub struct LeaderElection {
    namespace: String,
    pub(crate) name: String,
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

impl LeaderElection {
    /// Uses the Lease `name` in `namespace`.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let [lease_duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self { namespace: namespace.into(), name: name.into(), lease_duration, renew_deadline, retry_period }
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

    /// The RBAC rule that leader election needs.
    pub fn grant() -> Grant {
        Grant::of::<Lease>(["get", "list", "watch", "create", "update"]).in_own_namespace()
    }

    pub(crate) fn problem(&self) -> Option<String> {
        let Self { namespace, name, lease_duration, renew_deadline, retry_period } = self;
        if !is_dns_label(namespace) || !is_dns_subdomain(name) {
            return Some(format!("`{namespace}/{name}` cannot be a Lease; use lowercase letters, digits and dashes"));
        }
        let day = Duration::from_secs(24 * 3600);
        (![Duration::ZERO, *retry_period, *renew_deadline, *lease_duration, day].is_sorted_by(|a, b| a < b)).then(
            || {
                format!(
                    "leader election needs 0 < retry period ({retry_period:?}) < renew deadline ({renew_deadline:?}) < \
                 lease duration ({lease_duration:?}) < 1 day"
                )
            },
        )
    }
}

#[derive(Clone, Copy, Default)]
enum Term {
    #[default]
    None,
    Until(Instant),
    /// There is no election.
    Unlimited,
}

/// Whether this process leads. Writes check the clock themselves, so they stop in time even if no task gets to run.
#[derive(Default)]
pub(crate) struct Leadership {
    term: Mutex<Term>,
    leading: watch::Sender<bool>,
}

impl Leadership {
    pub(crate) fn may_write(&self) -> bool {
        match *self.term.lock() {
            Term::None => false,
            Term::Until(end) => Instant::now() < end,
            Term::Unlimited => true,
        }
    }

    pub(crate) fn is_elected(&self) -> bool {
        matches!(*self.term.lock(), Term::Until(_))
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<bool> {
        self.leading.subscribe()
    }

    fn set(&self, term: Term) {
        *self.term.lock() = term;
        let leads = !matches!(term, Term::None);
        self.leading.send_if_modified(|leading| std::mem::replace(leading, leads) != leads);
    }
}

/// Leads, or stands by, until `release`.
pub(crate) async fn run(election: Option<LeaderElection>, core: Arc<Core>, release: CancellationToken) {
    let Some(election) = election else {
        core.leadership.set(Term::Unlimited);
        release.cancelled().await;
        return core.leadership.set(Term::None);
    };
    let mut candidate = Candidate::new(election, &core);
    release.run_until_cancelled(candidate.campaign(&core.leadership)).await;
    core.leadership.set(Term::None);
    candidate.release().await;
}

/// In a pod, its name.
pub(crate) fn host_name() -> String {
    let name = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    name.ok()
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "localhost".to_owned())
}
