//! Status, backoff, pausing and Events.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kubewright::{Backoff, Error, Key, Outcome, Pass, Reconciler, Setup, Singleton};
use kubewright_test::{Result, eventually};
use parking_lot::Mutex;
use serde_json::json;

use crate::bench::*;

fn conditions(widget: Widget) -> Vec<String> {
    let standard = widget.status.unwrap().standard;
    assert_eq!(standard.observed_generation(), widget.metadata.generation);
    standard
        .conditions()
        .iter()
        .map(|c| format!("{}={} {}", c.type_, c.status, c.reason))
        .collect()
}

#[tokio::test]
async fn each_ending_has_its_kstatus_conditions() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .start(usual, |_, widget, _| {
            Box::pin(async move {
                match widget.spec.mode.as_str() {
                    "wait" => Ok(Outcome::waiting("not a legal reason!", "é".repeat(50_000))),
                    "fail" => Err("it broke".into()),
                    "stall" => Err(Error::terminal("bad spec").reason("BadSpec")),
                    _ => Ok(Outcome::done()),
                }
            })
        })
        .await?;
    for (mode, ready, expected) in [
        (
            "wait",
            "False",
            &["Ready=False NotALegalReason", "Reconciling=True NotALegalReason"][..],
        ),
        (
            "fail",
            "False",
            &["Ready=False ReconcileError", "Reconciling=True ReconcileError"],
        ),
        ("stall", "False", &["Ready=False BadSpec", "Stalled=True BadSpec"]),
        ("done", "True", &["Ready=True Reconciled"]),
    ] {
        assert_eq!(
            conditions(bench.reach("a", json!({"mode": mode}), ready).await?),
            expected
        );
    }
    bench.reach("stalled", json!({"mode": "stall"}), "BadSpec").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(bench.passes("stalled").len(), 1);
    assert_eq!(bench.next_pass(&operator, "stalled").await?["state"], "stalled");
    Ok(())
}

#[tokio::test]
async fn a_changing_status_does_not_defeat_the_backoff() -> Result<()> {
    let bench = Bench::new().await?;
    bench.faults.slow_responses();
    let hour = Backoff::custom(|_| Duration::from_secs(3600));
    let operator = bench
        .start(
            |setup| usual(setup.backoff(hour)),
            |handles, _, pass| {
                Box::pin(async move {
                    handles.maps.apply(pass, config_map("c", fastrand::u32(..))).await?;
                    Err(format!("request {} failed", fastrand::u64(..)).into())
                })
            },
        )
        .await?;
    bench.reach("a", json!({}), "False").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(bench.passes("a").len(), 1);
    assert_eq!(bench.next_pass(&operator, "a").await?["cause"], "retry");
    Ok(())
}

#[tokio::test]
async fn the_backoff_counts_each_objects_failures_and_a_success_resets_it() -> Result<()> {
    let bench = Bench::new().await?;
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = asked.clone();
    let backoff = Backoff::custom(move |failures| {
        record.lock().push(failures);
        if failures < 3 {
            Duration::ZERO
        } else {
            Duration::from_secs(3600)
        }
    });
    let _operator = bench
        .start(
            |setup| usual(setup.backoff(backoff)),
            |_, widget, _| {
                Box::pin(async move {
                    if widget.spec.n == 0 {
                        Ok(Outcome::done())
                    } else {
                        Err("no".into())
                    }
                })
            },
        )
        .await?;
    for (name, n, total) in [("a", 1, 3), ("b", 1, 6), ("a", 0, 6), ("a", 2, 9)] {
        bench
            .reach(name, json!({"n": n}), if n == 0 { "True" } else { "False" })
            .await?;
        eventually(async || Ok(ensure!(asked.lock().len() == total))).await?;
    }
    assert_eq!(*asked.lock(), [1, 2, 3].repeat(3));
    Ok(())
}

fn note_the_uid<'a>(
    (handles, gate): &'a (Usual, Gate),
    widget: &'a Widget,
    pass: &'a kubewright::Pass<Widget>,
) -> Step<'a> {
    Box::pin(async move {
        handles.status.update(pass, |status| status.note = widget.uid());
        if widget.spec.mode == "checkpoint" {
            handles.status.checkpoint(pass).await?;
        }
        gate.pass().await;
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn a_status_survives_an_edit_but_never_reaches_a_new_object_of_the_same_name() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let _operator = bench.start(|setup| (usual(setup), gate.clone()), note_the_uid).await?;
    let first = bench.set("a", json!({})).await?;
    gate.reached().await;
    bench.faults.hold("widgets");
    bench.set("a", json!({"n": 1})).await?;
    gate.let_one_through();
    gate.reached().await;
    let status = bench.get::<Widget>("a").await?.unwrap().status.unwrap();
    assert_eq!(
        (status.note, status.standard.observed_generation()),
        (first.uid(), Some(1))
    );

    bench.delete::<Widget>("a").await?;
    bench.set("a", json!({"n": 2})).await?;
    gate.let_one_through();
    gate.reached().await;
    assert_eq!(bench.passes("a"), [0, 1, 2]);
    assert!(bench.get::<Widget>("a").await?.unwrap().status.is_none());
    Ok(())
}

#[tokio::test]
async fn a_checkpoint_is_stored_before_the_pass_ends() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let _operator = bench.start(|setup| (usual(setup), gate.clone()), note_the_uid).await?;
    let widget = bench.set("a", json!({"mode": "checkpoint"})).await?;
    gate.reached().await;
    assert_eq!(
        bench.get::<Widget>("a").await?.unwrap().status.unwrap().note,
        widget.uid()
    );
    Ok(())
}

#[tokio::test]
async fn each_pause_annotation_holds_the_object_and_shows_as_a_condition() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .start(|setup| usual(setup.pause_annotation("mine.io/stop")), declare_children)
        .await?;
    bench.reach("a", json!({}), "True").await?;
    for (n, annotation) in [
        (1, "test.example.com/paused"),
        (2, "cluster.x-k8s.io/paused"),
        (3, "mine.io/stop"),
    ] {
        bench
            .patch::<Widget>(
                "a",
                json!({"metadata": {"annotations": {annotation: ""}}, "spec": {"n": n}}),
            )
            .await?;
        let paused = bench.wait_condition::<Widget>("a", "Paused", "True").await?;
        assert!(!bench.passes("a").contains(&n));
        assert!(paused.status.unwrap().standard.observed_generation() < paused.metadata.generation);
        bench
            .patch::<Widget>("a", json!({"metadata": {"annotations": {annotation: "false"}}}))
            .await?;
        assert_eq!(conditions(bench.wait_ready("a").await?), ["Ready=True Reconciled"]);
    }
    Ok(())
}

#[tokio::test]
async fn events_keep_each_note_count_repeats_and_fit_the_limits() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .start(usual, |_, _, pass| {
            Box::pin(async move {
                for note in ["first", "second", "second", "second"] {
                    pass.event("Noted", note);
                }
                Err(Error::terminal("é".repeat(2000)))
            })
        })
        .await?;
    let name = "long.".repeat(50) + "x";
    bench.set(&name, json!({})).await?;
    eventually(async || {
        let events = bench.events(&name).await?.into_iter();
        let mut seen: Vec<_> = events
            .map(|e| {
                format!(
                    "{} {:.6} x{}",
                    e.type_.unwrap(),
                    e.note.unwrap(),
                    e.series.map_or(1, |s| s.count)
                )
            })
            .collect();
        seen.sort();
        ensure!(
            seen == ["Normal first x1", "Normal second x3", "Warning éééééé x1"],
            "{seen:?}"
        );
        Ok(())
    })
    .await
}

struct Lone;

impl Reconciler for Lone {
    type Target = Singleton;

    async fn reconcile(&self, _: &Self::Target, _: &Pass<Self::Target>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn a_key_that_is_not_the_singletons_gets_no_pass() -> Result<()> {
    let bench = Bench::new().await?;
    bench.set("a", json!({})).await?;
    let mut trigger = None;
    let operator = bench.operator().controller("lone", |setup: &mut Setup<Lone>| {
        setup.status_on::<Widget>(Key::new(Some(bench.name()), "a"));
        setup.owns::<ConfigMap>();
        trigger = Some(setup.trigger());
        Lone
    });
    let operator = bench.launch(operator).start().await?;
    bench.wait_ready::<Widget>("a").await?;
    trigger.unwrap().wake(&Key::new(None, "unknown"));
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "widgets/status").len(), 1);
    Ok(())
}
