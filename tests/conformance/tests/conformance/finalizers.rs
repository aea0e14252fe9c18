use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use kube::ResourceExt;
use kubewright::{Backoff, Outcome, Pass};
use kubewright_test::{Result, Running};
use parking_lot::Mutex;
use serde_json::json;

use crate::bench::*;

type Cleaner = Script<(Usual, Gate)>;

async fn cleanup(script: &Cleaner, widget: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
    match widget.spec.mode.as_str() {
        "wait" => return Ok(Outcome::waiting("Draining", "not yet")),
        "fail" => return Err("the outside system is down".into()),
        "slow" => script.handles.1.pass().await,
        _ => {}
    }
    Ok(Outcome::done())
}

fn ours(bench: &Bench) -> String {
    format!("test.example.com/{}-dns", bench.name())
}

async fn start(bench: &Bench, gate: &Gate) -> Result<Running> {
    bench
        .start(
            |setup| (usual(setup.finalizer("dns", cleanup)), gate.clone()),
            |(handles, _), w, pass| declare_children(handles, w, pass),
        )
        .await
}

#[tokio::test]
async fn the_finalizer_comes_before_the_first_reconcile_and_only_done_releases_it() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = start(&bench, &Gate::new()).await?;
    let widget = bench
        .reach("a", json!({"mode": "wait", "children": ["c"]}), "True")
        .await?;
    assert_eq!(widget.finalizers(), [&*ours(&bench)]);
    let order: Vec<_> = operator
        .requests()?
        .into_iter()
        .filter(|r| r.is_write())
        .take(2)
        .map(|r| r.to_string())
        .collect();
    assert_eq!(order, ["patch widgets 200", "patch configmaps 201"]);

    bench.delete::<Widget>("a").await?;
    bench.wait_condition::<Widget>("a", "Ready", "Draining").await?;
    bench.patch::<Widget>("a", json!({"spec": {"mode": "fail"}})).await?;
    bench.wait_condition::<Widget>("a", "Ready", "ReconcileError").await?;
    bench
        .patch::<Widget>(
            "a",
            json!({"metadata": {"annotations": {"test.example.com/paused": "true"}}, "spec": {"mode": ""}}),
        )
        .await?;
    bench.wait_condition::<Widget>("a", "Paused", "True").await?;
    assert!(bench.has_map("c").await?);
    bench
        .patch::<Widget>("a", json!({"metadata": {"annotations": null}}))
        .await?;
    bench.wait_gone::<Widget>("a").await?;
    assert_eq!(bench.passes("a").len(), 1, "a terminating object is never reconciled");
    Ok(())
}

async fn wait_five_times_and_fail_once(
    script: &Script<(Usual, AtomicU32)>,
    _: &Widget,
    _: &Pass<Widget>,
) -> kubewright::Result<Outcome> {
    match script.handles.1.fetch_add(1, Ordering::Relaxed) {
        0..5 => Ok(Outcome::waiting("Draining", "not yet")),
        5 => Err("the outside system is busy".into()),
        _ => Ok(Outcome::done()),
    }
}

#[tokio::test]
async fn a_waiting_cleanup_neither_uses_up_the_retry_limit_nor_lengthens_the_backoff() -> Result<()> {
    let bench = Bench::new().await?;
    let asked = Arc::new(Mutex::new(Vec::new()));
    let record = asked.clone();
    let quick = Backoff::custom(move |count| {
        record.lock().push(count);
        Duration::ZERO
    });
    let _operator = bench
        .start(
            |setup| {
                setup.retry_limit(3).backoff(quick);
                setup.finalizer("dns", wait_five_times_and_fail_once);
                (usual(setup), AtomicU32::new(0))
            },
            |_, _, _| Box::pin(async { Ok(Outcome::done()) }),
        )
        .await?;
    bench.reach("a", json!({}), "True").await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert_eq!(*asked.lock(), [1, 2, 3, 4, 5, 1]);
    Ok(())
}

#[tokio::test]
async fn another_finalizer_going_first_causes_no_second_cleanup() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let _operator = start(&bench, &gate).await?;
    bench.reach("a", json!({"mode": "slow"}), "True").await?;
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    bench
        .patch::<Widget>("a", finalizers(&["other.io/first", &*ours(&bench), "other.io/last"]))
        .await?;
    bench.delete::<Widget>("a").await?;
    gate.reached().await;
    bench.faults.hold("widgets");
    bench
        .patch::<Widget>("a", finalizers(&[&*ours(&bench), "other.io/last"]))
        .await?;
    gate.let_one_through();
    bench
        .wait_for("a", |widget: &Widget| widget.finalizers() == ["other.io/last"])
        .await
        .map(drop)
}

#[tokio::test]
async fn a_slow_cleanup_does_not_release_a_new_object_of_the_same_name() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let _operator = start(&bench, &gate).await?;
    bench.reach("a", json!({"mode": "slow"}), "True").await?;
    bench.delete::<Widget>("a").await?;
    gate.reached().await;
    bench.faults.hold("widgets");
    bench
        .patch::<Widget>("a", json!({"metadata": {"finalizers": null}}))
        .await?;
    let mut twin = Widget::new("a", from(json!({"mode": "slow"})));
    twin.finalizers_mut().push(ours(&bench));
    bench.apply(&twin).await?;
    bench.delete::<Widget>("a").await?;
    gate.let_one_through();
    gate.reached().await;
    assert!(
        bench.get::<Widget>("a").await?.is_some(),
        "it waits for its own cleanup"
    );
    gate.let_one_through();
    bench.wait_gone::<Widget>("a").await
}
