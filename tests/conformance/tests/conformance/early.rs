//! A changed Target does not wait for every child to be listed after a start.

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kubewright::Pass;
use kubewright_test::{Result, Running, eventually};
use serde_json::json;

use crate::bench::*;

type Body = for<'a> fn(&'a Usual, &'a Widget, &'a Pass<Widget>) -> Step<'a>;

/// Leaves the Widgets `a` and `b` with children, and starts an operator that cannot finish listing them.
async fn restart_with_a_slow_list(bench: &Bench, body: Body) -> Result<Running> {
    let mut first = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["kept", "old"]}), "True").await?;
    bench.reach("b", json!({"children": ["other"]}), "True").await?;
    first.stop().await?;
    bench.faults.stall_lists("configmaps");
    let second = bench.start(usual, body).await?;
    eventually(async || {
        let requests = second.requests()?;
        let is_watching = requests.iter().any(|it| it.to_string() == "watch widgets 200");
        Ok(ensure!(is_watching, "{requests:?}"))
    })
    .await?;
    Ok(second)
}

fn has_number(map: &ConfigMap, number: &str) -> bool {
    map.data.as_ref().unwrap()["n"] == number
}

#[tokio::test]
async fn a_change_is_applied_at_once_and_pruned_and_reported_after_the_list() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = restart_with_a_slow_list(&bench, declare_children).await?;
    let passes_of_b = bench.passes("b");
    bench.set("a", json!({"children": ["kept"], "n": 1})).await?;
    bench.wait_for("kept", |map| has_number(map, "1")).await?;
    // The second change runs only after the pass for the first has ended.
    bench.set("a", json!({"children": ["kept"], "n": 2})).await?;
    bench.wait_for("kept", |map| has_number(map, "2")).await?;
    assert!(bench.has_map("old").await?);
    assert!(writes(&operator, "widgets/status").is_empty());
    assert_eq!(bench.passes("b"), passes_of_b);

    bench.faults.resume("configmaps");
    bench.wait_ready::<Widget>("a").await?;
    assert!(!bench.has_map("old").await?);
    let expected = ["patch configmaps 200", "patch configmaps 200", "delete configmaps 200"];
    assert_eq!(writes(&operator, "configmaps"), expected);
    Ok(())
}

#[tokio::test]
async fn a_pass_that_takes_an_unlisted_child_for_absent_writes_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    let careless: Body = |handles, widget, pass| {
        Box::pin(async move {
            if handles.maps.list(pass).unwrap_or_default().is_empty() {
                handles
                    .status
                    .update(pass, |status| status.note = Some("it has no children".into()));
                let _ = handles.maps.apply(pass, config_map("kept", 99)).await;
                assert!(widget.spec.n != 1, "a panic is not reported either");
            }
            declare_children(handles, widget, pass).await
        })
    };
    let operator = restart_with_a_slow_list(&bench, careless).await?;
    for n in [1, 2, 3] {
        bench.set("a", json!({"children": ["kept", "old"], "n": n})).await?;
        bench.wait_passes("a", |seen| seen.contains(&n)).await?;
    }
    for resource in ["configmaps", "widgets/status", "events"] {
        assert_eq!(writes(&operator, resource), [""; 0]);
    }
    bench.faults.resume("configmaps");
    bench.wait_for("kept", |map| has_number(map, "3")).await.map(drop)
}
