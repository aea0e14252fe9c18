//! No request without a change, and no change without a repair.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::api::{Api, Patch, PatchParams};
use kubewright::{Denial, HookOptions, Mutator, Outcome, Owned, OwnedOptions, Pass, Review, Setup};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use crate::admission::only_in;
use crate::bench::*;

type Handles = (Owned<Deployment>, Owned<Service>, Owned<Secret>, Usual);

fn declare(setup: &mut Setup<Script<Handles>>) -> Handles {
    (
        setup.owns_with(OwnedOptions::default().ready_when(|_| true)),
        setup.owns(),
        setup.owns(),
        usual(setup),
    )
}

/// Values that the server stores in another form than it was given.
fn awkward<'a>(
    (deployments, services, secrets, _): &'a Handles,
    widget: &'a Widget,
    pass: &'a Pass<Widget>,
) -> Step<'a> {
    Box::pin(async move {
        let container = json!({
            "name": "c", "image": "i:1", "args": [], "stdin": false, "securityContext": {},
            "env": [{"name": "A", "value": "1"}, {"name": "B", "value": ""}, {"name": "C", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
            "resources": {"limits": {"cpu": "1000m", "memory": "1024Mi"}, "requests": {"cpu": "0.5"}},
        });
        let pod = json!({"containers": [container], "tolerations": [{"key": "k", "operator": "Exists"}], "volumes": [{"name": "v", "emptyDir": {}}]});
        let labels = json!({"app": "x"});
        let metadata = json!({"name": "x"});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        deployments
            .apply(pass, from(json!({"metadata": metadata, "spec": spec})))
            .await?;
        services
            .apply(
                pass,
                from(json!({"metadata": metadata, "spec": {"selector": labels, "ports": [{"port": 80}]}})),
            )
            .await?;
        let strings: Value = widget.spec.children.iter().map(|key| (key, "value")).collect();
        secrets
            .apply(pass, from(json!({"metadata": metadata, "stringData": strings})))
            .await?;
        Ok(Outcome::done())
    })
}

fn child_writes(operator: &Running) -> Vec<String> {
    ["deployments", "services", "secrets"]
        .iter()
        .flat_map(|resource| writes(operator, resource))
        .collect()
}

#[tokio::test]
async fn canonical_forms_and_others_additions_cost_no_apply_even_after_a_restart() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(declare, awkward).await?;
    bench.reach("a", json!({"children": ["key"]}), "True").await?;
    let containers =
        json!([{"name": "sidecar", "image": "s:1"}, {"name": "c", "env": [{"name": "THEIRS", "value": "1"}]}]);
    let additions = json!({"metadata": {"labels": {"theirs": "1"}}, "spec": {"replicas": 5, "template": {"spec": {"containers": containers}}}});
    let api = Api::<Deployment>::namespaced(bench.cluster.client(), bench.name());
    api.patch("x", &PatchParams::default(), &Patch::Strategic(additions))
        .await?;
    bench.reach("a", json!({"children": ["key"], "n": 1}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(child_writes(&operator).len(), 3, "{:?}", child_writes(&operator));
    drop(operator);

    let operator = bench.start(declare, awkward).await?;
    bench.reach("a", json!({"children": ["key"], "n": 2}), "True").await?;
    assert_eq!(child_writes(&operator), [""; 0]);
    assert!(operator.metric("kubewright_applies_skipped_total", &[]).await? >= 3.0);
    Ok(())
}

#[tokio::test]
async fn drift_that_a_subset_check_would_miss_is_repaired() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start(declare, awkward).await?;
    bench
        .reach("a", json!({"children": ["kept", "dropped"]}), "True")
        .await?;
    let pod = |deployment: &Deployment| json!(deployment)["spec"]["template"]["spec"].take();
    let wanted = pod(&bench.get("x").await?.unwrap());
    let mut reordered = wanted.clone();
    let mut widened = wanted.clone();
    reordered["containers"][0]["env"].as_array_mut().unwrap().reverse();
    widened["tolerations"][0]["effect"] = "NoSchedule".into();
    for drifted in [reordered, widened] {
        bench
            .patch::<Deployment>("x", json!({"spec": {"template": {"spec": drifted}}}))
            .await?;
        bench.wait_for("x", |deployment| pod(deployment) == wanted).await?;
    }
    bench
        .patch::<Service>("x", json!({"spec": {"selector": {"extra": "1"}}}))
        .await?;
    bench
        .wait_for("x", |service: &Service| {
            json!(service)["spec"]["selector"] == json!({"app": "x"})
        })
        .await?;
    bench
        .patch::<Secret>("x", json!({"stringData": {"kept": "edited"}}))
        .await?;
    bench
        .wait_for("x", |secret: &Secret| {
            secret.data.as_ref().unwrap()["kept"].0 == b"value"
        })
        .await?;
    bench.reach("a", json!({"children": ["kept"]}), "True").await?;
    assert_eq!(bench.get::<Secret>("x").await?.unwrap().data.unwrap().len(), 1);
    Ok(())
}

struct Rewrite(HookOptions);

impl Mutator for Rewrite {
    type Object = ConfigMap;

    fn options(&self) -> HookOptions {
        self.0.clone()
    }

    async fn mutate(&self, map: &mut ConfigMap, _: &Review<ConfigMap>) -> Result<(), Denial> {
        for n in map.data.iter_mut().flat_map(|data| data.get_mut("n")) {
            *n = "rewritten".into();
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_webhook_that_rewrites_our_child_starts_no_fight() -> Result<()> {
    let bench = Bench::new().await?;
    let rewritten = || {
        bench
            .scripted(usual, declare_children)
            .mutator(Rewrite(only_in(&bench)))
    };
    let operator = bench.launch(rewritten()).start().await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    let touched = bench.patch::<ConfigMap>("c", json!({"data": {"theirs": "1"}})).await?;
    assert_eq!(touched.data.unwrap()["n"], "rewritten");
    bench.wait_passes("a", |seen| seen.len() >= 2).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "configmaps"), ["patch configmaps 201"]);
    drop(operator);

    let operator = bench.launch(rewritten()).start().await?;
    bench.wait_passes("a", |seen| seen.len() >= 3).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "configmaps"), [""; 0]);
    Ok(())
}
