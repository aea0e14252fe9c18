//! Children that are outside the cluster.

mod accounts;
mod faults;
mod measurement;
mod ownership;
mod releases;
mod service;

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::Secret;
use kubewright::Operator;
use kubewright::outside::ManagedOptions;
use kubewright_test::{Result, Running, Sandbox, eventually};
use serde_json::{Value, json};

use self::service::*;
use crate::bench::*;

const POLL: Duration = Duration::from_millis(300);

fn spec(n: u32, children: &[&str]) -> Value {
    json!({"n": n, "mode": "login", "children": children})
}

/// Makes a Secret lead to the account of this name.
async fn log_in(sandbox: &Sandbox, secret: &str, account: &str) -> Result<Service> {
    let secret = json!({"metadata": {"name": secret}, "stringData": {"user": account}});
    sandbox.apply::<Secret>(&from(secret)).await?;
    Ok(Service::named(account))
}

async fn annotate(sandbox: &Sandbox, name: &str, annotation: &str, value: impl Into<Value>) -> Result<()> {
    let patch = json!({"metadata": {"annotations": {format!("{DOMAIN}/{annotation}"): value.into()}}});
    sandbox.patch::<Widget>(name, patch).await.map(drop)
}

async fn until(holds: impl Fn() -> bool) -> Result<()> {
    eventually(async || Ok(ensure!(holds()))).await
}

fn polling(bench: &Bench) -> Operator {
    things::<MARK>(bench.operator(), quick(POLL), ManagedOptions::default())
}

async fn start() -> Result<(Bench, Service, Running)> {
    let bench = Bench::new().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    let operator = bench.launch(polling(&bench)).start().await?;
    Ok((bench, service, operator))
}

async fn wait_for_polls(service: &Service, polls: usize) -> Result<()> {
    let before = service.0.lock().calls;
    until(|| service.0.lock().calls >= before + polls).await
}

#[tokio::test]
async fn a_resource_is_mended_pruned_and_polled_without_a_write() -> Result<()> {
    let (bench, service, operator) = start().await?;
    bench.reach("a", spec(1, &["x", "y"]), "True").await?;
    assert_eq!(service.take_writes(), ["create t1", "create t2"]);
    service.0.lock().things.get_mut("t1").unwrap().size = 9;
    until(|| service.0.lock().things["t1"].size == 1).await?;
    bench.reach("a", spec(1, &["x"]), "True").await?;
    assert_eq!(service.take_writes(), ["update t1", "delete t2"]);

    let stranger = Thing {
        name: Some("named".into()),
        ..Thing::default()
    };
    service.0.lock().insert("theirs", stranger);
    bench.reach("stalled", spec(1, &["named"]), "NotOwned").await?;
    bench.wait_event("stalled", "somebody else's").await?;
    wait_for_polls(&service, 4).await?;
    let writes = || anyhow::Ok(operator.requests()?.iter().filter(|it| it.is_write()).count());
    let before = writes()?;
    wait_for_polls(&service, 6).await?;
    assert_eq!((writes()?, service.take_writes().len()), (before, 0));
    eventually(async || Ok(ensure!(bench.next_pass(&operator, "a").await?["cause"] == "poll"))).await?;

    bench.reach("stalled", spec(1, &[]), "True").await?;

    // A pass that stops early prunes nothing.
    bench.reach("a", json!({"mode": "absent"}), "SecretMissing").await?;
    bench.reach("a", spec(1, &["x"]), "True").await?;
    service.0.lock().things.clear();
    bench.wait_event("a", "a new one takes the place of t1").await?;
    until(|| service.ids() == ["t3"]).await
}

#[tokio::test]
async fn an_annotation_asks_for_a_pass_and_an_endless_update_is_held_back() -> Result<()> {
    let bench = Bench::new().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    let operator = things::<MARK>(
        bench.operator(),
        quick(Duration::from_secs(36_000)),
        ManagedOptions::default(),
    );
    let _operator = bench.launch(operator).start().await?;
    bench.reach("a", spec(2, &["x"]), "True").await?;
    service.0.lock().things.get_mut("t1").unwrap().size = 9;
    annotate(&bench, "a", "poll", "now").await?;
    until(|| service.0.lock().things["t1"].size == 2).await?;

    service.0.lock().mood = Mood::Rounding;
    service.take_writes();
    bench.reach("a", spec(3, &["x"]), "ChildNotReady").await?;
    bench.wait_event("a", "it differs in size after each update").await?;
    assert_eq!(service.take_writes().len(), 3);
    bench.reach("a", spec(6, &["x"]), "True").await.map(drop)
}

#[tokio::test]
async fn a_plan_shows_drift_a_creation_and_a_deletion_and_only_reads() -> Result<()> {
    let (bench, service, mut operator) = start().await?;
    for name in ["a", "b"] {
        bench.reach(name, spec(1, &["x"]), "True").await?;
    }
    operator.stop().await?;
    service.0.lock().things.get_mut("t1").unwrap().size = 9;
    bench.delete::<Widget>("b").await?;
    bench.set("c", spec(1, &["x"])).await?;
    service.take_writes();
    let plan = bench.plan(polling(&bench)).await?;
    for line in [
        "> outside: update the thing x\n      size: 9 -> 1\n",
        "> outside: delete the thing x\n      its ID is t2\n",
        "> outside: create the thing x\n",
        "Writes outside the cluster: 3. ",
    ] {
        assert!(plan.contains(line), "{plan}");
    }
    assert_eq!(service.take_writes(), [""; 0]);
    Ok(())
}
