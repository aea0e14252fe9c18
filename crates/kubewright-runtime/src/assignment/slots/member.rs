//! The requests of one replica that shares the slots: watch the Leases, keep a seat, and send what its `Peer` decides.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, ResourceExt};
use kubewright_internal::watch::{Seen, list_and_watch};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Share;
use super::peer::{Peer, TableWrite};
use super::roster::Roster;
use crate::assignment::lease::{self, holder};
use crate::assignment::{LeaderElection, Leadership, Term};
use crate::cluster::Cluster;
use crate::model::SlotEpochs;
use crate::transport::Access;

/// How often the timers and the running work are looked at.
const TICK: Duration = Duration::from_millis(100);
/// How long leaving may take, once the work has had its time to end.
const FAREWELL: Duration = Duration::from_secs(3);

pub(in crate::assignment) struct Member<'a> {
    election: &'a LeaderElection,
    cluster: &'a Cluster,
    api: Api<Lease>,
    share: &'a Share,
    /// For how long the seat is ours. It is the fence for every pass.
    term: &'a Leadership,
    grace: Duration,
    /// `None` until the Leases have been listed.
    roster: watch::Sender<Option<Roster>>,
    restart_watch: Notify,
}

impl<'a> Member<'a> {
    pub(in crate::assignment) fn new(
        election: &'a LeaderElection,
        cluster: &'a Arc<Cluster>,
        share: &'a Share,
        term: &'a Leadership,
        grace: Duration,
    ) -> Self {
        Self {
            api: Api::namespaced(cluster.transport.client(Access::AnyReplica), &election.namespace),
            election,
            cluster,
            share,
            term,
            grace,
            roster: watch::Sender::new(None),
            restart_watch: Notify::new(),
        }
    }

    /// Takes part until `stop`, and then gives its slots to the others. Returns the identity of one of those.
    pub(in crate::assignment) async fn run(&self, identity: &str, stop: &CancellationToken) -> Option<String> {
        let too_late = async {
            stop.cancelled().await;
            sleep(self.grace + FAREWELL).await;
            tracing::warn!("cannot give the slots up; the others take them when this replica's Lease expires");
        };
        let successor = tokio::select! {
            never = self.watch() => match never {},
            () = too_late => None,
            successor = self.take_part(identity, stop) => successor,
        };
        self.term.set(Term::None);
        Some(successor?.rsplit_once('.')?.0.to_owned())
    }

    async fn take_part(&self, identity: &str, stop: &CancellationToken) -> Option<String> {
        loop {
            // Others may have taken the slots of a name that has lost its seat, so that name is never used again.
            let name = format!("{identity}.{}", self.cluster.environment.random.suffix());
            let (seat, end, roster) = stop.run_until_cancelled(self.take_a_seat(&name)).await?;
            let seat_name = seat.name_any();
            tracing::info!(lease = seat_name, identity = name, "sharing the slots");
            let mut peer = Peer::new(
                name.clone(),
                seat_name.clone(),
                self.election.clone(),
                roster,
                Instant::now(),
            );
            tokio::select! {
                () = self.keep_seat(&name, seat, end) => {}
                () = self.serve(&mut peer, stop) => {
                    self.release_seat(&name, &seat_name).await;
                    return peer.table?.successor().map(str::to_owned);
                }
            }
            self.term.set(Term::None);
            self.share
                .follow(&SlotEpochs::new(), &BTreeSet::new(), self.grace, Instant::now());
            tracing::warn!(
                lease = seat_name,
                "the Lease was taken away; cancelling passes, and joining again"
            );
        }
    }

    /// The election reports why Leases cannot be watched or written, so failures are not logged again here.
    async fn watch(&self) -> Infallible {
        let empty = Roster::new(&self.election.name, &self.cluster.identity.domain);
        loop {
            let mut events = list_and_watch(self.api.clone(), "");
            let mut roster = empty.clone();
            loop {
                let event = tokio::select! {
                    event = events.next() => event,
                    () = self.restart_watch.notified() => break,
                };
                match event {
                    Some(Ok(Seen::Listed(leases))) => leases.into_iter().for_each(|lease| roster.put(lease)),
                    Some(Ok(Seen::Changed(lease))) => roster.put(lease),
                    Some(Ok(Seen::Deleted(lease))) => roster.remove(&lease.name_any()),
                    Some(Err(_)) | None => break,
                }
                self.roster.send_replace(Some(roster.clone()));
            }
            sleep(self.election.retry_period / 4).await;
        }
    }

    /// Also returns when its first term ends, and the roster that it was chosen from.
    async fn take_a_seat(&self, name: &str) -> (Lease, Instant, Roster) {
        loop {
            let roster = self.roster.borrow().clone();
            if let Some(roster) = roster {
                let end = Instant::now() + self.election.renew_deadline;
                let own = roster.seats().remove(name).cloned();
                match self
                    .store(self.renewed(own.unwrap_or_else(|| roster.free_seat()), name))
                    .await
                {
                    Ok(seat) => return (seat, end, roster),
                    Err(Some(404 | 409)) => {}
                    Err(_) => sleep(self.election.retry_period).await,
                }
            }
            sleep(TICK).await;
        }
    }

    /// Returns when the seat is no longer ours. A term that has only lapsed goes on with the next renewal, because that
    /// succeeds only if nobody has revoked the seat.
    async fn keep_seat(&self, name: &str, mut seat: Lease, mut end: Instant) {
        loop {
            self.term.set(Term::Until(end));
            let mut renewing = std::pin::pin!(self.renew(name, seat));
            let renewed = match timeout_at(end, &mut renewing).await {
                Ok(renewed) => renewed,
                Err(_) => {
                    self.term.set(Term::None);
                    tracing::warn!(
                        "no renewal succeeded for {:?}; cancelling passes",
                        self.election.renew_deadline
                    );
                    renewing.await
                }
            };
            let Some((next, sent)) = renewed else { return };
            (seat, end) = (next, sent + self.election.renew_deadline);
        }
    }

    /// Tries until a renewal succeeds, and says when that one was sent. `None` if the seat is no longer ours.
    async fn renew(&self, name: &str, mut seat: Lease) -> Option<(Lease, Instant)> {
        let mut next = Instant::now() + self.election.retry_period;
        loop {
            sleep_until(next).await;
            let sent = Instant::now();
            next = sent + self.election.retry_period;
            match self.store(self.renewed(seat.clone(), name)).await {
                Ok(renewed) => return Some((renewed, sent)),
                Err(Some(404 | 409)) => {
                    if let Ok(Ok(current)) = timeout(self.election.patience(), self.api.get_opt(&seat.name_any())).await
                    {
                        seat = current.filter(|it| it.uid() == seat.uid() && holder(it) == Some(name))?;
                    }
                }
                Err(_) => {}
            }
        }
    }

    /// Returns once this replica has left the table.
    async fn serve(&self, peer: &mut Peer, stop: &CancellationToken) {
        let mut rosters = self.roster.subscribe();
        rosters.mark_changed();
        let mut last_write: Option<(Option<String>, Instant)> = None;
        let mut last_restart = Instant::now();
        loop {
            if timeout(TICK, rosters.changed()).await.is_ok()
                && let Some(roster) = rosters.borrow_and_update().clone()
            {
                peer.see(roster, Instant::now());
            }
            let now = Instant::now();
            peer.is_leaving = stop.is_cancelled();
            let before = self.share.open_slots();
            let busy = self.share.follow(&peer.held(), &peer.giving(now), self.grace, now);
            if self.share.open_slots() != before {
                tracing::info!(slots = self.share.open_slots(), "this replica's share has changed");
            }
            let is_listed = peer.table.as_ref().is_some_and(|it| it.entry(&peer.name).is_some());
            if peer.is_leaving && busy.is_empty() && !is_listed {
                return;
            }
            if peer.is_blind(now) && now >= last_restart + self.election.renew_deadline {
                self.restart_watch.notify_one();
                last_restart = now;
            }
            let Some(TableWrite { lease, revokes }) = peer.next_write(&busy, now, self.time()) else {
                continue;
            };
            // The watch has yet to show what became of the last write to this version.
            let version = lease.resource_version();
            if last_write
                .as_ref()
                .is_some_and(|(last, until)| *last == version && now < *until)
            {
                continue;
            }
            last_write = Some((version, now + self.election.retry_period));
            if self.store(lease).await.is_ok()
                && let Some(name) = revokes
            {
                tracing::warn!(identity = name, "a replica's Lease has expired; taking its slots");
                peer.revoked(&name);
            }
        }
    }

    /// If this fails, the seat expires instead.
    async fn release_seat(&self, name: &str, seat: &str) {
        self.term.set(Term::None);
        if let Ok(Ok(seat)) = timeout(self.election.patience(), self.api.get(seat)).await
            && holder(&seat) == Some(name)
        {
            let _ = self.store(lease::released(seat, self.time())).await;
        }
    }

    /// Replaces exactly this version, or creates it. The error has the HTTP status, if there was an answer.
    async fn store(&self, lease: Lease) -> Result<Lease, Option<u16>> {
        match timeout(self.election.patience(), lease::store(&self.api, &lease)).await {
            Ok(Ok(stored)) => Ok(stored),
            Ok(Err(kube::Error::Api(status))) => Err(Some(status.code)),
            Ok(Err(_)) | Err(_) => Err(None),
        }
    }

    fn renewed(&self, mut seat: Lease, name: &str) -> Lease {
        seat.annotations_mut().extend(self.election.annotations.clone());
        lease::held(seat, name, self.election.lease_duration, self.time())
    }

    fn time(&self) -> MicroTime {
        MicroTime(self.cluster.environment.clock.now())
    }
}
