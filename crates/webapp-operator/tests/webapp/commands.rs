//! The operator's own commands.

use std::path::Path;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kubewright_test::{Cluster, Result, eventually};
use serde_json::{Value, json};
use webapp_api::v1::WebApp;

use crate::{PROGRAM, Turn, webapp};

/// The exit status, standard output and standard error.
async fn run(kubeconfig: &Path, line: &str) -> Result<(i32, String, String)> {
    let mut command = tokio::process::Command::new(PROGRAM);
    let output = command
        .args(line.split(' '))
        .env("KUBECONFIG", kubeconfig)
        .env_remove("HTTPS_PROXY")
        .output()
        .await?;
    Ok((
        output.status.code().unwrap(),
        String::from_utf8(output.stdout)?,
        String::from_utf8(output.stderr)?,
    ))
}

#[tokio::test]
async fn migrate_lets_an_old_version_go_and_loses_no_edit() -> Result<()> {
    let cluster = Cluster::start().await?;
    let name = "webapps.demo.example.com";
    let sandbox = cluster.sandbox().await?;
    // It converts and admits, and reconciles nothing.
    let _operator = cluster
        .launch_program(PROGRAM)
        .flag("--namespace=default")
        .start()
        .await?;
    let edit = async |edits: Value| {
        let request = http::Request::patch(format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}"
        ));
        let request = request
            .header("content-type", "application/json-patch+json")
            .body(edits.to_string().into_bytes());
        cluster.client().request_text(request.unwrap()).await
    };
    let store = |index: usize| {
        [0, 1].map(|n| json!({"op": "replace", "path": format!("/spec/versions/{n}/storage"), "value": n == index}))
    };
    edit(json!(store(1))).await?;
    for n in 0..210 {
        sandbox
            .apply(&webapp(&format!("a{n}"), json!({"image": "web:1"})))
            .await?;
    }
    let apply = async |version: &str, manager: &str, spec: Value| {
        let kind = GroupVersionKind::gvk("demo.example.com", version, "WebApp");
        let api =
            Api::<DynamicObject>::namespaced_with(cluster.client(), sandbox.name(), &ApiResource::from_gvk(&kind));
        let object = json!({"apiVersion": kind.api_version(), "kind": "WebApp", "spec": spec});
        api.patch("a0", &PatchParams::apply(manager), &Patch::Apply(object))
            .await
    };
    let container = json!({"image": "web:1", "env": {"K": "v"}});
    apply("v1alpha1", "gitops", json!({"container": container})).await?;
    edit(json!(store(0))).await?;
    let drop_old = json!([{"op": "remove", "path": "/spec/versions/1"}, {"op": "remove", "path": "/spec/conversion"}]);
    assert!(edit(drop_old.clone()).await.is_err(), "v1alpha1 is still stored");

    let edits = async {
        for replicas in 0..60 {
            sandbox
                .patch::<WebApp>("a99", json!({"spec": {"replicas": replicas}}))
                .await?;
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        Ok(())
    };
    let ((status, result, progress), ()) = tokio::try_join!(run(cluster.kubeconfig(), "migrate"), edits)?;
    assert!(
        status == 0 && result.contains("all 210 objects are stored as v1") && progress.contains("200 done"),
        "{progress}"
    );
    assert!(
        run(cluster.kubeconfig(), "migrate")
            .await?
            .1
            .contains("everything is stored as v1")
    );
    edit(drop_old).await?;
    let api = Api::<WebApp>::namespaced(cluster.client(), sandbox.name());
    let all = eventually(async || Ok(api.list(&Default::default()).await?)).await?;
    assert!(all.items.len() == 210 && all.iter().all(|app| app.spec.image == "web:1"));
    assert_eq!(api.get("a99").await?.spec.replicas, 59);

    // What was applied as `container.env` is still its manager's as `config`.
    let managers = json!(api.get("a0").await?.metadata.managed_fields).to_string();
    assert!(!managers.contains("v1alpha1"), "{managers}");
    let conflict = apply("v1", "other", json!({"config": {"K": "w"}})).await.unwrap_err();
    assert!(conflict.to_string().contains(r#"conflict with "gitops""#), "{conflict}");
    let applied = apply("v1", "gitops", json!({"image": "web:1"})).await?;
    assert!(applied.data["spec"]["config"]["K"].is_null(), "{applied:?}");
    Ok(())
}

#[tokio::test]
async fn plan_shows_what_would_change_and_stores_nothing() -> Result<()> {
    let turn = Turn::take().await?;
    let sandbox = &turn.sandbox;
    let mut operator = turn.launch().start().await?;
    turn.reconcile("a", json!({"image": "web:1", "config": {"K": "v"}}))
        .await?;
    operator.stop().await?;
    let idle = turn
        .cluster
        .launch_program(PROGRAM)
        .flag("--namespace=default")
        .start()
        .await?;
    let plan = async |more: &str| run(idle.kubeconfig(), &format!("--namespace={} plan{more}", sandbox.name())).await;
    assert_eq!(plan("").await?.0, 0);

    let edited = sandbox
        .patch::<WebApp>("a", json!({"spec": {"image": "web:2", "config": null}}))
        .await?;
    sandbox.apply(&webapp("b", json!({"image": "web:1"}))).await?;
    let (status, text, _) = plan("").await?;
    let namespace = sandbox.name();
    for line in [
        &format!("~ Deployment {namespace}/a (restarts pods)"),
        r#"~ spec.template.spec.containers[web].image: "web:1" -> "web:2""#,
        &format!("- ConfigMap {namespace}/a"),
        &format!("+ Service {namespace}/b"),
    ] {
        assert!(status == 1 && text.contains(line), "{line}\n{text}");
    }
    let report: Value = serde_json::from_str(&plan(" --format=json").await?.1)?;
    assert_eq!(report["objects"][0]["changes"][0]["restartsPods"], true);
    assert_eq!(sandbox.get::<WebApp>("a").await?.unwrap().metadata, edited.metadata);
    assert!(sandbox.get::<ConfigMap>("a").await?.is_some() && sandbox.get::<Deployment>("b").await?.is_none());

    sandbox.apply(&webapp("1.x", json!({"image": "web:1"}))).await?;
    assert_eq!(plan("").await?.0, 2);
    assert!(sandbox.events("1.x").await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn explain_says_why_an_object_is_as_it_is() -> Result<()> {
    let turn = Turn::take().await?;
    let namespace = turn.sandbox.name();
    let operator = turn.launch().start().await?;
    turn.reconcile("a", json!({"image": "web:1"})).await?;
    let explain = async |what: &str| {
        run(
            "/dev/null".as_ref(),
            &format!("explain {what} --url {}", operator.metrics_url()),
        )
        .await
    };
    eventually(async || {
        let (status, text, _) = explain(&format!("webapps {namespace}/a")).await?;
        let wanted = [
            "Waits for: Deployment a:",
            "Next pass:",
            "changed",
            &format!("Service {namespace}/a: ready"),
        ];
        anyhow::ensure!(status == 0 && wanted.iter().all(|part| text.contains(part)), "{text}");
        Ok(())
    })
    .await?;
    // A second after the operator has put its CA into the CRD, the API server ends the watch. Until the next has started, the
    // operator cannot tell that an object is absent.
    eventually(async || {
        let (status, _, problem) = explain(&format!("WebApp {namespace}/absent")).await?;
        let is_absent = status == 1 && problem.contains("does not exist, or is outside");
        Ok(anyhow::ensure!(is_absent, "{problem}"))
    })
    .await?;
    assert!(explain("Pod a/b").await?.2.contains("its kinds are WebApp"));
    Ok(())
}
