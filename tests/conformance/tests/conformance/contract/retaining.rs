//! What holds data, or opens it, stays.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Secret};
use kube::api::Patch;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kubewright::{Outcome, Owned, OwnedOptions, Setup};
use kubewright_test::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

#[tokio::test]
async fn a_volume_outlives_its_target_even_if_an_earlier_release_gave_that_a_finalizer() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| {
        let options = OwnedOptions::default().ready_when(|_| true);
        (setup.owns_with(options), usual(setup))
    };
    let started = bench.start(declare, |(volumes, _): &(Owned<PersistentVolume>, Usual), widget, pass| {
        Box::pin(async move {
            let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadOnlyMany"], "hostPath": {"path": "/a"}});
            let volume = json!({"metadata": {"name": widget.namespace()}, "spec": spec});
            volumes.apply(pass, from(volume)).await?;
            Ok(Outcome::done())
        })
    });
    let _operator = started.await?;
    bench.reach("a", json!({}), "True").await?;
    let finalizer = format!("{DOMAIN}/{}-widget-children", bench.name());
    bench
        .patch::<Widget>("a", json!({"metadata": {"finalizers": [finalizer]}}))
        .await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    let volume = bench.get::<PersistentVolume>(bench.name()).await?;
    assert!(volume.is_some_and(|it| it.metadata.deletion_timestamp.is_none()));
    Ok(())
}

#[tokio::test]
async fn a_secret_that_was_made_once_stays_like_a_claim() -> Result<()> {
    let bench = Bench::new().await?;
    let labels = json!({"labels": {"app.kubernetes.io/instance": "a"}});
    let key = object("Secret", "key", json!({"metadata": labels, "stringData": {"key": "1"}}));
    let data = with(&claim("data"), json!({"metadata": labels}));

    // This is how release 0.2.0 made it.
    let mut earlier = bench.start_with(|options| options.retain(false)).await?;
    bench.declare("a", &[&key]).await?;
    earlier.stop().await?;

    let operator = bench.start_plain().await?;
    bench.declare("a", &[&key, &data]).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "secrets"), ["patch secrets 200"]);
    bench.declare("a", &[]).await?;
    for child in [&key, &data] {
        let metadata = bench.live(child).await?["metadata"].take();
        assert!(
            metadata["uid"].is_string() && metadata["ownerReferences"][0].is_null(),
            "{metadata}"
        );
        let options = &metadata["annotations"]["argocd.argoproj.io/sync-options"];
        assert_eq!(options, "Prune=false,Delete=false");
    }
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    assert!(bench.get::<Secret>("key").await?.is_some());
    Ok(())
}

/// Another project's kind.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "pg.other.io", version = "v1", kind = "Postgres", namespaced)]
struct PostgresSpec {}

async fn give(bench: &Bench, object: &Value, owner: &Value) -> Result<Value> {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"],
        "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
    let owned = with(object, json!({"metadata": {"ownerReferences": [reference]}}));
    bench.create_as("their-operator", &owned).await
}

#[tokio::test]
async fn pruning_takes_no_claim_with_another_projects_object() -> Result<()> {
    let bench = Bench::new().await?;
    bench.cluster.install_crds([Postgres::crd()]).await?;
    let declare = |setup: &mut Setup<_>| {
        let options = OwnedOptions::default().ready_when(|_| true);
        (setup.owns_with(options), usual(setup))
    };
    let started = bench.start(declare, |(databases, _): &(Owned<Postgres>, Usual), widget, pass| {
        Box::pin(async move {
            for name in &widget.spec.children {
                databases.apply(pass, Postgres::new(name, PostgresSpec {})).await?;
            }
            Ok(Outcome::done())
        })
    });
    let _operator = started.await?;
    bench
        .reach("a", json!({"children": ["direct", "empty", "nested"]}), "True")
        .await?;
    let database = async |name| anyhow::Ok(json!(bench.get::<Postgres>(name).await?));
    give(&bench, &claim("direct-1"), &database("direct").await?).await?;
    let dependent = object("ConfigMap", "dependent", json!({}));
    give(&bench, &dependent, &database("empty").await?).await?;

    bench.reach("a", json!({"children": ["nested"]}), "True").await?;
    bench.wait_event("a", "direct-1").await?;
    bench.wait_live(&dependent, Value::is_null).await?;
    assert!(database("empty").await?.is_null() && !database("direct").await?.is_null());

    let between = object("ConfigMap", "between", json!({}));
    let between = give(&bench, &between, &database("nested").await?).await?;
    give(&bench, &claim("nested-1"), &between).await?;
    bench.reach("a", json!({}), "True").await?;
    bench.wait_gone::<Postgres>("nested").await?;
    bench
        .wait_live(&between, |live| live["metadata"]["ownerReferences"][0].is_null())
        .await?;
    for name in ["direct-1", "nested-1"] {
        let claim = bench.get::<PersistentVolumeClaim>(name).await?;
        assert!(
            claim.is_some_and(|it| it.metadata.deletion_timestamp.is_none()),
            "{name}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_stateful_set_that_owns_its_claims_is_pruned_only_on_request() -> Result<()> {
    let bench = Bench::new().await?;
    let spec = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        "volumeClaimTemplates": [with(&claim("data"), json!({"apiVersion": null, "kind": null}))]});
    let set = with(&workload("StatefulSet", "db", json!({})), json!({"spec": spec}));
    let mut operator = bench.start_plain().await?;
    bench.declare("a", &[&set]).await?;
    bench.declare("a", &[]).await?;
    assert!(!bench.live(&set).await?.is_null());
    operator.stop().await?;
    let _operator = bench.start_with(|options| options.retain(false)).await?;
    bench.wait_live(&set, Value::is_null).await.map(drop)
}

#[tokio::test]
async fn replicas_that_are_no_longer_declared_keep_their_value() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start_with(Options::recreate).await?;
    for kind in ["Deployment", "StatefulSet"] {
        let free = |image: &str| workload(kind, "x", json!({"image": image}));
        let replicas = async || anyhow::Ok(bench.live(&free("")).await?["spec"]["replicas"].take());
        bench
            .declare("a", &[&with(&free("main:1"), json!({"spec": {"replicas": 0}}))])
            .await?;
        for image in ["main:1", "main:2", "main:3"] {
            bench.declare("a", &[&free(image)]).await?;
            assert_eq!(replicas().await?, 0, "{kind} with {image}");
        }
        // An immutable field has the child made again.
        let labels = json!({"matchLabels": null, "matchExpressions": [{"key": "app", "operator": "Exists"}]});
        let changed = with(&free("main:3"), json!({"spec": {"selector": labels}}));
        bench.reach("a", spec(&[&changed]), "True").await?;
        assert!(bench.live(&changed).await?["spec"]["selector"]["matchLabels"].is_null());
        assert_eq!(replicas().await?, 0, "{kind} with another selector");
    }
    Ok(())
}

#[tokio::test]
async fn replicas_that_fields_no_longer_set_keep_their_value() -> Result<()> {
    use k8s_openapi::api::apps::v1::Deployment;
    use kubewright::{Fields, WatchOptions, Watched};

    let bench = Bench::new().await?;
    let theirs = workload("Deployment", "theirs", json!({}));
    bench.patch_as("them", &theirs, Patch::Apply(theirs.clone())).await?;
    type Handles = (Fields<Deployment>, Watched<Deployment>, Usual);
    let declare = |setup: &mut Setup<_>| (setup.fields(WatchOptions::default()), setup.watches(), usual(setup));
    let started = bench.start(declare, |(fields, all, _): &Handles, widget, pass| {
        Box::pin(async move {
            if let Some(theirs) = all.get(pass, "theirs")?.filter(|_| widget.spec.n > 0) {
                fields
                    .apply(pass, &theirs, json!({"spec": {"replicas": widget.spec.n}}))
                    .await?;
            }
            Ok(Outcome::done())
        })
    });
    let _operator = started.await?;
    for (n, expected) in [(3, 3), (0, 3), (2, 2), (0, 2)] {
        bench.reach("a", json!({"n": n}), "True").await?;
        assert_eq!(bench.live(&theirs).await?["spec"]["replicas"], expected);
    }
    Ok(())
}
