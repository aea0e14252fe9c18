//! Which namespaces, objects and kinds an operator sees.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use kubewright::{Outcome, Owned, OwnedOptions};
use kubewright_test::{Result, Sandbox, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bench::*;

#[tokio::test]
async fn the_namespace_selector_follows_labels_and_leaving_deletes_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    let other = bench.cluster.sandbox().await?;
    let label = async |sandbox: &Sandbox, on: bool| {
        sandbox
            .patch::<Namespace>(
                sandbox.name(),
                json!({"metadata": {"labels": {bench.name(): on.then_some("")}}}),
            )
            .await
    };
    let set = async |n: u32| {
        other
            .apply(&Widget::new("b", from(json!({"n": n, "children": ["c"]}))))
            .await
    };
    label(&bench, true).await?;
    set(1).await?;
    let faults = bench.faults.clone();
    let launch = bench
        .cluster
        .launch(bench.scripted(usual, declare_children))
        .wrap_client(|client| faults.wrap(client));
    let operator = launch
        .flag(format!("--namespace-selector={}", bench.name()))
        .start()
        .await?;
    bench.reach("a", json!({}), "True").await?;
    assert!(bench.passes("b").is_empty());

    // No pass may run before the new namespace's children are known.
    bench.faults.stall("configmaps");
    label(&other, true).await?;
    let cached = async |count| {
        eventually(async || {
            anyhow::ensure!(operator.metric("kubewright_cache_objects", &["Widget"]).await? == count);
            Ok(())
        })
        .await
    };
    cached(2.0).await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    assert!(bench.passes("b").is_empty());
    bench.faults.resume("configmaps");
    other.wait_ready::<Widget>("b").await?;

    label(&other, false).await?;
    cached(1.0).await?;
    set(2).await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    assert!(!bench.passes("b").contains(&2) && other.get::<ConfigMap>("c").await?.is_some());
    label(&other, true).await?;
    other.wait_ready::<Widget>("b").await.map(drop)
}

#[tokio::test]
async fn the_selector_narrows_the_targets_but_not_what_they_read() -> Result<()> {
    let bench = Bench::new().await?;
    bench.set("theirs", json!({})).await?;
    bench.set("ours", json!({})).await?;
    bench
        .patch::<Widget>("ours", json!({"metadata": {"labels": {"shard": "a"}}}))
        .await?;
    let operator = bench.scripted(
        |setup| (setup.watches::<Widget>(), usual(setup)),
        |(widgets, _), _, pass| {
            Box::pin(async move {
                widgets
                    .get(pass, "theirs")?
                    .map(|_| Outcome::done())
                    .ok_or("unseen".into())
            })
        },
    );
    let operator = bench
        .launch(operator)
        .flag("--selector=shard in (a, b)")
        .start()
        .await?;
    bench.wait_ready::<Widget>("ours").await?;
    bench.wait_until_idle(&operator).await?;
    assert!(bench.passes("theirs").is_empty());
    Ok(())
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "optional.example.com", version = "v1", kind = "Extra", namespaced)]
struct ExtraSpec {}

/// It has a cluster of its own, as a new CRD restarts the garbage collector and a deleted one holds it up.
#[tokio::test]
async fn an_optional_kind_comes_and_goes_without_a_restart() -> Result<()> {
    let bench = Bench::on(kubewright_test::Cluster::start().await?).await?;
    bench.cluster.install_crds([Widget::crd()]).await?;
    let declare =
        |setup: &mut kubewright::Setup<_>| (setup.owns_with(OwnedOptions::default().optional()), usual(setup));
    let _operator = bench
        .start(declare, |(extras, handles): &(Owned<Extra>, Usual), _, pass| {
            Box::pin(async move {
                handles
                    .status
                    .set_condition(pass, "Served", extras.is_served(pass), "Checked", "");
                if extras.is_served(pass) {
                    extras.apply(pass, Extra::new("e", ExtraSpec {})).await?;
                }
                Ok(Outcome::done())
            })
        })
        .await?;
    bench.reach("a", json!({}), "True").await?;
    for _ in 0..2 {
        bench.wait_condition::<Widget>("a", "Served", "False").await?;
        bench.wait_ready::<Widget>("a").await?;
        bench.cluster.install_crds([Extra::crd()]).await?;
        bench.wait_for::<Extra>("e", |_| true).await?;
        bench.wait_condition::<Widget>("a", "Served", "True").await?;
        bench.delete::<CustomResourceDefinition>(Extra::crd_name()).await?;
        bench.wait_gone::<CustomResourceDefinition>(Extra::crd_name()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_namespace_that_leaves_during_a_pass_gets_no_status() -> Result<()> {
    let bench = Bench::new().await?;
    let label = async |on: bool| {
        let labels = json!({"metadata": {"labels": {bench.name(): on.then_some("")}}});
        bench.patch::<Namespace>(bench.name(), labels).await
    };
    label(true).await?;
    let gate = Gate::new();
    let declare = |setup: &mut kubewright::Setup<_>| (usual(setup), gate.clone());
    let operator = bench.scripted(declare, |(usual, gate): &(Usual, Gate), widget, pass| {
        Box::pin(async move {
            if widget.spec.n == 1 {
                gate.pass().await;
            }
            Ok(match usual.maps.list(pass) {
                Ok(_) => kubewright::Outcome::done(),
                Err(error) => kubewright::Outcome::not_ready("Unknown", error.to_string()),
            })
        })
    });
    let launch = bench.cluster.launch(operator);
    let operator = launch
        .flag(format!("--namespace-selector={}", bench.name()))
        .start()
        .await?;
    let before = bench.reach("a", json!({}), "True").await?;
    bench.set("a", json!({"n": 1})).await?;
    gate.reached().await;
    label(false).await?;
    crate::signs::wait_for_metric(&operator, "kubewright_cache_objects", &["Widget"], |it| it == 0.0).await?;
    gate.let_one_through();
    crate::signs::wait_for_metric(&operator, "controller_runtime_active_workers", &[], |it| it == 0.0).await?;
    assert_eq!(
        json!(bench.get::<Widget>("a").await?.unwrap().status),
        json!(before.status)
    );
    Ok(())
}
