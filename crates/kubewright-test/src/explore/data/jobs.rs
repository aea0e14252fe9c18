//! A Job runs once.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::explore::id::{Id, meta};
use crate::explore::rules::{Problem, problem};
use crate::rollouts;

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
        match self.runs.get_mut(&key) {
            Some(earlier) if earlier.uid == run.uid => earlier.has_ended |= run.has_ended,
            _ if is_suspended(job) => {}
            earlier => {
                // One edit may have dropped the Job, and a second one asked for it again.
                let is_the_same = earlier.is_some_and(|earlier| earlier.work == run.work && earlier.edits < 2);
                if is_the_same && !self.started_by_test.contains(&run.uid) {
                    self.repeated.push(problem(id, "runs a second time"));
                }
                self.runs.insert(key, run);
            }
        }
    }

    /// Deleting a Job by hand is how one asks for it to run again.
    pub(super) fn deleted(&mut self, id: &Id, is_on_purpose: bool) {
        self.runs.retain(|(_, job), run| {
            run.is_gone |= job == id;
            !(is_on_purpose && job == id)
        });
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
            ..self
        }
    }

    pub(super) fn repeated(&self) -> &[Problem] {
        &self.repeated
    }
}
