//! The rarer things that a pass does with its children, its reads and its outcome.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PropagationPolicy;
use kube::{Resource, ResourceExt};
use kubewright::{Direct, Outcome, Setup, Watched};
use kubewright_test::Result;
use serde_json::json;

use crate::bench::*;

#[tokio::test]
async fn a_pass_that_is_done_but_not_ready_prunes_and_a_reserved_condition_is_warned_of() -> Result<()> {
    let bench = Bench::new().await?;
    let started = bench.start(usual, |handles, widget, pass| {
        Box::pin(async move {
            handles.status.set_condition(pass, "Ready", true, "Mine", "");
            let declared = declare_children(handles, widget, pass).await?;
            Ok(declared.but_not_ready("Lagging", "a replica is behind"))
        })
    });
    let _operator = started.await?;
    bench.reach("a", json!({"children": ["x", "y"]}), "Lagging").await?;
    let widget = bench.reach("a", json!({"children": ["x"]}), "Lagging").await?;
    assert_eq!(message(&widget, "Ready"), "a replica is behind");
    assert!(bench.has_map("x").await? && !bench.has_map("y").await?);
    bench.wait_event("a", "Outcome::not_ready").await
}

#[tokio::test]
async fn a_child_is_built_once_updated_only_while_it_exists_and_can_leave_its_dependents() -> Result<()> {
    let bench = Bench::new().await?;
    let builds = Arc::new(AtomicU32::new(0));
    let declare = |setup: &mut Setup<_>| (usual(setup), builds.clone());
    let started = bench.start(declare, |(usual, builds): &(Usual, Arc<AtomicU32>), widget, pass| {
        Box::pin(async move {
            let maps = &usual.maps;
            if widget.spec.mode == "ensure" {
                let build = async { Ok(config_map("m", builds.fetch_add(1, Ordering::Relaxed))) };
                maps.ensure_with(pass, "m", build).await?;
            } else if let Some(map) = maps.update(pass, config_map("m", widget.spec.n)).await?
                && widget.spec.mode == "orphan"
            {
                maps.delete_with(pass, &map, PropagationPolicy::Orphan).await?;
            }
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    bench.reach("a", json!({"mode": "update"}), "True").await?;
    assert!(!bench.has_map("m").await?);
    bench.reach("a", json!({"mode": "ensure"}), "True").await?;
    bench.reach("a", json!({"mode": "ensure", "n": 1}), "True").await?;
    assert_eq!(builds.load(Ordering::Relaxed), 1);
    bench.reach("a", json!({"mode": "update", "n": 7}), "True").await?;
    let map = bench.get::<ConfigMap>("m").await?.unwrap();
    assert_eq!(map.data.as_ref().unwrap()["n"], "7");

    let mut dependent = config_map("dependent", 0);
    dependent.owner_references_mut().extend(map.owner_ref(&()));
    bench.apply(&dependent).await?;
    bench.set("a", json!({"mode": "orphan", "n": 7})).await?;
    bench
        .wait_for("dependent", |it: &ConfigMap| it.owner_references().is_empty())
        .await?;
    bench.wait_gone::<ConfigMap>("m").await?;
    bench.wait_until_idle(&operator).await?;
    assert!(!bench.has_map("m").await?);
    Ok(())
}

#[tokio::test]
async fn metadata_is_read_with_no_request() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| (setup.watches(), usual(setup));
    let started = bench.start(declare, |(secrets, usual): &(Watched<Secret>, Usual), _, pass| {
        Box::pin(async move {
            let labels = secrets.metadata(pass, "s")?.and_then(|metadata| metadata.labels);
            let note = format!("{} {}", secrets.list_metadata(pass)?.len(), json!(labels));
            usual.status.update(pass, |status| status.note = Some(note));
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    bench.reach("a", json!({}), "True").await?;
    bench
        .apply::<Secret>(&from(json!({"metadata": {"name": "s", "labels": {"a": "b"}}})))
        .await?;
    bench
        .wait_for("a", |widget: &Widget| json!(widget.status)["note"] == r#"1 {"a":"b"}"#)
        .await?;
    assert!(
        !operator
            .requests()?
            .iter()
            .any(|it| it.verb() == "get" && it.resource() == "secrets")
    );
    Ok(())
}

#[tokio::test]
async fn a_refusal_of_a_direct_request_reads_as_the_server_worded_it() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| (setup.direct(["get"]), usual(setup));
    let started = bench.start(declare, |(secrets, _): &(Direct<Secret>, Usual), _, pass| {
        Box::pin(async move {
            let namespace = pass.key().namespace().unwrap();
            secrets.namespaced(pass, namespace).get("absent").await?;
            Ok(Outcome::done())
        })
    });
    let _operator = started.await?;
    let widget = bench.reach("a", json!({}), "False").await?;
    assert_eq!(message(&widget, "Ready"), r#"secrets "absent" not found: NotFound"#);
    Ok(())
}
