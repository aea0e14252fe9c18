use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kubewright_test::{Cluster, Result, Running};
use serde_json::json;
use webapp_api::v1::WebApp;

use crate::{Turn, webapp};

#[tokio::test]
async fn a_webapp_rolls_out_follows_its_config_and_leaves_nothing() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let _operator = cluster.run(webapp_operator::operator()).await?;
    let sandbox = cluster.sandbox().await?;
    sandbox
        .apply_yaml(include_str!("../../../../deploy/samples/webapp.yaml"))
        .await?;
    assert_eq!(
        sandbox
            .wait_ready::<WebApp>("hello")
            .await?
            .status
            .unwrap()
            .ready_replicas,
        2
    );

    let template = async || {
        anyhow::Ok(
            sandbox
                .get::<Deployment>("hello")
                .await?
                .unwrap()
                .spec
                .unwrap()
                .template,
        )
    };
    let before = template().await?;
    sandbox
        .patch::<WebApp>("hello", json!({"spec": {"config": {"GREETING": "hi"}}}))
        .await?;
    sandbox.wait_ready::<WebApp>("hello").await?;
    assert_ne!(template().await?.metadata, before.metadata);
    sandbox
        .patch::<WebApp>("hello", json!({"spec": {"config": null}}))
        .await?;
    sandbox.wait_gone::<ConfigMap>("hello").await?;

    // A legal name for a WebApp, but not for a Service.
    sandbox.apply(&webapp("1.x", json!({"image": "web:1"}))).await?;
    sandbox.wait_condition::<WebApp>("1.x", "Stalled", "Invalid").await?;

    sandbox.delete::<WebApp>("hello").await?;
    sandbox.wait_gone::<Deployment>("hello").await?;
    sandbox.wait_gone::<Service>("hello").await
}

/// kstatus, and so Flux, would take an object with no status for ready.
#[tokio::test]
async fn an_object_that_no_pass_has_seen_is_behind_its_generation() -> Result<()> {
    let turn = Turn::take().await?;
    let _operator = turn.launch().flag("--selector=chosen").start().await?;
    let status = turn
        .sandbox
        .apply(&webapp("a", json!({"image": "web:1"})))
        .await?
        .status
        .unwrap();
    assert_eq!(
        (
            &json!(status)["observedGeneration"],
            status.standard.observed_generation()
        ),
        (&json!(-1), None)
    );
    Ok(())
}

fn requests_about(operator: &Running, name: &str) -> Vec<String> {
    operator
        .requests()
        .unwrap()
        .iter()
        .filter(|request| request.name() == name)
        .map(ToString::to_string)
        .collect()
}

/// A controller manager would write to the Deployments too, so this has none.
#[tokio::test]
async fn a_new_object_costs_four_writes_a_change_two_and_a_restart_none() -> Result<()> {
    let variable = kubewright_tools::Tool::CONTROLLER_MANAGER.variable();
    if std::env::var(&variable).as_deref() != Ok("none") {
        let mut again = tokio::process::Command::new(std::env::current_exe()?);
        again.args(["a_new_object_costs", "--nocapture"]).env(variable, "none");
        let output = again.output().await?;
        let text = String::from_utf8(output.stderr)?;
        assert!(
            output.status.success() && text.contains("no kube-controller-manager"),
            "{text}"
        );
        return Ok(());
    }
    let turn = Turn::take().await?;
    let mut operator = turn.launch().start().await?;
    turn.reconcile("a", json!({"image": "web:1", "config": {"K": "v"}}))
        .await?;
    turn.reconcile("a", json!({"image": "web:2", "config": {"K": "v"}}))
        .await?;
    operator.stop().await?;
    let created = [
        "patch configmaps 201",
        "patch deployments 201",
        "patch services 201",
        "patch webapps/status 200",
    ];
    assert_eq!(
        requests_about(&operator, "a"),
        [&created[..], &["patch deployments 200", "patch webapps/status 200"]].concat()
    );

    let mut operator = turn.launch().start().await?;
    kubewright_test::eventually(async || {
        anyhow::ensure!(operator.metric("kubewright_applies_skipped_total", &[]).await? == 3.0);
        Ok(())
    })
    .await?;
    operator.stop().await?;
    assert_eq!(requests_about(&operator, "a"), [""; 0]);
    Ok(())
}
