//! Trouble that outlasts one request.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kubewright_test::{Cluster, Result, eventually};
use serde_json::json;

use crate::bench::*;
use crate::signs::skip;

#[tokio::test]
async fn a_watch_that_says_nothing_is_replaced() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    bench.faults.mute_open_watches();
    bench.set("a", json!({"n": 1})).await?;
    skip(Duration::from_secs(80)).await;
    // Only the watch is given up, so no request fails.
    bench.wait_ready::<Widget>("a").await?;
    assert!(
        operator
            .metric("rest_client_requests_total", &["<error>"])
            .await
            .is_err()
    );
    Ok(())
}

#[tokio::test]
async fn the_crd_can_be_removed_and_installed_again() -> Result<()> {
    let bench = Bench::on(Cluster::start().await?).await?;
    bench.cluster.install_crds([Widget::crd()]).await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["old"]}), "True").await?;
    bench.delete::<CustomResourceDefinition>(Widget::crd_name()).await?;
    bench.wait_gone::<CustomResourceDefinition>(Widget::crd_name()).await?;
    eventually(async || {
        ensure!(
            operator
                .requests()?
                .iter()
                .any(|it| it.resource() == "widgets" && it.code() == 404)
        );
        Ok(())
    })
    .await?;
    bench.cluster.install_crds([Widget::crd()]).await?;
    bench.reach("a", json!({"children": ["new"]}), "True").await?;
    bench.wait_gone::<ConfigMap>("old").await
}

#[tokio::test]
async fn any_legal_name_is_reconciled_or_stalls_with_the_reason() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start(usual, declare_children).await?;
    let longest = "a".repeat(253);
    for name in ["0", "1.5e3", "status", "a.b-c", &longest] {
        bench.reach(name, json!({"children": [name]}), "True").await?;
    }
    for child in [&format!("{longest}-config"), "Upper", "a/b", "a b?c#d", ".."] {
        bench.set(&longest, json!({"children": [child]})).await?;
        let stalled = bench.wait_condition::<Widget>(&longest, "Stalled", "True").await?;
        assert!(message(&stalled, "Ready").contains("name"), "{stalled:?}");
    }
    eventually(async || Ok(ensure!(!bench.events(&longest).await?.is_empty()))).await
}

/// Projects retire a kind in this way, and importing their whole bundle brings such a CRD into every test.
#[tokio::test]
async fn a_crd_that_serves_no_version_can_be_installed() -> Result<()> {
    let bench = Bench::on(Cluster::start().await?).await?;
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let name = "relics.retired.example.com";
    let crd = json!({"metadata": {"name": name}, "spec": {
        "group": "retired.example.com",
        "scope": "Namespaced",
        "names": {"kind": "Relic", "plural": "relics"},
        "versions": [{"name": "v1", "served": false, "storage": true, "schema": schema}],
    }});
    bench.cluster.install_crds([serde_json::from_value(crd)?]).await?;
    assert!(bench.get::<CustomResourceDefinition>(name).await?.is_some());
    Ok(())
}
