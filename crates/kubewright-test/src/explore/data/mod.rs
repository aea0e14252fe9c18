//! The rule that data survives. Pure.
//!
//! A comparison with a fresh install cannot judge it, since a database that was deleted and made again looks fresh. So this
//! follows each change that the test's own watches report. It knows what the test did on purpose, and nothing of what the
//! operator meant to do.

mod jobs;
mod outside;
mod secrets;

use std::collections::BTreeSet;

use kubewright_internal::json::{differences, items};
use serde_json::Value;

use self::jobs::JobRuns;
use self::outside::OutsideResources;
use self::secrets::Secrets;
use super::id::{Id, is_terminating, meta};
use super::ownership::{self, Ownership};
use super::record::Record;
use super::rules::{Problem, problem};

/// The paths that differ between two installs of the same samples, such as `Secret db.data.password` and `outside.db.id`.
/// No spec can bring such a value back.
pub(super) type Generated = BTreeSet<String>;

/// Each argument has the values of one install, by their names.
pub(super) fn generated(first: &Value, second: &Value) -> Generated {
    let mut all = differences(first, second);
    all.retain(|it| !it.old.is_null() && !it.new.is_null());
    all.into_iter().map(|it| it.path).collect()
}

#[derive(Clone, Default)]
pub(super) struct Data {
    /// The claims, and the StatefulSets that have claim templates: without simulated pods, their claims are never made.
    volumes: BTreeSet<Id>,
    pub(super) secrets: Secrets,
    pub(super) jobs: JobRuns,
    pub(super) outside: OutsideResources,
    lost_claims: Vec<Problem>,
}

impl Data {
    /// Takes in one watch event.
    pub(super) fn observe(&mut self, id: &Id, object: &Value, is_gone: bool, record: &Record, ownership: &Ownership) {
        let is_on_purpose = record.deleted_by_test.contains(meta(object, "uid"));
        match (id.kind_name(), is_gone || is_terminating(object)) {
            ("Secret", false) => self.secrets.changed(id, object),
            ("Secret", true) if is_on_purpose => self.secrets.deleted_by_test(id, &self.volumes),
            ("Secret", true) => self.secrets.deleted(id),
            ("Job", false) => {
                let (owner, owner_uid) = ownership.owner(object);
                // A pass may still be under way for a Target that has been deleted.
                if !record.deleted_by_test.contains(&owner_uid) {
                    self.jobs.changed(id, object, owner);
                }
            }
            ("Job", true) => self.jobs.deleted(id, is_on_purpose),
            (_, false) if has_a_volume(id, object) => drop(self.volumes.insert(id.clone())),
            (kind, true) if self.volumes.remove(id) => {
                self.secrets.volume_is_gone(id);
                // Kubernetes deletes a pod's own claim with the pod, because its template asks for that.
                let is_a_pods = ownership::controller(object).is_some_and(|owner| owner["kind"] == "Pod");
                if kind == "PersistentVolumeClaim" && !is_on_purpose && !is_a_pods {
                    self.lose_claim(id, "was deleted");
                }
            }
            _ => {}
        }
    }

    /// What the test itself has written is no doing of the operator's. Call this before the watch reports the write.
    pub(super) fn written_by_test(&mut self, id: &Id, stored: &Value) {
        match id.kind_name() {
            "Secret" => self.secrets.accept(id, stored),
            "Job" => self.jobs.written_by_test(stored),
            _ => {}
        }
    }

    pub(super) fn lose_claim(&mut self, id: &Id, what: &str) {
        self.lost_claims.push(problem(id, what));
    }

    /// A sample has been edited, which may ask for something to go or to be made again.
    pub(super) fn edited(&mut self) {
        self.secrets.edited();
        self.jobs.edited();
        self.outside.edited();
    }

    pub(super) fn all_is_ready(&mut self, outside: Value) {
        self.secrets.all_is_ready();
        self.jobs.all_is_ready();
        self.outside.all_is_ready(outside);
    }

    /// The test deletes this Target on purpose. That ends its Jobs and its outside resources, but not its claims and Secrets.
    pub(super) fn target_deleted(&mut self, target: &Id) {
        self.jobs.forget_those_of(target.name());
        self.outside = OutsideResources::default();
    }

    /// The cluster is about to be restored to when `backup` was taken. No backup holds the outside system.
    pub(super) fn rewind(&mut self, before_the_loss: Self, backup: Self) {
        *self = Self {
            volumes: std::mem::take(&mut self.volumes),
            secrets: before_the_loss.secrets.rewound_to(backup.secrets),
            jobs: before_the_loss.jobs.rewound_to(backup.jobs),
            ..before_the_loss
        };
    }

    /// What has been lost in the cluster.
    pub(super) fn losses(&self, record: &Record, generated: &Generated) -> Vec<Problem> {
        let secrets = self.secrets.losses(&record.ensured, generated);
        [&self.lost_claims[..], &secrets, self.jobs.repeated()].concat()
    }
}

fn has_a_volume(id: &Id, object: &Value) -> bool {
    id.kind_name() == "PersistentVolumeClaim" || items(&object["spec"]["volumeClaimTemplates"]).next().is_some()
}
