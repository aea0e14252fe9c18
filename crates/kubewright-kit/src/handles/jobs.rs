use std::cmp::Reverse;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubewright_api::{Grant, Schedule};
use kubewright_runtime::internal::DeclaredNotes;
use kubewright_runtime::{
    Child, Direct, Error, Handle, Kind, Notes, Outcome, Owned, OwnedOptions, Pass, Reconciler, Result, Setup,
};
use serde_json::{Value, json};

use super::{has_code, namespace_or_home};
use crate::build::names;
use crate::decide::calendar::Calendar;
use crate::decide::members::JOB_NAME;
use crate::decide::runs::{self, Run};

/// No watch tells when a pod of an earlier run has stopped.
const LOOK_AGAIN: Duration = Duration::from_secs(2);

/// Jobs that run once, or on a schedule. What has run is kept in the Target's [`Notes`], so no crash, TTL, restore or
/// `kubectl replace` repeats it.
///
/// A Job that a pass does not ask for is deleted, as any child is.
///
/// ```
/// # use k8s_openapi::api::batch::v1::Job;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Outcome, Pass, Result};
/// async fn work<T>(jobs: &Jobs, pass: &Pass<T>, migration: Job, nightly: &Schedule, backup: Job) -> Result<Outcome> {
///     let migrated = jobs.run_once(pass, migration).await?;
///     Ok(migrated.and(jobs.run_on_schedule(pass, nightly, backup).await?))
/// }
/// ```
pub struct Jobs {
    jobs: Owned<Job>,
    notes: Notes,
    live: Direct<Job>,
    pods: Direct<Pod>,
}

/// One run of a Job, and where its state is noted.
struct Slot {
    job: Job,
    note: String,
    /// What the note holds before the state.
    prefix: String,
    /// What the names of a schedule's Jobs begin with.
    stem: Option<String>,
}

impl<R: Reconciler<Target: Kind>> Handle<R> for Jobs {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl Jobs {
    /// The handle for all of a controller's Jobs.
    pub fn new<R: Reconciler<Target: Kind>>(setup: &mut Setup<R>) -> Self {
        // Only the pods of restored Jobs are deleted. As a verb of the handle, this would tell `StatefulSets` that we update its pods.
        setup.grant(Grant::of::<Pod>(["delete"]));
        Self {
            // The outcomes say how the runs went. An old run that failed must not keep the Target from being ready.
            jobs: setup.owns_with(OwnedOptions::default().ready_when(|_| true)),
            notes: setup.notes(),
            live: setup.direct(["get", "patch"]),
            pods: setup.direct(["list"]),
        }
    }

    /// Runs a Job once for its name, and is done if it has succeeded. A change to `job` after that has no effect.
    ///
    /// Until then the outcome is not ready, with the reason `JobRunning`, `JobFailed`, or `JobLost` if it was deleted first.
    pub async fn run_once<T>(&self, pass: &Pass<T>, job: Job) -> Result<Outcome> {
        let name = job.name_any();
        let slot = Slot {
            note: format!("job.{}", names::fit(&name)),
            prefix: String::new(),
            stem: None,
            job,
        };
        let again = format!(
            "to run it again, delete it, and then this object's annotation that ends in /note.{}",
            slot.note
        );
        let unreadable =
            || Error::terminal(format!("cannot tell whether the Job {name} has run; {again}")).reason("JobLost");
        // No failure below may have the Job pruned.
        if let Some(child) = self.child(pass, &slot.job)? {
            self.jobs.keep(pass, &child);
        }
        let noted = self
            .notes
            .declare(pass, &slot.note)
            .map(|text| Run::parse(&text).ok_or_else(unreadable));
        let (run, strays) = self.advance(pass, &slot, noted.transpose()?).await?;
        let mut is_running = matches!(run, Run::Started(_));
        if let Some(child) = self.child(pass, &slot.job)? {
            self.keep(pass, &child, &slot.job, !is_running).await?;
            is_running |= runs::is_active(&child.object()?);
        }
        Ok(strays.and(match run {
            _ if is_running => Outcome::not_ready("JobRunning", format!("the Job {name} has not ended")),
            Run::Succeeded => Outcome::done(),
            Run::Failed => Outcome::not_ready("JobFailed", format!("the Job {name} has failed; {again}")),
            _ => Outcome::not_ready(
                "JobLost",
                format!("the Job {name} went before its result was seen; {again}"),
            ),
        }))
    }

    /// Runs a Job at the times of a schedule, as `<name>-<minutes since 1970>`, and deletes the runs that are no longer kept.
    ///
    /// Runs never overlap. Of those that were missed only the latest is made up for, if its deadline allows. A schedule that
    /// is new, edited or switched on again has missed none. The outcome is not ready while the last run has failed, was lost or
    /// was missed, or holds up the next.
    pub async fn run_on_schedule<T>(&self, pass: &Pass<T>, schedule: &Schedule, job: Job) -> Result<Outcome> {
        let stem = names::fit(&job.name_any());
        let now = pass.now().as_second();
        let slot_at = |time: i64| {
            let mut job = job.clone();
            job.metadata.name = Some(format!("{stem}-{}", time / 60));
            Slot {
                job,
                note: format!("runs.{stem}"),
                prefix: format!("{time} "),
                stem: Some(stem.clone()),
            }
        };
        for child in self.runs_of(pass, &job, &stem)? {
            self.jobs.keep(pass, &child);
        }
        let note = slot_at(now).note;
        // The runs that fell due while the schedule was not declared are not made up for.
        let noted = self.notes.declare_current(pass, &note);
        let (mut time, (mut run, mut strays)) = match noted.and_then(|text| runs::parse_scheduled(&text)) {
            Some((time, run)) => (time, self.advance(pass, &slot_at(time), Some(run)).await?),
            None => (
                now,
                (self.note(pass, &slot_at(now), Run::NoneYet).await?, Outcome::done()),
            ),
        };
        let since = self.in_force_since(pass, schedule, &stem, time).max(time);

        // A restore may have brought back an earlier run than the noted one.
        let mut is_busy = matches!(run, Run::Started(_));
        for child in self.runs_of(pass, &job, &stem)? {
            is_busy |= runs::is_active(&child.object()?);
        }
        // A mistake in the schedule starts nothing, and deletes nothing either.
        let calendar = Calendar::of(schedule);
        let due = calendar.as_ref().ok().and_then(|calendar| calendar.latest(since, now));
        if let Some(due) = due.filter(|_| !is_busy) {
            time = due;
            (run, strays) = match schedule.starting_deadline() {
                Some(deadline) if now.abs_diff(due) > deadline.as_secs() => {
                    (self.note(pass, &slot_at(due), Run::Missed).await?, Outcome::done())
                }
                _ => self.advance(pass, &slot_at(due), None).await?,
            };
        }
        let is_overdue = due.is_some_and(|due| due > time);
        let last = slot_at(time).job.name_any();
        let running = matches!(run, Run::Started(_)).then_some(last.as_str());
        self.keep_newest(pass, &job, &stem, schedule.keep(), running).await?;

        let next = calendar.and_then(|calendar| {
            calendar
                .next(since, now)
                .ok_or(format!("the time `{}` never comes", schedule.cron()))
        });
        Ok(strays.and(match next {
            Ok(next) => {
                scheduled_outcome(&run, &last, time, is_overdue).recheck_after(Duration::from_secs(next.abs_diff(now)))
            }
            Err(problem) => Outcome::not_ready("InvalidSchedule", problem),
        }))
    }

    fn in_force_since<T>(&self, pass: &Pass<T>, schedule: &Schedule, stem: &str, last_run: i64) -> i64 {
        let note = format!("cron.{stem}");
        let cron = Vec::from_iter(schedule.cron().split_whitespace()).join(" ");
        let times = format!("{} {cron}", schedule.time_zone());
        let noted = self.notes.declare(pass, &note);
        let since = runs::in_force_since(noted.as_deref(), &times, last_run, pass.now().as_second());
        self.notes.set_later(pass, &note, Some(&format!("{since} {times}")));
        since
    }

    /// Takes a run as far as it can go now. `decide::runs` says why the steps have this order. The outcome is not ready while
    /// a pod of another run is in the way.
    async fn advance<T>(&self, pass: &Pass<T>, slot: &Slot, noted: Option<Run>) -> Result<(Run, Outcome)> {
        let present = self.child(pass, &slot.job)?.map(|child| child.object()).transpose()?;
        let (uid, job) = match noted {
            None => {
                let job = self.jobs.ensure(pass, held(&slot.job)).await?.object()?;
                // One that runs already is a restored copy, whose uid is noted once it runs alone.
                let uid = job.uid().filter(|_| !runs::is_active(&job)).unwrap_or_default();
                self.note(pass, slot, Run::Started(uid.clone())).await?;
                (uid, Some(job))
            }
            Some(Run::Started(uid)) => (uid, self.find(pass, &slot.job).await?),
            // A restore may bring the Target back before its Job.
            Some(Run::Lost) if present.as_ref().is_some_and(|job| !runs::is_suspended(job)) => (String::new(), present),
            Some(ended) => {
                let strays = match present.filter(runs::is_active) {
                    Some(copy) => self.stop_strays(pass, slot, &copy).await?,
                    None => Outcome::done(),
                };
                return Ok((ended, strays));
            }
        };
        let mut run = runs::observe(&uid, job.as_ref());
        let mut strays = Outcome::done();
        let is_unchecked = |job: &Job| runs::is_held(job) || job.metadata.uid.as_ref() != Some(&uid);
        if let (Run::Started(_), Some(job)) = (&run, job.filter(is_unchecked)) {
            strays = self.stop_strays(pass, slot, &job).await?;
            if strays.is_done() && runs::is_held(&job) {
                self.patch(pass, &job, json!({"suspend": false})).await?;
            } else if strays.is_done() {
                run = Run::Started(job.uid().unwrap_or_default());
            }
        }
        Ok((self.note(pass, slot, run).await?, strays))
    }

    /// It is done if no pod but those of `job` does this work. One that a restore has brought back is deleted, since nothing would
    /// ever read its result. Any other is waited for.
    async fn stop_strays<T>(&self, pass: &Pass<T>, slot: &Slot, job: &Job) -> Result<Outcome> {
        let api = self
            .pods
            .namespaced(pass, namespace_or_home(pass, job.metadata.namespace.as_deref())?);
        let selector = match slot.stem {
            Some(_) => JOB_NAME.to_owned(),
            None => format!("{JOB_NAME}={}", job.name_any()),
        };
        let params = ListParams::default().labels(&selector);
        let unfinished = api
            .list(&params.fields("status.phase!=Succeeded,status.phase!=Failed"))
            .await?;
        let is_the_same_work = |pod: &&Pod| {
            let run = pod.labels().get(JOB_NAME).and_then(|name| names::split_number(name));
            slot.stem.is_none() || run.map(|(stem, _)| stem) == slot.stem.as_deref()
        };
        let mut outcome = Outcome::done();
        for pod in unfinished
            .iter()
            .filter(is_the_same_work)
            .filter(|pod| runs::is_stray(pod, job))
        {
            let name = pod.name_any();
            let is_restored = pod.owner_references().is_empty() && pod.labels().contains_key("velero.io/restore-name");
            if is_restored && pod.metadata.deletion_timestamp.is_none() {
                match api.delete(&name, &DeleteParams::default()).await {
                    Err(error) if !has_code(&error, &[404]) => return Err(error.into()),
                    _ => pass.event(
                        "Deleted",
                        format!("deleted the restored pod {name}, which no Job counts"),
                    ),
                }
            }
            let message = format!("waiting for the pod {name}, of an earlier run, to end");
            outcome = Outcome::not_ready("JobRunning", message).recheck_after(LOOK_AGAIN);
        }
        Ok(outcome)
    }

    async fn note<T>(&self, pass: &Pass<T>, slot: &Slot, run: Run) -> Result<Run> {
        self.notes
            .set(pass, &slot.note, Some(&format!("{}{run}", slot.prefix)))
            .await?;
        Ok(run)
    }

    /// A Job that was started. Only the API server can say that it has gone, since one that has lost its label is in no cache.
    async fn find<T>(&self, pass: &Pass<T>, job: &Job) -> Result<Option<Job>> {
        if self.child(pass, job)?.is_none() && self.api(pass, job)?.get_opt(&job.name_any()).await?.is_none() {
            return Ok(None);
        }
        // This takes it back. If it went just now, what is created is suspended and has another uid, so it never runs.
        Ok(Some(self.jobs.ensure(pass, held(job)).await?.object()?))
    }

    async fn keep_newest<T>(
        &self,
        pass: &Pass<T>,
        job: &Job,
        stem: &str,
        count: usize,
        running: Option<&str>,
    ) -> Result<()> {
        let mut runs = self.runs_of(pass, job, stem)?;
        runs.sort_by_key(|child| Some(child.name()) != running);
        for (place, child) in runs.iter().enumerate() {
            let is_running = Some(child.name()) == running;
            if place < count || is_running || runs::is_active(&child.object()?) {
                self.keep(pass, child, job, !is_running).await?;
            } else {
                // A pass that is not ready prunes nothing, and the runs must not pile up meanwhile.
                self.jobs.delete(pass, child).await?;
            }
        }
        Ok(())
    }

    /// The Jobs of one schedule, the newest first.
    fn runs_of<T>(&self, pass: &Pass<T>, job: &Job, stem: &str) -> Result<Vec<Child<Job>>> {
        let namespace = namespace_or_home(pass, job.metadata.namespace.as_deref())?;
        let minute = |child: &Child<Job>| {
            names::split_number(child.name())
                .filter(|(of, _)| *of == stem)
                .map(|(_, minute)| minute)
        };
        let mut runs = self.jobs.list(pass)?;
        runs.retain(|child| child.namespace() == Some(namespace) && minute(child).is_some());
        runs.sort_by_key(|child| Reverse(minute(child)));
        Ok(runs)
    }

    /// Spares a Job from pruning. Once its result is noted, it gets the TTL of `wanted`, and is suspended again: a restore drops
    /// the status, and Kubernetes would run the copy. A copy that runs all the same is not cut off half way.
    async fn keep<T>(&self, pass: &Pass<T>, child: &Child<Job>, wanted: &Job, is_noted: bool) -> Result<()> {
        self.jobs.keep(pass, child);
        let job = child.object()?;
        if is_noted && !runs::is_suspended(&job) && !runs::is_active(&job) {
            let ttl = wanted.spec.as_ref().and_then(|spec| spec.ttl_seconds_after_finished);
            self.patch(pass, &job, json!({"suspend": true, "ttlSecondsAfterFinished": ttl}))
                .await?;
        }
        Ok(())
    }

    /// Changes this very version of a Job. If there is a newer one, that wakes the Target, and the next pass decides again.
    async fn patch<T>(&self, pass: &Pass<T>, job: &Job, spec: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": job.resource_version()}, "spec": spec}));
        match self
            .api(pass, job)?
            .patch(&job.name_any(), &PatchParams::default(), &patch)
            .await
        {
            Err(error) if !has_code(&error, &[404, 409]) => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn child<T>(&self, pass: &Pass<T>, job: &Job) -> Result<Option<Child<Job>>> {
        let namespace = namespace_or_home(pass, job.metadata.namespace.as_deref())?;
        Ok(self.jobs.get_in(pass, namespace, &job.name_any())?)
    }

    fn api<T>(&self, pass: &Pass<T>, job: &Job) -> Result<Api<Job>> {
        Ok(self
            .live
            .namespaced(pass, namespace_or_home(pass, job.metadata.namespace.as_deref())?))
    }
}

/// The Job as it is created: it cannot start, and no TTL can delete it.
fn held(job: &Job) -> Job {
    let mut job = job.clone();
    let spec = job.spec.get_or_insert_default();
    spec.suspend = Some(true);
    spec.ttl_seconds_after_finished = None;
    // Otherwise a second attempt starts while the pod of the first is still stopping.
    spec.pod_replacement_policy.get_or_insert_with(|| "Failed".to_owned());
    // A restored pod would run beside the one that its restored Job starts.
    let labels = spec
        .template
        .metadata
        .get_or_insert_default()
        .labels
        .get_or_insert_default();
    let excluded = labels.entry("velero.io/exclude-from-backup".to_owned());
    excluded.or_insert_with(|| "true".to_owned());
    job
}

fn scheduled_outcome(run: &Run, job: &str, time: i64, is_overdue: bool) -> Outcome {
    let time = Timestamp::from_second(time).unwrap_or_default();
    match run {
        Run::Started(_) if is_overdue => Outcome::not_ready(
            "RunOverdue",
            format!("the Job {job}, of {time}, holds up the next run; delete it if it is stuck"),
        ),
        Run::NoneYet | Run::Started(_) | Run::Succeeded => Outcome::done(),
        Run::Failed => Outcome::not_ready("JobFailed", format!("the Job {job}, of {time}, has failed")),
        Run::Lost => Outcome::not_ready(
            "JobLost",
            format!("the Job {job}, of {time}, went before its result was seen"),
        ),
        Run::Missed => Outcome::not_ready(
            "RunMissed",
            format!("the run of {time} could not start within its deadline"),
        ),
    }
}
