//! The sweep and the exploration.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kubewright::kit::Amount;
use kubewright_test::{Cluster, Explore, Result, Sandbox, Snapshot, Sweep};
use serde_json::json;

use super::fake::Fake;
use super::{sample_with_backups, simulated_cluster};
use crate::api::Cache;
use crate::{ROLE, operator};

const HOUR: Duration = Duration::from_secs(3600);

async fn wait_for_note(sandbox: &Sandbox, ending: &str) -> Result<()> {
    sandbox.wait_for("shop", |cache: &Cache| cache.annotations().values().any(|it| it.ends_with(ending))).await?;
    sandbox.wait_ready::<Cache>("shop").await.map(drop)
}

async fn install(sandbox: &Sandbox) -> Result<()> {
    sandbox.clock().set("2030-01-01T00:30:00Z".parse()?);
    sandbox.apply_yaml(&sample_with_backups().replace("replicas: 3", "replicas: 2")).await?;
    wait_for_note(sandbox, "none").await
}

async fn back_up(sandbox: &Sandbox) -> Result<()> {
    sandbox.clock().advance(HOUR);
    wait_for_note(sandbox, "succeeded").await?;
    sandbox.wait_for("shop-backup-31557660", |job: &Job| json!(job.spec)["suspend"] == true).await.map(drop)
}

#[tokio::test]
#[ignore = "it takes a minute or more; `.ci/run --all` runs this"]
async fn cache_backs_up_once_after_any_fault() -> Result<()> {
    let (cluster, _) = simulated_cluster().await?;
    Sweep::new(&cluster, operator).run_after(install, back_up).await
}

#[tokio::test]
#[ignore = "it has over 300 runs; use `cargo test --example cache -- --ignored`"]
async fn cache_ends_the_same_after_any_fault() -> Result<()> {
    let (cluster, _) = simulated_cluster().await?;
    let swept = Sweep::new(&cluster, operator).run(async |sandbox| {
        install(sandbox).await?;
        back_up(sandbox).await?;
        sandbox.patch::<Cache>("shop", json!({"spec": {"storage": "2Gi", "passwordRotation": 1}})).await?;
        sandbox.wait_ready::<Cache>("shop").await.map(drop)
    });
    swept.await
}

fn one_primary(fake: &Fake, snapshot: &Snapshot<'_>) -> Result<()> {
    let pods = snapshot.all::<Pod>()?;
    let is_labelled = |pod: &&Pod| pod.labels().get(ROLE).is_some_and(|role| role == "primary");
    let labelled: Vec<&Pod> = pods.iter().filter(is_labelled).collect();
    ensure!(labelled.len() <= 1, "{} pods have the label", labelled.len());
    // The servers are ahead of the snapshot, so only a promotion before that of the labelled pod counts against it.
    let promotion = |pod: &Pod| fake.with(&pod.uid().unwrap(), |server| server.promotion);
    let Some(latest) = labelled.first().and_then(|pod| promotion(pod)) else { return Ok(()) };
    let older = pods.iter().find(|pod| promotion(pod).is_some_and(|promotion| promotion < latest));
    ensure!(older.is_none(), "{:?} is still a primary", older.map(ResourceExt::name_any));
    Ok(())
}

/// The pod that each Job has had, by the Job's owner and name.
type Runs = Rc<RefCell<BTreeMap<(String, String), String>>>;

/// `Explore` blames the operator only for the Jobs that it starts. This also sees one that a restore brings back and starts.
fn one_run_each(runs: &Runs, snapshot: &Snapshot<'_>) -> Result<()> {
    let jobs = snapshot.all::<Job>()?;
    for pod in snapshot.all::<Pod>()? {
        let uid = pod.labels().get("batch.kubernetes.io/controller-uid");
        let Some(job) = jobs.iter().find(|job| job.metadata.uid.as_ref() == uid) else { continue };
        // This has the Cache's uid. A Cache that is restored to before a backup rightly runs that backup again.
        let Some(owner) = job.annotations().get("example.com/owner") else { continue };
        let (job, mut runs) = (job.name_any(), runs.borrow_mut());
        let first = runs.entry((owner.clone(), job.clone())).or_insert_with(|| pod.name_any());
        ensure!(*first == pod.name_any(), "{job} ran in {first} and in {}", pod.name_any());
    }
    Ok(())
}

fn explorer(cluster: &Cluster, fake: Fake, runs: Runs) -> Explore {
    let clock = cluster.clock().clone();
    clock.set(clock.now());
    // Each edit takes an hour, so a backup falls due. The histories share that clock, and so run one at a time.
    let edit = move |cache: &mut Cache, random: u64| {
        clock.advance(HOUR);
        let doubled = |quantity: &Quantity| Amount::of(quantity).unwrap().percent(200).quantity();
        match random % 4 {
            0 => cache.spec.replicas = cache.spec.replicas % 3 + 1,
            1 => cache.spec.storage = doubled(&cache.spec.storage),
            2 => cache.spec.memory = doubled(&cache.spec.memory),
            _ => cache.spec.password_rotation += 1,
        }
    };
    Explore::new(cluster, operator)
        .sample(&sample_with_backups())
        .edits(edit)
        .serial()
        .invariant("never two primaries", move |snapshot| one_primary(&fake, snapshot))
        .invariant("no backup runs twice", move |snapshot| one_run_each(&runs, snapshot))
        .ignore("Job shop-backup-")
        .ignore("Cache shop.status.primary")
}

#[tokio::test]
#[ignore = "it repeats a rare history; use `cargo test --example cache -- --ignored`"]
async fn a_new_restart_key_is_no_loss() -> Result<()> {
    let (cluster, fake) = simulated_cluster().await?;
    let steps = r#"
        {"do":"delete","object":"Secret shop-restart-key"}
        {"do":"delete","object":"Cache shop"}
    "#;
    explorer(&cluster, fake, Runs::default()).replay(steps).await
}

#[tokio::test]
async fn explore_cache() -> Result<()> {
    let (cluster, fake) = simulated_cluster().await?;
    let runs = Runs::default();
    explorer(&cluster, fake, runs.clone()).seeds(0..3).run().await?;
    ensure!(!runs.borrow().is_empty(), "no backup ran, so its invariant checked nothing");
    Ok(())
}
