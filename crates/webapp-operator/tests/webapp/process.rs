//! What the person on call sees.

use anyhow::ensure;
use k8s_openapi::api::rbac::v1::ClusterRole;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubewright_test::{Cluster, Result, eventually};
use serde_json::{Value, json};
use webapp_api::v1::WebApp;

use crate::{PROGRAM, Turn, get, wait_for_log, webapp};

#[tokio::test]
async fn each_missing_thing_gets_one_message_and_no_restart_is_needed() -> Result<()> {
    let cluster = Cluster::start().await?;
    let directory = tempfile::tempdir()?;
    let sandbox = cluster.sandbox().await?;
    let kubeconfig = directory.path().join("config");
    let launch = cluster
        .launch_program(PROGRAM)
        .flag("--webhook-bind-address=0")
        .env("KUBECONFIG", kubeconfig.to_str().unwrap());
    let operator = launch.env("KUBERNETES_SERVICE_HOST", "").start().await?;
    wait_for_log(&operator, "no cluster is configured").await?;
    assert!(
        get(operator.health_url() + "/readyz?verbose")
            .await?
            .contains("waiting for a cluster")
    );

    let mut crd = sandbox
        .get::<CustomResourceDefinition>("webapps.demo.example.com")
        .await?
        .unwrap();
    sandbox
        .delete::<CustomResourceDefinition>("webapps.demo.example.com")
        .await?;
    sandbox
        .wait_gone::<CustomResourceDefinition>("webapps.demo.example.com")
        .await?;
    let rules = sandbox
        .get::<ClusterRole>("webapp-operator-watched")
        .await?
        .unwrap()
        .rules
        .unwrap();
    let fewer: Vec<_> = rules
        .iter()
        .filter(|rule| rule.resources != Some(vec!["services".into()]))
        .collect();
    sandbox
        .patch::<ClusterRole>("webapp-operator-watched", json!({"rules": fewer}))
        .await?;
    let proxy = crate::leaders::Proxy::new(&operator, &kubeconfig).await?;
    wait_for_log(
        &operator,
        "cannot list webapps.demo.example.com: the cluster does not serve demo.example.com/v1 WebApp; install its CRD",
    )
    .await?;
    wait_for_log(&operator, "cannot list services: services is forbidden").await?;
    // Each failure has to come several times, so that it could have been logged again.
    let wait_for_repeats = async |code: &str, least: f64| {
        eventually(async || {
            Ok(ensure!(
                operator.metric("rest_client_requests_total", &[code]).await? >= least
            ))
        })
        .await
    };
    wait_for_repeats(r#"code="403""#, 4.0).await?;
    wait_for_repeats(r#"code="404""#, 4.0).await?;
    proxy.refuse();
    wait_for_log(&operator, "cannot reach the API server at 127.0.0.1:").await?;
    wait_for_repeats("<error>", 10.0).await?;
    proxy.open();
    wait_for_log(&operator, "the API server answers again").await?;
    assert_eq!(operator.log().matches("ERROR").count(), 4, "{}", operator.log());

    crd.metadata = serde_json::from_value(json!({"name": "webapps.demo.example.com"}))?;
    crd.spec.versions.retain(|version| version.storage);
    crd.spec.conversion = None;
    crd.status = None;
    cluster.install_crds([crd]).await?;
    sandbox
        .patch::<ClusterRole>("webapp-operator-watched", json!({"rules": rules}))
        .await?;
    for kind in ["Mutating", "Validating"] {
        let empty = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{kind}WebhookConfiguration"), "metadata": {"name": "webapp-operator"}});
        sandbox.apply_yaml(&empty.to_string()).await?;
    }
    sandbox
        .apply(&webapp("a", json!({"image": "web:1", "replicas": 0})))
        .await?;
    sandbox.wait_ready::<WebApp>("a").await?;
    wait_for_log(&operator, "watching Service again").await
}

#[tokio::test]
async fn json_logs_say_which_pass_and_why() -> Result<()> {
    let turn = Turn::take().await?;
    let operator = turn
        .launch()
        .env("OPERATOR_LOG_FORMAT", "json")
        .flag("--log-level=debug")
        .start()
        .await?;
    wait_for_log(&operator, "reconciling").await?;
    turn.reconcile("a", json!({"image": "web:1"})).await?;
    let log = operator.log();
    let lines: Vec<Value> = log[..log.rfind('\n').unwrap()]
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let span = &lines
        .iter()
        .find(|line| line["message"] == "applied Deployment")
        .unwrap()["span"];
    assert_eq!(
        (&span["controller"], &span["pass"], &span["cause"]),
        (&json!("webapp"), &json!(1), &json!("changed"))
    );
    assert_eq!(span["object"], format!("{}/a", turn.sandbox.name()));
    assert!(span["resource_version"].as_str().unwrap().parse::<u64>().is_ok());
    Ok(())
}

#[tokio::test]
async fn webhooks_outlast_the_first_signal_and_the_second_ends_the_process() -> Result<()> {
    let turn = Turn::take().await?;
    let mut operator = turn.launch().flag("--webhook-shutdown-delay=1h").start().await?;
    operator.terminate()?;
    wait_for_log(&operator, "shutting down").await?;
    turn.sandbox.apply(&webapp("a", json!({"image": "web:1"}))).await?;
    assert!(
        get(operator.health_url() + "/readyz")
            .await?
            .contains("[-]shutdown failed")
    );
    assert!(
        operator
            .stop()
            .await
            .unwrap_err()
            .to_string()
            .contains("ending at once")
    );
    Ok(())
}

#[tokio::test]
async fn a_port_in_use_names_the_flag() -> Result<()> {
    let turn = Turn::take().await?;
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let failed = turn
        .launch()
        .flag(format!("--metrics-bind-address={}", taken.local_addr()?))
        .start()
        .await;
    assert!(
        failed
            .err()
            .unwrap()
            .to_string()
            .contains("set --metrics-bind-address to another address")
    );
    Ok(())
}

#[tokio::test]
async fn a_log_that_nobody_reads_stops_nothing_and_its_lost_lines_are_counted() -> Result<()> {
    let turn = Turn::take().await?;
    let mut installer = turn.launch().start().await?;
    installer.stop().await?;
    let (_never_read, log) = std::io::pipe()?;
    let address = |url: String| url.rsplit('/').next().unwrap().to_owned();
    let flags = [
        format!("--namespace={}", turn.sandbox.name()),
        format!("--metrics-bind-address={}", address(installer.metrics_url())),
        format!("--webhook-bind-address={}", address(installer.webhook_url())),
        "--health-probe-bind-address=0".to_owned(),
        "--log-level=trace".to_owned(),
    ];
    let mut process = kubewright_tools::Supervised::spawn(PROGRAM, |command| {
        // The proxy is not for a server on this machine, so it does not matter that there is none.
        let command = command
            .env("HTTPS_PROXY", "http://proxy.invalid")
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        command
            .args(flags)
            .env("KUBECONFIG", installer.kubeconfig())
            .stderr(log)
    })?;
    let mut round = 0;
    eventually(async || {
        round += 1;
        turn.reconcile("a", json!({"image": format!("web:{round}")})).await?;
        Ok(anyhow::ensure!(
            installer.metric("kubewright_log_lines_dropped_total", &[]).await? > 0.0
        ))
    })
    .await?;
    turn.reconcile("a", json!({"image": "web:last"})).await?;
    process.terminate()?;
    eventually(async || {
        Ok(anyhow::ensure!(
            process.status()?.is_some_and(|status| status.success())
        ))
    })
    .await
}
