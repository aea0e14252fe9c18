//! The Targets of this replica that wait for their turn, and which of them may go. Pure: the caller supplies the time.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use super::policy::RestartPacing;
use super::record::{Census, Health, Permit, TargetId, Turns};

/// The lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Canary,
    /// Its workload is unwell, and this build may be the one that mends it.
    Unwell,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct Waiter {
    pub(crate) rank: Rank,
    pub(crate) before: Health,
    pub(crate) is_approved: bool,
}

/// Why a Target cannot go now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Obstacle {
    Approval,
    /// This one has not come back.
    Halted(TargetId),
    Window,
    /// It names none while other replicas still have time to tell of theirs.
    Canary(Option<TargetId>),
    Budget,
}

/// What this replica knows of its Targets, beside those that wait.
#[derive(Default)]
pub(super) struct Fleet {
    pub(super) targets: usize,
    pub(super) canaries: Vec<TargetId>,
    pub(super) may_lack_canaries: bool,
}

#[derive(Default)]
pub(super) struct Line {
    waiters: BTreeMap<TargetId, Waiter>,
    /// Those that need no approval, or have it.
    order: BTreeSet<(Rank, TargetId)>,
    /// The canaries that are ready under this build.
    pub(super) proven_canaries: BTreeSet<TargetId>,
    pub(super) fleet: Fleet,
}

impl Line {
    pub(super) fn join(&mut self, target: &TargetId, waiter: Waiter) {
        self.leave(target);
        self.proven_canaries.remove(target);
        if waiter.is_approved {
            self.order.insert((waiter.rank, target.clone()));
        }
        self.waiters.insert(target.clone(), waiter);
    }

    /// Returns whether it was waiting.
    pub(super) fn leave(&mut self, target: &TargetId) -> bool {
        let left = self.waiters.remove(target);
        left.is_some_and(|waiter| self.order.remove(&(waiter.rank, target.clone())) || !waiter.is_approved)
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = &TargetId> {
        self.waiters.keys()
    }

    pub(super) fn first(&self) -> Option<&TargetId> {
        self.order.first().map(|(_, target)| target)
    }

    /// From 1. `None` if it does not wait, or waits for its approval.
    pub(super) fn place_of(&self, target: &TargetId) -> Option<usize> {
        Some(self.order.iter().position(|(_, other)| other == target)? + 1)
    }

    fn unproven_canary(&self) -> Option<&TargetId> {
        self.fleet.canaries.iter().find(|it| !self.proven_canaries.contains(it))
    }

    pub(super) fn census(&self, now: Timestamp) -> Census {
        Census {
            targets: self.fleet.targets,
            canary: self.unproven_canary().cloned(),
            at: now,
        }
    }

    /// `None` if it does not wait.
    pub(super) fn obstacle_of(
        &self,
        target: &TargetId,
        record: &Turns,
        policy: &RestartPacing,
        now: Timestamp,
    ) -> Option<Obstacle> {
        let waiter = self.waiters.get(target)?;
        if !waiter.is_approved {
            return Some(Obstacle::Approval);
        }
        Some(
            self.obstacle(waiter.rank, record, policy, now)
                .unwrap_or(Obstacle::Budget),
        )
    }

    pub(super) fn obstacle(
        &self,
        rank: Rank,
        record: &Turns,
        policy: &RestartPacing,
        now: Timestamp,
    ) -> Option<Obstacle> {
        if let Some(failed) = record.restarting.iter().find(|it| it.halts(policy.timeout, now)) {
            return Some(Obstacle::Halted(failed.target.clone()));
        }
        if !policy.is_open(now) {
            return Some(Obstacle::Window);
        }
        let canary = record.restarting.iter().find(|it| it.canary).map(|it| &it.target);
        let canary = canary.or_else(|| self.unproven_canary());
        let canary = canary.or_else(|| record.replicas.values().find_map(|it| it.canary.as_ref()));
        if rank != Rank::Canary && (canary.is_some() || self.fleet.may_lack_canaries) {
            return Some(Obstacle::Canary(canary.cloned()));
        }
        (record.restarting.len() >= self.budget(record, policy)).then_some(Obstacle::Budget)
    }

    pub(super) fn budget(&self, record: &Turns, policy: &RestartPacing) -> usize {
        let counted = record
            .replicas
            .values()
            .fold(0, |sum: usize, it| sum.saturating_add(it.targets));
        policy.most_of(counted.max(self.fleet.targets))
    }

    /// Adds a permit to `record` for each waiter that may go.
    pub(super) fn admit(&self, record: &mut Turns, policy: &RestartPacing, now: Timestamp) {
        for (rank, target) in &self.order {
            if record.permit(target).is_some() {
                continue;
            }
            if self.obstacle(*rank, record, policy, now).is_some() {
                return;
            }
            record.restarting.push(Permit {
                target: target.clone(),
                since: now,
                before: self.waiters.get(target).map(|it| it.before.clone()).unwrap_or_default(),
                canary: *rank == Rank::Canary,
                failed: false,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::Key;

    const START: Timestamp = Timestamp::UNIX_EPOCH;

    fn id(name: &str) -> TargetId {
        TargetId::new("c", &Key::new(None, name))
    }

    fn line(waiters: &[(&str, Rank, bool)]) -> Line {
        let mut line = Line::default();
        for &(name, rank, is_approved) in waiters {
            let before = Health::default();
            line.join(
                &id(name),
                Waiter {
                    rank,
                    before,
                    is_approved,
                },
            );
            line.fleet.canaries.extend((rank == Rank::Canary).then(|| id(name)));
        }
        line
    }

    fn admitted(line: &Line, record: &mut Turns, policy: &RestartPacing, now: Timestamp) -> String {
        line.admit(record, policy, now);
        record.restarting.iter().map(|it| it.target.to_string()).collect()
    }

    #[test]
    fn canaries_go_alone_then_the_unwell_and_none_without_its_approval() {
        let mut line = line(&[
            ("a", Rank::Other, false),
            ("b", Rank::Other, true),
            ("c", Rank::Other, true),
            ("d", Rank::Unwell, true),
            ("e", Rank::Canary, true),
        ]);
        let (mut record, policy) = (Turns::default(), RestartPacing::default().budget("2"));
        assert_eq!(admitted(&line, &mut record, &policy, START), "e");
        line.leave(&id("e"));
        line.proven_canaries.insert(id("e"));
        record.end_turn(&id("e"));
        assert_eq!(admitted(&line, &mut record, &policy, START), "db");
        assert_eq!(
            line.obstacle_of(&id("a"), &record, &policy, START),
            Some(Obstacle::Approval)
        );
    }

    #[test]
    fn one_that_is_overdue_halts_the_rest_though_there_is_room() {
        let (mut record, policy) = (Turns::default(), RestartPacing::default());
        assert_eq!(
            admitted(&line(&[("a", Rank::Other, true)]), &mut record, &policy, START),
            "a"
        );
        let (later, other) = (START + policy.timeout, line(&[("b", Rank::Other, true)]));
        assert_eq!(admitted(&other, &mut record, &policy, later), "a");
        assert_eq!(
            other.obstacle_of(&id("b"), &record, &policy, later),
            Some(Obstacle::Halted(id("a")))
        );
        assert_eq!(
            admitted(&other, &mut record, &policy, later - Duration::from_secs(1)),
            "ab"
        );
    }

    #[test]
    fn a_share_and_the_canaries_are_those_of_all_replicas() {
        let (mut record, policy) = (Turns::default(), RestartPacing::default().budget("10%"));
        let mut ours = line(&[
            ("a", Rank::Other, true),
            ("b", Rank::Other, true),
            ("c", Rank::Other, true),
        ]);
        let mut theirs = line(&[("x", Rank::Canary, true)]);
        (ours.fleet.targets, theirs.fleet.targets) = (12, 12);
        record.take_census("ours", ours.census(START));
        record.take_census("theirs", theirs.census(START));
        assert_eq!(admitted(&ours, &mut record, &policy, START), "");
        theirs.proven_canaries.insert(id("x"));
        record.take_census("theirs", theirs.census(START));
        assert_eq!(admitted(&ours, &mut record, &policy, START), "ab");
    }
}
