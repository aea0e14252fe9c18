//! Deleting takes more proof than writing.

use anyhow::ensure;
use kube::api::Patch;
use kubewright_test::{Result, eventually};
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

#[tokio::test]
async fn no_copy_of_a_child_is_written_or_deleted() -> Result<()> {
    for may_be_elsewhere in [false, true] {
        let bench = Bench::new().await?;
        let far = bench.cluster.sandbox().await?;
        let declare = |setup: &mut kubewright::Setup<Script<Handles>>| {
            setup.status::<WidgetStatus>();
            handles(
                setup,
                if may_be_elsewhere {
                    Options::other_namespaces
                } else {
                    |it| it
                },
            )
        };
        let launch = bench.launch(bench.scripted(declare, reconcile));
        let operator = launch.flag(format!("--namespace={}", far.name())).start().await?;
        let child = object("ConfigMap", "c", json!({"data": {"a": "1"}}));
        bench.declare("a", &[&child]).await?;
        let original = bench.live(&child).await?;
        let references = &original["metadata"]["ownerReferences"];
        let mut copies = Vec::new();
        for metadata in [
            json!({"namespace": far.name()}),
            json!({"namespace": far.name(), "name": "renamed"}),
            json!({"name": "backup"}),
            json!({"name": "with-reference", "ownerReferences": references}),
        ] {
            let copy = with(&exported(&original), json!({"metadata": metadata}));
            copies.push(bench.create_as("replicator", &copy).await?);
        }
        bench.wait_until_idle(&operator).await?;
        bench.declare("a", &[]).await?;
        assert!(bench.live(&child).await?.is_null());
        for copy in &copies {
            assert_eq!(bench.live(copy).await?, *copy);
        }
        bench.delete::<Widget>("a").await?;
        bench.wait_gone::<Widget>("a").await?;
        for copy in &copies[..3] {
            assert_eq!(bench.live(copy).await?, *copy);
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_deletion_that_repeats_is_reported_and_slowed() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    let child = object("ConfigMap", "c", json!({}));
    bench.declare("a", &[&child]).await?;
    let live = bench.live(&child).await?;
    let saved = with(
        &exported(&live),
        json!({"metadata": {"ownerReferences": live["metadata"]["ownerReferences"]}}),
    );
    bench.declare("a", &[]).await?;
    eventually(async || {
        bench.patch_as("gitops", &child, Patch::Apply(saved.clone())).await?;
        bench.wait_until_idle(&operator).await?;
        let ready = message(&bench.get("a").await?.unwrap(), "Ready");
        Ok(ensure!(ready.contains("held back"), "{ready}"))
    })
    .await?;
    bench.wait_event("a", "the manager gitops keeps creating it").await
}

#[tokio::test]
async fn no_child_is_made_for_a_target_that_has_gone_unseen() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    let child = object("ConfigMap", "c", json!({}));
    bench.declare("a", &[&child]).await?;
    bench.wait_until_idle(&operator).await?;
    let passes = bench.passes("a").len();
    bench.faults.hold("widgets");
    bench.delete::<Widget>("a").await?;
    bench.wait_live(&child, Value::is_null).await?;
    bench.wait_passes("a", |seen| seen.len() > passes + 2).await?;
    assert_eq!(writes(&operator, "configmaps"), ["patch configmaps 201"]);
    Ok(())
}

#[tokio::test]
async fn a_child_made_from_the_targets_metadata_does_not_get_its_finalizers() -> Result<()> {
    async fn cleanup(
        _: &Script<Usual>,
        _: &Widget,
        _: &kubewright::Pass<Widget>,
    ) -> kubewright::Result<kubewright::Outcome> {
        Ok(kubewright::Outcome::done())
    }
    let bench = Bench::new().await?;
    let declare = |setup: &mut kubewright::Setup<_>| usual(setup.finalizer("cleanup", cleanup));
    let _operator = bench
        .start(declare, |handles, widget, pass| {
            Box::pin(async move {
                let mut child = config_map("", widget.spec.n);
                child.metadata = widget.metadata.clone();
                handles.maps.apply(pass, child).await?;
                Ok(kubewright::Outcome::done())
            })
        })
        .await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    bench.delete::<Widget>("a").await?;
    bench
        .wait_live(&object("ConfigMap", "a", json!({})), Value::is_null)
        .await
        .map(drop)
}
