//! Processes that share the slots, and are killed, frozen and cut off. The audit log is the judge.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use kubewright_test::{Cluster, Result, Running, eventually};
use serde_json::{Value, json};

use crate::leaders::Proxy;
use crate::{PROGRAM, webapp};

const TABLE: &str = "webapp-operator.slots.table";
const APPS: usize = 12;

/// Waits until these replicas have all the slots, in even shares.
async fn shared_by(replicas: &[&Running]) -> Result<()> {
    eventually(async || {
        let mut shares = Vec::new();
        for replica in replicas {
            shares.push(replica.metric("kubewright_slots", &[]).await? as usize);
        }
        let is_even = shares.iter().all(|share| *share >= 64 / replicas.len());
        Ok(ensure!(is_even && shares.iter().sum::<usize>() == 64, "{shares:?}"))
    })
    .await
}

/// Each write to a Target or a child came from the holder of its slot, by the table of that moment. The replicas are
/// named r0, r1 and so on, in the order in which their credentials first show.
fn judge(log: &str, tables: &[Value], slots: &BTreeMap<String, String>) -> usize {
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let events: Vec<Value> = events
        .filter(|it| it["user"]["username"].as_str().unwrap().ends_with(":webapp-operator"))
        .collect();
    let credential = |event: &Value| event["user"]["extra"]["authentication.kubernetes.io/credential-id"].clone();
    let mut credentials = Vec::new();
    for event in &events {
        if !credentials.contains(&credential(event)) {
            credentials.push(credential(event));
        }
    }
    let text = |event: &Value, field: &str| event[field].as_str().unwrap().to_owned();
    let is_a_write = |it: &Value| ["create", "update", "patch"].contains(&&*text(it, "verb"));
    let is_stored = |it: &&Value| is_a_write(it) && it["responseStatus"]["code"].as_u64() < Some(300);
    let writes = || events.iter().filter(is_stored);
    let changes = writes().filter(|it| it["objectRef"]["name"] == TABLE);
    let mut changes: Vec<String> = changes.map(|it| text(it, "requestReceivedTimestamp")).collect();
    if changes.len() < tables.len() {
        // A write whose client was killed or cut off is logged as a server error, although it may have been stored.
        let cut_short = events.iter().filter(|it| {
            it["objectRef"]["name"] == TABLE && is_a_write(it) && it["responseStatus"]["code"].as_u64() >= Some(500)
        });
        let missing = tables.len() - changes.len();
        changes.extend(cut_short.map(|it| text(it, "requestReceivedTimestamp")).take(missing));
    }
    changes.sort();
    // The log was read last, so it may have later changes too.
    assert!(changes.len() >= tables.len(), "{changes:?}");

    let mut judged = 0;
    for write in writes().filter(|it| it["objectRef"]["resource"] != "events") {
        let Some(slot) = write["objectRef"]["name"].as_str().and_then(|name| slots.get(name)) else {
            continue;
        };
        let writer = credentials.iter().position(|it| *it == credential(write)).unwrap();
        let earlier = changes.partition_point(|time| *time < text(write, "requestReceivedTimestamp"));
        let Some(table) = tables.get(earlier - 1) else {
            continue;
        };
        let holder = table["members"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["slots"].get(slot).is_some());
        assert!(
            text(holder.unwrap(), "name").starts_with(&format!("r{writer}_")),
            "{write}\n{table}"
        );
        judged += 1;
    }
    judged
}

#[tokio::test]
async fn an_object_has_one_writer_through_kills_freezes_and_cuts() -> Result<()> {
    let cluster = Cluster::start().await?;
    let sandbox = cluster.sandbox().await?;
    let launch = |number: u8| {
        let launch = cluster.launch_program(PROGRAM).env("HOSTNAME", format!("r{number}"));
        let timings = ["lease-duration=5s", "renew-deadline=3s", "retry-period=400ms"];
        timings.iter().fold(launch.flag("--auto-shard"), |launch, it| {
            launch.flag(format!("--leader-elect-{it}"))
        })
    };
    let leases = Api::<Lease>::namespaced(cluster.client(), "webapp-operator-system");
    let beginning = leases
        .list(&ListParams::default())
        .await?
        .metadata
        .resource_version
        .unwrap();
    let directory = tempfile::tempdir()?;
    let kubeconfig = directory.path().join("config");
    let cut = launch(0)
        .flag("--webhook-bind-address=0")
        .env("KUBECONFIG", kubeconfig.to_str().unwrap());
    let cut = cut.env("KUBERNETES_SERVICE_HOST", "").start().await?;
    let proxy = Proxy::new(&cut, &kubeconfig).await?;
    let (killed, mut ended, frozen) = (
        launch(1).start().await?,
        launch(2).start().await?,
        launch(3).start().await?,
    );
    // The last to start serves the webhooks.
    let last = launch(4).start().await?;

    let edit = async |round: usize| {
        for n in 0..APPS {
            sandbox
                .apply(&webapp(&format!("a{n}"), json!({"image": format!("web:{round}")})))
                .await?;
            tokio::time::sleep(Duration::from_millis(40)).await;
        }
        anyhow::Ok(())
    };
    let edits = async {
        for round in 1.. {
            edit(round).await?;
        }
        anyhow::Ok(())
    };
    let troubles = async {
        shared_by(&[&cut, &killed, &ended, &frozen, &last]).await?;
        let started = Instant::now();
        ended.terminate()?;
        shared_by(&[&cut, &killed, &frozen, &last]).await?;
        println!("after SIGTERM: {:?}", started.elapsed());
        let started = Instant::now();
        drop(killed);
        shared_by(&[&cut, &frozen, &last]).await?;
        println!("after a kill, with a Lease of 5 s: {:?}", started.elapsed());
        frozen.set_frozen(true)?;
        proxy.stall();
        shared_by(&[&last]).await?;
        frozen.set_frozen(false)?;
        proxy.open();
        shared_by(&[&cut, &frozen, &last]).await
    };
    tokio::select! { result = edits => result?, result = troubles => result? }
    edit(0).await?;
    let mut slots = BTreeMap::new();
    for name in (0..APPS).map(|n| format!("a{n}")) {
        let has_the_image = |it: &Deployment| json!(it.spec).to_string().contains("\"web:0\"");
        let deployment = sandbox.wait_for(&name, has_the_image).await?;
        slots.insert(name, deployment.labels()["demo.example.com/slot"].clone());
    }

    let only_the_table = WatchParams::default()
        .fields(&format!("metadata.name={TABLE}"))
        .timeout(1);
    let history: Vec<_> = leases
        .watch(&only_the_table, &beginning)
        .await?
        .boxed()
        .try_collect()
        .await?;
    let tables = history.iter().filter_map(|event| match event {
        WatchEvent::Added(it) | WatchEvent::Modified(it) => {
            serde_json::from_str(&it.annotations()["demo.example.com/slots"]).ok()
        }
        _ => None,
    });
    let log = std::fs::read_to_string(cluster.kubeconfig().with_file_name("audit.log"))?;
    let judged = judge(&log, &tables.collect::<Vec<Value>>(), &slots);
    println!("{judged} writes were judged");
    assert!(judged > 4 * APPS);
    Ok(())
}
