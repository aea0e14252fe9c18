//! Jobs that run once, and on a schedule.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};
use kubewright::kit::{Component, Jobs, container};
use kubewright::{Outcome, Setup};
use kubewright_test::{Result, Running, eventually};
use serde_json::json;

use super::simulated_bench;
use crate::bench::*;

const HOUR: Duration = Duration::from_secs(3600);

/// A Widget's mode is a schedule in JSON, or `off`, or else its Job runs once. With `n`, the Job has a TTL of 0.
async fn start(bench: &Bench) -> Result<Running> {
    let declare = |setup: &mut Setup<_>| (Jobs::new(setup), usual(setup));
    let started = bench.start(declare, |(jobs, _): &(Jobs, _), widget, pass| {
        Box::pin(async move {
            let part = Component::new(widget, "work");
            let mut job = part.job(part.pod([container("main", "work:1")]));
            job.spec.as_mut().unwrap().ttl_seconds_after_finished = (widget.spec.n == 1).then_some(0);
            let ran = match serde_json::from_str(&widget.spec.mode) {
                Ok(schedule) => jobs.run_on_schedule(pass, &schedule, job).await?,
                Err(_) if widget.spec.mode == "off" => Outcome::done(),
                Err(_) => jobs.run_once(pass, job).await?,
            };
            Ok(Outcome::done().and(ran))
        })
    });
    started.await
}

fn api(bench: &Bench) -> Api<Job> {
    Api::namespaced(bench.cluster.client(), bench.name())
}

fn is_running(job: &Job) -> bool {
    json!(job.status)["active"] == 1
}

async fn wait_for_jobs(bench: &Bench, expected: &[&str]) -> Result<()> {
    eventually(async || {
        let names = Vec::from_iter(api(bench).list(&ListParams::default()).await?.iter().map(Job::name_any));
        Ok(ensure!(names == expected, "{names:?}"))
    })
    .await
}

#[tokio::test]
async fn a_job_runs_once_despite_a_ttl_a_restart_a_deletion_and_a_restore() -> Result<()> {
    let bench = simulated_bench().await?;
    bench.hold_jobs()?;
    let mut operator = start(&bench).await?;
    for (name, n) in [
        ("brief", 1),
        ("deleted", 0),
        ("failed", 0),
        ("kept", 0),
        ("stripped", 0),
    ] {
        bench.reach(name, json!({"n": n}), "JobRunning").await?;
        bench.wait_for(name, is_running).await?;
    }
    // All of this happens while no operator looks.
    operator.stop().await?;
    bench.succeed_job("brief").await?;
    bench.succeed_job("kept").await?;
    bench.fail_job("failed").await?;
    bench.delete::<Job>("deleted").await?;
    bench.wait_gone::<Job>("deleted").await?;
    bench
        .patch::<Job>("stripped", json!({"metadata": {"labels": null}}))
        .await?;

    let operator = start(&bench).await?;
    bench.wait_ready::<Widget>("brief").await?;
    bench.wait_gone::<Job>("brief").await?;
    bench.wait_condition::<Widget>("deleted", "Ready", "JobLost").await?;
    let failed: Widget = bench.wait_condition("failed", "Ready", "JobFailed").await?;
    assert!(message(&failed, "Ready").contains("/note.job.failed"));
    bench.succeed_job("stripped").await?;
    bench.wait_ready::<Widget>("stripped").await?;

    let mut copy: Job = bench
        .wait_for("kept", |job: &Job| json!(job.spec)["suspend"] == true)
        .await?;
    bench.delete::<Job>("kept").await?;
    bench.wait_gone::<Job>("kept").await?;
    (copy.metadata.uid, copy.metadata.resource_version, copy.status) = (None, None, None);
    copy.spec.as_mut().unwrap().manual_selector = Some(true);
    api(&bench).create(&PostParams::default(), &copy).await?;
    bench.reach("kept", json!({"n": 2}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(json!(bench.get::<Job>("kept").await?.unwrap().spec)["suspend"], true);
    wait_for_jobs(&bench, &["failed", "kept", "stripped"]).await?;

    // What the message advises does run it again.
    let note = format!("{DOMAIN}/note.job.deleted");
    bench
        .patch::<Widget>("deleted", json!({"metadata": {"annotations": {note: null}}}))
        .await?;
    bench.succeed_job("deleted").await?;
    bench.wait_ready::<Widget>("deleted").await.map(drop)
}

#[tokio::test]
async fn a_schedule_makes_up_for_one_run_never_overlaps_and_keeps_the_newest() -> Result<()> {
    let bench = simulated_bench().await?;
    bench.hold_jobs()?;
    // In that zone, this is ten minutes before a full hour. The run after it is in the minute 31557630.
    bench.clock().set("2030-01-01T00:20:00Z".parse()?);
    let operator = start(&bench).await?;
    let spec = |cron| {
        let schedule = json!({"cron": cron, "timeZone": "Asia/Kolkata", "keep": 2, "startingDeadlineSeconds": 1200});
        json!({"mode": schedule.to_string()})
    };
    bench.reach("a", spec("0 * * * *"), "True").await?;
    let advance = async |time| {
        bench.wait_until_idle(&operator).await?;
        bench.clock().advance(time);
        anyhow::Ok(())
    };
    advance(HOUR / 6).await?;
    bench.wait_for("a-31557630", is_running).await?;

    advance(3 * HOUR).await?;
    bench.wait_condition::<Widget>("a", "Ready", "RunOverdue").await?;
    wait_for_jobs(&bench, &["a-31557630"]).await?;
    bench.succeed_job("a-31557630").await?;
    bench.fail_job("a-31557810").await?;
    bench.wait_condition::<Widget>("a", "Ready", "JobFailed").await?;

    advance(HOUR + HOUR / 2).await?;
    let missed: Widget = bench.wait_condition("a", "Ready", "RunMissed").await?;
    assert!(message(&missed, "Ready").contains("2030-01-01T04:30:00Z"));
    // Later releases go on from this note, so its name and its form can never change.
    assert_eq!(
        missed.annotations()[&format!("{DOMAIN}/note.runs.a")],
        "1893472200 missed"
    );
    advance(HOUR / 2).await?;
    bench.succeed_job("a-31557930").await?;
    bench.wait_ready::<Widget>("a").await?;
    wait_for_jobs(&bench, &["a-31557810", "a-31557930"]).await?;

    bench.reach("a", spec("hourly"), "InvalidSchedule").await?;
    bench.wait_until_idle(&operator).await?;
    wait_for_jobs(&bench, &["a-31557810", "a-31557930"]).await
}

#[tokio::test]
async fn a_schedule_that_is_edited_or_switched_on_again_has_missed_nothing() -> Result<()> {
    let bench = simulated_bench().await?;
    bench.clock().set("2030-01-01T01:00:00Z".parse()?);
    let operator = start(&bench).await?;
    let spec = |cron| json!({"mode": json!({"cron": cron, "startingDeadlineSeconds": 86_400}).to_string()});
    let at = async |time: &str| {
        bench.wait_until_idle(&operator).await?;
        bench.clock().set(time.parse()?);
        anyhow::Ok(())
    };
    bench.reach("a", spec("0 2 * * *"), "True").await?;
    at("2030-01-01T12:00:00Z").await?;
    bench
        .wait_for("a-31557720", |job: &Job| json!(job.status)["succeeded"] == 1)
        .await?;

    bench.reach("a", spec("0 5 * * *"), "True").await?;
    bench.wait_until_idle(&operator).await?;
    wait_for_jobs(&bench, &["a-31557720"]).await?;
    bench.reach("a", json!({"mode": "off"}), "True").await?;
    wait_for_jobs(&bench, &[]).await?;
    at("2030-01-08T12:00:00Z").await?;
    bench.reach("a", spec("0 5 * * *"), "True").await?;
    bench.wait_until_idle(&operator).await?;
    wait_for_jobs(&bench, &[]).await?;
    at("2030-01-09T05:00:00Z").await?;
    wait_for_jobs(&bench, &["a-31569420"]).await
}

#[tokio::test]
async fn a_job_that_a_restore_brings_back_runs_alone_and_to_its_end() -> Result<()> {
    let bench = simulated_bench().await?;
    bench.hold_jobs()?;
    let operator = start(&bench).await?;
    bench.reach("a", json!({}), "JobRunning").await?;
    let job = json!(bench.wait_for("a", is_running).await?);
    let pods = Api::<Pod>::namespaced(bench.cluster.client(), bench.name());
    let pod = json!(pods.list(&ListParams::default()).await?.items[0]);
    assert_eq!(pod["metadata"]["labels"]["velero.io/exclude-from-backup"], "true");
    bench.delete::<Job>("a").await?;
    bench.wait_condition::<Widget>("a", "Ready", "JobLost").await?;

    // Velero brings back the pod of an earlier release, then the Target, and then the Job.
    let mut labels = pod["metadata"]["labels"].clone();
    labels["velero.io/restore-name"] = "r".into();
    let metadata = json!({"name": "restored", "labels": labels});
    bench
        .apply::<Pod>(&from(json!({"metadata": metadata, "spec": pod["spec"]})))
        .await?;
    let metadata =
        json!({"name": "a", "labels": job["metadata"]["labels"], "annotations": job["metadata"]["annotations"]});
    let spec = json!({"backoffLimit": 0, "template": {"spec": job["spec"]["template"]["spec"]}});
    api(&bench)
        .create(
            &PostParams::default(),
            &from(json!({"metadata": metadata, "spec": spec})),
        )
        .await?;
    bench.wait_gone::<Pod>("restored").await?;
    bench.wait_condition::<Widget>("a", "Ready", "JobRunning").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(json!(bench.get::<Job>("a").await?)["spec"]["suspend"], false);
    bench.succeed_job("a").await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}
