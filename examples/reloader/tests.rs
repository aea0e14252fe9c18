use kubewright_test::{Cluster, Result};
use serde_json::{Value, json};

use super::*;

const SAMPLE: &str = include_str!("sample.yaml");

fn mark(deployment: &Deployment) -> Value {
    json!(deployment)["spec"]["template"]["metadata"]["annotations"][RELOADED].take()
}

#[tokio::test]
async fn only_a_change_of_a_watched_source_restarts() -> Result<()> {
    let cluster = Cluster::start().await?;
    let sandbox = cluster.sandbox().await?;
    sandbox.apply_yaml(SAMPLE).await?;
    let mut first = cluster.run(operator()).await?;
    let seen = sandbox
        .wait_for("web", |it: &Deployment| it.annotations().contains_key(SEEN))
        .await?;
    assert!(mark(&seen).is_null() && seen.finalizers().is_empty());
    sandbox
        .patch::<Secret>("login", json!({"stringData": {"PASSWORD": "second"}}))
        .await?;
    let restarted = sandbox.wait_for("web", |it: &Deployment| mark(it).is_string()).await?;
    first.stop().await?;

    let second = cluster.launch(operator()).flag("--no-watch=secrets").start().await?;
    let without = sandbox
        .wait_for("web", |it: &Deployment| !it.annotations()[SEEN].contains("secret/"))
        .await?;
    assert_eq!(mark(&without), mark(&restarted));
    // Its owner's next apply is accepted, and restarts nothing.
    sandbox.apply_yaml(SAMPLE.rsplit("---").next().unwrap()).await?;
    assert_eq!(sandbox.get::<Deployment>("web").await?.unwrap().spec, without.spec);
    sandbox
        .patch::<ConfigMap>("settings", json!({"data": {"COLOUR": "red"}}))
        .await?;
    sandbox
        .wait_for("web", |it: &Deployment| mark(it) != mark(&restarted))
        .await?;
    assert!(second.requests()?.iter().all(|it| it.resource() != "secrets"));
    Ok(())
}
