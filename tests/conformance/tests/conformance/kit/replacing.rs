//! No pod stops unless that is safe and needed, and all of a claim template reaches the claims.

use k8s_openapi::api::apps::v1::{ControllerRevision, StatefulSet};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use kubewright::kit::{Component, Evictions, Pods, StatefulSets, container, volume_claim};
use kubewright::{Outcome, Setup};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use super::simulated_bench;
use super::workloads::evicted;
use crate::bench::*;

/// A Widget's mode has a merge patch for the StatefulSet's spec in `set`, and one for its claim template in `claim`. With a
/// child, it evicts the pod of that name in place of rolling.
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
                let (part, patches) = (Component::new(widget, "db"), widget.spec.mode.parse::<Value>()?);
                let mut claim = json!(volume_claim("data", &Quantity("1Gi".into())));
                json_patch::merge(&mut claim, &patches["claim"]);
                let pod = part.pod([container("main", &format!("db:{}", widget.spec.n))]);
                let mut set = json!(part.stateful_set(2, pod, [from(claim)]));
                json_patch::merge(&mut set["spec"], &patches["set"]);
                let (set, volumes) = sets.apply(pass, from(set)).await?;
                let members = pods.list(pass, &part)?;
                if let Some(member) = members.iter().find(|it| widget.spec.children == [it.name()]) {
                    return evictions.evict(pass, member).await;
                }
                let updated = evictions.roll(pass, &set, &members, |_| async { Ok(Outcome::done()) });
                Ok(volumes.and(updated.await?))
            })
        },
    );
    started.await
}

fn spec(n: u8, set: Value, claim: Value) -> Value {
    json!({"n": n, "mode": json!({"set": set, "claim": claim}).to_string()})
}

fn of_size(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

fn api<K>(bench: &Bench) -> Api<K>
where
    K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
{
    Api::namespaced(bench.cluster.client(), bench.name())
}

async fn wait_for_message(bench: &Bench, words: &str) -> Result<()> {
    let says = |it: &Widget| message(it, "Ready").contains(words);
    bench.wait_for("a", says).await.map(drop)
}

#[tokio::test]
async fn a_pod_stays_while_its_replacement_would_be_refused() -> Result<()> {
    let bench = simulated_bench().await?;
    let operator = start(&bench).await?;
    let with_cpu = |cpu: &str| {
        let main = json!({"name": "main", "image": "db:1", "resources": {"requests": {"cpu": cpu}}});
        spec(0, json!({"template": {"spec": {"containers": [main]}}}), json!({}))
    };
    bench.reach("a", with_cpu("1"), "True").await?;

    let mut typo = spec(
        0,
        json!({"template": {"spec": {"priorityClassName": "hihg"}}}),
        json!({}),
    );
    assert!(message(&bench.reach("a", typo.clone(), "PodRefused").await?, "Ready").contains("hihg"));
    typo["children"] = json!(["a-1"]);
    bench.reach("a", typo.clone(), "PodRefused").await?;
    assert_eq!(evicted(&operator), [""; 0]);
    // A drain does not ask us.
    bench.delete::<Pod>("a-1").await?;
    wait_for_message(&bench, "a-1 cannot be created").await?;
    bench.reach("a", with_cpu("1"), "True").await?;

    let quota = json!({"metadata": {"name": "q"}, "spec": {"hard": {"pods": "2", "requests.cpu": "2"}}});
    let full = json!({"status": {"hard": quota["spec"]["hard"], "used": quota["spec"]["hard"]}});
    bench.apply::<ResourceQuota>(&from(quota)).await?;
    api::<ResourceQuota>(&bench)
        .patch_status("q", &PatchParams::default(), &Patch::Merge(full))
        .await?;
    let refused = bench.reach("a", with_cpu("1500m"), "PodRefused").await?;
    assert!(message(&refused, "Ready").contains("exceeded quota") && evicted(&operator).is_empty());
    // A simulated pod is replaced at once. This one is held, so that the step between the evictions can be seen.
    let hold = |finalizers: Value| bench.patch::<Pod>("a-0", json!({"metadata": {"finalizers": finalizers}}));
    hold(json!(["example.com/slow"])).await?;
    // The old pod gives back what the new one needs.
    bench.set("a", with_cpu("900m")).await?;
    wait_for_message(&bench, "waiting for the pod a-0 to stop").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(evicted(&operator), ["a-0"]);
    hold(Value::Null).await?;
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(evicted(&operator), ["a-0", "a-1"]);
    Ok(())
}

#[tokio::test]
async fn the_next_pod_waits_for_min_ready_seconds() -> Result<()> {
    let bench = simulated_bench().await?;
    let operator = start(&bench).await?;
    bench.reach("a", spec(0, json!({}), json!({})), "True").await?;
    bench
        .set("a", spec(1, json!({"minReadySeconds": 3600}), json!({})))
        .await?;
    wait_for_message(&bench, "has been ready for 3600 s").await?;
    // This one has been ready for long enough, and the other will have been.
    let since = json!([{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    let long_ago = Patch::Strategic(json!({"status": {"conditions": since}}));
    for name in ["a-0", "a-1"] {
        api::<Pod>(&bench)
            .patch_status(name, &PatchParams::default(), &long_ago)
            .await?;
    }
    let is_new =
        |pod: &Pod| json!(pod.spec)["containers"][0]["image"] == "db:1" && json!(pod.status)["phase"] == "Running";
    bench.wait_for("a-0", is_new).await?;
    wait_for_message(&bench, "has been ready for 3600 s").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(evicted(&operator), ["a-0"]);
    api::<Pod>(&bench)
        .patch_status("a-0", &PatchParams::default(), &long_ago)
        .await?;
    bench.wait_for("a-1", is_new).await.map(drop)
}

#[tokio::test]
async fn a_replaced_stateful_set_keeps_what_others_added_even_across_a_restart() -> Result<()> {
    let bench = simulated_bench().await?;
    let mut operator = start(&bench).await?;
    let scaled_by_others = |size| spec(0, json!({"replicas": null}), of_size(size));
    bench.reach("a", spec(0, json!({}), json!({})), "True").await?;
    let sidecar = json!({"containers": [{"name": "sidecar", "image": "s:1"}]});
    let template = json!({"metadata": {"annotations": {"restartedAt": "1"}}, "spec": sidecar});
    let inject = async |template: Value| {
        let part = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {"template": template}});
        api::<StatefulSet>(&bench)
            .patch("a", &PatchParams::apply("injector"), &Patch::Apply(part))
            .await
    };
    inject(template).await?;
    bench
        .wait_for("a-1", |pod: &Pod| pod.annotations().contains_key("restartedAt"))
        .await?;
    bench.reach("a", scaled_by_others("1Gi"), "True").await?;

    let hold = |finalizers: Value| bench.patch::<StatefulSet>("a", json!({"metadata": {"finalizers": finalizers}}));
    let set = hold(json!(["example.com/slow"])).await?;
    bench.set("a", scaled_by_others("2Gi")).await?;
    let is_orphaned = |it: &StatefulSet| it.metadata.deletion_timestamp.is_some() && it.finalizers().len() == 1;
    bench.wait_for("a", is_orphaned).await?;
    operator.stop().await?;
    hold(Value::Null).await?;
    let operator = start(&bench).await?;
    let successor = bench.wait_for("a", |it: &StatefulSet| it.uid() != set.uid()).await?;
    assert_eq!(json!(successor.spec)["template"], json!(set.spec)["template"]);
    assert_eq!(json!(successor.spec)["replicas"], 2);
    bench.wait_ready::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(evicted(&operator), [""; 0]);
    let revisions = api::<ControllerRevision>(&bench).list(&ListParams::default()).await?;
    assert!(revisions.iter().all(|it| !it.name_any().starts_with("replaced-")));

    // The sidecar is still the injector's to remove.
    let without = inject(json!({"metadata": {"annotations": {"restartedAt": "1"}}})).await?;
    assert!(!json!(without.spec).to_string().contains("sidecar"));
    Ok(())
}

#[tokio::test]
async fn a_claim_gets_what_can_change_and_ready_names_the_rest() -> Result<()> {
    let bench = simulated_bench().await?;
    let operator = start(&bench).await?;
    let template = |claim: Value| spec(0, json!({}), claim);
    let claim = async || anyhow::Ok(json!(bench.get::<PersistentVolumeClaim>("data-a-1").await?));
    bench
        .reach("a", template(json!({"metadata": {"labels": {"old": "1"}}})), "True")
        .await?;

    let metadata = json!({"labels": {"new": "1"}, "annotations": {"backup": "daily"}});
    let class = "{apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: fast}, \
                 driverName: simulated.kubewright.test, parameters: {iops: '9000'}}";
    let mut changed = json!({"metadata": metadata});
    // The kind is served by default from Kubernetes 1.34.
    if bench.apply_yaml(class).await.is_ok() {
        changed["spec"]["volumeAttributesClassName"] = "fast".into();
    }
    bench.reach("a", template(changed.clone()), "True").await?;
    let stored = claim().await?;
    let labels = &stored["metadata"]["labels"];
    assert!(labels["new"] == "1" && labels["old"].is_null(), "{labels}");
    assert_eq!(stored["metadata"]["annotations"]["backup"], "daily");
    assert_eq!(
        stored["spec"]["volumeAttributesClassName"],
        changed["spec"]["volumeAttributesClassName"]
    );

    for (field, value) in [
        ("storageClassName", json!("fast")),
        ("accessModes", json!(["ReadWriteMany"])),
    ] {
        bench.set("a", template(json!({"spec": {field: value}}))).await?;
        wait_for_message(&bench, &format!("data-a-0 cannot change its {field}")).await?;
    }
    bench.reach("a", template(json!({})), "True").await?;
    assert_eq!(evicted(&operator), [""; 0]);
    Ok(())
}
