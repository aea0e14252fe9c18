//! Taking over from an operator that wrote its children with create and update, and going back to it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::Patch;
use kube::{Resource, ResourceExt};
use kubewright::{Operator, Outcome, Owned, Pass, Setup, Status};
use kubewright_test::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::scene::*;
use crate::bench::*;

const FINALIZER: &str = "old.example.com/Finalizer";

async fn cleanup(_: &Script<Handles>, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
    Ok(Outcome::done())
}

fn successor(bench: &Bench) -> Operator {
    let declare = |setup: &mut Setup<Script<Handles>>| {
        setup
            .take_over_from(["manager"])
            .finalizer_named(FINALIZER, cleanup)
            .allow_plan()
            .status::<WidgetStatus>();
        handles(setup, |it| it)
    };
    bench.scripted(declare, reconcile)
}

/// What the successor declares.
fn declared() -> [Value; 4] {
    [
        workload("Deployment", "web", json!({})),
        object("ConfigMap", "settings", json!({"data": {"kept": "1"}})),
        object("Secret", "password", json!({"stringData": {"password": "generated"}})),
        object("ConfigMap", "unowned", json!({"data": {"kept": "1"}})),
    ]
}

fn claim() -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("PersistentVolumeClaim", "data", json!({"spec": spec}))
}

fn map(name: &str) -> Value {
    object("ConfigMap", name, json!({}))
}

/// Writes what the earlier operator left, and beside it someone else's object that the Widget controls too.
async fn leave_behind(bench: &Bench) -> Result<()> {
    bench.set("a", spec(&declared().each_ref())).await?;
    let widget: Widget = bench
        .patch("a", json!({"metadata": {"finalizers": [FINALIZER]}}))
        .await?;
    let owned = |child: &Value| {
        with(
            child,
            json!({"metadata": {"ownerReferences": [widget.controller_owner_ref(&())]}}),
        )
    };
    let [deployment, settings, password, unowned] = declared();
    for child in [
        owned(&with(&deployment, json!({"spec": {"minReadySeconds": 5}}))),
        owned(&with(&settings, json!({"data": {"dropped": "1"}}))),
        owned(&with(&password, json!({"stringData": {"password": "old"}}))),
        owned(&map("obsolete")),
        owned(&claim()),
        unowned,
    ] {
        bench.create_as("manager", &child).await?;
    }
    bench.create_as("someone", &owned(&map("theirs"))).await?;
    bench
        .patch_as("someone", &settings, Patch::Merge(json!({"data": {"theirs": "1"}})))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_plan_shows_the_takeover_and_the_operator_then_does_just_that() -> Result<()> {
    let bench = Bench::new().await?;
    leave_behind(&bench).await?;
    let [deployment, settings, password, _] = declared();
    let (old_deployment, old_password) = (bench.live(&deployment).await?, bench.live(&password).await?);
    let namespace = bench.name();
    let plan = async || bench.plan(successor(&bench)).await;
    let text = plan().await?;
    for line in [
        &format!("- ConfigMap {namespace}/obsolete"),
        "- data.dropped",
        "- spec.minReadySeconds",
        &format!("~ PersistentVolumeClaim {namespace}/data (is marked as its child)"),
        "Create: 0, change: 6, delete: 1. Pod restarts: 0. Failures: 0.",
    ] {
        assert!(text.contains(line), "{line}\n{text}");
    }
    assert!(!text.contains(&format!("{DOMAIN}/owner")), "{text}");
    assert_eq!(bench.live(&password).await?, old_password);

    let operator = bench.launch(successor(&bench)).start().await?;
    assert_eq!(bench.wait_ready::<Widget>("a").await?.finalizers(), [FINALIZER]);
    let new_deployment = bench.live(&deployment).await?;
    assert_eq!(
        new_deployment["spec"],
        with(&old_deployment["spec"], json!({"minReadySeconds": null}))
    );
    assert!(!managers(&new_deployment).contains(&"manager"));
    assert_eq!(
        bench.live(&settings).await?["data"],
        json!({"kept": "1", "theirs": "1"})
    );
    assert_eq!(bench.live(&password).await?["data"], old_password["data"]);
    assert!(!bench.has_map("obsolete").await? && bench.has_map("theirs").await?);
    assert!(bench.live(&claim()).await?.is_object());
    for child in ["Deployment web", "ConfigMap unowned"] {
        bench.wait_event("a", &format!("took over {child} from")).await?;
    }
    bench.wait_until_idle(&operator).await?;
    let text = plan().await?;
    assert!(text.contains("Create: 0, change: 0, delete: 0."), "{text}");

    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await
}

/// The Deployments, and whether the one that each pass applied was ready.
type Judge = (Owned<Deployment>, Arc<Mutex<Vec<bool>>>);

/// Our annotations raise a Deployment's generation, so the response to each of our writes is ahead of its status.
#[tokio::test]
async fn a_deployment_stays_ready_while_it_is_taken_over() -> Result<()> {
    let bench = Bench::new().await?;
    let deployment = |image: u32| {
        let deployment = workload("Deployment", "web", json!({"image": format!("main:{image}")}));
        with(&deployment, json!({"spec": {"replicas": 0}}))
    };
    let widget = bench.set("a", json!({})).await?;
    let reference = json!({"metadata": {"ownerReferences": [widget.controller_owner_ref(&())]}});
    bench.create_as("manager", &with(&deployment(0), reference)).await?;
    bench
        .wait_live(&deployment(0), |live| {
            live["status"]["observedGeneration"] == live["metadata"]["generation"]
        })
        .await?;

    let verdicts = Arc::new(Mutex::new(Vec::new()));
    let declare = |setup: &mut Setup<Script<Judge>>| {
        setup.take_over_from(["manager"]).status::<WidgetStatus>();
        (setup.owns(), verdicts.clone())
    };
    let started = bench.start(declare, move |(deployments, verdicts), widget, pass| {
        Box::pin(async move {
            let child = deployments.apply(pass, from(deployment(widget.spec.n))).await?;
            verdicts.lock().push(child.is_ready());
            Ok(Outcome::done())
        })
    });
    let _operator = started.await?;
    bench.wait_ready::<Widget>("a").await?;
    assert!(!verdicts.lock().contains(&false), "{verdicts:?}");

    bench.reach("a", json!({"n": 1}), "True").await?;
    assert!(verdicts.lock().contains(&false), "a new spec has to be seen first");
    Ok(())
}

#[tokio::test]
async fn the_earlier_operator_can_go_on_and_be_taken_over_again() -> Result<()> {
    let bench = Bench::new().await?;
    leave_behind(&bench).await?;
    let operator = bench.launch(successor(&bench)).start().await?;
    let widget: Widget = bench.wait_ready("a").await?;
    bench.wait_until_idle(&operator).await?;
    drop(operator);

    // This is what `CreateOrUpdate` with `SetControllerReference` needs to find, and then does.
    let settings = bench.live(&declared()[1]).await?;
    assert_eq!(settings["metadata"]["ownerReferences"][0]["uid"], json!(widget.uid()));
    bench
        .replace_as("manager", &with(&settings, json!({"data": {"dropped": "2"}})))
        .await?;
    let reference = json!({"metadata": {"ownerReferences": settings["metadata"]["ownerReferences"]}});
    bench.create_as("manager", &with(&map("obsolete"), reference)).await?;

    let _operator = bench.launch(successor(&bench)).start().await?;
    bench
        .wait_live(&settings, |live| live["data"] == settings["data"])
        .await?;
    bench.wait_live(&map("obsolete"), Value::is_null).await.map(drop)
}

#[tokio::test]
async fn without_the_option_nothing_of_an_earlier_operator_is_removed() -> Result<()> {
    let bench = Bench::new().await?;
    leave_behind(&bench).await?;
    let _operator = bench.start_plain().await?;
    bench.wait_condition::<Widget>("a", "Ready", "NotOwned").await?;
    bench.declare("a", &declared().each_ref()[..3]).await?;
    assert_eq!(bench.live(&declared()[1]).await?["data"]["dropped"], "1");
    assert!(bench.has_map("obsolete").await?);
    Ok(())
}

#[tokio::test]
async fn a_hook_keeps_another_status_shape_and_only_its_own_annotation_pauses() -> Result<()> {
    #[derive(Default, serde::Deserialize, serde::Serialize)]
    struct OldStatus {
        note: String,
    }
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| {
        setup
            .pause_annotation("old.example.com/hold")
            .without_default_pause()
            .status_from_ending(|status: &Status<OldStatus>, pass, ending| {
                assert_ne!(ending.message(), "break the hook");
                let note = format!("{:?} {} {}", ending.generation(), ending.is_stalled(), ending.reason());
                status.update(pass, |status| status.note = note);
                status.set_condition(pass, "Available", ending.is_ready(), ending.reason(), ending.message());
            })
    };
    let _operator = bench
        .start(declare, |_, widget, _| {
            Box::pin(async move {
                match widget.spec.mode.as_str() {
                    "" => Ok(Outcome::done()),
                    failure => Err(kubewright::Error::terminal(failure.to_owned()).reason("Broken")),
                }
            })
        })
        .await?;
    bench.set("a", json!({})).await?;
    bench
        .patch::<Widget>(
            "a",
            json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": ""}}}),
        )
        .await?;
    bench.wait_condition::<Widget>("a", "Available", "True").await?;
    bench.set("a", json!({"mode": "no disk"})).await?;
    let widget: Widget = bench.wait_condition("a", "Available", "False").await?;
    assert_eq!(message(&widget, "Available"), "no disk");
    let status = json!(widget.status);
    assert_eq!(
        (&status["note"], &status["conditions"][1]),
        (&json!("Some(2) true Broken"), &Value::Null)
    );

    bench.set("a", json!({"mode": "break the hook"})).await?;
    bench.wait_event("a", "the status hook panicked").await?;

    let held = json!({"metadata": {"annotations": {"old.example.com/hold": ""}}});
    bench.patch::<Widget>("a", held).await?;
    bench
        .wait_condition::<Widget>("a", "Available", "Paused")
        .await
        .map(drop)
}

#[test]
fn mistakes_in_a_takeover_fail_the_setup() {
    let declare = |setup: &mut Setup<Script<Handles>>| {
        setup
            .take_over_from(["op/widget"])
            .finalizer_named("not a name", cleanup);
        handles(setup, |it| it)
    };
    let operator =
        script(Operator::new("op", DOMAIN), declare, reconcile).controller("second", |setup: &mut Setup<Idle>| {
            setup.owns::<k8s_openapi::api::core::v1::ConfigMap>();
            Idle
        });
    let text = kubewright::internal::describe(&operator).unwrap_err().to_string();
    for mistake in ["`op/widget` cannot be", "`not a name` must be", "both own ConfigMap"] {
        assert!(text.contains(mistake), "{text}");
    }
}

struct Idle;

impl kubewright::Reconciler for Idle {
    type Target = Widget;

    async fn reconcile(&self, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn a_secret_of_the_earlier_operator_stays_although_it_is_not_declared() -> Result<()> {
    let bench = Bench::new().await?;
    let widget = bench.set("a", spec(&[])).await?;
    let owner = json!({"metadata": {"ownerReferences": [widget.controller_owner_ref(&())]}});
    let password = object("Secret", "superuser", json!({"stringData": {"password": "old"}}));
    bench.create_as("manager", &with(&password, owner)).await?;
    let _operator = bench.launch(successor(&bench)).start().await?;
    bench.wait_ready::<Widget>("a").await?;
    assert!(bench.live(&password).await?.is_object());
    Ok(())
}
