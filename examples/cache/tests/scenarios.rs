//! What happens on call, one event at a time.

use anyhow::ensure;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use kubewright_test::{Result, Sandbox, eventually};
use serde_json::json;

use super::{SAMPLE, simulated_cluster};
use crate::api::Cache;
use crate::{ROLE, operator};

async fn uid(sandbox: &Sandbox, pod: &str) -> Result<String> {
    Ok(sandbox.wait_for::<Pod>(pod, |_| true).await?.uid().unwrap())
}

async fn wait_for_primary(sandbox: &Sandbox, pod: &str) -> Result<()> {
    let is_primary = |cache: &Cache| cache.status.as_ref().is_some_and(|it| it.primary.as_deref() == Some(pod));
    sandbox.wait_for("shop", is_primary).await?;
    sandbox.wait_ready::<Cache>("shop").await.map(drop)
}

/// A change to a pod wakes the operator, as one to a fake server cannot.
async fn wake(sandbox: &Sandbox, why: &str) -> Result<()> {
    sandbox.patch::<Pod>("shop-0", json!({"metadata": {"annotations": {"why": why}}})).await.map(drop)
}

#[tokio::test]
async fn cache_fails_over_to_the_newest_replica_and_never_past_a_silent_primary() -> Result<()> {
    let (cluster, fake) = simulated_cluster().await?;
    let _operator = cluster.run(operator()).await?;
    let sandbox = cluster.sandbox().await?;
    sandbox.apply_yaml(SAMPLE).await?;
    wait_for_primary(&sandbox, "shop-0").await?;
    fake.with(&uid(&sandbox, "shop-1").await?, |server| server.offset = 10);
    fake.with(&uid(&sandbox, "shop-2").await?, |server| server.offset = 20);

    fake.with(&uid(&sandbox, "shop-0").await?, |server| server.is_silent = true);
    wake(&sandbox, "silent").await?;
    sandbox.wait_condition::<Cache>("shop", "Ready", "NoPrimary").await?;
    assert_eq!(fake.with(&uid(&sandbox, "shop-2").await?, |server| server.promotion), None);

    // A spec that cannot be applied holds up no failover.
    sandbox.patch::<Cache>("shop", json!({"spec": {"password": {"name": "absent", "key": "k"}}})).await?;
    sandbox.wait_condition::<Cache>("shop", "Ready", "SecretMissing").await?;
    sandbox.delete::<Pod>("shop-0").await?;
    sandbox.wait_for::<Pod>("shop-2", |pod| pod.labels()[ROLE] == "primary").await?;
    sandbox.patch::<Cache>("shop", json!({"spec": {"password": null}})).await?;
    wait_for_primary(&sandbox, "shop-2").await?;

    // Somebody promotes and labels a replica by hand.
    let usurper = uid(&sandbox, "shop-1").await?;
    fake.with(&usurper, |server| (server.promotion, server.offset) = (Some(9), 99));
    sandbox.patch::<Pod>("shop-1", json!({"metadata": {"labels": {ROLE: "primary"}}})).await?;
    sandbox.wait_for::<Pod>("shop-1", |pod| pod.labels()[ROLE] == "replica").await?;
    eventually(async || {
        ensure!(fake.with(&usurper, |server| server.promotion.is_none()));
        Ok(())
    })
    .await?;
    wait_for_primary(&sandbox, "shop-2").await
}

#[tokio::test]
async fn cache_rotates_its_password_with_the_primary_last_and_waits_for_replicas() -> Result<()> {
    let (cluster, fake) = simulated_cluster().await?;
    let operator = cluster.run(operator()).await?;
    let sandbox = cluster.sandbox().await?;
    sandbox.apply_yaml(SAMPLE).await?;
    wait_for_primary(&sandbox, "shop-0").await?;
    let passwords = async || anyhow::Ok(sandbox.get::<Secret>("shop-password").await?.unwrap().data.unwrap());
    let evicted = || {
        let evictions = operator.requests().unwrap().into_iter().filter(|it| it.resource() == "pods/eviction");
        evictions.filter(|it| it.code() < 300).map(|it| it.name().to_owned()).collect::<Vec<_>>()
    };
    let before = passwords().await?;

    let lagging = uid(&sandbox, "shop-2").await?;
    fake.with(&lagging, |server| server.is_unlinked = true);
    sandbox.patch::<Cache>("shop", json!({"spec": {"passwordRotation": 1}})).await?;
    sandbox.wait_for::<Cache>("shop", |cache| json!(cache.status).to_string().contains("shop-2 to catch up")).await?;
    assert_eq!(evicted(), [""; 0]);

    fake.with(&lagging, |server| server.is_unlinked = false);
    sandbox.wait_ready::<Cache>("shop").await?;
    assert_eq!(evicted(), ["shop-1", "shop-2", "shop-0"]);
    let after = passwords().await?;
    assert!(after["previous"] == before["password"] && after["password"] != before["password"]);
    Ok(())
}

#[tokio::test]
async fn cache_starts_no_server_until_its_restore_has_succeeded() -> Result<()> {
    let (cluster, _) = simulated_cluster().await?;
    let _operator = cluster.run(operator()).await?;
    let sandbox = cluster.sandbox().await?;
    sandbox.hold_jobs()?;
    sandbox.apply_yaml(&format!("{SAMPLE}  restore: {{claim: backups, file: old}}\n")).await?;
    sandbox.wait_condition::<Cache>("shop", "Ready", "Restoring").await?;
    assert!(sandbox.get::<Pod>("shop-0").await?.is_none());
    sandbox.succeed_job("shop-restore-old").await?;
    wait_for_primary(&sandbox, "shop-0").await?;
    sandbox.wait_gone::<Job>("shop-restore-old").await?;

    // Neither the loss of the notes, as by `kubectl replace`, nor another file may restore again or stop the servers.
    let server = uid(&sandbox, "shop-0").await?;
    sandbox.patch::<Cache>("shop", json!({"metadata": {"annotations": null}})).await?;
    sandbox
        .wait_for("shop", |cache: &Cache| json!(cache.metadata.annotations)["example.com/note.restored"] == "old")
        .await?;
    sandbox.patch::<Cache>("shop", json!({"spec": {"restore": {"file": "new"}}})).await?;
    sandbox.wait_condition::<Cache>("shop", "Ready", "RestoreRefused").await?;
    sandbox.patch::<Cache>("shop", json!({"spec": {"restore": null}})).await?;
    wait_for_primary(&sandbox, "shop-0").await?;
    assert_eq!(uid(&sandbox, "shop-0").await?, server);
    Ok(())
}

#[tokio::test]
async fn cache_drops_no_server_that_may_have_the_newest_data() -> Result<()> {
    let (cluster, fake) = simulated_cluster().await?;
    let _operator = cluster.run(operator()).await?;
    let sandbox = cluster.sandbox().await?;
    sandbox.apply_yaml(SAMPLE).await?;
    wait_for_primary(&sandbox, "shop-0").await?;
    let newest = uid(&sandbox, "shop-2").await?;
    fake.with(&uid(&sandbox, "shop-1").await?, |server| server.offset = 10);
    fake.with(&newest, |server| (server.offset, server.is_silent) = (20, true));
    sandbox.delete::<Pod>("shop-0").await?;
    sandbox
        .wait_for("shop", |cache: &Cache| json!(cache.status).to_string().contains("shop-2 does not answer"))
        .await?;
    fake.with(&newest, |server| server.is_silent = false);
    wait_for_primary(&sandbox, "shop-2").await?;

    sandbox.set_pod_ready("shop-0", false).await?;
    sandbox.wait_condition::<Cache>("shop", "Ready", "ChildNotReady").await?;
    sandbox.patch::<Cache>("shop", json!({"spec": {"replicas": 1}})).await?;
    sandbox.wait_condition::<Cache>("shop", "Ready", "ChildNotReady").await?;
    assert_eq!(json!(sandbox.get::<StatefulSet>("shop").await?)["spec"]["replicas"], 3);
    sandbox.set_pod_ready("shop-0", true).await?;
    wait_for_primary(&sandbox, "shop-0").await
}
