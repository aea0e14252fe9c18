use anyhow::ensure;
use kubewright_test::{Cluster, Result, eventually};

use super::*;

#[tokio::test]
async fn actions_fan_out_retry_time_out_and_end_with_their_order() -> Result<()> {
    let cluster = Cluster::start().await?;
    let directory = tempfile::tempdir()?;
    cluster.simulate_pods().await?;
    let sandbox = cluster.sandbox().await?;
    let create = async |name: &str| {
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        sandbox
            .apply::<Deployment>(&serde_json::from_value(
                json!({"metadata": {"name": name}, "spec": spec}),
            )?)
            .await
    };
    let path = |name: &str| directory.path().join(name);
    let order = |id: &str, deployments: &[&str]| {
        std::fs::write(
            path(&format!("{id}.json")),
            json!({"namespace": sandbox.name(), "deployments": deployments, "replicas": 2}).to_string(),
        )
    };
    let journal = || std::fs::read_to_string(path("journal.txt")).unwrap_or_default();
    let wait = async |line: &str| {
        eventually(async || {
            ensure!(journal().contains(line), "no {line:?} in:\n{}", journal());
            Ok(())
        })
        .await
    };
    create("web").await?;
    create("bystander").await?;
    let operator = cluster
        .launch(operator(Duration::from_millis(150)))
        .flag(format!("--orders={}", directory.path().display()));
    let mut operator = operator.start().await?;

    order("hopeless", &["absent"])?;
    order("sale", &["web", "late"])?;
    wait("sale: web to 2: Succeeded").await?;
    wait("sale: under way").await?;
    eventually(async || {
        ensure!(
            operator
                .requests()?
                .iter()
                .filter(|request| request.verb() == "watch")
                .count()
                >= 2,
            "no daemons yet"
        );
        Ok(())
    })
    .await?;
    sandbox.delete::<Deployment>("bystander").await?;
    wait("sale: bystander was deleted").await?;
    create("late").await?;
    wait("sale: over: [Succeeded, Succeeded]").await?;
    wait("hopeless: over: [TimedOut]").await?;
    assert_eq!(journal().matches("sale: web to 2").count(), 1);
    eventually(async || {
        ensure!(
            operator.metric("kubewright_actions_running", &[]).await? == 0.0,
            "a timer or a daemon is left"
        );
        Ok(())
    })
    .await?;

    order("withdrawn", &["absent"])?;
    wait("withdrawn: under way").await?;
    std::fs::write(path("withdrawn.json"), "{")?;
    // The order's timer fires once in ten listings, so between two of its lines several listings have failed.
    let ticks = || journal().matches("withdrawn: under way").count();
    let before = ticks();
    eventually(async || {
        ensure!(ticks() >= before + 2);
        Ok(())
    })
    .await?;
    assert!(
        !journal().contains("withdrawn: absent"),
        "a failed listing cancels nothing"
    );
    std::fs::remove_file(path("withdrawn.json"))?;
    wait("withdrawn: absent to 2: Cancelled").await?;

    order("last", &["absent"])?;
    wait("last: under way").await?;
    operator.stop().await?;
    assert!(
        journal().contains("last: absent to 2: Cancelled"),
        "the final step runs before the operator ends"
    );
    Ok(())
}
