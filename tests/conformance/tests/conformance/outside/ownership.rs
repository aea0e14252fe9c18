//! Whose a resource is, and when it is deleted.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DeleteParams;
use kube::{Api, CustomResourceExt, ResourceExt};
use kubewright_test::Cluster;

use super::*;

/// The value that the command in `Ready` gives to the annotation.
fn suggested(widget: &Widget) -> String {
    let message = message(widget, "Ready");
    message
        .split_once("/adopt=")
        .unwrap()
        .1
        .split('\'')
        .next()
        .unwrap()
        .to_owned()
}

fn strangers(name: &str) -> Thing {
    Thing {
        name: Some(name.into()),
        size: 7,
        ..Thing::default()
    }
}

#[tokio::test]
async fn no_write_reaches_a_strangers_resource_by_its_name_a_copy_or_a_forged_note() -> Result<()> {
    let (bench, service, _operator) = start().await?;
    service.0.lock().insert("theirs", strangers("named-theirs"));
    let original = bench.reach("a", spec(1, &["named-ours"]), "True").await?;
    service.take_writes();
    bench.reach("same-name", spec(2, &["named-theirs"]), "NotOwned").await?;
    annotate(&bench, "same-name", "adopt", "thing/named-theirs=theirs").await?;

    let mut copy = Widget::new("copy", from(spec(2, &["named-ours"])));
    copy.metadata.annotations = original.metadata.annotations.clone();
    bench.apply(&copy).await?;
    bench.wait_condition::<Widget>("copy", "Ready", "NotOwned").await?;

    bench.reach("forger", spec(2, &[]), "True").await?;
    let (name, note) = original
        .annotations()
        .iter()
        .find(|(name, _)| name.contains("note.outside"))
        .unwrap();
    bench
        .patch::<Widget>("forger", json!({"metadata": {"annotations": {name: note}}}))
        .await?;
    bench.reach("forger", spec(2, &["named-ours"]), "NotOwned").await?;
    for name in ["same-name", "copy", "forger"] {
        bench.delete::<Widget>(name).await?;
        bench.wait_gone::<Widget>(name).await?;
    }
    assert_eq!((service.take_writes().len(), service.ids().len()), (0, 2));
    Ok(())
}

#[tokio::test]
async fn a_resource_is_observed_adopted_and_retained_on_request() -> Result<()> {
    let bench = Bench::new().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    let operator = things::<MARK>(
        bench.operator(),
        quick(POLL),
        ManagedOptions::default().allow_adoption(),
    );
    let _operator = bench.launch(operator).start().await?;
    service.0.lock().insert("theirs", strangers("named"));
    let adopt = suggested(&bench.reach("a", spec(7, &["named"]), "NotOwned").await?);
    annotate(&bench, "a", "outside-policy", "observe").await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.reach("a", spec(1, &["named"]), "ChildNotReady").await?;
    annotate(&bench, "a", "outside-policy", "retian").await?;
    bench.wait_condition::<Widget>("a", "Ready", "Invalid").await?;
    assert_eq!(service.take_writes(), [""; 0]);

    annotate(&bench, "a", "adopt", &*adopt).await?;
    annotate(&bench, "a", "outside-policy", " Retain").await?;
    bench.wait_ready::<Widget>("a").await?;
    // Both now ask for it, and each request counts once.
    bench.reach("b", spec(2, &["named"]), "NotOwned").await?;
    annotate(&bench, "b", "outside-policy", "retain").await?;
    annotate(&bench, "b", "adopt", adopt).await?;
    bench.wait_condition::<Widget>("a", "Ready", "NotOwned").await?;
    wait_for_polls(&service, 6).await?;
    bench.delete::<Widget>("b").await?;
    bench.wait_gone::<Widget>("b").await?;
    let again = suggested(&bench.wait_condition("a", "Ready", "NotOwned").await?);
    annotate(&bench, "a", "adopt", again).await?;
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(service.take_writes(), ["update theirs"; 3]);
    Ok(())
}

#[tokio::test]
async fn a_missing_resource_in_another_account_is_not_made_again() -> Result<()> {
    let (bench, first, _operator) = start().await?;
    bench.reach("a", spec(1, &["x"]), "True").await?;
    let second = log_in(&bench, "login", &format!("{}-second", bench.name())).await?;
    let stalled = bench.wait_condition::<Widget>("a", "Ready", "AccountChanged").await?;
    assert!(second.ids().is_empty());
    annotate(&bench, "a", "adopt", suggested(&stalled)).await?;
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!((first.ids().len(), second.ids().len()), (1, 1));
    Ok(())
}

#[tokio::test]
async fn a_copy_of_a_cluster_only_looks_until_it_takes_over_and_no_loss_of_a_crd_deletes() -> Result<()> {
    let account = "two-clusters";
    let mut sides = Vec::new();
    for _ in 0..2 {
        let cluster = Cluster::start().await?;
        cluster.install_crds([Widget::crd()]).await?;
        let operator = things::<MARK>(Operator::new("things", DOMAIN), quick(POLL), ManagedOptions::default());
        let operator = cluster.run(operator).await?;
        let secret = json!({"metadata": {"name": "login"}, "stringData": {"user": account}});
        let secrets = Api::<Secret>::namespaced(cluster.client(), "default");
        secrets.create(&Default::default(), &from(secret)).await?;
        sides.push((
            Api::<Widget>::namespaced(cluster.client(), "default"),
            cluster,
            operator,
        ));
    }
    let (old, new, service) = (&sides[0].0, &sides[1].0, Service::named(account));
    let reach = async |widgets: &Api<Widget>, name: &str, reason: &str| {
        eventually(async || {
            let widget = widgets.get(name).await?;
            ensure!(
                json!(widget.status)["conditions"]
                    .to_string()
                    .contains(&format!(r#""reason":"{reason}""#))
            );
            Ok(widget)
        })
        .await
    };
    let mut suggestion = String::new();
    for (name, has_notes) in [("a", true), ("b", false), ("c", true)] {
        old.create(&Default::default(), &Widget::new(name, from(spec(1, &["x"]))))
            .await?;
        let mut restored = Widget::new(name, from(spec(2, &["x"])));
        restored.metadata.annotations = reach(old, name, "Reconciled")
            .await?
            .metadata
            .annotations
            .filter(|_| has_notes);
        new.create(&Default::default(), &restored).await?;
        suggestion = suggested(&reach(new, name, "OtherCluster").await?);
    }
    new.delete("c", &Default::default()).await?;
    eventually(async || Ok(ensure!(new.get_opt("c").await?.is_none()))).await?;
    assert_eq!(service.take_writes(), ["create t1", "create t2", "create t3"]);

    for name in ["a", "b"] {
        let patch = json!({"metadata": {"annotations": {format!("{DOMAIN}/adopt"): suggestion}}});
        new.patch(name, &Default::default(), &kube::api::Patch::Merge(patch))
            .await?;
        reach(new, name, "Reconciled").await?;
        reach(old, name, "OtherCluster").await?;
    }
    old.delete("a", &Default::default()).await?;
    new.delete("b", &DeleteParams::orphan()).await?;
    eventually(async || {
        Ok(ensure!(
            old.get_opt("a").await?.is_none() && new.get_opt("b").await?.is_none()
        ))
    })
    .await?;
    for (_, cluster, _) in &sides {
        let crds = Api::<CustomResourceDefinition>::all(cluster.client());
        crds.delete(Widget::crd_name(), &Default::default()).await?;
        eventually(async || Ok(ensure!(crds.get_opt(Widget::crd_name()).await?.is_none()))).await?;
    }
    assert_eq!(service.take_writes(), ["update t1", "update t2"]);
    Ok(())
}

#[tokio::test]
async fn the_credentials_outlast_their_users_also_after_a_restore() -> Result<()> {
    let (bench, service, mut operator) = start().await?;
    bench.reach("a", spec(1, &["x"]), "True").await?;
    operator.stop().await?;
    // All comes back from files, with no note, status or finalizer.
    let stripped = json!({"metadata": {"finalizers": null, "labels": null}});
    bench.patch::<Widget>("a", stripped.clone()).await?;
    bench.patch::<Secret>("login", stripped).await?;
    bench.delete::<Widget>("a").await?;
    bench.set("a", spec(1, &["x"])).await?;
    let _operator = bench.launch(polling(&bench)).start().await?;
    bench.wait_ready::<Widget>("a").await?;

    bench.delete::<Secret>("login").await?;
    bench.wait_event("login", "the Widget a still uses it").await?;
    bench.reach("a", spec(2, &["x"]), "True").await?;
    bench.reach("b", spec(2, &["x"]), "SecretTerminating").await?;
    bench.delete::<Namespace>(bench.name()).await?;
    bench.wait_gone::<Namespace>(bench.name()).await?;
    assert_eq!(service.take_writes(), ["create t1", "update t1", "delete t1"]);
    Ok(())
}

#[tokio::test]
async fn a_creation_that_cannot_be_found_waits_for_a_person() -> Result<()> {
    let bench = Bench::new().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    let _operator = bench
        .launch(things::<NEVER>(
            bench.operator(),
            quick(POLL),
            ManagedOptions::default(),
        ))
        .start()
        .await?;
    service.0.lock().mood = Mood::Late;
    let stalled = bench.reach("a", spec(1, &["x"]), "CreationUnknown").await?;
    until(|| service.ids() == ["t1"]).await?;
    annotate(&bench, "a", "adopt", suggested(&stalled).replace("ITS-ID", "t1")).await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert_eq!(service.take_writes(), ["create t1", "update t1", "delete t1"]);
    Ok(())
}

#[tokio::test]
async fn a_note_does_not_give_a_restored_copy_in_another_namespace_the_originals_resource() -> Result<()> {
    let bench = Bench::new().await?;
    let other = bench.cluster.sandbox().await?;
    let launch = bench.launch(things::<NAME>(bench.operator(), quick(POLL), ManagedOptions::default()));
    let _operator = launch.flag(format!("--namespace={}", other.name())).start().await?;
    let service = log_in(&bench, "login", bench.name()).await?;
    log_in(&other, "login", bench.name()).await?;
    let mut copy = Widget::new("a", from(spec(2, &["named"])));
    copy.metadata.annotations = bench
        .reach("a", spec(1, &["named"]), "True")
        .await?
        .metadata
        .annotations;
    copy.labels_mut().insert("velero.io/restore-name".into(), "copy".into());
    other.apply(&copy).await?;
    other.wait_condition::<Widget>("a", "Ready", "NotOwned").await?;
    other.delete::<Widget>("a").await?;
    other.wait_gone::<Widget>("a").await?;
    assert_eq!(service.take_writes(), ["create t1"]);
    Ok(())
}
