use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::ensure;
use kube::Api;
use kube::api::PostParams;
use kubewright_test::{Cluster, Result, eventually};
use serde_json::{Value, json};
use webapp_api::v1::WebApp;

use crate::{image, kubectl, operator_namespace, ready_webapp, webapp, xtask};

async fn leader() -> Result<String> {
    let holder = kubectl(&format!(
        "get lease webapp-operator -n {} -o jsonpath={{.spec.holderIdentity}}",
        operator_namespace()
    ))
    .await?;
    ensure!(holder.contains('_'), "nobody holds the Lease");
    Ok(holder.split('_').next().unwrap().to_owned())
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn work_goes_on_when_the_leaders_pod_is_deleted() -> Result<()> {
    xtask(&format!("deploy --overlay high-availability --image {}", image())).await?;
    let sandbox = ready_webapp(&Cluster::e2e().await?).await?;
    let first = eventually(leader).await?;
    kubectl(&format!("delete pod {first} -n {}", operator_namespace())).await?;
    sandbox.patch::<WebApp>("web", json!({"spec": {"replicas": 2}})).await?;
    assert_eq!(
        sandbox
            .wait_ready::<WebApp>("web")
            .await?
            .status
            .unwrap()
            .ready_replicas,
        2
    );
    let second = leader().await?;
    assert_ne!(second, first);

    let explain = format!(
        "exec -n {} {second} -- /operator explain WebApp {}/web",
        operator_namespace(),
        sandbox.name()
    );
    let explanation = kubectl(&explain).await?;
    assert!(explanation.contains("Deployment"), "{explanation}");

    // From outside, it finds the leader by itself, and adds the pods.
    let line = format!(
        "run --bin webapp-operator -- --metrics-bind-address=0 explain WebApp {}/web",
        sandbox.name()
    );
    let explanation = crate::run(env!("CARGO"), &line).await?;
    assert!(
        explanation.contains(&format!("/{second} in the cluster")) && explanation.contains("─ Pod web-"),
        "{explanation}"
    );
    Ok(())
}

/// With one replica, which is the harder case.
#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn a_rolling_update_fails_no_webhook_call() -> Result<()> {
    xtask(&format!("deploy --image {}", image())).await?;
    let cluster = Cluster::e2e().await?;
    let sandbox = ready_webapp(&cluster).await?;
    let namespace = operator_namespace();
    let api = Api::<WebApp>::namespaced(cluster.client(), sandbox.name());
    let done = AtomicBool::new(false);
    let call = async {
        let mut calls = 0;
        while !done.load(Ordering::Relaxed) {
            let admitted = api
                .create(
                    &PostParams {
                        dry_run: true,
                        field_manager: None,
                    },
                    &webapp("probe"),
                )
                .await?;
            ensure!(admitted.metadata.labels.is_some(), "the mutator was not called");
            calls += 1;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(calls)
    };
    let update = async {
        let old = kubectl(&format!("get pods -o name -n {namespace}")).await?;
        kubectl(&format!("rollout restart deployment/webapp-operator -n {namespace}")).await?;
        kubectl(&format!(
            "rollout status deployment/webapp-operator -n {namespace} --timeout=2m"
        ))
        .await?;
        kubectl(&format!("wait --for=delete --timeout=1m -n {namespace} {old}")).await?;
        done.store(true, Ordering::Relaxed);
        anyhow::Ok(())
    };
    let (calls, ()) = tokio::try_join!(call, update)?;
    println!("{calls} calls were answered during the update");
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn replicas_share_the_slots_with_no_restart_of_an_app() -> Result<()> {
    let sandbox = ready_webapp(&Cluster::e2e().await?).await?;
    let pods = format!("get pods -o name -n {}", sandbox.name());
    let before = kubectl(&pods).await?;
    xtask(&format!("deploy --overlay auto-sharding --image {}", image())).await?;
    let table = format!(
        "get lease webapp-operator.slots.table -o json -n {}",
        operator_namespace()
    );
    eventually(async || {
        let lease: Value = serde_json::from_str(&kubectl(&table).await?)?;
        let table = lease["metadata"]["annotations"]["demo.example.com/slots"].as_str();
        let table: Value = serde_json::from_str(table.unwrap_or_default())?;
        let members = table["members"].as_array().into_iter().flatten();
        let shares: Vec<usize> = members.filter_map(|it| Some(it["slots"].as_object()?.len())).collect();
        ensure!(shares == [22, 21, 21], "{table}");
        Ok(())
    })
    .await?;
    assert_eq!(kubectl(&pods).await?, before);
    sandbox.patch::<WebApp>("web", json!({"spec": {"replicas": 2}})).await?;
    sandbox.wait_ready::<WebApp>("web").await.map(drop)
}
