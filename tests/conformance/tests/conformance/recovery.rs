//! Trouble that outlasts one request.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, CustomResourceExt};
use kubewright::Backoff;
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

/// This takes most of a minute. kube reads the file again by the time of day, which a test cannot move.
#[tokio::test]
async fn a_rotated_token_is_taken_up() -> Result<()> {
    let bench = Bench::new().await?;
    let file = tempfile::NamedTempFile::new()?;
    let mut installer = bench.start(usual, declare_children).await?;
    installer.stop().await?;
    let home = format!("{}-system", bench.name());
    let accounts = Api::<ServiceAccount>::namespaced(bench.cluster.client(), &home);
    let secrets = Api::<Secret>::namespaced(bench.cluster.client(), &home);
    // A token ends with the Secret that it is bound to.
    let issue = async |secret: &str| {
        secrets
            .create(&Default::default(), &from(json!({"metadata": {"name": secret}})))
            .await?;
        let request = from(
            json!({"spec": {"audiences": [], "boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}}),
        );
        let issued = accounts
            .create_token_request(bench.name(), &Default::default(), &request)
            .await?;
        anyhow::Ok(std::fs::write(&file, issued.status.unwrap().token)?)
    };
    issue("first").await?;
    let kubeconfig = kube::config::Kubeconfig::read_from(installer.kubeconfig())?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    config.auth_info.token = None;
    config.auth_info.token_file = Some(file.path().display().to_string());
    config.proxy_url = None;
    let mut old = config.clone();
    old.auth_info = from(json!({"token": std::fs::read_to_string(&file)?}));
    let client = kube::Client::try_from(config)?;
    let old = kube::Client::try_from(old)?;
    // The default backoff would soon be longer than what is left of that minute.
    let steady = Backoff::custom(|_| Duration::from_secs(1));
    let operator = bench.scripted(|setup| usual(setup.backoff(steady)), declare_children);
    let _operator = bench.launch(operator).wrap_client(|_| client).start().await?;
    bench.reach("a", json!({}), "True").await?;

    issue("second").await?;
    secrets.delete("first", &Default::default()).await?;
    eventually(async || {
        Ok(ensure!(
            old.apiserver_version().await.is_err(),
            "the first token still works"
        ))
    })
    .await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await.map(drop)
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
