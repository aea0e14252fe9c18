//! A child has what is declared, and nothing that once was, whatever has happened to it.

use std::sync::Arc;

use kube::api::Patch;
use kubewright_test::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

const HISTORIES: [&str; 8] = [
    "nothing",
    "cleared",
    "replaced",
    "replaced-from-source",
    "applied",
    "restored",
    "stripped",
    "edited",
];

/// A Deployment, a Service and a ConfigMap, first with much declared and then with little.
fn children(name: &str, is_rich: bool) -> [Value; 3] {
    let env = |names: &[&str]| {
        names
            .iter()
            .map(|name| json!({"name": name, "value": "1"}))
            .collect::<Value>()
    };
    let port = |port: u16| json!({"name": format!("p{port}"), "port": port});
    if !is_rich {
        let container = json!({"env": env(&["B"]), "ports": [{"name": "http", "containerPort": 81}], "resources": {}});
        return [
            with(
                &workload("Deployment", name, container),
                json!({"spec": {"strategy": {"type": "Recreate"}}}),
            ),
            object("Service", name, json!({"spec": {"ports": [port(81)]}})),
            object("ConfigMap", name, json!({"data": {"kept": "2"}})),
        ];
    }
    let container = json!({
        "args": ["--old"], "env": env(&["A", "B"]), "envFrom": [{"configMapRef": {"name": name}}],
        "ports": [{"name": "http", "containerPort": 80}], "resources": {"limits": {"cpu": "1"}},
        "securityContext": {"allowPrivilegeEscalation": false}, "livenessProbe": {"httpGet": {"port": 80}},
    });
    let pod =
        json!({"serviceAccountName": "old", "nodeSelector": {"a": "b"}, "volumes": [{"name": "v", "emptyDir": {}}]});
    let more = json!({"metadata": {"labels": {"old": "1"}}, "spec": {"minReadySeconds": 3, "template": {"spec": pod}}});
    [
        with(&workload("Deployment", name, container), more),
        object(
            "Service",
            name,
            json!({"spec": {"type": "NodePort", "selector": {"a": "b"}, "ports": [port(80), port(81)]}}),
        ),
        object("ConfigMap", name, json!({"data": {"kept": "1", "dropped": "1"}})),
    ]
}

async fn disturb(bench: &Bench, history: &str, child: &Value) -> Result<()> {
    let live = bench.live(child).await?;
    let merge = async |patch| bench.patch_as("kubectl-patch", child, Patch::Merge(patch)).await;
    match history {
        "cleared" => merge(json!({"metadata": {"managedFields": [{}]}})).await?,
        "replaced" => {
            let edited = json!({"metadata": {"managedFields": [{}], "resourceVersion": null}});
            bench.replace_as("kubectl-replace", &with(&live, edited)).await?
        }
        "replaced-from-source" => {
            let references = json!({"metadata": {"ownerReferences": live["metadata"]["ownerReferences"]}});
            bench.replace_as("kubectl-replace", &with(child, references)).await?
        }
        "applied" => bench.patch_as("kubectl", child, Patch::Apply(exported(&live))).await?,
        "restored" => return bench.restore(&[child]).await,
        "stripped" => merge(json!({"metadata": {"annotations": null, "labels": null}})).await?,
        "edited" if child["kind"] == "ConfigMap" => merge(json!({"data": {"dropped": "edited"}})).await?,
        "edited" if child["kind"] == "Deployment" => {
            let container = json!({"name": "main", "args": ["--edited"], "env": [{"name": "A", "value": "edited"}]});
            let patch = json!({"spec": {"minReadySeconds": 9, "template": {"spec": {"containers": [container]}}}});
            bench.patch_as("kubectl-edit", child, Patch::Strategic(patch)).await?
        }
        _ => return Ok(()),
    };
    Ok(())
}

/// What two children of different names can be compared by.
fn content(live: &Value) -> Value {
    let name = &live["metadata"]["name"];
    let spec = with(&live["spec"], json!({"clusterIP": null, "clusterIPs": null}));
    let content = json!([spec, live["data"], live["metadata"]["labels"]]).to_string();
    serde_json::from_str(&content.replace(&name.to_string(), "\"NAME\"")).unwrap()
}

/// The operator either sees the disturbance first, or finds it together with the change.
#[tokio::test]
async fn a_child_with_any_history_ends_like_a_new_one() -> Result<()> {
    let bench = Bench::new().await?;
    let names = |when: &str| HISTORIES.map(|history| (history, format!("{history}-{when}")));
    let operator = bench.start_plain().await?;
    for (_, name) in names("before").into_iter().chain(names("during")) {
        bench.declare(&name, &children(&name, true).each_ref()).await?;
    }
    bench.wait_until_idle(&operator).await?;
    drop(operator);
    for (history, name) in names("before").into_iter().chain(names("during")) {
        for child in &children(&name, true) {
            disturb(&bench, history, child).await?;
        }
    }
    for (_, name) in names("during") {
        bench.set(&name, spec(&children(&name, false).each_ref())).await?;
    }
    let operator = bench.start_plain().await?;
    bench.declare("new", &children("new", false).each_ref()).await?;
    bench.wait_until_idle(&operator).await?;

    let mut wrong = Vec::new();
    for (_, name) in names("before").into_iter().chain(names("during")) {
        let lean = children(&name, false);
        bench.declare(&name, &lean.each_ref()).await?;
        for (child, new) in lean.iter().zip(&children("new", false)) {
            let found = content(&bench.live(child).await?);
            let difference = json_patch::diff(&content(&bench.live(new).await?), &found);
            if !difference.is_empty() {
                wrong.push(format!("{} {name}: {difference}", child["kind"]));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}

#[tokio::test]
async fn what_others_added_stays_through_a_restore_and_a_removal() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start_plain().await?;
    let before = workload("Deployment", "x", json!({"env": [{"name": "OURS", "value": "1"}]}));
    bench.declare("a", &[&before]).await?;
    let containers =
        json!([{"name": "sidecar", "image": "s:1"}, {"name": "main", "env": [{"name": "THEIRS", "value": "1"}]}]);
    let patch =
        json!({"metadata": {"labels": {"theirs": "1"}}, "spec": {"template": {"spec": {"containers": containers}}}});
    bench.patch_as("injector", &before, Patch::Strategic(patch)).await?;
    bench.scale(&before, 5).await?;
    drop(operator);
    bench.restore(&[&before]).await?;

    let _operator = bench.start_plain().await?;
    bench.declare("a", &[&workload("Deployment", "x", json!({}))]).await?;
    let live = bench.live(&before).await?;
    let containers = &live["spec"]["template"]["spec"]["containers"];
    assert_eq!(
        json!([
            live["metadata"]["labels"]["theirs"],
            live["spec"]["replicas"],
            containers[0]["name"],
            containers[1]["env"]
        ]),
        json!(["1", 5, "sidecar", [{"name": "THEIRS", "value": "1"}]])
    );
    Ok(())
}

#[tokio::test]
async fn a_hand_edit_of_a_declared_field_is_undone() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start_plain().await?;
    let container = json!({
        "ports": [{"name": "http", "containerPort": 80}], "env": [{"name": "A", "value": "1"}],
        "securityContext": {"allowPrivilegeEscalation": false}, "livenessProbe": {"httpGet": {"port": 80}},
    });
    let pod = json!({"automountServiceAccountToken": false, "volumes": [{"name": "v", "emptyDir": {}}]});
    let more = json!({"spec": {"strategy": {"type": "Recreate"}, "template": {"spec": pod}}});
    let deployment = with(&workload("Deployment", "x", container), more);
    let service = object(
        "Service",
        "x",
        json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": 80}]}}),
    );
    let main = "/spec/template/spec/containers/0";
    let set = |path: &str, value| json!({"op": "replace", "path": path, "value": value});
    let remove = |path: &str| json!({"op": "remove", "path": path});
    let edits = [
        (
            &deployment,
            remove(&format!("{main}/securityContext/allowPrivilegeEscalation")),
        ),
        (&deployment, remove(&format!("{main}/securityContext"))),
        (&deployment, remove("/spec/template/spec/automountServiceAccountToken")),
        (&deployment, set(&format!("{main}/ports/0/containerPort"), json!(8080))),
        (
            &deployment,
            set(&format!("{main}/livenessProbe"), json!({"exec": {"command": ["true"]}})),
        ),
        (
            &deployment,
            set(
                &format!("{main}/env/0"),
                json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}),
            ),
        ),
        (
            &deployment,
            set(
                "/spec/template/spec/volumes/0",
                json!({"name": "v", "hostPath": {"path": "/a"}}),
            ),
        ),
        (&deployment, set("/spec/strategy", json!({"type": "RollingUpdate"}))),
        (&service, set("/spec/ports/0/port", json!(8080))),
        (&service, set("/spec/ports/0/protocol", json!("UDP"))),
    ];
    for (n, (child, edit)) in edits.into_iter().enumerate() {
        // A new generation keeps these repairs from counting as one fight.
        let spec = with(&spec(&[&deployment, &service]), json!({"n": n}));
        bench.reach("a", spec, "True").await?;
        let wanted = bench.live(child).await?["spec"].take();
        bench
            .patch_as("kubectl-edit", child, Patch::Json(from(json!([edit]))))
            .await?;
        let repaired = bench.wait_live(child, |live| live["spec"] == wanted).await;
        repaired.map_err(|error| error.context(edit))?;
    }
    Ok(())
}

#[tokio::test]
async fn the_rules_that_are_aggregated_into_a_role_stay() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut kubewright::Setup<_>| {
        setup.grant(kubewright::Grant::new("rbac.authorization.k8s.io", "clusterroles", ["escalate"]).cluster_wide());
        (setup.owns::<k8s_openapi::api::rbac::v1::ClusterRole>(), usual(setup))
    };
    let operator = bench
        .start(declare, |(roles, _), widget, pass| {
            Box::pin(async move {
                roles
                    .apply(pass, serde_json::from_str(&widget.spec.children[0])?)
                    .await?;
                Ok(kubewright::Outcome::done())
            })
        })
        .await?;
    let selectors = json!([{"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}}]);
    let role = object(
        "ClusterRole",
        bench.name(),
        json!({"aggregationRule": {"clusterRoleSelectors": selectors}, "rules": []}),
    );
    bench.declare("a", &[&role]).await?;
    bench.wait_live(&role, |live| live["rules"][0].is_object()).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "clusterroles").len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_edited_outline_is_put_right_before_it_is_needed() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start_plain().await?;
    let child = object("ConfigMap", "c", json!({"data": {"a": "1"}}));
    bench.declare("a", &[&child]).await?;
    let name = format!("{DOMAIN}/declared");
    let outline = |live: &Value| live["metadata"]["annotations"][&name].clone();
    let original = outline(&bench.live(&child).await?);
    assert!(original.is_string());
    let edit = Patch::Merge(json!({"metadata": {"annotations": {&name: "{}"}}}));
    bench.patch_as("kubectl-edit", &child, edit).await?;
    bench
        .wait_live(&child, |live| outline(live) == original)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_child_that_is_replaced_between_two_of_our_writes_is_tidied_again() -> Result<()> {
    let bench = Bench::new().await?;
    let mut first = bench.start_plain().await?;
    let rich = object("ConfigMap", "c", json!({"data": {"kept": "1", "old": "1"}}));
    let plain = object("ConfigMap", "c", json!({"data": {"kept": "1"}}));
    bench.declare("a", &[&rich]).await?;
    first.stop().await?;
    let old_file = exported(&bench.live(&rich).await?);
    bench.restore(&[&rich]).await?;
    bench.set("a", spec(&[&plain])).await?;

    // The apply waits here, after the patch that has removed the old key.
    let gate = Gate::new();
    let before_the_apply = Arc::new(Mutex::new(Some(gate.clone())));
    let pause = move |client: kube::Client| {
        let send = move |request: http::Request<kube::client::Body>| {
            let is_an_apply = request.uri().query().is_some_and(|query| query.contains("force=true"));
            let (gate, client) = (before_the_apply.lock().take_if(|_| is_an_apply), client.clone());
            async move {
                if let Some(gate) = gate {
                    gate.pass().await;
                }
                client.send(request).await
            }
        };
        kube::Client::new(tower::service_fn(send), "default")
    };
    let _second = bench
        .launch(bench.with_options(|options| options))
        .wrap_client(pause)
        .start()
        .await?;
    gate.reached().await;
    bench.replace_as("kubectl-replace", &old_file).await?;
    gate.let_one_through();
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(bench.live(&plain).await?["data"], plain["data"]);
    Ok(())
}
