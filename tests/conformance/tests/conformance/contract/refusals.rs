//! A hopeless write stalls, and is tried again only after a change or a long delay.

use std::time::Duration;

use anyhow::ensure;
use kube::api::Patch;
use kubewright_test::{Result, eventually};
use serde_json::json;

use super::scene::*;
use crate::bench::*;
use crate::signs::skip;

#[tokio::test]
async fn a_child_that_can_never_be_stored_stalls_with_its_field() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start_plain().await?;
    let variable = json!({"name": "TWICE", "value": "1"});
    for (container, field) in [
        (json!({"env": [variable, variable]}), "TWICE"),
        (json!({"imagePullPolicy": "Sometimes"}), "imagePullPolicy"),
        (json!({"imagePulPolicy": "Always"}), "imagePulPolicy"),
        (json!({"args": "not a list"}), "args"),
    ] {
        let widget = bench
            .reach("a", spec(&[&workload("Deployment", "x", container)]), "Invalid")
            .await?;
        assert!(message(&widget, "Stalled").contains(field), "{widget:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_refusal_names_the_other_manager_and_is_looked_at_again_only_for_a_reason() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    let requests = |cpu| workload("Deployment", "x", json!({"resources": {"requests": {"cpu": cpu}}}));
    let map = object("ConfigMap", "c", json!({}));
    bench.declare("a", &[&map, &requests("1")]).await?;
    let limits = |limits| {
        let pod = json!({"containers": [{"name": "main", "resources": {"limits": limits}}]});
        Patch::Apply(object("Deployment", "x", json!({"spec": {"template": {"spec": pod}}})))
    };
    bench
        .patch_as("rightsizer", &requests("1"), limits(json!({"cpu": "2"})))
        .await?;

    let stalled = bench.reach("a", spec(&[&map, &requests("3")]), "Invalid").await?;
    let text = message(&stalled, "Stalled");
    assert!(
        text.contains("resources.requests") && text.contains("rightsizer"),
        "{text}"
    );
    bench.wait_until_idle(&operator).await?;
    let sent = writes(&operator, "deployments").len();
    bench
        .patch_as(
            "kubectl-label",
            &map,
            Patch::Merge(json!({"metadata": {"labels": {"a": "b"}}})),
        )
        .await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "deployments").len(), sent);
    assert!(bench.next_pass(&operator, "a").await?["inSeconds"].as_f64() > Some(300.0));

    skip(Duration::from_secs(601)).await;
    eventually(async || Ok(ensure!(writes(&operator, "deployments").len() > sent))).await?;
    bench
        .patch_as("rightsizer", &requests("1"), limits(json!({"cpu": "4"})))
        .await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}

#[tokio::test]
async fn a_dynamic_child_of_another_version_is_refused() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start_plain().await?;
    let child = object("ConfigMap", "c", json!({"apiVersion": "example.com/v2"}));
    let refused = bench.reach("a", spec(&[&child]), "Misconfigured").await?;
    assert!(message(&refused, "Stalled").contains("example.com/v2") && !bench.has_map("c").await?);
    Ok(())
}
