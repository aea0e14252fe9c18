//! A release that stores another version of its kind.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kubewright_test::{Cluster, Request, Result, eventually};
use serde_json::json;
use webapp_api::v1::WebApp;

use crate::{PROGRAM, wait_for_log, webapp};

const CRD: &str = "webapps.demo.example.com";

#[tokio::test]
async fn objects_of_an_older_version_can_be_read_once_the_operator_has_gone() -> Result<()> {
    let cluster = Cluster::start().await?;
    let sandbox = cluster.sandbox().await?;
    // No pass is to write them, as none does to an object whose status is right already.
    let launch = || cluster.launch_program(PROGRAM).flag("--selector=none");
    let mut earlier = launch().flag("--namespace=default").start().await?;
    let crds = Api::<CustomResourceDefinition>::all(cluster.client());
    let store = async |version: &str| {
        let mut versions = crds.get(CRD).await?.spec.versions;
        versions.iter_mut().for_each(|it| it.storage = it.name == version);
        let patch = Patch::Merge(json!({"spec": {"versions": versions}}));
        crds.patch(CRD, &PatchParams::default(), &patch).await
    };
    store("v1alpha1").await?;
    for number in 0..20 {
        sandbox
            .apply(&webapp(&format!("a{number}"), json!({"image": "web:1"})))
            .await?;
    }
    store("v1").await?;
    earlier.stop().await?;

    // One that is limited to other namespaces must leave them. One that is not begins to write after two seconds.
    for limit in ["--namespace=default", "--namespace-selector=team=another"] {
        let mut limited = launch().flag(limit).start().await?;
        tokio::time::sleep(Duration::from_secs(4)).await;
        limited.stop().await?;
        let is_a_write = |request: &Request| request.verb() == "patch" && request.resource().starts_with("webapps");
        assert!(!limited.requests()?.iter().any(is_a_write), "{limit}");
    }

    let mut operator = launch().start().await?;
    wait_for_log(&operator, "is stored as v1").await?;
    operator.stop().await?;
    // The API server's own cache would hide that it cannot convert them.
    cluster.restart_api_server(Default::default()).await?;
    let apps = Api::<WebApp>::namespaced(cluster.client(), sandbox.name());
    let all = eventually(async || Ok(apps.list(&Default::default()).await?)).await?;
    assert!(all.items.len() == 20 && all.iter().all(|app| app.spec.image == "web:1"));
    let crd = crds.get(CRD).await?;
    assert_eq!(crd.metadata.annotations.unwrap()["demo.example.com/stored-as"], "v1");
    assert_eq!(
        crd.status.unwrap().stored_versions.unwrap(),
        ["v1", "v1alpha1"],
        "only `migrate` lets a version go"
    );
    Ok(())
}
