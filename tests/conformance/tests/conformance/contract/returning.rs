//! What is ours comes back by itself, and a stranger does not.

use kube::ResourceExt;
use kube::api::Patch;
use kubewright_test::Result;
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

/// The Secret has another password each time, as a generated one would.
fn children(password: &str) -> [Value; 3] {
    [
        workload("Deployment", "x", json!({})),
        object("ConfigMap", "x", json!({"data": {"a": "1"}})),
        object("Secret", "x", json!({"stringData": {"password": password}})),
    ]
}

async fn stored(bench: &Bench) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    for child in &children("") {
        let live = bench.live(child).await?;
        all.push(json!([live["metadata"]["uid"], live["spec"], live["data"]]));
    }
    Ok(all)
}

/// Checks that the Widget takes its children back as they are, and can then prune all but the Secret.
async fn assert_taken_back(bench: &Bench) -> Result<()> {
    let before = stored(bench).await?;
    let _operator = bench.start_plain().await?;
    let widget = bench.declare("a", &children("second").each_ref()).await?;
    assert_eq!(stored(bench).await?, before);
    for child in &children("") {
        let metadata = bench.live(child).await?["metadata"].take();
        let owner = widget.uid().filter(|_| child["kind"] != "Secret");
        assert_eq!(metadata["ownerReferences"][0]["uid"], json!(owner), "{metadata}");
        assert_eq!(metadata["labels"][format!("{DOMAIN}/managed-by")], bench.name());
    }
    bench.declare("a", &[]).await?;
    let gone = json!([null, null, null]);
    assert_eq!(stored(bench).await?, [gone.clone(), gone, before[2].clone()]);
    Ok(())
}

async fn converged() -> Result<Bench> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    bench.declare("a", &children("first").each_ref()).await?;
    bench.wait_until_idle(&operator).await?;
    Ok(bench)
}

#[tokio::test]
async fn children_come_back_after_a_restore() -> Result<()> {
    let bench = converged().await?;
    let [deployment, map, secret] = children("");
    bench
        .restore(&[&deployment, &map, &secret, &object("Widget", "a", json!({}))])
        .await?;
    assert_taken_back(&bench).await
}

#[tokio::test]
async fn children_come_back_after_a_restore_into_another_namespace() -> Result<()> {
    let old = converged().await?;
    let new = old.cluster.sandbox().await?;
    let widget = object("Widget", "a", json!({}));
    let mut moved = Vec::new();
    for object in children("").iter().chain([&widget]) {
        let saved = with(
            &exported(&old.live(object).await?),
            json!({"metadata": {"namespace": new.name()}}),
        );
        moved.push(old.create_as("velero", &saved).await?);
    }
    let declare = |setup: &mut kubewright::Setup<Script<Handles>>| {
        setup.status::<WidgetStatus>();
        handles(setup, |it| it)
    };
    let launch = old.launch(old.scripted(declare, reconcile));
    let _operator = launch.flag(format!("--namespace={}", new.name())).start().await?;
    // While the original exists, these may be replicas that something keeps up to date.
    let waiting: Widget = new.wait_condition("a", "Ready", "NotOwned").await?;
    assert!(message(&waiting, "Ready").contains("is a copy of a child of"));
    old.delete::<Widget>("a").await?;
    new.wait_ready::<Widget>("a").await?;
    assert_eq!(old.live(&moved[2]).await?["data"], moved[2]["data"]);
    Ok(())
}

#[tokio::test]
async fn children_come_back_after_an_orphaning() -> Result<()> {
    let bench = converged().await?;
    let operator = bench.start_plain().await?;
    bench.orphan(&object("Widget", "a", json!({}))).await?;
    bench.wait_gone::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    drop(operator);
    assert_taken_back(&bench).await
}

#[tokio::test]
async fn children_come_back_after_losing_any_two_marks() -> Result<()> {
    for lost in [
        ["annotations", "labels"],
        ["annotations", "ownerReferences"],
        ["labels", "ownerReferences"],
    ] {
        let bench = converged().await?;
        let patch = json!({"metadata": {lost[0]: null, lost[1]: null}});
        for child in &children("") {
            bench
                .patch_as("kubectl-patch", child, Patch::Merge(patch.clone()))
                .await?;
        }
        assert_taken_back(&bench).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_child_that_only_has_the_targets_controller_reference_is_taken_up() -> Result<()> {
    let bench = Bench::new().await?;
    let widget = bench.set("a", json!({})).await?;
    let reference = kube::Resource::controller_owner_ref(&widget, &());
    for child in &children("first") {
        let child = with(child, json!({"metadata": {"ownerReferences": [reference]}}));
        bench.create_as("manager", &child).await?;
    }
    assert_taken_back(&bench).await
}

#[tokio::test]
async fn the_way_out_that_a_stranger_gets_works() -> Result<()> {
    let bench = Bench::new().await?;
    let secret = &children("by hand")[2];
    let theirs = bench.create_as("kubectl-create", secret).await?;
    let _operator = bench.start_plain().await?;
    let refused = bench.reach("a", spec(&[&children("generated")[2]]), "NotOwned").await?;
    let advice = message(&refused, "Ready");
    assert!(advice.find("another name") < advice.find("Delete"), "{advice}");
    let assignment = advice.split('\'').find(|word| word.contains('=')).unwrap();
    let (name, value) = assignment.split_once('=').unwrap();
    let patch = json!({"metadata": {"annotations": {name: value}}});
    bench.patch_as("kubectl-annotate", secret, Patch::Merge(patch)).await?;
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(bench.live(secret).await?["data"], theirs["data"]);
    Ok(())
}
