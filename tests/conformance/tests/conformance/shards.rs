//! Several processes that split the Targets between them by a label.

use std::collections::BTreeMap;

use anyhow::ensure;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use kubewright::{Outcome, Pass, Reconciler, Singleton};
use kubewright_test::{Result, Running, eventually};
use serde_json::json;

use crate::bench::*;
use crate::signs::wait_for_metric;

const LABEL: &str = "test.example.com/shard";

/// Applies `spec.children`, creates `once` if it cannot see it, and notes how many children it found.
fn count_children<'a>(handles: &'a Usual, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let found = handles.maps.list(pass)?.len();
        let once = format!("{}-once", widget.name_any());
        match handles.maps.get(pass, &once)? {
            Some(child) => handles.maps.keep(pass, &child),
            None if widget.status.as_ref().is_some_and(|status| status.note.is_some()) => panic!("a child is missing"),
            None => drop(handles.maps.ensure(pass, config_map(&once, 0)).await?),
        }
        handles
            .status
            .update(pass, |status| status.note = Some(found.to_string()));
        declare_children(handles, widget, pass).await
    })
}

async fn start(bench: &Bench, flag: &str) -> Result<Running> {
    bench
        .launch(bench.scripted(usual, count_children))
        .flag(flag)
        .start()
        .await
}

async fn relabel(bench: &Bench, name: &str, shard: Option<&str>) -> Result<()> {
    bench
        .patch::<Widget>(name, json!({"metadata": {"labels": {LABEL: shard}}}))
        .await
        .map(drop)
}

/// Waits until the children are just these, all in `shard`. Returns their uids.
async fn children_in(bench: &Bench, shard: Option<&str>, names: &[&str]) -> Result<Vec<Option<String>>> {
    eventually(async || {
        let mut maps = Api::<ConfigMap>::namespaced(bench.cluster.client(), bench.name())
            .list(&Default::default())
            .await?;
        maps.items.retain(|map| !map.owner_references().is_empty());
        let found: BTreeMap<_, _> = maps
            .iter()
            .map(|map| (map.name_any(), map.labels().get(LABEL).cloned()))
            .collect();
        ensure!(
            found.keys().eq(names) && found.values().all(|it| it.as_deref() == shard),
            "{found:?}"
        );
        Ok(maps.iter().map(|map| map.uid()).collect())
    })
    .await
}

async fn caches(operator: &Running, widgets: f64, maps: f64) -> Result<()> {
    let count = async |kind| operator.metric("kubewright_cache_objects", &[kind]).await;
    eventually(async || {
        Ok(ensure!(
            (count("Widget").await?, count("ConfigMap").await?) == (widgets, maps)
        ))
    })
    .await
}

#[tokio::test]
async fn relabelling_moves_an_object_and_its_children_and_deletes_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    let shards = [
        start(&bench, "--sharded").await?,
        start(&bench, "--shard=a").await?,
        start(&bench, "--shard=b").await?,
    ];
    bench.reach("w", json!({"children": ["c"]}), "True").await?;
    let uids = children_in(&bench, None, &["c", "w-once"]).await?;
    for (n, (place, shard)) in [(1, Some("a")), (2, Some("b")), (0, None)].into_iter().enumerate() {
        relabel(&bench, "w", shard).await?;
        assert_eq!(children_in(&bench, shard, &["c", "w-once"]).await?, uids);
        for (other, operator) in shards.iter().enumerate() {
            let mine = f64::from(other == place);
            caches(operator, mine, 2.0 * mine).await?;
        }
        let widget = bench.reach("w", json!({"n": n + 1, "children": ["c"]}), "True").await?;
        assert_eq!(widget.status.unwrap().note.unwrap(), "2");
    }
    assert!(
        shards
            .iter()
            .flat_map(|shard| writes(shard, "configmaps"))
            .all(|write| !write.starts_with("delete"))
    );
    Ok(())
}

#[tokio::test]
async fn a_shard_takes_over_from_a_dead_one_and_from_before_sharding() -> Result<()> {
    let bench = Bench::new().await?;
    let mut last = start(&bench, "--sharded=false").await?;
    bench.reach("w", json!({"children": ["c", "x", "y"]}), "True").await?;
    for (shard, children) in [("a", json!(["c", "x"])), ("b", json!(["c"]))] {
        drop(last);
        // Only a shard that has found the old children can prune the one that is no longer wanted.
        bench.set("w", json!({"children": children})).await?;
        last = start(&bench, &format!("--shard={shard}")).await?;
        relabel(&bench, "w", Some(shard)).await?;
        bench.wait_ready::<Widget>("w").await?;
        assert_eq!(
            last.metric("controller_runtime_reconcile_errors_total", &[]).await?,
            0.0
        );
    }
    children_in(&bench, Some("b"), &["c", "w-once"]).await.map(drop)
}

#[tokio::test]
async fn a_pass_that_outlasts_the_handover_takes_nothing_back_and_strands_nothing() -> Result<()> {
    // A pass that has seen a child leave asks after its Target before it creates another. One that has not goes on.
    outlast_the_handover(&["c"], &[]).await?;
    outlast_the_handover(&[], &["patch configmaps 201", "patch configmaps 200"]).await
}

/// The Widget moves while its old shard is in a pass that adds the child `late`.
async fn outlast_the_handover(children: &[&str], writes_of_late: &[&str]) -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let held = gate.clone();
    let slow = bench.scripted(usual, move |handles, widget, pass| {
        let held = held.clone();
        Box::pin(async move {
            if widget.spec.n == 1 {
                held.pass().await;
            }
            declare_children(handles, widget, pass).await
        })
    });
    let old = bench.launch(slow).flag("--sharded").start().await?;
    let _new = bench
        .launch(bench.scripted(usual, declare_children))
        .flag("--shard=a")
        .start()
        .await?;
    bench.reach("w", json!({"children": children}), "True").await?;
    bench.set("w", json!({"n": 1, "children": ["late", "c"]})).await?;
    gate.reached().await;
    let moved = json!({"metadata": {"labels": {LABEL: "a"}}, "spec": {"n": 2, "children": ["c"]}});
    bench.patch::<Widget>("w", moved).await?;
    bench.wait_ready::<Widget>("w").await?;
    let version = bench.get::<ConfigMap>("c").await?.unwrap().resource_version();

    gate.let_one_through();
    wait_for_metric(&old, "controller_runtime_active_workers", &[], |passes| passes == 0.0).await?;
    eventually(async || {
        let requests = old
            .requests()?
            .into_iter()
            .filter(|it| it.name() == "late" && it.is_write());
        let sent: Vec<String> = requests.map(|request| request.to_string()).collect();
        Ok(ensure!(sent == writes_of_late, "{sent:?}"))
    })
    .await?;
    children_in(&bench, Some("a"), &["c"]).await?;
    assert_eq!(bench.get::<ConfigMap>("c").await?.unwrap().resource_version(), version);
    Ok(())
}

#[tokio::test]
async fn each_shard_has_a_lease_and_only_the_unnamed_one_does_what_must_be_done_once() -> Result<()> {
    struct Once(tokio::sync::mpsc::UnboundedSender<&'static str>, &'static str);
    impl Reconciler for Once {
        type Target = Singleton;
        async fn reconcile(&self, _: &Singleton, _: &Pass<Singleton>) -> kubewright::Result<Outcome> {
            Ok(self.0.send(self.1).map(|()| Outcome::done())?)
        }
    }
    let (bench, (sender, mut runs)) = (Bench::new().await?, tokio::sync::mpsc::unbounded_channel());
    let start = async |flag: &'static str| {
        let pass = sender.clone();
        let task = sender.clone();
        let operator = bench
            .scripted(usual, declare_children)
            .controller("once", |_| Once(pass, flag));
        let operator = operator.leader_task("once", move || std::future::ready(task.send(flag).map_err(Into::into)));
        elect(bench.launch(operator)).flag(flag).start().await
    };
    let named = start("--shard=a").await?;
    let mut widget = Widget::new("w", from(json!({"children": ["c"]})));
    widget.labels_mut().insert(LABEL.into(), "a".into());
    bench.apply(&widget).await?;
    bench.wait_ready::<Widget>("w").await?;
    let requests = named
        .requests()?
        .into_iter()
        .filter(|it| it.resource() == "configmaps" && it.verb() != "watch");
    assert_eq!(
        requests.map(|it| it.to_string()).collect::<Vec<_>>(),
        ["list configmaps 200", "patch configmaps 201"]
    );

    let _unnamed = start("--sharded").await?;
    assert_eq!([runs.recv().await, runs.recv().await], [Some("--sharded"); 2]);
    let leases = Api::<Lease>::namespaced(bench.cluster.client(), &format!("{}-system", bench.name()));
    let names: Vec<_> = leases
        .list(&Default::default())
        .await?
        .iter()
        .map(|lease| lease.name_any())
        .collect();
    assert_eq!(names, [bench.name().to_owned(), format!("{}.a", bench.name())]);
    Ok(())
}
