//! A replica takes only work that it can do, and finishes what it has begun.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kubewright::{Action, ActionState, Actions, Outcome, Setup};
use kubewright_test::{Result, Running, eventually};
use serde_json::json;
use tokio::sync::watch;

use crate::bench::*;
use crate::signs::wait_for_metric;

/// A replica whose controller waits for `Shared` state until `is_able` holds.
async fn replica(bench: &Bench, flags: &[&str], is_able: &watch::Sender<bool>) -> Result<Running> {
    let is_able = is_able.subscribe();
    let declare = |setup: &mut Setup<_>| {
        setup.shared("database", move || {
            let mut is_able = is_able.clone();
            async move { Ok(is_able.wait_for(|it| *it).await.map(drop)?) }
        });
        usual(setup)
    };
    let launch = elect(bench.launch(bench.scripted(declare, declare_children)));
    flags
        .iter()
        .fold(launch, |launch, flag| launch.flag(*flag))
        .start()
        .await
}

async fn wait_for_probe(replica: &Running, words: &str) -> Result<()> {
    eventually(async || {
        let answer = get(replica.health_url() + "/readyz?verbose").await?;
        Ok(ensure!(answer.contains(words), "{answer}"))
    })
    .await
}

/// Waits for ten renewals of the Lease, which is longer than a replica takes to join.
async fn wait_for_renewals(bench: &Bench) -> Result<()> {
    let leases = Api::<Lease>::namespaced(bench.cluster.client(), &format!("{}-system", bench.name()));
    let mut seen = std::collections::BTreeSet::new();
    eventually(async || {
        seen.insert(leases.get(bench.name()).await?.metadata.resource_version);
        Ok(ensure!(seen.len() > 10))
    })
    .await
}

#[tokio::test]
async fn a_replica_whose_controller_cannot_start_takes_no_slot_and_is_not_ready() -> Result<()> {
    let bench = Bench::new().await?;
    let (able, not_yet) = (watch::Sender::new(true), watch::Sender::new(false));
    let first = replica(&bench, &["--auto-shard"], &able).await?;
    wait_for_metric(&first, "kubewright_slots", &[], |it| it == 64.0).await?;
    let second = replica(&bench, &["--auto-shard"], &not_yet).await?;
    wait_for_renewals(&bench).await?;
    assert_eq!(second.metric("kubewright_slots", &[]).await?, 0.0);
    wait_for_probe(&second, "[-]controllers failed").await?;
    wait_for_probe(&first, "[+]controllers ok").await?;

    not_yet.send_replace(true);
    wait_for_metric(&second, "kubewright_slots", &[], |it| it == 32.0).await?;
    wait_for_probe(&second, "[+]controllers ok").await
}

#[tokio::test]
async fn the_lead_goes_to_a_replica_that_can_work() -> Result<()> {
    let bench = Bench::new().await?;
    let (able, unable) = (watch::Sender::new(true), watch::Sender::new(false));
    let mut first = replica(&bench, &[], &able).await?;
    bench.reach("a", json!({}), "True").await?;
    let _second = replica(&bench, &[], &unable).await?;
    first.stop().await?;
    // The second has seen by now that the Lease is free.
    let _third = replica(&bench, &[], &able).await?;
    bench.reach("a", json!({"n": 1}), "True").await.map(drop)
}

struct Export(Arc<AtomicBool>);

impl Action for Export {
    async fn run(&self) -> kubewright::Result<()> {
        std::future::pending().await
    }

    async fn finish(&self, _: &ActionState) {
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.0.store(true, Ordering::SeqCst);
    }
}

#[tokio::test]
async fn a_final_step_runs_at_shutdown_beside_a_pass_that_does_not_end() -> Result<()> {
    let bench = Bench::new().await?;
    let has_finished = Arc::<AtomicBool>::default();
    let declare = |setup: &mut Setup<_>| (usual(setup), setup.actions(Default::default()), has_finished.clone());
    let operator = bench.scripted(
        declare,
        |(_, actions, flag): &(Usual, Actions, Arc<AtomicBool>), widget, pass| {
            Box::pin(async move {
                if widget.spec.mode == "hang" {
                    std::future::pending::<()>().await;
                }
                actions.declare(pass, "export", Export(flag.clone()));
                Ok(Outcome::done())
            })
        },
    );
    let mut running = bench
        .launch(operator)
        .flag("--graceful-shutdown-timeout=2s")
        .start()
        .await?;
    bench.reach("busy", json!({}), "True").await?;
    bench.set("slow", json!({"mode": "hang"})).await?;
    bench.wait_passes("slow", |seen| !seen.is_empty()).await?;
    running.stop().await?;
    assert!(has_finished.load(Ordering::SeqCst));
    Ok(())
}
