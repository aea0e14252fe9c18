//! An object that is rewritten again and again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kubewright::Outcome;
use kubewright_test::{Result, Running, eventually};
use serde_json::json;

use crate::bench::*;
use crate::signs::skip;

async fn patch_as_rival(bench: &Bench, name: &str, patch: serde_json::Value) -> Result<ConfigMap> {
    let params = PatchParams {
        field_manager: Some("rival".into()),
        ..Default::default()
    };
    let api = Api::<ConfigMap>::namespaced(bench.cluster.client(), bench.name());
    Ok(api.patch(name, &params, &Patch::Merge(patch)).await?)
}

/// Before the repair, another such patch would change nothing.
async fn undo_and_wait_for_repair(bench: &Bench) -> Result<()> {
    patch_as_rival(bench, "c", json!({"data": {"n": "theirs"}})).await?;
    let is_repaired = |map: &ConfigMap| json!(map)["data"]["n"] != "theirs";
    bench.wait_for("c", is_repaired).await.map(drop)
}

/// Keeps patching the ConfigMap `c` until its repair is held back, and an Event says `expected`.
async fn provoke(
    bench: &Bench,
    operator: &Running,
    patch: impl Fn(u32) -> serde_json::Value,
    expected: &str,
) -> Result<()> {
    let mut round = 0;
    eventually(async || {
        round += 1;
        patch_as_rival(bench, "c", patch(round)).await?;
        bench.wait_until_idle(operator).await?;
        let ready = message(&bench.get("a").await?.unwrap(), "Ready");
        Ok(ensure!(
            ready.contains("ConfigMap c: it is rewritten again and again"),
            "{ready}"
        ))
    })
    .await?;
    bench.wait_event("a", expected).await
}

#[tokio::test]
async fn a_fight_names_the_field_and_the_other_manager_and_slows_only_its_child() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c", "other"]}), "True").await?;
    let theirs = |_| json!({"data": {"n": "theirs"}});
    // Each round doubles the hold, which ends at a minute.
    for hold in [1, 2, 4, 8, 16, 32] {
        provoke(&bench, &operator, theirs, "the manager rival keeps changing data.n").await?;
        skip(Duration::from_secs(hold)).await;
        bench.wait_ready::<Widget>("a").await?;
    }
    provoke(&bench, &operator, theirs, "rival").await?;
    bench.delete::<ConfigMap>("other").await?;
    bench.wait_for("other", |_: &ConfigMap| true).await?;
    assert_eq!(json!(bench.get::<ConfigMap>("c").await?)["data"]["n"], "theirs");
    let labels = [r#"field="data.n""#, r#"manager="rival""#];
    assert!(operator.metric("kubewright_rewrite_loops_total", &labels).await? >= 1.0);

    // The user's own change is not kept waiting.
    bench.set("a", json!({"children": ["c"], "n": 9})).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(json!(bench.get::<ConfigMap>("c").await?)["data"]["n"], "9");
    Ok(())
}

#[tokio::test]
async fn a_fight_is_noticed_at_a_slow_pace() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    for _ in 0..5 {
        bench.wait_until_idle(&operator).await?;
        skip(Duration::from_secs(20)).await;
        undo_and_wait_for_repair(&bench).await?;
    }
    bench.wait_event("a", "the manager rival keeps changing data.n").await
}

#[tokio::test]
async fn a_fight_is_noticed_and_slowed_although_each_repair_needs_a_second_pass() -> Result<()> {
    let bench = Bench::new().await?;
    let must_fail = Arc::new(AtomicBool::new(false));
    let fails = must_fail.clone();
    let operator = bench.start(usual, move |handles, widget, pass| {
        if fails.swap(false, Ordering::SeqCst) {
            return Box::pin(async { Err(anyhow!("the database is busy").into()) });
        }
        declare_children(handles, widget, pass)
    });
    let operator = operator.await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    for _ in 0..5 {
        bench.wait_until_idle(&operator).await?;
        must_fail.store(true, Ordering::SeqCst);
        undo_and_wait_for_repair(&bench).await?;
    }
    bench.wait_event("a", "the manager rival keeps changing data.n").await?;
    // The holds grow, so one comes to outlast a round, however slow that is.
    eventually(async || {
        bench.wait_until_idle(&operator).await?;
        must_fail.store(true, Ordering::SeqCst);
        patch_as_rival(&bench, "c", json!({"data": {"n": "theirs"}})).await?;
        let was_held = eventually(async || {
            let is_held = bench.next_pass(&operator, "a").await?["cause"] == "held";
            let is_repaired = json!(bench.get::<ConfigMap>("c").await?)["data"]["n"] != "theirs";
            ensure!(is_held || is_repaired);
            Ok(is_held)
        });
        Ok(ensure!(was_held.await?, "the repair was not held back"))
    })
    .await
}

#[tokio::test]
async fn a_second_copy_of_the_operator_is_named() -> Result<()> {
    let bench = Bench::new().await?;
    let _first = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    let newer = bench.start(usual, |handles, _, pass| {
        Box::pin(async move {
            Ok(handles
                .maps
                .apply(pass, config_map("c", 7))
                .await
                .map(|_| Outcome::done())?)
        })
    });
    let _second = newer.await?;
    bench.wait_event("a", "stop the second copy of this operator").await
}

#[tokio::test]
async fn a_value_that_changes_with_every_pass_is_named() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, |handles, _, pass| {
        Box::pin(async move {
            Ok(handles
                .maps
                .apply(pass, config_map("c", fastrand::u32(..)))
                .await
                .map(|_| Outcome::done())?)
        })
    });
    let operator = operator.await?;
    bench.reach("a", json!({}), "True").await?;
    provoke(
        &bench,
        &operator,
        |round| json!({"data": {"theirs": round.to_string()}}),
        "each pass gives data.n a new value",
    )
    .await
}
