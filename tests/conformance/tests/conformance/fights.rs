//! An object that is rewritten again and again.

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kubewright::Outcome;
use kubewright_test::{Result, Running, eventually};
use serde_json::json;

use crate::bench::*;

/// Keeps patching the ConfigMap `c` until an Event says `expected`.
async fn provoke(
    bench: &Bench,
    operator: &Running,
    patch: impl Fn(u32) -> serde_json::Value,
    expected: &str,
) -> Result<()> {
    let api = Api::<ConfigMap>::namespaced(bench.cluster.client(), bench.name());
    let params = PatchParams {
        field_manager: Some("rival".into()),
        ..Default::default()
    };
    let mut round = 0;
    eventually(async || {
        round += 1;
        api.patch("c", &params, &Patch::Merge(patch(round))).await?;
        let events = bench.events("a").await?;
        ensure!(
            events
                .iter()
                .any(|event| event.note.as_ref().unwrap().contains(expected)),
            "{events:?}"
        );
        Ok(())
    })
    .await?;
    let applied = || {
        writes(operator, "configmaps")
            .iter()
            .filter(|write| write.ends_with("200"))
            .count()
    };
    let before = applied();
    let started = std::time::Instant::now();
    for round in 0..20 {
        api.patch("c", &params, &Patch::Merge(patch(round))).await?;
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    assert!(
        applied() - before <= 1 + started.elapsed().as_secs() as usize,
        "it was not slowed down"
    );
    // The user's own change is not kept waiting.
    bench.reach("a", json!({"n": 9}), "True").await.map(drop)
}

#[tokio::test]
async fn a_fight_is_slowed_down_and_names_the_field_and_the_other_manager() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    provoke(
        &bench,
        &operator,
        |_| json!({"data": {"n": "theirs"}}),
        "the manager rival keeps changing data.n",
    )
    .await?;
    assert!(
        operator
            .metric(
                "kubewright_rewrite_loops_total",
                &[r#"field="data.n""#, r#"manager="rival""#]
            )
            .await?
            >= 1.0
    );
    Ok(())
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
