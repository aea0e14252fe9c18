//! The requests of one replica: watch the Lease, take it, renew it, release it.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::PostParams;
use kubewright_internal::LogOnce;
use kubewright_internal::watch::{Seen, is_a_refusal, list_and_watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::lease::{self, Observation, holder};
use super::slots::SHARING_SUFFIX;
use super::{LeaderElection, Leadership, Term};
use crate::cluster::Cluster;
use crate::model::{Clock, Environment, ErrorClass, KindInfo};
use crate::transport::{Access, describe_failure};

pub(super) struct Candidate {
    election: LeaderElection,
    api: Api<Lease>,
    clock: Clock,
    /// What the Lease calls this replica. It is new in each process, since a restarted one must not take up the old term.
    me: String,
    /// Whether the Lease may name us, even if no response said so.
    may_hold: bool,
    /// False while the Lease has been free from the first look on, so that nobody has led since this process listed.
    may_follow_another: bool,
    failure: LogOnce<ErrorClass>,
    /// See [`Ability::whole`](super::Ability::whole).
    is_able: CancellationToken,
}

impl Candidate {
    pub(super) fn new(election: LeaderElection, cluster: &Cluster, is_able: CancellationToken) -> Self {
        let api = Api::namespaced(cluster.transport.client(Access::AnyReplica), &election.namespace);
        let Environment {
            clock, random, replica, ..
        } = &cluster.environment;
        let sort = if election.shares_slots { SHARING_SUFFIX } else { "" };
        let me = format!("{replica}_{}{sort}", random.suffix());
        Self {
            election,
            api,
            clock: clock.clone(),
            me,
            may_hold: false,
            may_follow_another: false,
            failure: LogOnce::default(),
            is_able,
        }
    }

    pub(super) fn identity(&self) -> &str {
        &self.me
    }

    fn now(&self) -> MicroTime {
        MicroTime(self.clock.now())
    }

    pub(super) async fn campaign(&mut self, leadership: &Leadership) {
        loop {
            tracing::info!(
                lease = self.election.name,
                identity = self.me,
                "standing by for the Lease"
            );
            let (lease, end) = self.acquire().await;
            if std::mem::replace(&mut self.may_follow_another, true) {
                leadership.take_over();
            }
            leadership.set(Term::Until(end));
            tracing::info!(lease = self.election.name, "leading");
            let why = self.renew(lease, end, leadership).await;
            leadership.set(Term::None);
            tracing::warn!(
                lease = self.election.name,
                "no longer leading, and cancelling passes: {why}"
            );
        }
    }

    async fn acquire(&mut self) -> (Lease, Instant) {
        let mut seen = Observation::default();
        loop {
            let pause = match self.wait_until_free(&mut seen).await {
                Ok(()) => {
                    let end = Instant::now() + self.election.renew_deadline;
                    match timeout_at(end, self.write(seen.lease.clone())).await {
                        Ok(Ok(lease)) => return (lease, end),
                        // Another replica was faster, and a new watch will show it.
                        Ok(Err(kube::Error::Api(status))) if status.code == 409 => Duration::from_millis(100),
                        Ok(Err(error)) => self.report("write", error),
                        Err(_) => Duration::ZERO,
                    }
                }
                Err(error) => self.report("watch", error),
            };
            self.may_follow_another = true;
            sleep(pause).await;
        }
    }

    async fn wait_until_free(&mut self, seen: &mut Observation) -> kube::Result<()> {
        let mut events = list_and_watch(self.api.clone(), &format!("metadata.name={}", self.election.name));
        // Nothing is decided before this watch's own list has arrived.
        let mut is_listed = false;
        let mut free_at = None;
        loop {
            let event = tokio::select! {
                biased;
                event = events.next() => event,
                () = self.our_turn(free_at.unwrap_or_else(Instant::now)), if free_at.is_some() => return Ok(()),
            };
            let lease = match event {
                Some(Ok(Seen::Listed(mut leases))) => leases.pop(),
                Some(Ok(Seen::Changed(lease))) => Some(lease),
                Some(Ok(Seen::Deleted(_))) => None,
                Some(Err(error)) if !is_listed || is_a_refusal(&error) => return Err(error),
                Some(Err(_)) | None => return Err(kube::Error::Service("the watch ended".into())),
            };
            is_listed = true;
            self.may_follow_another |= lease.as_ref().and_then(holder).is_some();
            seen.see(lease, &self.me, self.election.lease_duration, Instant::now());
            free_at = seen.free_at;
        }
    }

    /// A replica whose controllers cannot all start gives the others a whole term to take the Lease first.
    async fn our_turn(&self, free_at: Instant) {
        sleep_until(free_at).await;
        let _ = timeout_at(free_at + self.election.lease_duration, self.is_able.cancelled()).await;
    }

    /// Renews until that fails, and says why. Each term counts from when its request was sent.
    async fn renew(&mut self, lease: Lease, mut end: Instant, leadership: &Leadership) -> String {
        let mut known = Some(lease);
        loop {
            let attempt = async {
                sleep(self.election.retry_period).await;
                let sent = Instant::now();
                let patience = self.election.patience();
                (sent, timeout(patience, self.renew_once(known.take())).await)
            };
            match timeout_at(end, attempt).await {
                Ok((sent, Ok(Ok(lease)))) if Instant::now() < end => {
                    if holder(&lease) != Some(&self.me) {
                        return format!("{} holds the Lease", holder(&lease).unwrap_or("nobody"));
                    }
                    known = Some(lease);
                    end = sent + self.election.renew_deadline;
                    leadership.set(Term::Until(end));
                }
                Ok((_, Ok(Err(error)))) => drop(self.report("renew", error)),
                Ok((_, Err(_))) => {}
                Ok(_) | Err(_) => return format!("no renewal succeeded for {:?}", self.election.renew_deadline),
            }
        }
    }

    /// Returns the Lease as it then is, which may be someone else's.
    async fn renew_once(&mut self, known: Option<Lease>) -> kube::Result<Lease> {
        if known.is_some() {
            match self.write(known).await {
                Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => {}
                result => return result,
            }
        }
        match self.api.get_opt(&self.election.name).await? {
            Some(lease) if holder(&lease) != Some(&self.me) => Ok(lease),
            current => self.write(current).await,
        }
    }

    /// Takes or renews exactly this version of the Lease, or creates it.
    async fn write(&mut self, current: Option<Lease>) -> kube::Result<Lease> {
        self.may_hold = true;
        let name = &self.election.name;
        let mut lease = lease::held(
            current.unwrap_or_default(),
            &self.me,
            self.election.lease_duration,
            self.now(),
        );
        lease.metadata.name = Some(name.clone());
        lease
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(self.election.annotations.clone());
        let stored = lease::store(&self.api, &lease).await?;
        self.failure.recover();
        Ok(stored)
    }

    /// Lets a standby take over at once. If this fails, the Lease expires instead.
    ///
    /// While another replica still works in slots, the Lease goes straight to that `successor`. A standby that does not
    /// share the slots would otherwise take it, and work on every Target.
    pub(super) async fn release(&self, successor: Option<&str>) {
        let release = async {
            let Some(lease) = self.api.get_opt(&self.election.name).await? else {
                return Ok(());
            };
            if holder(&lease) == Some(&self.me) {
                let lease = match successor {
                    Some(successor) => lease::held(lease, successor, self.election.lease_duration, self.now()),
                    None => lease::released(lease, self.now()),
                };
                self.api
                    .replace(&self.election.name, &PostParams::default(), &lease)
                    .await?;
                tracing::info!(lease = self.election.name, "released the Lease");
            }
            Ok::<_, kube::Error>(())
        };
        if self.may_hold && !matches!(timeout(Duration::from_secs(2), release).await, Ok(Ok(()))) {
            tracing::warn!(
                lease = self.election.name,
                "cannot release the Lease; a standby takes over when it expires"
            );
        }
    }

    /// Logs a failure unless it is the one that was last logged, and returns the pause before the next try.
    fn report(&mut self, verb: &str, error: kube::Error) -> Duration {
        let LeaderElection {
            namespace,
            name,
            retry_period,
            ..
        } = &self.election;
        let place = if verb == "watch" {
            namespace.clone()
        } else {
            format!("{namespace}/{name}")
        };
        let error = describe_failure(verb, &KindInfo::of::<Lease>(), Some(&place), error);
        if error.class != ErrorClass::Unreachable && self.failure.is_new(error.class) {
            tracing::error!("{error}. Retrying until it works");
        }
        *retry_period
    }
}
