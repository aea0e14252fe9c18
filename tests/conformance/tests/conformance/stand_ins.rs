//! The test kit's clock, and its stand-ins for containers, pods, Jobs and volumes.

use std::time::Duration;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::{AttachParams, ListParams, Patch, PatchParams};
use kube::{CustomResourceExt, ResourceExt};
use kubewright::{Direct, Operator, Outcome, Pass, Setup};
use kubewright_test::{Cluster, Containers, Harness, Result};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;

use crate::bench::*;

const HOUR: Duration = Duration::from_secs(3600);
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: db, image: i}]}}";

fn note_the_time<'a>(handles: &'a Usual, _: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    handles
        .status
        .update(pass, |status| status.note = Some(pass.now().to_string()));
    Box::pin(async { Ok(Outcome::done().recheck_after(HOUR * 2)) })
}

fn note(widget: &Widget) -> &str {
    widget
        .status
        .as_ref()
        .and_then(|it| it.note.as_deref())
        .unwrap_or_default()
}

#[tokio::test]
async fn a_test_sets_the_time_and_a_recheck_follows_it() -> Result<()> {
    let start: Timestamp = "2030-01-01T00:00:00Z".parse()?;
    let harness = Harness::new(script(Operator::new("op", DOMAIN), usual, note_the_time)).await?;
    harness.given(&Widget::new("a", WidgetSpec::default()))?;
    harness.clock().set(start);
    harness.clock().advance(HOUR);
    harness.pass::<Widget>("a").await?;
    assert_eq!(note(&harness.get("a")?.unwrap()), "2030-01-01T01:00:00Z");

    let bench = Bench::new().await?;
    bench.clock().set(start);
    let operator = bench.start(usual, note_the_time).await?;
    assert_eq!(
        note(&bench.reach("a", json!({}), "True").await?),
        "2030-01-01T00:00:00Z"
    );
    bench.wait_until_idle(&operator).await?;
    bench.clock().advance(HOUR);
    let seconds = bench.next_pass(&operator, "a").await?["inSeconds"].as_f64().unwrap();
    assert!(seconds > 0.0 && seconds <= 3600.0, "{seconds}");
    bench.clock().advance(HOUR);
    bench
        .wait_for("a", |it| note(it) == "2030-01-01T02:00:00Z")
        .await
        .map(drop)
}

fn containers() -> Containers {
    Containers::default()
        .logs(|call| format!("log of {}/{}", call.pod(), call.container()))
        .exec(|call| match call.command() {
            [program, word] if program == "echo" => Ok(format!("{word} in {}", call.container())),
            _ => Err("not found".to_owned()),
        })
}

const ANSWERS: &str = "log of p/db; a&b c in db Success; not found Failure";

fn with_pods(setup: &mut Setup<Script<(Usual, Direct<Pod>)>>) -> (Usual, Direct<Pod>) {
    (usual(setup), setup.direct(["get/log", "get/exec", "create/exec"]))
}

fn ask_the_pod<'a>((usual, pods): &'a (Usual, Direct<Pod>), widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let pods = pods.namespaced(pass, &widget.namespace().unwrap());
        let mut answers = vec![pods.logs("p", &Default::default()).await?];
        for command in [vec!["echo", "a&b c"], vec!["other"]] {
            let mut process = pods.exec("p", command, &AttachParams::default()).await?;
            let mut text = String::new();
            let mut output = process.stdout().unwrap().chain(process.stderr().unwrap());
            output.read_to_string(&mut text).await?;
            let status = process.take_status().unwrap().await.and_then(|it| it.status);
            answers.push(format!("{text} {}", status.unwrap_or_default()));
        }
        usual
            .status
            .update(pass, |status| status.note = Some(answers.join("; ")));
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn the_harness_answers_exec_and_logs() -> Result<()> {
    let harness = Harness::new(script(Operator::new("op", DOMAIN), with_pods, ask_the_pod)).await?;
    harness.simulate_containers(containers());
    harness.given(&Widget::new("a", WidgetSpec::default()))?;
    assert!(harness.pass::<Widget>("a").await?.error().unwrap().contains("NotFound"));
    harness.given(&serde_saphyr::from_str::<Pod>(POD)?)?;
    let pass = harness.pass::<Widget>("a").await?;
    assert_eq!(note(&harness.get("a")?.unwrap()), ANSWERS, "{pass:?}");
    Ok(())
}

fn template(restart_policy: &str) -> Value {
    let spec = json!({"restartPolicy": restart_policy, "containers": [{"name": "c", "image": "i"}]});
    json!({"metadata": {"labels": {"app": "a"}}, "spec": spec})
}

#[tokio::test]
async fn pods_jobs_claims_and_containers_do_as_a_test_says() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_containers(containers()).await?;
    cluster.install_crds([Widget::crd()]).await?;
    cluster.simulate_pods().await?;
    cluster.simulate_volumes().await?;
    let bench = Bench::on(cluster).await?;

    bench.apply_yaml(POD).await?;
    bench.set_pod_ready("p", true).await?;
    let _operator = bench.start(with_pods, ask_the_pod).await?;
    assert_eq!(note(&bench.reach("a", json!({}), "True").await?), ANSWERS);

    let size = |size: &str| json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}});
    let claims = json!([{"metadata": {"name": "data"}, "spec": size("1Gi")}]);
    let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template("Always"), "volumeClaimTemplates": claims});
    bench
        .apply::<StatefulSet>(&from(json!({"metadata": {"name": "s"}, "spec": spec})))
        .await?;
    for (ready, count) in [(true, json!(1)), (false, Value::Null), (true, json!(1))] {
        bench.set_pod_ready("s-0", ready).await?;
        bench
            .wait_for("s", |set: &StatefulSet| json!(set.status)["readyReplicas"] == count)
            .await?;
    }
    let has =
        |size: &'static str| move |claim: &PersistentVolumeClaim| json!(claim.status)["capacity"]["storage"] == size;
    bench.wait_for("data-s-0", has("1Gi")).await?;
    bench
        .patch::<PersistentVolumeClaim>("data-s-0", json!({"spec": size("2Gi")}))
        .await?;
    bench.wait_for("data-s-0", has("2Gi")).await?;

    bench.hold_jobs()?;
    for name in ["good", "bad"] {
        let job = json!({"metadata": {"name": name}, "spec": {"template": template("Never")}});
        bench.apply::<Job>(&from(job)).await?;
        bench
            .wait_for(name, |job: &Job| json!(job.status)["ready"] == 1)
            .await?;
    }
    bench.succeed_job("good").await?;
    bench.fail_job("bad").await?;
    bench.wait_condition::<Job>("good", "Complete", "True").await?;
    bench
        .wait_condition::<Job>("bad", "Failed", "BackoffLimitExceeded")
        .await?;
    assert!(
        bench
            .fail_job("good")
            .await
            .unwrap_err()
            .to_string()
            .contains("already Complete")
    );
    Ok(())
}

#[tokio::test]
async fn the_harness_sees_direct_writes_and_dynamic_children() -> Result<()> {
    let kind = kube::core::ApiResource::erase::<ConfigMap>(&());
    let dynamic = kind.clone();
    let declare = |setup: &mut Setup<_>| {
        let children = setup.owns_dynamic(dynamic, kube::discovery::Scope::Namespaced, Default::default());
        let direct = setup.direct::<Pod>([
            "create",
            "delete",
            "deletecollection",
            "list",
            "patch",
            "create/eviction",
        ]);
        (children, setup.watches::<Pod>(), direct)
    };
    let operator = script(
        Operator::new("op", DOMAIN),
        declare,
        |(children, seen, direct), widget, pass| {
            Box::pin(async move {
                for name in &widget.spec.children {
                    children.apply(pass, from(json!(config_map(name, 3)))).await?;
                }
                let names = Vec::from_iter(seen.list(pass)?.iter().map(|pod| pod.name_any()));
                pass.event("Saw", names.join(" "));
                let pods = direct.namespaced(pass, "default");
                if widget.spec.mode == "act" {
                    pods.delete("deleted", &Default::default()).await?;
                    pods.evict("evicted", &Default::default()).await?;
                    let selected = ListParams::default().fields("metadata.name=selected");
                    assert_eq!(direct.all(pass).list(&selected).await?.items.len(), 1);
                    pods.delete_collection(&Default::default(), &selected).await?;
                    for (name, label) in [("applied", "a"), ("kept", "a"), ("kept", "b")] {
                        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {label: "1"}}});
                        pods.patch(name, &PatchParams::apply(label).force(), &Patch::Apply(pod))
                            .await?;
                    }
                    pods.create(&Default::default(), &from(json!({"metadata": {"name": "made"}})))
                        .await?;
                }
                Ok(Outcome::done())
            })
        },
    );
    let harness = Harness::new(operator).await?;
    for name in ["deleted", "evicted", "kept", "selected"] {
        harness.given::<Pod>(&from(json!({"metadata": {"name": name}})))?;
    }
    harness.given(&Widget::new("a", from(json!({"mode": "act", "children": ["x"]}))))?;
    let pass = harness.pass::<Widget>("a").await?;
    assert_eq!(
        pass.applied_dynamic(&kind, "x").unwrap().data["data"]["n"],
        "3",
        "{pass:?}"
    );
    assert!(harness.get_dynamic(&kind, "x")?.is_some());

    harness.patch::<Widget>("a", json!({"spec": {"mode": "", "children": []}}))?;
    let pass = harness.pass::<Widget>("a").await?;
    assert_eq!(pass.events(), [("Saw", "applied kept made")]);
    assert_eq!(
        json!(harness.get::<Pod>("kept")?.unwrap().labels()),
        json!({"a": "1", "b": "1"})
    );
    assert!(pass.pruned_dynamic(&kind) == ["x"] && harness.get_dynamic(&kind, "x")?.is_none());
    Ok(())
}
