//! These remove the operator, and deploy it again for the tests that follow.

use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Namespace;
use kubewright_test::{Cluster, Result, eventually};
use kubewright_tools::Tool;
use serde_json::json;
use webapp_api::v1::WebApp;

use crate::{image, kubectl, operator_namespace, ready_webapp, run, webapp, xtask};

const OURS: &str = "get -A -o name -l app.kubernetes.io/name=webapp-operator \
    all,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
    mutatingwebhookconfigurations,validatingwebhookconfigurations";

pub(crate) async fn undeploy(flags: &str) -> Result<String> {
    let context = kubectl("config current-context").await?;
    xtask(&format!("undeploy --context {context} {flags}")).await
}

#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn uninstalling_leaves_nothing_stuck() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    let kept = ready_webapp(&cluster).await?;
    let doomed = ready_webapp(&cluster).await?;
    assert!(undeploy("").await?.contains("in the context kind-"));
    assert_eq!(kubectl(OURS).await?, "");
    assert!(kept.get::<WebApp>("web").await?.is_some() && kept.get::<Deployment>("web").await?.is_some());
    doomed.delete::<Namespace>(doomed.name()).await?;
    doomed.wait_gone::<Namespace>(doomed.name()).await?;

    xtask(&format!("deploy --image {}", image())).await?;
    assert!(kept.get::<webapp_api::v1alpha1::WebApp>("web").await?.is_some());
    undeploy("--delete-crds").await?;
    kept.wait_gone::<Deployment>("web").await?;
    assert_eq!(kubectl("get crds -o name").await? + &kubectl(OURS).await?, "");
    xtask(&format!("deploy --image {}", image())).await.map(drop)
}

/// In a namespace of another name, and limited to it.
#[tokio::test]
#[ignore = "needs `cargo xtask e2e`"]
async fn the_chart_installs_and_its_crds_survive_it() -> Result<()> {
    let cluster = Cluster::e2e().await?;
    let helm = Tool::HELM.path().await?;
    undeploy("--delete-crds").await?;
    let home = cluster.sandbox().await?;
    let elsewhere = cluster.sandbox().await?;
    let namespace = home.name();
    let tag = image().rsplit(':').next().unwrap().to_owned();
    assert_ne!(namespace, operator_namespace());
    let install = format!("install it deploy/chart -n {namespace} --set image.tag={tag},singleNamespace=true --wait");
    run(&helm, &install).await?;
    elsewhere.apply(&webapp("web")).await?;
    home.apply(&webapp("web")).await?;
    home.wait_ready::<WebApp>("web").await?;
    assert!(
        home.patch::<WebApp>("web", json!({"spec": {"image": "web"}}))
            .await
            .is_err()
    );
    assert!(elsewhere.get::<Deployment>("web").await?.is_none());

    run(&helm, &format!("uninstall it -n {namespace} --wait")).await?;
    assert!(home.get::<WebApp>("web").await?.is_some());
    elsewhere.delete::<Namespace>(elsewhere.name()).await?;
    elsewhere.wait_gone::<Namespace>(elsewhere.name()).await?;
    run(&helm, &install).await?;
    assert!(home.get::<webapp_api::v1alpha1::WebApp>("web").await?.is_some());
    run(&helm, &format!("uninstall it -n {namespace} --wait --no-hooks")).await?;
    // With no hook, the operator's own pod does this as it stops.
    let served = "get crd webapps.demo.example.com -o jsonpath={.spec.versions[*].served}";
    eventually(async || {
        ensure!(kubectl(served).await? == "true false");
        Ok(())
    })
    .await?;
    kubectl(&format!(
        "delete secret/webapp-operator-webhook-certificate serviceaccount/webapp-operator -n {namespace}"
    ))
    .await?;
    kubectl("delete crd webapps.demo.example.com").await?;
    xtask(&format!("deploy --image {}", image())).await.map(drop)
}
