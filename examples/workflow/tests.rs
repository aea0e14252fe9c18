use kubewright_test::{Cluster, Explore, Result, Sweep};
use serde_json::json;

use super::*;

#[tokio::test]
async fn workflow_installs_upgrades_in_order_and_keeps_the_data() -> Result<()> {
    let cluster = Cluster::start().await?;
    let operator = cluster.run(operator()).await?;
    let sandbox = cluster.sandbox().await?;
    let ready = async |state| {
        let status = sandbox
            .wait_condition::<Database>("db", "Ready", state)
            .await?
            .status
            .unwrap();
        anyhow::Ok((
            status.version,
            status.standard.condition("Ready").unwrap().message.clone(),
        ))
    };
    let password = async || anyhow::Ok(sandbox.get::<Secret>("db").await?.unwrap().data);
    sandbox.apply_yaml(include_str!("sample.yaml")).await?;
    assert!(
        ready("ChildNotReady")
            .await?
            .1
            .starts_with("step server: StatefulSet db")
    );
    cluster.simulate_pods().await?;
    assert_eq!(ready("True").await?.0, Some(16));
    let first_password = password().await?;

    sandbox
        .patch::<Database>("db", json!({"spec": {"version": 17}}))
        .await?;
    assert_eq!(ready("True").await?.0, Some(17));
    let backup = sandbox.get::<Job>("db-before-17").await?.unwrap();
    let upgraded = sandbox.get::<k8s_openapi::api::core::v1::Pod>("db-0").await?.unwrap();
    assert!(backup.status.unwrap().completion_time <= upgraded.metadata.creation_timestamp);
    let requests = operator
        .requests()?
        .into_iter()
        .filter(|request| request.is_write() && request.code() < 300);
    let order: Vec<_> = requests
        .map(|request| request.resource().to_owned())
        .filter(|r| r == "jobs" || r == "statefulsets")
        .collect();
    assert_eq!(order, ["statefulsets", "jobs", "statefulsets"]);

    sandbox
        .patch::<Database>("db", json!({"spec": {"version": 15}}))
        .await?;
    assert_eq!(ready("Downgrade").await?.1, "step version: set the version back to 17");
    sandbox
        .patch::<Database>("db", json!({"spec": {"version": 17, "protected": true}}))
        .await?;
    ready("True").await?;
    assert!(
        sandbox.get::<Job>("db-before-17").await?.is_some(),
        "a skipped step keeps its children"
    );
    assert!(
        operator
            .metric("kubewright_steps_total", &[r#"step="backup""#, "skipped"])
            .await?
            >= 1.0
    );

    sandbox.delete::<Database>("db").await?;
    ready("Protected").await?;
    assert!(
        sandbox.get::<StatefulSet>("db").await?.is_some(),
        "deletion runs in reverse"
    );
    sandbox
        .patch::<Database>("db", json!({"spec": {"protected": false}}))
        .await?;
    sandbox.wait_gone::<Database>("db").await?;
    sandbox.wait_gone::<Job>("db-before-17").await?;

    sandbox.apply_yaml(include_str!("sample.yaml")).await?;
    ready("True").await?;
    assert!(password().await? == first_password && sandbox.get::<PersistentVolumeClaim>("db").await?.is_some());
    Ok(())
}

#[tokio::test]
#[ignore = "it takes a minute or more; `.ci/run --all` runs this"]
async fn workflow_ends_the_same_after_any_fault() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let swept = Sweep::new(&cluster, operator).run(async |sandbox| {
        sandbox.apply_yaml(include_str!("sample.yaml")).await?;
        sandbox.wait_ready::<Database>("db").await.map(drop)
    });
    swept.await
}

fn explorer(cluster: &Cluster) -> Explore {
    // A downgrade waits for good, where a fresh install would run. Backups are of the upgrades that there have been.
    let edit = |database: &mut Database, random: u64| match random % 3 {
        0 => database.spec.protected ^= true,
        _ => database.spec.version += 1,
    };
    Explore::new(cluster, operator)
        .sample(include_str!("sample.yaml"))
        .edits(edit)
        .ignore("Job db-before-")
}

#[tokio::test]
async fn explore_workflow() -> Result<()> {
    explorer(&Cluster::start().await?).run().await
}

#[tokio::test]
async fn workflow_makes_no_new_password_for_an_earlier_databases_volume() -> Result<()> {
    let steps = r#"
        {"do":"delete","object":"Database db"}
        {"do":"delete","object":"Secret db"}
        {"do":"create","object":"Database db"}
    "#;
    explorer(&Cluster::start().await?).replay(steps).await
}
