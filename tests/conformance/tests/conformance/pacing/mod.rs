//! Restarts that a new build causes are paced. Kubernetes' own controllers run, and the test plays the kubelet.

mod fleet;

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::{ListParams, Patch};
use kube::{Api, ResourceExt};
use kubewright::kit::{Component, ConfigMaps, ContainerExt, GeneratedSecrets, SecretKey, container};
use kubewright::{Operator, Outcome, Owned, Setup};
use kubewright_test::{Result, Running, eventually};
use serde_json::{Value, json};

use crate::bench::*;
use crate::signs::wait_for_metric;

type Handles = (Usual, Owned<Deployment>, GeneratedSecrets, ConfigMaps);

/// Builds differ in their image. A Widget of the mode `secret` has a password, and one of the mode `settings` has the image's
/// name in a ConfigMap too. Only the image `old` has the child `<name>-old`.
fn build(bench: &Bench, image: &'static str) -> Operator {
    let declare = |setup: &mut Setup<_>| -> Handles {
        (
            usual(setup),
            setup.owns(),
            GeneratedSecrets::new(setup),
            ConfigMaps::new(setup),
        )
    };
    bench.scripted(declare, move |(usual, deployments, secrets, maps), widget, pass| {
        Box::pin(async move {
            let (name, part) = (widget.name_any(), Component::new(widget, "db"));
            let main = container("main", image).with_env("N", widget.spec.n.to_string());
            let pod = match widget.spec.mode.as_str() {
                "secret" => {
                    let main = main.with_secret_env("PASSWORD", &SecretKey::new("login", "password"));
                    secrets.restart_on_change(pass, &part, part.pod([main])).await?
                }
                "settings" => {
                    let settings = json!({"metadata": {"name": name}, "data": {"for": image}});
                    usual.maps.apply(pass, from(settings)).await?;
                    let mut main = main;
                    main.env_from = from(json!([{"configMapRef": {"name": name}}]));
                    maps.restart_on_change(pass, &part, part.pod([main])).await?
                }
                _ => part.pod([main]),
            };
            deployments.apply(pass, part.deployment(1, pod)).await?;
            if image == "old" {
                usual.maps.apply(pass, config_map(&format!("{name}-old"), 0)).await?;
            }
            Ok(Outcome::done())
        })
    })
}

fn image_of(deployment: &Deployment) -> String {
    json!(deployment)["spec"]["template"]["spec"]["containers"][0]["image"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn has_rolled_out(deployment: &Deployment) -> bool {
    let status = json!(deployment.status);
    status["observedGeneration"] == json!(deployment.metadata.generation)
        && ["replicas", "updatedReplicas", "availableReplicas"]
            .iter()
            .all(|count| status[count] == 1)
}

impl Bench {
    async fn release(&self, image: &'static str, flags: &[&str]) -> Result<Running> {
        let launch = self.launch(build(self, image));
        flags
            .iter()
            .fold(launch, |launch, flag| launch.flag(*flag))
            .start()
            .await
    }

    /// Leaves Widgets of these names and specs ready under the build `old`, which then ends.
    async fn install(&self, widgets: &[(&str, Value)]) -> Result<()> {
        let mut old = self.release("old", &[]).await?;
        for (name, spec) in widgets {
            self.set(name, spec.clone()).await?;
            self.roll_out(name, "old").await?;
        }
        old.stop().await
    }

    /// Starts the pods that the selector matches, and that have this image.
    async fn start_pods(&self, selector: &str, image: &str) -> Result<()> {
        let pods = Api::<Pod>::namespaced(self.cluster.client(), self.name());
        let pending = ListParams::default().fields("status.phase=Pending").labels(selector);
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"});
        let running = Patch::Merge(json!({"status": {"phase": "Running", "conditions": [ready]}}));
        for pod in pods.list(&pending).await? {
            if json!(pod.spec)["containers"][0]["image"] == image {
                pods.patch_status(&pod.name_any(), &Default::default(), &running)
                    .await?;
            }
        }
        Ok(())
    }

    /// Waits until the Deployment has this image, and lets it roll out.
    async fn roll_out(&self, name: &str, image: &str) -> Result<()> {
        eventually(async || {
            self.start_pods(&format!("app.kubernetes.io/instance={name}"), image)
                .await?;
            let found = self.get::<Deployment>(name).await?;
            Ok(ensure!(
                found.is_some_and(|it| image_of(&it) == image && has_rolled_out(&it)),
                "{name} does not run {image}"
            ))
        })
        .await?;
        self.wait_ready::<Widget>(name).await.map(drop)
    }

    async fn having(&self, image: &str) -> Result<BTreeSet<String>> {
        let all = Api::<Deployment>::namespaced(self.cluster.client(), self.name());
        let all = all.list(&Default::default()).await?.into_iter();
        Ok(all.filter(|it| image_of(it) == image).map(|it| it.name_any()).collect())
    }

    /// Waits until `count` Widgets say that their update waits for this reason, and returns them.
    async fn waiting(&self, reason: &str, count: usize) -> Result<Vec<String>> {
        let widgets = Api::<Widget>::namespaced(self.cluster.client(), self.name());
        eventually(async || {
            let waits = |it: &Widget| {
                let condition = it.status.as_ref().and_then(|it| it.standard.condition("UpdateWaiting"));
                condition.is_some_and(|it| it.reason == reason)
            };
            let all = widgets.list(&Default::default()).await?.into_iter();
            let names: Vec<String> = all.filter(waits).map(|it| it.name_any()).collect();
            ensure!(names.len() == count, "{names:?} have the reason {reason}");
            Ok(names)
        })
        .await
    }
}

fn plain(names: &'static str) -> Vec<(&'static str, Value)> {
    names.split(' ').map(|name| (name, json!({}))).collect()
}

#[tokio::test]
async fn three_go_at_a_time_across_a_restart_and_the_rest_stay_ready_and_whole() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&plain("a b c d e")).await?;
    let plan = bench.plan(build(&bench, "new")).await?;
    assert!(
        plan.contains("5 of 5 objects have yet to restart for this build, 3 at a time"),
        "{plan}"
    );

    let mut new = bench.release("new", &[]).await?;
    let waiting = bench.waiting("WaitingForTurn", 2).await?;
    new.stop().await?;
    let new = bench.release("new", &[]).await?;
    wait_for_metric(&new, "kubewright_paced_restarts", &["waiting"], |it| it == 2.0).await?;
    let first = bench.having("new").await?;
    assert_eq!(first.len(), 3);
    for name in &waiting {
        bench.wait_ready::<Widget>(name).await?;
        assert!(bench.has_map(&format!("{name}-old")).await?);
    }
    let query = format!("kind=Widget&namespace={}&name={}", bench.name(), waiting[1]);
    let explained = get(format!("{}/debug/explain?{query}", new.metrics_url())).await?;
    assert!(explained.contains("number 2 of the 2 that wait"), "{explained}");

    bench.roll_out(first.first().unwrap(), "new").await?;
    assert_eq!(bench.waiting("WaitingForTurn", 1).await?, waiting[1..]);
    for name in first.iter().chain(&waiting) {
        bench.roll_out(name, "new").await?;
        bench.wait_gone::<ConfigMap>(&format!("{name}-old")).await?;
    }
    wait_for_metric(&new, "kubewright_paced_restarts", &[], |it| it == 0.0).await
}

#[tokio::test]
async fn a_release_that_restarts_nothing_writes_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&plain("a b")).await?;
    let same = bench.release("old", &[]).await?;
    bench.wait_until_idle(&same).await?;
    let requests = same.requests()?;
    assert_eq!(requests.iter().filter(|it| it.is_write()).count(), 0);
    assert_eq!(
        requests
            .iter()
            .filter(|it| it.resource() == "leases" && it.verb() == "get")
            .count(),
        1
    );
    Ok(())
}

#[tokio::test]
async fn one_that_fails_halts_the_release_and_a_rollback_mends_it_first() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&plain("a b c d")).await?;
    let mut new = bench.release("new", &["--restart-budget=2"]).await?;
    let waiting = bench.waiting("WaitingForTurn", 2).await?;
    let first = Vec::from_iter(bench.having("new").await?);
    let (good, bad) = (&first[0], &first[1]);
    // If our patch beat Kubernetes' note that the rollout has begun, no deadline would ever pass.
    let has_begun = |it: &Deployment| {
        let status = json!(it.status).to_string();
        it.status.as_ref().is_some_and(|it| it.replicas == Some(2))
            && (status.contains("ReplicaSetUpdated") || status.contains("NewReplicaSetCreated"))
    };
    bench.wait_for(bad, has_begun).await?;
    bench
        .patch::<Deployment>(bad, json!({"spec": {"progressDeadlineSeconds": 1}}))
        .await?;
    bench.wait_condition::<Widget>(bad, "ReleaseHalted", "True").await?;
    bench.wait_event(bad, "has not come back").await?;
    bench.roll_out(good, "new").await?;
    assert_eq!(bench.waiting("ReleaseHalted", 2).await?, waiting);
    assert_eq!(new.metric("kubewright_paced_restarts", &["failed"]).await?, 1.0);
    assert_eq!(bench.having("new").await?.len(), 2);

    new.stop().await?;
    // With no budget at all, only the one that failed can go.
    let mut old = bench.release("old", &["--restart-budget=0"]).await?;
    bench.roll_out(bad, "old").await?;
    assert_eq!(bench.waiting("WaitingForTurn", 1).await?, std::slice::from_ref(good));
    old.stop().await?;
    let _old = bench.release("old", &[]).await?;
    bench.roll_out(good, "old").await?;
    bench.waiting("ReleaseHalted", 0).await.map(drop)
}

#[tokio::test]
async fn one_that_is_overdue_halts_it_until_it_recovers_or_goes() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&plain("a b c")).await?;
    let _new = bench
        .release("new", &["--restart-budget=1", "--restart-timeout=1s"])
        .await?;
    bench.waiting("ReleaseHalted", 2).await?;
    let first = bench.having("new").await?.pop_first().unwrap();
    bench.roll_out(&first, "new").await?;
    let second = eventually(async || {
        let mut updated = bench.having("new").await?.into_iter();
        updated.find(|it| *it != first).context("only one has had its turn")
    })
    .await?;
    let last = bench.having("old").await?.pop_first().unwrap();
    bench.delete::<Widget>(&second).await?;
    bench.roll_out(&last, "new").await
}

#[tokio::test]
async fn a_held_target_is_repaired_and_its_settings_wait_with_it() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&[("a", json!({"mode": "settings"}))]).await?;
    let new = bench.release("new", &["--restart-budget=0"]).await?;
    bench.waiting("WaitingForTurn", 1).await?;
    assert!(writes(&new, "configmaps").is_empty());
    let before = bench.get::<Deployment>("a").await?.unwrap();
    let mut edited = json!(before.spec);
    (edited["replicas"], edited["template"]["spec"]["containers"][0]["image"]) = (5.into(), "by-hand".into());
    bench.patch::<Deployment>("a", json!({"spec": edited})).await?;
    bench
        .patch::<ConfigMap>("a", json!({"data": {"for": "by-hand"}}))
        .await?;
    bench.wait_for("a", |it: &Deployment| it.spec == before.spec).await?;
    bench
        .wait_for("a", |it: &ConfigMap| json!(it.data)["for"] == "old")
        .await?;
    bench.waiting("WaitingForTurn", 1).await.map(drop)
}

#[tokio::test]
async fn no_edit_and_no_rotation_is_held_whether_it_comes_before_the_release_or_during_it() -> Result<()> {
    let bench = Bench::new().await?;
    let rotate = async |password: &str| {
        let secret = json!({"metadata": {"name": "login"}, "stringData": {"password": password}});
        bench.apply::<Secret>(&from(secret)).await
    };
    rotate("first").await?;
    let secret = json!({"mode": "secret"});
    bench
        .install(&[
            ("before", json!({})),
            ("during", json!({})),
            ("rotated", secret),
            ("idle", json!({})),
        ])
        .await?;
    bench.set("before", json!({"n": 1})).await?;
    rotate("second").await?;
    let mut new = bench.release("new", &["--restart-budget=0"]).await?;
    bench.roll_out("before", "new").await?;
    bench.roll_out("rotated", "new").await?;
    assert_eq!(bench.waiting("WaitingForTurn", 2).await?, ["during", "idle"]);
    // This edit is to no field of the workload.
    bench.set("during", json!({"children": ["x"]})).await?;
    bench.roll_out("during", "new").await?;

    new.stop().await?;
    // A label is no rotation.
    bench
        .patch::<Secret>("login", json!({"metadata": {"labels": {"a": "b"}}}))
        .await?;
    let _newer = bench.release("newer", &["--restart-budget=0"]).await?;
    bench.waiting("WaitingForTurn", 4).await?;
    rotate("third").await?;
    bench.roll_out("rotated", "newer").await?;
    assert_eq!(bench.having("newer").await?, ["rotated".to_owned()].into());
    Ok(())
}

#[tokio::test]
async fn canaries_go_first_and_each_needs_its_approval() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&plain("a b z")).await?;
    bench
        .patch::<Widget>("z", json!({"metadata": {"labels": {"tier": "test"}}}))
        .await?;
    let _new = bench
        .release("new", &["--restart-canaries=tier=test", "--restart-approval"])
        .await?;
    bench.waiting("NeedsApproval", 3).await?;
    let approve = async |name: &str| {
        let said = message(&bench.get(name).await?.unwrap(), "UpdateWaiting");
        let (annotation, token) = said
            .trim_end_matches('`')
            .rsplit_once(' ')
            .unwrap()
            .1
            .split_once('=')
            .unwrap();
        bench
            .patch::<Widget>(name, json!({"metadata": {"annotations": {annotation: token}}}))
            .await
    };
    approve("a").await?;
    bench.waiting("WaitingForCanaries", 1).await?;
    approve("z").await?;
    bench.wait_for("z", |it| image_of(it) == "new").await?;
    assert_eq!(bench.having("old").await?.len(), 2);
    bench.roll_out("z", "new").await?;
    bench.roll_out("a", "new").await?;
    assert_eq!(bench.waiting("NeedsApproval", 1).await?, ["b"]);
    Ok(())
}

#[tokio::test]
async fn nothing_begins_outside_the_window_and_pacing_can_be_off() -> Result<()> {
    let bench = Bench::new().await?;
    bench.install(&plain("a b c d")).await?;
    let hour = (k8s_openapi::jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    let mut new = bench
        .release("new", &[&format!("--restart-window={hour}:00-{hour}:30")])
        .await?;
    bench.waiting("OutsideWindow", 4).await?;
    new.stop().await?;
    let _unpaced = bench.release("new", &["--restart-budget=off"]).await?;
    eventually(async || Ok(ensure!(bench.having("new").await?.len() == 4))).await?;
    bench.waiting("OutsideWindow", 0).await.map(drop)
}

#[tokio::test]
async fn shards_share_one_budget() -> Result<()> {
    let bench = Bench::new().await?;
    let mut old = vec![
        bench.release("old", &["--sharded"]).await?,
        bench.release("old", &["--shard=x"]).await?,
    ];
    let names = ["a", "b", "x1", "x2"];
    for name in names {
        let mut widget = Widget::new(name, Default::default());
        widget.labels_mut().extend(
            name.starts_with('x')
                .then(|| (format!("{DOMAIN}/shard"), "x".to_owned())),
        );
        bench.apply(&widget).await?;
        bench.roll_out(name, "old").await?;
    }
    for replica in &mut old {
        replica.stop().await?;
    }
    let _first = bench.release("new", &["--sharded", "--restart-budget=1"]).await?;
    let _second = bench.release("new", &["--shard=x", "--restart-budget=1"]).await?;
    let mut done = BTreeSet::new();
    while done.len() < names.len() {
        bench.waiting("WaitingForTurn", names.len() - done.len() - 1).await?;
        let next = Vec::from_iter(&bench.having("new").await? - &done);
        assert_eq!(next.len(), 1, "{next:?}");
        bench.roll_out(&next[0], "new").await?;
        done.extend(next);
    }
    Ok(())
}
