use anyhow::ensure;
use k8s_openapi::api::events::v1::Event;
use kube::Api;
use kubewright_test::{Cluster, Explore, Result, Sweep, eventually};

use super::*;

#[tokio::test]
async fn singleton_follows_its_file_reports_and_gives_up() -> Result<()> {
    let cluster = Cluster::start().await?;
    let file = tempfile::NamedTempFile::new()?;
    let sandbox = cluster.sandbox().await?;
    let configure = |namespace: &str, tag| {
        std::fs::write(
            &file,
            format!("{{namespace: {namespace}, server: 's:{tag}', node: 'n:{tag}'}}"),
        )
    };
    let condition = async |type_, state| {
        anyhow::Ok(
            sandbox
                .wait_condition::<Addon>(NAME, type_, state)
                .await?
                .status
                .unwrap(),
        )
    };
    let rolled_out = async |tag| {
        let wanted = json!({"server": format!("s:{tag}"), "node": format!("n:{tag}")});
        sandbox
            .wait_for(NAME, |addon: &Addon| json!(addon)["status"]["versions"] == wanted)
            .await
    };
    configure(sandbox.name(), 1)?;
    let operator = cluster.launch(operator(Backoff::custom(|_| Duration::from_millis(5))));
    let operator = operator
        .flag(format!("--config={}", file.path().display()))
        .start()
        .await?;
    condition("Progressing", "True").await?;
    condition("Available", "False").await?;
    cluster.simulate_pods().await?;
    rolled_out(1).await?;
    for (type_, state) in [
        ("Ready", "True"),
        ("Available", "True"),
        ("Progressing", "False"),
        ("Degraded", "False"),
    ] {
        condition(type_, state).await?;
    }

    sandbox.apply_yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: e, labels: {example.com/agent-environment: ''}}, data: {A: b}}").await?;
    sandbox
        .wait_for("agent-node", |set: &DaemonSet| {
            json!(set).to_string().contains(r#"{"name":"A","value":"b"}"#)
        })
        .await?;
    std::fs::write(&file, "namespace: x\nsevrer: typo\n")?;
    let degraded = condition("Degraded", "True").await?;
    assert!(
        degraded
            .standard
            .condition("Degraded")
            .unwrap()
            .message
            .contains("sevrer")
    );
    condition("Ready", "True").await?;
    configure(sandbox.name(), 2)?;
    rolled_out(2).await?;
    condition("Ready", "True").await?;

    let failures = async || operator.metric("controller_runtime_reconcile_errors_total", &[]).await;
    let before = failures().await?;
    configure("absent", 3)?;
    condition("Stalled", "GaveUp").await?;
    eventually(async || {
        let events = Api::<Event>::namespaced(cluster.client(), "default")
            .list(&Default::default())
            .await?;
        ensure!(events.iter().any(|event| {
            event
                .note
                .as_ref()
                .is_some_and(|note| note.starts_with("gave up after 15 failures"))
        }));
        Ok(())
    })
    .await?;
    assert!(failures().await? >= before + 15.0 && sandbox.get::<Deployment>("agent-server").await?.is_some());
    configure(sandbox.name(), 4)?;
    rolled_out(4).await.map(drop)
}

#[tokio::test]
#[ignore = "it takes a minute or more; `.ci/run --all` runs this"]
async fn singleton_ends_the_same_after_any_fault() -> Result<()> {
    let cluster = Cluster::start().await?;
    let file = tempfile::NamedTempFile::new()?;
    cluster.simulate_pods().await?;
    std::fs::write(&file, "{namespace: default, server: 's:1', node: 'n:1'}")?;
    let sweep =
        Sweep::new(&cluster, || operator(Backoff::default())).flag(format!("--config={}", file.path().display()));
    sweep
        .run(async |sandbox| sandbox.wait_ready::<Addon>(NAME).await.map(drop))
        .await
}

fn explorer(cluster: &Cluster) -> Explore {
    let config = concat!("--config=", env!("CARGO_MANIFEST_DIR"), "/singleton/config.yaml");
    Explore::new(cluster, || operator(Backoff::default())).flag(config)
}

#[tokio::test]
async fn explore_singleton() -> Result<()> {
    explorer(&Cluster::start().await?).seeds(0..8).run().await
}
