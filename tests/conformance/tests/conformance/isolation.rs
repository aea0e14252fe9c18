//! One object cannot hurt another, and neither can an outage.

use std::time::Duration;

use anyhow::ensure;
use kubewright::{Backoff, Outcome};
use kubewright_test::{Result, eventually};
use serde_json::json;

use crate::bench::*;
use crate::faults::Faults;
use crate::signs::wait_for_metric;

fn misbehave<'a>(handles: &'a Usual, widget: &'a Widget, pass: &'a kubewright::Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        handles
            .status
            .update(pass, |status| status.note = Some("before".into()));
        match widget.spec.mode.as_str() {
            "panic" => panic!("on purpose"),
            "hang" => std::future::pending().await,
            _ => declare_children(handles, widget, pass).await,
        }
    })
}

#[tokio::test]
async fn panics_and_hangs_are_reported_on_their_object_and_stop_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .start(
            |setup| usual(setup.workers(1).timeout(Duration::from_secs(2))),
            misbehave,
        )
        .await?;
    for (mode, reason) in [("panic", "Panic"), ("hang", "Timeout")] {
        let widget = bench.reach(mode, json!({"mode": mode}), reason).await?;
        assert_eq!(
            widget.status.unwrap().note.unwrap(),
            "before",
            "the status is still written"
        );
    }
    bench.reach("healthy", json!({}), "True").await?;
    for metric in [
        "controller_runtime_reconcile_panics_total",
        "controller_runtime_reconcile_timeouts_total",
    ] {
        assert!(operator.metric(metric, &[]).await? >= 1.0);
    }
    bench.reach("panic", json!({}), "True").await.map(drop)
}

#[tokio::test]
async fn a_shutdown_lets_a_pass_end_but_does_not_wait_for_a_hung_one() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let held = gate.clone();
    let operator = bench.scripted(
        move |setup| (usual(setup.timeout(Duration::MAX)), held),
        |(handles, gate), widget, pass| {
            Box::pin(async move {
                if widget.spec.mode != "hang" {
                    gate.pass().await;
                }
                misbehave(handles, widget, pass).await
            })
        },
    );
    let mut operator = bench
        .launch(operator)
        .flag("--graceful-shutdown-timeout=4s")
        .start()
        .await?;
    bench.set("hung", json!({"mode": "hang"})).await?;
    bench.set("slow", json!({"children": ["c"]})).await?;
    gate.reached().await;
    operator.terminate()?;
    eventually(async || {
        Ok(ensure!(
            get(operator.health_url() + "/readyz").await?.contains("shutting down")
        ))
    })
    .await?;
    gate.let_one_through();
    operator.stop().await?;
    assert!(bench.has_map("c").await?);
    Ok(())
}

#[tokio::test]
async fn an_unreadable_object_is_named_keeps_its_children_and_stops_no_other() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("bad", json!({"children": ["c"]}), "True").await?;
    assert!(
        bench
            .patch::<Widget>("bad", json!({"spec": {"n": 5_000_000_000_u64}}))
            .await
            .is_err(),
        "it is stored, and unreadable"
    );
    bench.reach("during", json!({}), "True").await?;
    drop(operator);
    let operator = bench
        .start(
            |setup| (usual(setup), setup.watches::<Widget>()),
            |(_, widgets), widget, pass| {
                Box::pin(async move { Ok(widgets.get(pass, &widget.spec.mode).map(|_| Outcome::done())?) })
            },
        )
        .await?;
    bench.reach("after", json!({}), "True").await?;
    let reader = bench.reach("reader", json!({"mode": "bad"}), "Unreadable").await?;
    assert!(
        message(&reader, "Ready").contains("/bad: spec.n: invalid value"),
        "{reader:?}"
    );
    eventually(async || {
        ensure!(
            bench
                .events("bad")
                .await?
                .iter()
                .any(|event| event.note.as_ref().unwrap().contains("spec.n"))
        );
        ensure!(operator.metric("kubewright_unreadable_targets_total", &[]).await? > 0.0);
        Ok(())
    })
    .await?;
    assert!(bench.has_map("c").await?);
    Ok(())
}

#[tokio::test]
async fn workers_bound_the_passes_that_run_at_once() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let held = gate.clone();
    let declare = move |setup: &mut kubewright::Setup<_>| {
        setup.workers(2);
        held
    };
    let operator = bench
        .start(declare, |gate, _, _| {
            Box::pin(async move { Ok(gate.pass().await).map(|()| Outcome::done()) })
        })
        .await?;
    for name in ["a", "b", "c", "d", "e"] {
        bench.set(name, json!({})).await?;
    }
    eventually(async || Ok(ensure!(operator.metric("workqueue_depth", &[]).await? == 3.0))).await?;
    assert_eq!(operator.metric("controller_runtime_active_workers", &[]).await?, 2.0);
    for _ in 0..5 {
        gate.let_one_through();
    }
    bench.wait_passes("e", |seen| seen.len() == 1).await
}

#[tokio::test]
async fn an_outage_marks_no_object_and_its_end_cuts_the_backoff_short() -> Result<()> {
    let bench = Bench::new().await?;
    let hour = Backoff::custom(|_| Duration::from_secs(3600));
    let operator = bench
        .start(|setup| usual(setup.backoff(hour)), declare_children)
        .await?;
    bench.reach("a", json!({}), "True").await?;
    bench.faults.set_offline(true);
    bench.set("a", json!({"children": ["c"], "n": 1})).await?;
    bench.wait_passes("a", |seen| seen.ends_with(&[1])).await?;
    wait_for_metric(&operator, "controller_runtime_reconcile_errors_total", &[], |errors| {
        errors >= 1.0
    })
    .await?;
    // The watch that this ends keeps trying, and so is what notices the API server's return.
    bench.faults.expire("configmaps");
    wait_for_metric(&operator, "rest_client_requests_total", &["<error>", "GET"], |failed| {
        failed >= 1.0
    })
    .await?;
    bench.faults.set_offline(false);
    bench.wait_ready::<Widget>("a").await?;
    assert!(bench.events("a").await?.is_empty());
    Ok(())
}

/// Only the Lease is out of reach, so nothing but the leader's own clock keeps it from writing.
#[tokio::test]
async fn a_leader_that_cannot_renew_cancels_its_passes_and_stands_by() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let held = gate.clone();
    let first = bench.scripted(
        move |setup| (usual(setup), held),
        |(handles, gate), widget, pass| {
            Box::pin(async move { (gate.pass().await, declare_children(handles, widget, pass).await).1 })
        },
    );
    let second = bench.scripted(usual, declare_children);
    let first_monitor = first.monitor();
    let second_monitor = second.monitor();
    let first = elect(bench.launch(first)).start().await?;
    bench.set("a", json!({"children": ["c"]})).await?;
    gate.reached().await;
    let mut second = elect(bench.launch(second))
        .wrap_client(|client| Faults::default().wrap(client))
        .start()
        .await?;
    second_monitor.synced().await;
    assert!(first_monitor.is_leader() && !second_monitor.is_leader());

    bench.faults.stall("leases");
    second_monitor.leading().await;
    assert!(!first_monitor.is_leader());
    first_monitor.standing_by().await;
    assert_eq!(first.metric("controller_runtime_active_workers", &[]).await?, 0.0);
    gate.let_one_through();
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(writes(&first, "configmaps"), [""; 0]);

    bench.faults.resume("leases");
    second.stop().await?;
    for _ in 0..9 {
        gate.let_one_through();
    }
    bench.reach("a", json!({"n": 1}), "True").await.map(drop)
}
