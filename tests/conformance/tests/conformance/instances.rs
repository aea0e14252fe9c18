//! An operator that is started by hand, while the deployed one runs.

use anyhow::ensure;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kubewright::{Operator, OperatorError, Outcome};
use kubewright_test::{Result, eventually};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::bench::*;

type Process = JoinHandle<Result<(), OperatorError>>;

/// With an administrator's kubeconfig, as a developer has.
fn start(bench: &Bench, operator: Operator, flags: &str) -> Process {
    let quiet = "--health-probe-bind-address=0 --metrics-bind-address=0 --leader-elect-retry-period=300ms";
    let line = format!("{quiet} --namespace={} {flags}", bench.name());
    let flags: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
    tokio::spawn(operator.run(bench.cluster.client(), flags, std::future::pending()))
}

fn deployed(bench: &Bench, flags: &str) -> Process {
    let flags = format!("--leader-elect --leader-election-namespace={} {flags}", bench.name());
    start(bench, bench.scripted(usual, declare_children), &flags)
}

/// This build declares no child, so any pass of it prunes them all.
fn by_hand(bench: &Bench, flags: &str) -> Process {
    let operator = bench.scripted(usual, |_, _, _| Box::pin(async { Ok(Outcome::done()) }));
    start(bench, operator, flags)
}

async fn refusal(process: Process) -> Result<String> {
    eventually(async || Ok(ensure!(process.is_finished(), "it runs beside the deployed one"))).await?;
    Ok(process.await?.unwrap_err().to_string())
}

#[tokio::test]
async fn it_ends_before_any_pass_however_the_deployed_one_holds_its_leases() -> Result<()> {
    let check = async |theirs: &str, ours: &str| {
        let bench = Bench::new().await?;
        let _deployed = deployed(&bench, theirs);
        let mut widget = Widget::new("a", from(json!({"children": ["key"]})));
        widget.metadata.labels = Some([(format!("{DOMAIN}/shard"), "a".to_owned())].into());
        bench.apply(&widget).await?;
        let before = bench.wait_for("key", |_: &k8s_openapi::api::core::v1::ConfigMap| true);
        let before = Some(before.await?);
        let refusal = refusal(by_hand(&bench, ours)).await?;
        let lease = format!("holds the Lease {}/", bench.name());
        assert!(refusal.contains(&lease), "{theirs}: {refusal}");
        assert_eq!(bench.get("key").await?, before, "{theirs}");
        anyhow::Ok(())
    };
    tokio::try_join!(
        check("", ""),
        check("--shard=a", ""),
        check("--auto-shard", ""),
        check("--leader-election-id=custom", ""),
        check("", "--leader-elect"),
        check("", "--auto-shard"),
    )?;
    Ok(())
}

#[tokio::test]
async fn without_rights_in_the_whole_cluster_it_looks_in_the_usual_namespace() -> Result<()> {
    let bench = Bench::new().await?;
    let _deployed = elect(bench.launch(bench.scripted(usual, declare_children)))
        .start()
        .await?;
    bench.reach("a", json!({"children": ["key"]}), "True").await?;
    let ended = match bench
        .start(usual, |_, _, _| Box::pin(async { Ok(Outcome::done()) }))
        .await
    {
        Ok(by_hand) => {
            let probe = async || Ok(ensure!(get(by_hand.health_url()).await.is_err(), "it still runs"));
            eventually(probe).await?;
            { by_hand }.stop().await.unwrap_err()
        }
        Err(error) => error,
    };
    assert!(format!("{ended:#}").contains("already runs"), "{ended:#}");
    assert!(bench.has_map("key").await?);
    Ok(())
}

#[tokio::test]
async fn it_works_once_a_dead_holders_lease_has_run_out_and_ends_when_the_deployed_one_is_back() -> Result<()> {
    let bench = Bench::new().await?;
    let spec = json!({"holderIdentity": "killed", "leaseDurationSeconds": 1});
    let lease: Lease = from(json!({"metadata": {"name": bench.name()}, "spec": spec}));
    let leases = Api::namespaced(bench.cluster.client(), bench.name());
    leases.create(&Default::default(), &lease).await?;
    let process = by_hand(&bench, "");
    bench.reach("a", json!({}), "True").await?;
    let _deployed = deployed(&bench, "");
    assert!(refusal(process).await?.contains("already runs"));
    Ok(())
}

#[tokio::test]
async fn it_works_beside_one_that_has_other_namespaces_or_when_it_is_told_to() -> Result<()> {
    let (bench, apart) = (Bench::new().await?, Bench::new().await?);
    let _deployed = deployed(&bench, "--selector=!mine");
    bench.reach("a", json!({}), "True").await?;

    let _apart = start(&apart, bench.scripted(usual, declare_children), "");
    apart.reach("b", json!({}), "True").await?;

    let _told = by_hand(&bench, "--selector=mine --allow-other-instances");
    let mut widget = Widget::new("c", from(json!({})));
    widget.metadata.labels = Some([("mine".to_owned(), String::new())].into());
    bench.apply(&widget).await?;
    bench.wait_condition::<Widget>("c", "Ready", "True").await.map(drop)
}
