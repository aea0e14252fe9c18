//! Volumes that grow, and ordered updates.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kubewright::kit::{Component, Evictions, PodExec, Pods, StatefulSets, container, volume_claim};
use kubewright::{Outcome, Setup};
use kubewright_test::{Containers, Result, Running};
use serde_json::json;

use super::simulated_bench;
use crate::bench::*;

/// A Widget's mode is the size of its volumes, `n` is its version, and its children are the pods that may not restart.
async fn start(bench: &Bench) -> Result<Running> {
    let declare = |setup: &mut Setup<_>| {
        (
            StatefulSets::new(setup),
            Pods::new(setup, "db"),
            Evictions::new(setup),
            usual(setup),
        )
    };
    let started = bench.start(
        declare,
        |(sets, pods, evictions, _): &(StatefulSets, Pods, Evictions, _), widget, pass| {
            Box::pin(async move {
                let part = Component::new(widget, "db").inherit_labels(widget);
                let pod = part.pod([container("main", &format!("db:{}", widget.spec.n))]);
                let claim = volume_claim("data", &Quantity(widget.spec.mode.clone()));
                let (set, volumes) = sets.apply(pass, part.stateful_set(3, pod, [claim])).await?;
                let mut members = pods.list(pass, &part)?;
                members.sort_by_key(|member| member.name() != "a-1");
                let updated = evictions.roll(pass, &set, &members, |next| async move {
                    let is_held = widget.spec.children.iter().any(|held| held == next.name());
                    Ok(if is_held {
                        Outcome::not_ready("Unsafe", next.name())
                    } else {
                        Outcome::done()
                    })
                });
                Ok(updated.await?.and(volumes))
            })
        },
    );
    started.await
}

async fn uids(bench: &Bench) -> Result<Vec<String>> {
    let mut uids = Vec::new();
    for name in ["a-0", "a-1", "a-2"] {
        uids.extend(bench.get::<Pod>(name).await?.unwrap().uid());
    }
    Ok(uids)
}

pub(super) fn evicted(operator: &Running) -> Vec<String> {
    let requests = operator.requests().unwrap().into_iter();
    let evictions = requests.filter(|it| it.resource() == "pods/eviction" && it.code() < 300);
    evictions.map(|it| it.name().to_owned()).collect()
}

#[tokio::test]
async fn volumes_grow_under_running_pods_and_never_shrink() -> Result<()> {
    let bench = simulated_bench().await?;
    let _operator = start(&bench).await?;
    let sizes = async || {
        let claim = json!(bench.get::<PersistentVolumeClaim>("data-a-2").await?);
        let set = json!(bench.get::<StatefulSet>("a").await?);
        let template = &set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"];
        anyhow::Ok(json!([claim["status"]["capacity"]["storage"], template["storage"]]))
    };
    bench.reach("a", json!({"mode": "1Gi"}), "True").await?;
    let pods = uids(&bench).await?;
    bench
        .patch::<Widget>(
            "a",
            json!({"metadata": {"labels": {"team": "x", "helm.sh/chart": "y"}}}),
        )
        .await?;
    let set: StatefulSet = bench
        .wait_for("a", |set: &StatefulSet| set.labels().contains_key("team"))
        .await?;
    assert!(!set.labels().contains_key("helm.sh/chart"));
    bench.reach("a", json!({"mode": "2Gi"}), "True").await?;
    assert_eq!((sizes().await?, uids(&bench).await?), (json!(["2Gi", "2Gi"]), pods));

    // The rest of the spec is applied all the same.
    let refused = bench
        .reach("a", json!({"mode": "1Gi", "n": 1}), "ShrinkRefused")
        .await?;
    assert!(message(&refused, "Ready").contains("set its size back to 2Gi"));
    bench
        .wait_for("a-2", |pod: &Pod| json!(pod.spec)["containers"][0]["image"] == "db:1")
        .await?;
    bench.reach("a", json!({"mode": "2048Mi", "n": 1}), "True").await?;

    bench
        .patch::<StorageClass>("simulated", json!({"allowVolumeExpansion": false}))
        .await?;
    bench.set("a", json!({"mode": "3Gi", "n": 1})).await?;
    bench
        .wait_for("a", |widget: &Widget| {
            message(widget, "Ready").contains("must support resize")
        })
        .await?;
    assert_eq!(sizes().await?, json!(["2Gi", "2Gi"]));
    bench.reach("a", json!({"mode": "2Gi", "n": 1}), "True").await.map(drop)
}

#[tokio::test]
async fn an_update_heeds_the_hook_the_budget_and_readiness_and_goes_on_after_a_restart() -> Result<()> {
    let bench = simulated_bench().await?;
    let mut operator = start(&bench).await?;
    bench.reach("a", json!({"mode": "1Gi"}), "True").await?;
    bench
        .reach("a", json!({"mode": "1Gi", "n": 1, "children": ["a-0"]}), "Unsafe")
        .await?;
    assert_eq!(evicted(&operator), ["a-1"]);
    operator.stop().await?;

    bench.set_pod_ready("a-1", false).await?;
    let widget = bench.set("a", json!({"mode": "1Gi", "n": 1})).await?;
    bench.apply(&Component::new(&widget, "db").disruption_budget(0)).await?;
    let operator = start(&bench).await?;
    bench
        .wait_for("a", |it: &Widget| message(it, "Ready").contains("a-1 to be ready"))
        .await?;
    bench.set_pod_ready("a-1", true).await?;
    bench.wait_condition::<Widget>("a", "Ready", "EvictionRefused").await?;
    bench
        .wait_for("a", |it: &Widget| {
            message(it, "Ready").contains("The disruption budget a ")
        })
        .await?;
    let before = evicted(&operator).len();
    bench
        .patch::<PodDisruptionBudget>("a", json!({"spec": {"maxUnavailable": 1}}))
        .await?;
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(evicted(&operator)[before..], ["a-0", "a-2"]);
    Ok(())
}

#[tokio::test]
async fn a_command_that_fails_shows_neither_its_arguments_nor_its_output() -> Result<()> {
    let bench = simulated_bench().await?;
    bench
        .cluster
        .simulate_containers(Containers::default().exec(|_| Err("hunter2 is wrong".to_owned())))
        .await?;
    let declare = |setup: &mut Setup<_>| {
        (
            StatefulSets::new(setup),
            Pods::new(setup, "db"),
            PodExec::new(setup),
            usual(setup),
        )
    };
    let started = bench.start(
        declare,
        |(sets, pods, commands, _): &(StatefulSets, Pods, PodExec, _), widget, pass| {
            Box::pin(async move {
                let part = Component::new(widget, "db");
                let (_, volumes) = sets
                    .apply(pass, part.stateful_set(1, part.pod([container("main", "db:1")]), []))
                    .await?;
                if let Some(member) = pods.list(pass, &part)?.pop().filter(|member| member.is_running("main")) {
                    commands
                        .exec(pass, &member, "main", &["db", "--password=hunter2"])
                        .await?;
                }
                Ok(volumes)
            })
        },
    );
    let _operator = started.await?;
    let failed = bench.reach("a", json!({}), "ReconcileError").await?;
    assert_eq!(
        message(&failed, "Ready"),
        "cannot run db in the pod a-0: it exited with 1"
    );
    Ok(())
}
