//! Reads and writes the record by compare-and-swap, and wakes the Targets whose turn has come.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, ResourceExt};
use kubewright_api::Grant;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::line::{Fleet, Line, Obstacle, Rank, Waiter};
use super::policy::RestartPacing;
use super::record::{Permit, TargetId, Turns};
use crate::assignment::{Shard, lease};
use crate::cluster::Cluster;
use crate::model::{ApiError, Cause, ErrorClass, KindInfo, Object};
use crate::store::{Cache, Coverage, SyncState, Wake};
use crate::transport::{Access, describe_failure};

/// The record is read again after this long. A write is guarded, so it needs no fresher one.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// How long other replicas get to start, and to tell of their canaries.
const GATHERING: Duration = Duration::from_secs(30);
const ATTEMPTS: usize = 8;

/// A controller whose restarts are paced.
#[derive(Clone)]
pub(crate) struct Participant {
    pub(crate) targets: Arc<Cache>,
    pub(crate) waker: Arc<dyn Wake>,
}

pub(crate) struct Pacer {
    pub(crate) policy: RestartPacing,
    cluster: Arc<Cluster>,
    /// This replica's name in the record. It is set if others have some of the Targets.
    replica: Option<String>,
    is_a_named_shard: bool,
    participants: Mutex<BTreeMap<String, Participant>>,
    /// The Lease as it was last read or written, and when it was read. It is held for a whole round.
    stored: tokio::sync::Mutex<Option<(Lease, Instant)>>,
    state: Mutex<PacerState>,
}

#[derive(Default)]
struct PacerState {
    line: Line,
    record: Turns,
    /// When the last read of the record began.
    read_at: Option<Instant>,
    first_asked_at: Option<Instant>,
    /// What the waiting Targets were last told.
    announced: Option<Obstacle>,
}

impl Pacer {
    pub(crate) fn new(policy: RestartPacing, cluster: Arc<Cluster>, shard: Option<&Shard>, shares_slots: bool) -> Self {
        let is_divided = shard.is_some() || shares_slots;
        let environment = &cluster.environment;
        Self {
            replica: is_divided.then(|| format!("{}_{}", environment.replica, environment.random.suffix())),
            is_a_named_shard: shard.is_some_and(|it| it.name.is_some()),
            policy,
            cluster,
            participants: Mutex::default(),
            stored: tokio::sync::Mutex::default(),
            state: Mutex::default(),
        }
    }

    pub(crate) fn grant() -> Grant {
        Grant::of::<Lease>(["get", "create", "update"]).in_own_namespace()
    }

    pub(crate) fn add(&self, controller: &str, participant: Participant) {
        self.participants.lock().insert(controller.to_owned(), participant);
    }

    /// Puts a Target in the line. `None` if it is its turn.
    pub(crate) async fn ask(&self, target: &TargetId, waiter: Waiter) -> Result<Option<Obstacle>, ApiError> {
        {
            let mut state = self.state.lock();
            state.first_asked_at.get_or_insert_with(Instant::now);
            state.line.join(target, waiter);
        }
        self.round(Some(target), |_| {}).await?;
        let PacerState { line, record, .. } = &*self.state.lock();
        Ok(line.obstacle_of(target, record, &self.policy, self.cluster.environment.clock.now()))
    }

    /// Reads the record, unless that was done since `gained`. An earlier replica may have left one of our Targets in its turn.
    pub(crate) async fn catch_up(&self, gained: Option<Instant>) -> Result<(), ApiError> {
        let is_behind = || self.state.lock().read_at.is_none_or(|read_at| Some(read_at) < gained);
        if !is_behind() {
            return Ok(());
        }
        let mut stored = self.stored.lock().await;
        if is_behind() {
            *stored = Some(self.read().await?);
        }
        Ok(())
    }

    pub(crate) fn permit(&self, target: &TargetId) -> Option<Permit> {
        self.state.lock().record.permit(target).cloned()
    }

    /// Changes the permit of a Target whose turn it is.
    pub(crate) async fn amend(&self, target: &TargetId, edit: impl Fn(&mut Permit)) -> Result<(), ApiError> {
        let amend = |record: &mut Turns| {
            record
                .restarting
                .iter_mut()
                .filter(|it| it.target == *target)
                .for_each(&edit)
        };
        self.round(None, amend).await
    }

    pub(crate) async fn end_turn(&self, target: &TargetId) -> Result<(), ApiError> {
        self.round(None, |record| record.end_turn(target)).await
    }

    /// For a Target that has left this replica's cache.
    pub(crate) async fn end_turn_if_gone(&self, target: &TargetId) -> Result<(), ApiError> {
        if self.is_gone(target, true).await? {
            self.end_turn(target).await?;
        }
        Ok(())
    }

    pub(crate) fn is_first_in_line(&self, target: &TargetId) -> bool {
        self.state.lock().line.first() == Some(target)
    }

    /// Whoever is first in the line finds out what follows from this.
    pub(crate) fn set_canary_ready(&self, target: &TargetId, is_ready: bool) {
        let mut state = self.state.lock();
        let proven = &mut state.line.proven_canaries;
        let is_news = if is_ready {
            proven.insert(target.clone())
        } else {
            proven.remove(target)
        };
        let first = state.line.first().filter(|_| is_news).cloned();
        drop(state);
        self.wake(first);
    }

    /// For a Target that no longer waits, or is no longer this replica's.
    pub(crate) fn leave_line(&self, target: &TargetId) {
        let mut state = self.state.lock();
        let was_first = state.line.first() == Some(target);
        state.line.leave(target);
        let next = state.line.first().filter(|_| was_first).cloned();
        drop(state);
        self.wake(next);
    }

    /// Another replica will have changed the record by the time that this one leads.
    pub(crate) fn stand_by(&self) {
        *self.state.lock() = PacerState::default();
    }

    /// Has `edit` stored, together with the turns that can then begin. The Target that is `asking` needs no waking.
    async fn round(&self, asking: Option<&TargetId>, edit: impl Fn(&mut Turns)) -> Result<(), ApiError> {
        let mut stored = self.stored.lock().await;
        for _ in 0..ATTEMPTS {
            let is_fresh =
                |(_, read_at): &(Lease, Instant)| read_at.elapsed() < FRESH_FOR && self.state.lock().read_at.is_some();
            let (mut lease, read_at) = match stored.take().filter(is_fresh) {
                Some(known) => known,
                None => self.read().await?,
            };
            let old = self.record_in(&lease);
            let mut record = old.clone();
            for permit in &old.restarting {
                // Its own replica ends the turn of a Target that goes, unless it was down then.
                let halts = permit.halts(self.policy.timeout, self.cluster.environment.clock.now());
                if self.is_gone(&permit.target, halts).await? {
                    record.end_turn(&permit.target);
                }
            }
            edit(&mut record);
            self.admit(&mut record);
            if record != old {
                lease
                    .annotations_mut()
                    .insert(self.annotation(), json!(record).to_string());
                lease = match lease::store(&self.api(), &lease).await {
                    Ok(lease) => lease,
                    Err(kube::Error::Api(status))
                        if status.code == 409 || (status.code == 404 && lease.uid().is_some()) =>
                    {
                        continue;
                    }
                    Err(error) => return Err(self.failure("write", error)),
                };
            }
            *stored = Some((lease, read_at));
            self.announce(record, asking);
            return Ok(());
        }
        let message = format!("cannot write the Lease {}: others keep changing it", self.lease_name());
        Err(ApiError::new(ErrorClass::Refused(409), message))
    }

    async fn read(&self) -> Result<(Lease, Instant), ApiError> {
        let began = Instant::now();
        let found = self.api().get_opt(&self.lease_name()).await;
        let found = found.map_err(|error| self.failure("get", error));
        // An operator without the right never had a turn either, so its other passes need not keep asking.
        if found.as_ref().is_err_and(|error| error.code() == Some(403)) {
            self.state.lock().read_at = Some(began);
        }
        let mut lease = found?.unwrap_or_default();
        lease.metadata.name = Some(self.lease_name());
        let fleet = self.fleet();
        let mut state = self.state.lock();
        (state.record, state.read_at, state.line.fleet) = (self.record_in(&lease), Some(began), fleet);
        Ok((lease, began))
    }

    fn fleet(&self) -> Fleet {
        let mut fleet = Fleet::default();
        for (controller, Participant { targets, .. }) in self.participants.lock().clone() {
            let all = targets.all();
            fleet.targets += all.len();
            let is_a_canary =
                |it: &&Arc<Object>| self.policy.has_canaries() && self.policy.is_a_canary(&it.meta().labels);
            fleet.canaries.extend(
                all.iter()
                    .filter(is_a_canary)
                    .map(|it| TargetId::new(&controller, &it.key)),
            );
        }
        fleet
    }

    /// Whether no pass will come for a Target. Only the API server knows that of another replica's, and is asked if `may_ask`.
    async fn is_gone(&self, target: &TargetId, may_ask: bool) -> Result<bool, ApiError> {
        let key = target.key();
        let Some(Participant { targets, .. }) = self.participants.lock().get(&target.controller).cloned() else {
            // Its controller has been renamed or removed, unless only the unnamed shard runs it.
            return Ok(!self.is_a_named_shard);
        };
        if targets.peek(&key).is_some() || targets.sync_state(key.namespace()) == SyncState::Unsynced {
            return Ok(false);
        }
        if self.replica.is_none() || targets.source.coverage == Coverage::Local {
            return Ok(true);
        }
        Ok(may_ask && self.cluster.find_by_list(targets.kind(), &key).await?.is_none())
    }

    fn admit(&self, record: &mut Turns) {
        let now = self.cluster.environment.clock.now();
        let PacerState {
            line, first_asked_at, ..
        } = &mut *self.state.lock();
        let has_waiters = line.waiters().next().is_some();
        if let Some(replica) = &self.replica
            && (self.policy.is_a_share() || self.policy.has_canaries())
        {
            line.fleet.may_lack_canaries =
                self.policy.has_canaries() && first_asked_at.is_none_or(|it| it.elapsed() < GATHERING);
            record.take_census(replica, line.census(now));
        }
        line.admit(record, &self.policy, now);
        if record.restarting.is_empty() && !has_waiters {
            record.done = 0;
        }
    }

    /// Wakes those whose turn has come and the next, or all if they now wait for something else.
    fn announce(&self, record: Turns, asking: Option<&TargetId>) {
        let now = self.cluster.environment.clock.now();
        let mut state = self.state.lock();
        let PacerState { line, announced, .. } = &mut *state;
        let first = line.first().cloned();
        let turns = record.restarting.iter().map(|it| &it.target);
        let mut to_wake: Vec<TargetId> = turns.filter(|it| line.leave(it)).cloned().collect();
        to_wake.extend(line.first().filter(|it| Some(*it) != first.as_ref()).cloned());
        let obstacle = line
            .obstacle(Rank::Other, &record, &self.policy, now)
            .unwrap_or(Obstacle::Budget);
        let is_news = |last: Obstacle| {
            last != obstacle && !matches!((last, &obstacle), (Obstacle::Canary(_), Obstacle::Canary(_)))
        };
        if announced.replace(obstacle.clone()).is_some_and(is_news) {
            to_wake.extend(line.waiters().cloned());
        }
        state.record = record;
        drop(state);
        self.wake(to_wake.into_iter().filter(|it| Some(it) != asking));
    }

    fn wake(&self, targets: impl IntoIterator<Item = TargetId>) {
        for target in targets {
            let participant = self.participants.lock().get(&target.controller).cloned();
            participant.inspect(|it| it.waker.wake(&target.key(), Cause::Pacing));
        }
    }

    /// How many of a controller's Targets wait, are restarting, and have not come back. Another replica's are counted only
    /// while they hold ours up, as only then is the record read.
    pub(crate) fn counts(&self, controller: &str) -> [usize; 3] {
        let now = self.cluster.environment.clock.now();
        let state = self.state.lock();
        let waiting = state.line.waiters().filter(|it| it.controller == controller).count();
        let (is_following, mut permits) = (state.line.first().is_some(), state.record.restarting.clone());
        drop(state);
        let targets = self.participants.lock().get(controller).map(|it| it.targets.clone());
        let is_ours = |permit: &Permit| {
            targets
                .as_ref()
                .is_some_and(|it| it.peek(&permit.target.key()).is_some())
        };
        permits.retain(|it| it.target.controller == controller);
        let failed = permits
            .iter()
            .filter(|it| it.halts(self.policy.timeout, now) && (is_following || is_ours(it)));
        [waiting, permits.iter().filter(|it| is_ours(it)).count(), failed.count()]
    }

    /// Where a Target stands in the release, for `explain`. `None` if it has no part in one.
    pub(crate) fn describe(&self, target: &TargetId) -> Option<String> {
        let PacerState { line, record, .. } = &*self.state.lock();
        let waiting = line.waiters().count();
        let own = match (record.permit(target), line.place_of(target)) {
            (Some(permit), _) => format!("it has been restarting since {:.0}", permit.since),
            (None, Some(place)) => format!("it is number {place} of the {waiting} that wait here"),
            (None, None) => line
                .waiters()
                .any(|it| it == target)
                .then(|| "it waits for its approval".to_owned())?,
        };
        let names: Vec<String> = record.restarting.iter().map(|it| it.target.to_string()).collect();
        let (done, budget) = (record.done, line.budget(record, &self.policy));
        Some(format!(
            "{own}. Done: {done}. Restarting, of at most {budget}: [{}]",
            names.join(", ")
        ))
    }

    fn api(&self) -> Api<Lease> {
        Api::namespaced(
            self.cluster.transport.client(Access::Leader),
            self.cluster.own_namespace(),
        )
    }

    fn lease_name(&self) -> String {
        format!("{}.paced.restarts", self.cluster.identity.name)
    }

    fn annotation(&self) -> String {
        format!("{}/restarts", self.cluster.identity.domain)
    }

    /// One that somebody has damaged counts as empty.
    fn record_in(&self, lease: &Lease) -> Turns {
        let text = lease.annotations().get(&self.annotation());
        text.and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    fn failure(&self, verb: &str, error: kube::Error) -> ApiError {
        let name = format!("{}/{}", self.cluster.own_namespace(), self.lease_name());
        describe_failure(verb, &KindInfo::of::<Lease>(), Some(&name), error)
    }
}
