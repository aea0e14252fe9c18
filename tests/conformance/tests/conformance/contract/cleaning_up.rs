//! What the operator made, it cleans up, and only that.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use kubewright::{Fields, Outcome, Owned, OwnedOptions, Pass, Setup, WatchOptions, Watched};
use kubewright_test::Result;
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

type Editing = (Fields<Deployment>, Watched<Deployment>, Usual);

fn editing(setup: &mut Setup<Script<Editing>>) -> Editing {
    (setup.fields(WatchOptions::default()), setup.watches(), usual(setup))
}

/// `spec.mode` holds the fields, if there are any.
fn edit<'a>((fields, all, _): &'a Editing, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        if let (Some(theirs), Ok(wanted)) = (all.get(pass, "theirs")?, widget.spec.mode.parse()) {
            fields.apply(pass, &theirs, wanted).await?;
        }
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn fields_are_changed_and_released_after_a_restore_or_a_loss_of_managed_fields() -> Result<()> {
    let fields = |role: &str, variables: Value| {
        let pod = json!({"containers": [{"name": "main", "env": variables}], "tolerations": [{"operator": "Exists"}]});
        let metadata = json!({"labels": {"role": role, "shared": "yes"}, "finalizers": ["example.com/hold"]});
        json!({"mode": json!({"metadata": metadata, "spec": {"template": {"spec": pod}}}).to_string()})
    };
    let variable = |name: &str| json!({"name": name, "value": "1"});
    for is_restore in [true, false] {
        let bench = Bench::new().await?;
        let theirs = workload("Deployment", "theirs", json!({"env": [variable("THEIRS")]}));
        let theirs = with(
            &theirs,
            json!({"metadata": {"labels": {"shared": "yes"}}, "spec": {"replicas": 0}}),
        );
        let before = bench.create_as("them", &theirs).await?;
        let mut operator = bench.start(editing, edit).await?;
        bench
            .reach("a", fields("one", json!([variable("A"), variable("B")])), "True")
            .await?;
        operator.stop().await?;
        if is_restore {
            let saved = exported(&bench.live(&theirs).await?);
            bench
                .patch::<Deployment>("theirs", json!({"metadata": {"finalizers": null}}))
                .await?;
            bench.delete::<Deployment>("theirs").await?;
            bench.wait_gone::<Deployment>("theirs").await?;
            bench.create_as("velero", &saved).await?;
        } else {
            bench
                .patch::<Deployment>("theirs", json!({"metadata": {"managedFields": [{}]}}))
                .await?;
        }

        bench.set("a", fields("two", json!([variable("B")]))).await?;
        let operator = bench.start(editing, edit).await?;
        bench.wait_passes("a", |seen| seen.len() > 1).await?;
        bench.wait_until_idle(&operator).await?;
        let live = bench.live(&theirs).await?;
        assert_eq!(live["metadata"]["labels"]["role"], "two");
        let variables = &live["spec"]["template"]["spec"]["containers"][0]["env"];
        assert_eq!(*variables, json!([variable("THEIRS"), variable("B")]));

        bench.delete::<Widget>("a").await?;
        bench.wait_gone::<Widget>("a").await?;
        let after = bench.live(&theirs).await?;
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(after["metadata"]["labels"], json!({"shared": "yes"}));
        assert!(after["metadata"]["finalizers"].is_null());
        assert!(!after["metadata"]["annotations"].to_string().contains(DOMAIN));
    }
    Ok(())
}

#[tokio::test]
async fn a_field_that_somebody_has_taken_since_a_restore_stays_theirs() -> Result<()> {
    let bench = Bench::new().await?;
    let theirs = with(
        &workload("Deployment", "theirs", json!({})),
        json!({"spec": {"replicas": 0}}),
    );
    bench.create_as("them", &theirs).await?;
    let mut operator = bench.start(editing, edit).await?;
    let labels = |role: &str| json!({"metadata": {"labels": {"role": role}}});
    bench
        .reach("a", json!({"mode": labels("ours").to_string()}), "True")
        .await?;
    operator.stop().await?;
    bench.restore(&[&theirs]).await?;
    bench.patch_as("person", &theirs, Patch::Merge(labels("mine"))).await?;
    let _operator = bench.start(editing, edit).await?;
    bench.wait_condition::<Widget>("a", "Ready", "NotOwned").await?;
    bench.reach("a", json!({}), "True").await?;
    assert_eq!(bench.live(&theirs).await?["metadata"]["labels"]["role"], "mine");
    Ok(())
}

type Sharing = (Owned<ConfigMap>, Usual);

fn sharing(setup: &mut Setup<Script<Sharing>>) -> Sharing {
    (
        setup.owns_with(OwnedOptions::default().other_namespaces()),
        usual(setup),
    )
}

/// Its only child is in the namespace `spec.mode`.
fn share<'a>((maps, _): &'a Sharing, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let mut far = config_map("far", 0);
        far.metadata.namespace = Some(widget.spec.mode.clone());
        maps.apply(pass, far).await?;
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn an_orphan_deletion_while_down_is_known_although_no_child_has_a_reference() -> Result<()> {
    for is_orphaning in [true, false] {
        let bench = Bench::new().await?;
        let far = bench.cluster.sandbox().await?;
        let mut operator = bench.start(sharing, share).await?;
        let widget = json!(bench.reach("a", json!({"mode": far.name()}), "True").await?);
        operator.stop().await?;
        if is_orphaning {
            bench.orphan(&widget).await?;
        } else {
            bench.delete::<Widget>("a").await?;
        }
        bench
            .wait_live(&widget, |live| live["metadata"]["finalizers"][1].is_null())
            .await?;
        let _operator = bench.start(sharing, share).await?;
        bench.wait_gone::<Widget>("a").await?;
        assert_eq!(far.get::<ConfigMap>("far").await?.is_some(), is_orphaning);
    }
    Ok(())
}

#[tokio::test]
async fn a_creation_that_lands_after_its_target_went_is_deleted_and_a_restored_child_is_not() -> Result<()> {
    let bench = Bench::new().await?;
    let far = bench.cluster.sandbox().await?;
    let operator = bench.start(sharing, share).await?;
    bench.reach("a", json!({"mode": far.name()}), "True").await?;
    let child = exported(&json!(far.get::<ConfigMap>("far").await?));
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;

    // This is the request that the operator would have had on its way.
    let manager = format!("{}/widget", bench.name());
    bench.patch_as(&manager, &child, Patch::Apply(child.clone())).await?;
    bench.wait_until_idle(&operator).await?;
    assert!(bench.live(&child).await?.is_null());

    bench.create_as("velero", &child).await?;
    bench.wait_until_idle(&operator).await?;
    assert!(!bench.live(&child).await?.is_null());
    Ok(())
}
