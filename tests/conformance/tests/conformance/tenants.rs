//! One object's trouble is its own: it is reported on that object, and holds no other up.

use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::Pod;
use kubewright::{Backoff, Direct, External, Outcome, Pass, Reconciler, Setup};
use kubewright_test::{Result, eventually};
use serde_json::json;

use crate::bench::*;
use crate::signs::wait_for_metric;

#[tokio::test]
async fn a_blocked_eviction_is_its_objects_error_and_hides_no_other() -> Result<()> {
    let bench = Bench::new().await?;
    let objects = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}\n---\n\
                   {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 1, selector: {}}}";
    bench.apply_yaml(objects).await?;
    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    bench.patch_status::<Pod>("p", running).await?;
    let declare = |setup: &mut Setup<_>| (setup.direct(["create/eviction"]), usual(setup));
    let operator = bench
        .start(declare, |(pods, _): &(Direct<Pod>, _), widget, pass| {
            Box::pin(async move {
                pods.namespaced(pass, pass.key().namespace().unwrap())
                    .evict(&widget.spec.mode, &Default::default())
                    .await?;
                Ok(Outcome::done())
            })
        })
        .await?;
    let blocked = bench.reach("a", json!({"mode": "p"}), "False").await?;
    assert!(message(&blocked, "Ready").contains("disruption budget"), "{blocked:?}");
    assert!(operator.metric("rest_client_requests_total", &["429"]).await? >= 1.0);
    let other = bench.reach("b", json!({"mode": "absent"}), "False").await?;
    assert!(message(&other, "Ready").contains("not found"), "{other:?}");
    Ok(())
}

#[tokio::test]
async fn a_healthy_change_is_applied_while_the_writes_of_more_objects_than_workers_hang() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.faults.stall("hung");
    for n in 0..20 {
        bench
            .set(&format!("w{n}"), json!({"children": [format!("hung-{n}")]}))
            .await?;
    }
    bench.reach("healthy", json!({"children": ["c"]}), "True").await?;
    wait_for_metric(&operator, "controller_runtime_active_workers", &[], |passes| {
        passes == 20.0
    })
    .await?;
    assert_eq!(
        operator
            .metric("controller_runtime_reconcile_errors_total", &[])
            .await?,
        0.0
    );
    bench.faults.resume("hung");
    bench.wait_ready::<Widget>("w19").await.map(drop)
}

#[tokio::test]
async fn an_outage_neither_uses_up_the_retry_limit_nor_lengthens_the_backoff() -> Result<()> {
    let bench = Bench::new().await?;
    let counts = std::sync::Arc::new(parking_lot::Mutex::new(Vec::new()));
    let asked = counts.clone();
    let quick = Backoff::custom(move |count| {
        asked.lock().push(count);
        Duration::from_millis(10)
    });
    let declare = |setup: &mut Setup<_>| usual(setup.retry_limit(3).backoff(quick));
    let operator = bench
        .start(declare, |handles, widget, pass| {
            Box::pin(async move {
                handles.maps.apply(pass, config_map("c", widget.spec.n)).await?;
                Err("a real failure".into())
            })
        })
        .await?;
    bench.wait_until_idle(&operator).await?;
    bench.faults.set_offline(true);
    bench.set("a", json!({})).await?;
    bench.wait_passes("a", |seen| seen.len() >= 4).await?;
    bench.faults.set_offline(false);
    let stalled: Widget = bench.wait_condition("a", "Ready", "GaveUp").await?;
    assert!(message(&stalled, "Ready").contains("after 3 failures"), "{stalled:?}");
    // The outage counted up from 1, and the real failures start again.
    assert!(counts.lock()[1..].ends_with(&[1, 2]), "{counts:?}");
    Ok(())
}

#[tokio::test]
async fn a_standby_keeps_nothing_of_objects_that_come_and_go() -> Result<()> {
    let bench = Bench::new().await?;
    let replica = || elect(bench.launch(bench.scripted(usual, declare_children))).start();
    let mut leader = replica().await?;
    bench.reach("stays", json!({}), "True").await?;
    let standby = replica().await?;
    for name in ["a", "b", "c"] {
        bench.reach(name, json!({"children": [name]}), "True").await?;
        bench.delete::<Widget>(name).await?;
    }
    wait_for_metric(&standby, "kubewright_cache_objects", &[], |objects| objects == 1.0).await?;
    assert_eq!(standby.metric("workqueue_depth", &[]).await?, 0.0);
    leader.stop().await?;
    bench.wait_passes("stays", |seen| seen.len() == 2).await
}

#[derive(Debug)]
struct Unspeakable;

impl std::fmt::Display for Unspeakable {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        panic!("on purpose")
    }
}

impl std::error::Error for Unspeakable {}

struct Outside;

impl Reconciler for Outside {
    type Target = External<u8>;

    async fn reconcile(&self, _: &External<u8>, _: &Pass<External<u8>>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn no_callback_ends_the_operator_by_a_panic() -> Result<()> {
    /// It panics the first time, and then gives `value`.
    fn second_time<T: Clone>(value: T) -> impl Fn() -> std::future::Ready<kubewright::Result<T>> {
        let was_called = std::sync::atomic::AtomicBool::new(false);
        move || {
            assert!(
                was_called.swap(true, std::sync::atomic::Ordering::Relaxed),
                "on purpose"
            );
            std::future::ready(Ok(value.clone()))
        }
    }
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| {
        setup.shared("state", second_time(()));
        usual(setup.backoff(Backoff::custom(|_| panic!("on purpose"))))
    };
    let operator = bench.scripted(declare, |_, widget, _| {
        Box::pin(async move {
            match widget.spec.mode.as_str() {
                "fail" => Err("no".into()),
                "fail unspeakably" => Err(Unspeakable.into()),
                _ => Ok(Outcome::done()),
            }
        })
    });
    let operator = operator.controller("outside", |setup: &mut Setup<Outside>| {
        setup.source(Duration::from_secs(60), second_time(vec![("item".to_owned(), 1)]));
        Outside
    });
    let mut operator = bench.launch(operator).start().await?;
    for (name, mode) in [("a", "fail"), ("b", "fail unspeakably")] {
        bench.set(name, json!({"mode": mode})).await?;
        bench.wait_passes(name, |seen| seen.len() >= 2).await?;
        bench.reach(name, json!({}), "True").await?;
    }
    let passes = async || {
        operator
            .metric("controller_runtime_reconcile_total", &["outside", "success"])
            .await
    };
    eventually(async || Ok(ensure!(passes().await? == 1.0))).await?;
    operator.stop().await
}
