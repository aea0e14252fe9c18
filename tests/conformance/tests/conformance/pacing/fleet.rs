//! A release to many Targets, whose workloads Kubernetes' own controllers roll out.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::WatchEvent;
use kube::{Api, CustomResourceExt, ResourceExt};
use kubewright_test::{Cluster, Result, eventually};
use parking_lot::Mutex;
use serde_json::json;

use super::{has_rolled_out, image_of};
use crate::bench::*;

const BUDGET: usize = 3;

/// Follows every change to a Deployment in its order, and keeps the most that were rolling at once.
async fn count_rollouts(deployments: Api<Deployment>, mut since: String, most: Arc<Mutex<usize>>) -> Result<()> {
    let mut rolling = BTreeSet::new();
    loop {
        let mut events = std::pin::pin!(deployments.watch(&Default::default(), &since).await?);
        while let Some(event) = events.try_next().await? {
            let deployment = match event {
                WatchEvent::Modified(deployment) => deployment,
                WatchEvent::Error(error) => anyhow::bail!("{error:?}"),
                _ => continue,
            };
            since = deployment.resource_version().unwrap();
            match has_rolled_out(&deployment) {
                true => rolling.remove(&deployment.name_any()),
                false => rolling.insert(deployment.name_any()),
            };
            let mut most = most.lock();
            *most = rolling.len().max(*most);
        }
    }
}

#[tokio::test]
async fn no_more_than_the_budget_of_a_hundred_ever_roll_and_a_bad_image_reaches_no_more() -> Result<()> {
    let count = 100;
    let cluster = Cluster::start().await?;
    if cluster.skips_without_controllers("a paced release") {
        return Ok(());
    }
    cluster.install_crds([Widget::crd()]).await?;
    let bench = Bench::on(cluster).await?;
    let deployments = Api::<Deployment>::namespaced(bench.cluster.client(), bench.name());
    let widgets = Api::<Widget>::namespaced(bench.cluster.client(), bench.name());
    let all_run = async |image: &str| {
        // No other pods become ready, so those of the image `bad` never do.
        eventually(async || {
            bench.start_pods("app.kubernetes.io/instance", image).await?;
            let all = deployments.list(&Default::default()).await?;
            let done = all
                .iter()
                .filter(|it| image_of(it) == image && has_rolled_out(it))
                .count();
            let all = widgets.list(&Default::default()).await?;
            let is_ready = |it: &&Widget| {
                it.status
                    .as_ref()
                    .and_then(|it| it.standard.condition("Ready"))
                    .is_some_and(|it| it.status == "True")
            };
            Ok(ensure!(
                done == count && all.iter().filter(is_ready).count() == count,
                "{done} run {image}"
            ))
        })
        .await
    };
    let mut operator = bench.release("old", &[]).await?;
    for n in 0..count {
        bench.set(&format!("w{n}"), json!({})).await?;
    }
    all_run("old").await?;
    operator.stop().await?;
    let most = Arc::<Mutex<usize>>::default();
    let since = deployments
        .list(&Default::default())
        .await?
        .metadata
        .resource_version
        .unwrap();
    let counting = tokio::spawn(count_rollouts(deployments.clone(), since, most.clone()));

    // Two replicas divide the Targets, and must still keep to one budget.
    let flags = ["--auto-shard", "--leader-elect-retry-period=300ms"];
    let mut replicas = [
        bench.release("good", &flags).await?,
        bench.release("good", &flags).await?,
    ];
    // Each of these waits has a limit, and the whole release may take longer on a slow machine.
    for updated in (10..count).step_by(10) {
        eventually(async || {
            bench.start_pods("app.kubernetes.io/instance", "good").await?;
            let all = deployments.list_metadata(&Default::default()).await?;
            Ok(ensure!(
                all.iter().filter(|it| it.metadata.generation > Some(1)).count() >= updated
            ))
        })
        .await?;
    }
    all_run("good").await?;
    for replica in &mut replicas {
        replica.stop().await?;
    }
    let mut bad = bench.release("bad", &["--restart-timeout=2s"]).await?;
    bench.waiting("ReleaseHalted", count - BUDGET).await?;
    assert_eq!(bench.having("bad").await?.len(), BUDGET);
    bad.stop().await?;
    let _rolled_back = bench.release("good", &[]).await?;
    all_run("good").await?;
    assert!(!counting.is_finished(), "the watch has ended");
    assert_eq!(*most.lock(), BUDGET);
    Ok(())
}
