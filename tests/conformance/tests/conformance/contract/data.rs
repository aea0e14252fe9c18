//! No data is lost on the side, by `recreate()` or by an orphan deletion.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use kubewright::{Fields, Outcome, Owned, OwnedOptions, Pass, Setup, WatchOptions, Watched};
use kubewright_test::Result;
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

fn database(size: &str) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    let spec = json!({
        "replicas": 2, "podManagementPolicy": "Parallel", "serviceName": "db",
        "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    });
    with(&workload("StatefulSet", "db", json!({})), json!({"spec": spec}))
}

/// Waits until the StatefulSet owns its last pod and claim, and returns their uids.
async fn pod_and_claim(bench: &Bench) -> Result<Vec<Value>> {
    let set = bench.live(&database("")).await?;
    let mut uids = Vec::new();
    for part in [
        object("Pod", "db-1", json!({})),
        object("PersistentVolumeClaim", "data-db-1", json!({})),
    ] {
        let is_owned = |live: &Value| live["metadata"]["ownerReferences"][0]["uid"] == set["metadata"]["uid"];
        let live = bench.wait_live(&part, is_owned).await?;
        assert!(live["metadata"]["deletionTimestamp"].is_null(), "{live}");
        uids.push(live["metadata"]["uid"].clone());
    }
    Ok(uids)
}

#[tokio::test]
async fn a_stateful_set_is_replaced_under_its_pods_or_not_at_all() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start_with(Options::recreate).await?;
    bench.declare("a", &[&database("1Gi")]).await?;
    let before = pod_and_claim(&bench).await?;

    let larger = database("2Gi");
    bench.declare("a", &[&larger]).await?;
    let replaced = bench.live(&larger).await?;
    assert_eq!(
        replaced["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    assert_eq!(pod_and_claim(&bench).await?, before);

    let labels = json!({"tier": "new"});
    let selector = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let stalled = bench
        .reach(
            "a",
            spec(&[&with(&larger, json!({"spec": selector}))]),
            "ImmutableField",
        )
        .await?;
    assert!(message(&stalled, "Stalled").contains("do not match the new selector"));
    assert_eq!(
        bench.live(&larger).await?["metadata"]["uid"],
        replaced["metadata"]["uid"]
    );
    assert_eq!(pod_and_claim(&bench).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_child_is_not_deleted_for_one_that_would_be_refused() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_with(Options::recreate).await?;
    let good = workload("Deployment", "x", json!({}));
    bench.declare("a", &[&good]).await?;
    let labels = json!({"tier": "new"});
    let moved = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    let pull = |policy| workload("Deployment", "x", json!({"imagePullPolicy": policy}));
    for bad in [pull("immutable"), with(&pull("Sometimes"), moved.clone())] {
        let refused = bench.reach("a", spec(&[&bad]), "False").await?;
        assert!(message(&refused, "Stalled").contains("imagePullPolicy"));
    }
    // A quota counts only against a creation.
    let quota =
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {count/deployments.apps: '0'}}}";
    bench.apply_yaml(quota).await?;
    eventually_refused(&bench, &workload("Deployment", "probe", json!({}))).await?;
    let refused = bench.reach("a", spec(&[&with(&good, moved)]), "False").await?;
    assert!(message(&refused, "Ready").contains("the old one stays"));
    assert!(
        !writes(&operator, "deployments")
            .iter()
            .any(|write| write.starts_with("delete"))
    );
    Ok(())
}

/// Waits until the API server enforces a new quota.
async fn eventually_refused(bench: &Bench, probe: &Value) -> Result<()> {
    let api = kube::Api::<k8s_openapi::api::apps::v1::Deployment>::namespaced(bench.cluster.client(), bench.name());
    let params = kube::api::PostParams {
        dry_run: true,
        field_manager: None,
    };
    kubewright_test::eventually(async || {
        Ok(anyhow::ensure!(
            api.create(&params, &from(probe.clone())).await.is_err()
        ))
    })
    .await
}

type Reaching = (Owned<ConfigMap>, Fields<ConfigMap>, Watched<ConfigMap>);

/// Has a child here, one in the namespace `spec.mode`, and a label on someone else's ConfigMap.
fn reach_out<'a>((maps, fields, others): &'a Reaching, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let mut far = config_map("far", 0);
        far.metadata.namespace = Some(widget.spec.mode.clone());
        maps.apply(pass, far).await?;
        maps.apply(pass, config_map("near", 0)).await?;
        if let Some(theirs) = others.get(pass, "theirs")? {
            fields
                .apply(pass, &theirs, json!({"metadata": {"labels": {"role": "primary"}}}))
                .await?;
        }
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn an_orphan_deletion_leaves_children_and_fields_even_if_the_operator_was_down() -> Result<()> {
    let declare = |setup: &mut Setup<Script<Reaching>>| {
        setup.status::<WidgetStatus>();
        let maps = setup.owns_with(OwnedOptions::default().other_namespaces());
        (maps, setup.fields(WatchOptions::default()), setup.watches())
    };
    for is_down in [false, true] {
        let bench = Bench::new().await?;
        let far = bench.cluster.sandbox().await?;
        let theirs = object("ConfigMap", "theirs", json!({}));
        bench.patch_as("them", &theirs, Patch::Apply(theirs.clone())).await?;
        let mut operator = Some(bench.start(declare, reach_out).await?);
        bench.reach("a", json!({"mode": far.name()}), "True").await?;
        operator.take_if(|_| is_down);
        let widget = object("Widget", "a", json!({}));
        bench.orphan(&widget).await?;
        if is_down {
            bench
                .wait_live(&widget, |live| live["metadata"]["finalizers"][1].is_null())
                .await?;
            operator = Some(bench.start(declare, reach_out).await?);
        }
        bench.wait_gone::<Widget>("a").await?;
        bench.wait_until_idle(&operator.unwrap()).await?;
        assert!(bench.has_map("near").await? && far.get::<ConfigMap>("far").await?.is_some());
        assert_eq!(bench.live(&theirs).await?["metadata"]["labels"]["role"], "primary");
    }
    Ok(())
}
