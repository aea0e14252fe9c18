//! A Job runs once.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::explore::id::{Id, meta};
use crate::explore::rules::{Problem, problem};
use kubewright_internal::rollouts;

/// One edit may have dropped a Job, and a second one asked for it again.
const EDITS_FOR_A_RERUN: usize = 2;

#[derive(Clone)]
struct JobRun {
    uid: String,
    /// The pod's spec and annotations. Its labels have the Job's uid.
    work: [Value; 2],
    has_ended: bool,
    is_gone: bool,
    /// How many edits there have been since the Job was last known to be wanted.
    edits: usize,
}

#[derive(Clone, Default)]
pub(in crate::explore) struct JobRuns {
    /// The last run of each Job, by the name of its Target and its own.
    runs: BTreeMap<(String, Id), JobRun>,
    /// The uids of the Jobs that the test has created or let run.
    started_by_test: BTreeSet<String>,
    /// How many edits there have been since all was last ready. A Job may be for the spec before any of them.
    recent_edits: usize,
    /// Whether the test has deleted a Job or restored the cluster, so that the operator may have missed a result.
    may_be_lost: bool,
    ever_ended: BTreeSet<Id>,
    repeated: Vec<Problem>,
}

fn is_suspended(job: &Value) -> bool {
    job["spec"]["suspend"] == true
}

impl JobRuns {
    pub(super) fn changed(&mut self, id: &Id, job: &Value, target: String) {
        let key = (target, id.clone());
        let template = &job["spec"]["template"];
        let run = JobRun {
            uid: meta(job, "uid").to_owned(),
            work: [template["spec"].clone(), template["metadata"]["annotations"].clone()],
            has_ended: rollouts::end_of_job(job).is_some(),
            is_gone: false,
            edits: self.recent_edits,
        };
        self.ever_ended.extend(run.has_ended.then(|| id.clone()));
        match self.runs.get_mut(&key) {
            Some(earlier) if earlier.uid == run.uid => earlier.has_ended |= run.has_ended,
            _ if is_suspended(job) && !run.has_ended => {}
            earlier => {
                let is_the_same =
                    earlier.is_some_and(|earlier| earlier.work == run.work && earlier.edits < EDITS_FOR_A_RERUN);
                if is_the_same && !self.started_by_test.contains(&run.uid) {
                    self.repeated.push(problem(id, "runs a second time"));
                }
                self.runs.insert(key, run);
            }
        }
    }

    pub(super) fn deleted(&mut self, id: &Id, is_by_test: bool) {
        self.may_be_lost |= is_by_test;
        for (_, run) in self.runs.iter_mut().filter(|((_, job), _)| job == id) {
            run.is_gone = true;
        }
        // What the test has cut short may have to start again.
        self.runs
            .retain(|(_, job), run| !(is_by_test && job == id && !run.has_ended));
    }

    pub(in crate::explore) fn may_be_lost(&self) -> bool {
        self.may_be_lost
    }

    /// A person has asked for a Job to run again.
    pub(in crate::explore) fn allow_reruns(&mut self) {
        self.runs.values_mut().for_each(|run| run.edits = EDITS_FOR_A_RERUN);
    }

    /// The Jobs that have run for the present Targets. A restore may hand a new Target the notes of an earlier one.
    pub(in crate::explore) fn ended(&self) -> BTreeSet<Id> {
        if self.may_be_lost {
            return self.ever_ended.clone();
        }
        let ended = self.runs.iter().filter(|(_, run)| run.has_ended);
        ended.map(|((_, id), _)| id.clone()).collect()
    }

    pub(super) fn written_by_test(&mut self, job: &Value) {
        if !is_suspended(job) {
            self.started_by_test.insert(meta(job, "uid").to_owned());
        }
    }

    /// A Job that names no Target may be any one's.
    pub(in crate::explore) fn forget_those_of(&mut self, target: &str) {
        self.runs.retain(|(of, _), _| of != target && !of.is_empty());
    }

    pub(in crate::explore) fn count_of(&self, target: &str) -> usize {
        self.runs.keys().filter(|(of, _)| of == target).count()
    }

    pub(super) fn edited(&mut self) {
        self.recent_edits += 1;
        self.runs.values_mut().for_each(|run| run.edits += 1);
    }

    pub(super) fn all_is_ready(&mut self) {
        self.recent_edits = 0;
        let present = self.runs.values_mut().filter(|run| !run.is_gone);
        present.for_each(|run| run.edits = 0);
    }

    /// What was still running at the backup has not done its work in the restored cluster.
    pub(super) fn rewound_to(self, mut backup: Self) -> Self {
        backup.runs.retain(|_, run| run.has_ended);
        backup.runs.values_mut().for_each(|run| run.is_gone = true);
        Self {
            runs: backup.runs,
            recent_edits: backup.recent_edits,
            may_be_lost: true,
            ..self
        }
    }

    pub(super) fn repeated(&self) -> &[Problem] {
        &self.repeated
    }
}
