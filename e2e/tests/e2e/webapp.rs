use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kubewright_test::{Cluster, Result, eventually};
use serde_json::json;
use webapp_api::v1::WebApp;
use webapp_api::v1alpha1;

use crate::{image, kubectl, operator_namespace, proxy, ready_webapp, wait_for_answer};

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn a_webapp_answers_through_its_service_and_leaves_nothing() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    let sandbox = ready_webapp(&cluster).await?;
    assert_eq!(wait_for_answer(&cluster, &sandbox).await?, "ok");

    sandbox.delete::<WebApp>("web").await?;
    eventually(async || {
        let left = kubectl(&format!(
            "get all,configmaps,endpointslices -o name -n {}",
            sandbox.name()
        ))
        .await?;
        ensure!(left.trim() == "configmap/kube-root-ca.crt", "{left}");
        Ok(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn a_config_change_rolls_the_pods() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    let sandbox = ready_webapp(&cluster).await?;
    let pods = async || kubectl(&format!("get pods -o name -n {}", sandbox.name())).await;
    let before = pods().await?;
    sandbox
        .patch::<WebApp>("web", json!({"spec": {"config": {"OPERATOR_LOG_FORMAT": "json"}}}))
        .await?;
    sandbox.wait_ready::<WebApp>("web").await?;
    eventually(async || {
        let now = pods().await?;
        ensure!(now != before && now.lines().count() == 1, "{now}");
        Ok(())
    })
    .await?;
    let log = kubectl(&format!("logs deployment/web -n {}", sandbox.name())).await?;
    assert!(log.starts_with('{'), "the new pod did not get the new config: {log}");
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn drift_is_repaired() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    let sandbox = ready_webapp(&cluster).await?;
    let old = sandbox.get::<Service>("web").await?.unwrap();
    sandbox.delete::<Service>("web").await?;
    sandbox
        .patch::<Deployment>("web", json!({"spec": {"replicas": 0}}))
        .await?;
    sandbox
        .wait_for("web", |service: &Service| service.uid() != old.uid())
        .await?;
    sandbox
        .wait_for("web", |deployment: &Deployment| {
            deployment.spec.as_ref().unwrap().replicas == Some(1)
        })
        .await?;
    assert_eq!(wait_for_answer(&cluster, &sandbox).await?, "ok");
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn admission_and_conversion_work_with_our_own_certificates() -> Result<()> {
    let sandbox = Cluster::e2e().await?.sandbox().await?;
    let old = |image: &str| {
        let object = json!({"metadata": {"name": "old"}, "spec": {"size": 0, "container": {"image": image}}});
        serde_json::from_value::<v1alpha1::WebApp>(object).unwrap()
    };
    let refusal = sandbox.apply(&old("web:latest")).await.unwrap_err().to_string();
    assert!(refusal.contains("spec.image"), "{refusal}");
    sandbox.apply(&old(&image())).await?;
    let app = sandbox.wait_ready::<WebApp>("old").await?;
    assert_eq!((app.spec.replicas, &app.spec.image), (0, &image()));
    assert_eq!(app.labels()["app.kubernetes.io/name"], "old");
    Ok(())
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn metrics_refuse_an_anonymous_caller() -> Result<()> {
    // The proxy does not pass our credentials on.
    let cluster = Cluster::e2e().await?;
    match proxy(
        &cluster,
        &operator_namespace(),
        "https:webapp-operator-metrics:8443",
        "/metrics",
    )
    .await
    {
        Err(kube::Error::Api(status)) => {
            assert_eq!(
                (status.code, status.message.as_str()),
                (401, "send a valid bearer token")
            )
        }
        other => panic!("{other:?}"),
    }
    Ok(())
}
