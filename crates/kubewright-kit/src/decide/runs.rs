//! How a Job is run at most once, whenever the operator may crash.
//!
//! It is created suspended, and released only once a note on the Target holds its uid. So a Job that may have run is always
//! noted, and a noted one is never created again. Its TTL is set only once its result is noted too.

use std::fmt;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

/// What a note says of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Run {
    /// It holds the uid of the Job.
    Started(String),
    Succeeded,
    Failed,
    /// The Job went before its result was seen.
    Lost,
    /// A scheduled run could not start in time.
    Missed,
    /// A schedule has had no run yet.
    NoneYet,
}

impl Run {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if let Some(uid) = text.strip_prefix("started ") {
            return Some(Self::Started(uid.to_owned()));
        }
        let others = [Self::Succeeded, Self::Failed, Self::Lost, Self::Missed, Self::NoneYet];
        others.into_iter().find(|run| run.to_string() == text)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Started(uid) => write!(f, "started {uid}"),
            Self::Succeeded => f.write_str("succeeded"),
            Self::Failed => f.write_str("failed"),
            Self::Lost => f.write_str("lost"),
            Self::Missed => f.write_str("missed"),
            Self::NoneYet => f.write_str("none"),
        }
    }
}

/// What the note of a schedule says: the time of its last run in Unix seconds, and how that went.
pub(crate) fn parse_scheduled(text: &str) -> Option<(i64, Run)> {
    let (time, run) = text.split_once(' ')?;
    Some((time.parse().ok()?, Run::parse(run)?))
}

/// Since when a schedule has had these `times`, from what its second note says. A time before that was never due.
pub(crate) fn in_force_since(noted: Option<&str>, times: &str, last_run: i64, now: i64) -> i64 {
    match noted.and_then(|text| text.split_once(' ')) {
        Some((since, same)) if same == times => since.parse().unwrap_or(now),
        Some(_) => now,
        // Releases before 0.3 noted only the last run.
        None => last_run,
    }
}

/// The state of the run that was started as the Job with this uid.
pub(crate) fn observe(uid: &str, job: Option<&Job>) -> Run {
    let Some(job) = job else { return Run::Lost };
    if has_condition(job, "Complete") {
        Run::Succeeded
    } else if has_condition(job, "Failed") {
        Run::Failed
    } else if is_held(job) && job.metadata.uid.as_deref() != Some(uid) {
        // It is a restored copy, and the original may have run since the backup.
        Run::Lost
    } else {
        Run::Started(uid.to_owned())
    }
}

/// Whether it is still as it was created. One that a person has suspended since has a later generation.
pub(crate) fn is_held(job: &Job) -> bool {
    is_suspended(job) && job.metadata.generation <= Some(1)
}

/// Whether Kubernetes is running it, or is about to.
pub(crate) fn is_active(job: &Job) -> bool {
    !is_suspended(job) && !has_condition(job, "Complete") && !has_condition(job, "Failed")
}

/// Whether a pod of the same work may still run, and is not this Job's. A restore brings back a pod that no Job counts.
pub(crate) fn is_stray(pod: &Pod, job: &Job) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && pod.labels().get("batch.kubernetes.io/controller-uid") != job.metadata.uid.as_ref()
}

pub(crate) fn is_suspended(job: &Job) -> bool {
    job.spec.as_ref().is_some_and(|spec| spec.suspend == Some(true))
}

fn has_condition(job: &Job, type_: &str) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == type_ && condition.status == "True")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_as_clusters_have_them() {
        for text in ["started 1-2", "succeeded", "failed", "lost", "missed", "none"] {
            assert_eq!(Run::parse(text).unwrap().to_string(), text);
        }
        assert_eq!(parse_scheduled("60 started a"), Some((60, Run::Started("a".into()))));
        assert_eq!(parse_scheduled("soon failed"), None);
    }
}
