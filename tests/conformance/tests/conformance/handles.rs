//! Fields, indexes, direct requests, and Targets that have no Rust type or are not in the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject};
use kube::discovery::Scope;
use kubewright::{
    Dynamic, External, Fields, Outcome, Owned, OwnedOptions, Pass, Reconciler, Setup, WatchOptions, Watched,
};
use kubewright_test::{Result, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::bench::*;
use crate::signs::{skip, wait_for_metric};

type Labeller = (Fields<ConfigMap>, Watched<ConfigMap>, Usual);

fn labeller(setup: &mut Setup<Script<Labeller>>) -> Labeller {
    (setup.fields(WatchOptions::default()), setup.watches(), usual(setup))
}

/// Sets the key `spec.mode` to `spec.n` in each ConfigMap that `spec.children` names.
fn set_keys<'a>((fields, maps, _): &'a Labeller, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        for name in &widget.spec.children {
            if let Some(map) = maps.get(pass, name)? {
                fields
                    .apply(
                        pass,
                        &map,
                        json!({"data": {&widget.spec.mode: widget.spec.n.to_string()}}),
                    )
                    .await?;
            }
        }
        Ok(Outcome::done())
    })
}

#[tokio::test]
async fn fields_are_set_without_force_and_released_even_after_a_restart() -> Result<()> {
    let bench = Bench::new().await?;
    let data = async |name| anyhow::Ok(json!(bench.get::<ConfigMap>(name).await?.unwrap().data));
    for name in ["x", "y", "gone"] {
        bench.apply(&config_map(name, 7)).await?;
    }
    let operator = bench.start(labeller, set_keys).await?;
    bench
        .reach("a", json!({"mode": "a", "children": ["x", "y"]}), "True")
        .await?;
    bench
        .reach("b", json!({"mode": "b", "children": ["x"]}), "True")
        .await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(
        (data("x").await?, writes(&operator, "configmaps").len()),
        (json!({"n": "7", "a": "0", "b": "0"}), 3)
    );
    let conflict = bench
        .reach("c", json!({"mode": "n", "children": ["x"]}), "NotOwned")
        .await?;
    assert!(
        message(&conflict, "Ready").contains("kubewright-test"),
        "it names the other manager"
    );
    bench.delete::<Widget>("c").await?;

    bench.faults.hold("configmaps");
    bench.delete::<ConfigMap>("gone").await?;
    bench
        .reach("d", json!({"mode": "d", "children": ["gone"]}), "True")
        .await?;
    assert!(!bench.has_map("gone").await?, "it never creates");
    bench.faults.resume("configmaps");
    drop(operator);

    bench.set("a", json!({"mode": "renamed", "children": ["y"]})).await?;
    let operator = bench.start(labeller, set_keys).await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(
        [data("x").await?, data("y").await?],
        [json!({"n": "7", "b": "0"}), json!({"n": "7", "renamed": "0"})]
    );
    assert_eq!(writes(&operator, "configmaps").len(), 2);
    bench.delete::<Widget>("b").await?;
    bench.wait_gone::<Widget>("b").await?;
    assert_eq!(data("x").await?, json!({"n": "7"}));
    Ok(())
}

#[tokio::test]
async fn an_index_lookup_wakes_only_for_its_own_value() -> Result<()> {
    let bench = Bench::new().await?;
    let by_n = |map: &ConfigMap| map.data.iter().filter_map(|data| data.get("n").cloned()).collect();
    let _operator = bench
        .start(
            |setup| (setup.index(WatchOptions::default(), by_n), usual(setup)),
            |(index, handles), widget, pass| {
                Box::pin(async move {
                    let names = index
                        .lookup(pass, &widget.spec.mode)?
                        .iter()
                        .map(|map| map.name_any())
                        .collect();
                    handles.status.update(pass, |status| status.note = Some(names));
                    Ok(Outcome::done())
                })
            },
        )
        .await?;
    let found = async |name, names| {
        bench
            .wait_for(name, |w: &Widget| {
                w.status.as_ref().unwrap().note.as_deref() == Some(names)
            })
            .await
    };
    for mode in ["1", "2", "3"] {
        bench.reach(mode, json!({"mode": mode}), "True").await?;
    }
    bench.apply(&config_map("x", 1)).await?;
    bench.apply(&config_map("y", 1)).await?;
    found("1", "xy").await?;
    bench.apply(&config_map("x", 2)).await?;
    found("1", "y").await?;
    found("2", "x").await?;
    assert_eq!(bench.passes("3").len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_undeclared_verb_is_refused_even_under_an_administrator() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("c", 0)).await?;
    let operator = bench.scripted(
        |setup| (setup.direct::<ConfigMap>(["get"]), setup.status::<WidgetStatus>()),
        |(direct, _), widget, pass| {
            Box::pin(async move {
                let api = direct.namespaced(pass, &widget.namespace().unwrap());
                api.get("c").await?;
                api.delete("c", &Default::default()).await?;
                Ok(Outcome::done())
            })
        },
    );
    let admin = bench.cluster.client();
    let _operator = bench.launch(operator).wrap_client(|_| admin).start().await?;
    assert!(
        message(&bench.reach("a", json!({}), "False").await?, "Ready")
            .contains("no handle grants `delete` on configmaps")
    );
    assert!(bench.has_map("c").await?);
    Ok(())
}

struct Untyped(Owned<DynamicObject>);

impl Reconciler for Untyped {
    type Target = Dynamic;

    async fn reconcile(&self, target: &Dynamic, pass: &Pass<Dynamic>) -> kubewright::Result<Outcome> {
        self.0
            .apply(
                pass,
                from(json!({"metadata": {"name": target.name_any()}, "data": {"n": target.data["spec"]["mode"]}})),
            )
            .await?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn kinds_can_be_named_at_run_time() -> Result<()> {
    let bench = Bench::new().await?;
    let new = |setup: &mut Setup<Untyped>| {
        setup.target_kind(ApiResource::erase::<Widget>(&()), Scope::Namespaced);
        Untyped(setup.owns_dynamic(
            ApiResource::erase::<ConfigMap>(&()),
            Scope::Namespaced,
            OwnedOptions::default(),
        ))
    };
    let _operator = bench
        .launch(bench.operator().controller("untyped", new))
        .start()
        .await?;
    bench.set("a", json!({"mode": "dynamic"})).await?;
    let child = bench
        .wait_for("a", |map: &ConfigMap| map.data.as_ref().unwrap()["n"] == "dynamic")
        .await?;
    assert_eq!(child.owner_references()[0].kind, "Widget");
    Ok(())
}

struct Mirror(Owned<ConfigMap>);

impl Reconciler for Mirror {
    type Target = External<Value>;

    async fn reconcile(&self, item: &External<Value>, pass: &Pass<External<Value>>) -> kubewright::Result<Outcome> {
        self.0.apply(pass, from(Value::clone(item))).await?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn an_outside_items_children_go_with_it_but_not_with_a_failed_listing() -> Result<()> {
    let bench = Bench::new().await?;
    let listing = Arc::new(Mutex::new(Some(vec!["a", "b"])));
    let calls = Arc::new(AtomicUsize::new(0));
    let start = || {
        let calls = calls.clone();
        let listing = listing.clone();
        let namespace = bench.name().to_owned();
        let list = move || {
            calls.fetch_add(1, Ordering::Relaxed);
            let item = |name: &str| {
                (
                    format!("odd/ID {name}"),
                    json!({"metadata": {"namespace": namespace, "name": name}}),
                )
            };
            std::future::ready(
                listing
                    .lock()
                    .clone()
                    .map(|names| names.into_iter().map(item).collect())
                    .ok_or("it is down".into()),
            )
        };
        bench
            .launch(bench.operator().controller("mirror", |setup| {
                Mirror(setup.source(Duration::from_millis(50), list).owns())
            }))
            .start()
    };
    let operator = start().await?;
    for name in ["a", "b"] {
        bench.wait_for::<ConfigMap>(name, |_| true).await?;
    }
    let more_listings = async || {
        let before = calls.load(Ordering::Relaxed);
        eventually(async || Ok(ensure!(calls.load(Ordering::Relaxed) >= before + 3))).await
    };
    *listing.lock() = None;
    more_listings().await?;
    bench.wait_until_idle(&operator).await?;
    assert!(bench.has_map("a").await? && bench.has_map("b").await?);
    drop(operator);
    let operator = start().await?;
    // The children have been listed, and have asked for their owners' passes. More listings fail after that.
    wait_for_metric(&operator, "workqueue_depth", &[], |depth| depth == 2.0).await?;
    more_listings().await?;
    assert!(bench.has_map("a").await? && bench.has_map("b").await?);
    *listing.lock() = Some(vec!["a"]);
    bench.wait_gone::<ConfigMap>("b").await?;
    assert!(bench.has_map("a").await?);
    *listing.lock() = Some(Vec::new());
    bench.wait_gone::<ConfigMap>("a").await
}

#[tokio::test]
async fn actions_and_leader_tasks_end_with_the_lead_and_start_again_with_it() -> Result<()> {
    /// Counts itself while it runs.
    #[allow(clippy::redundant_allocation, reason = "the inner count is what is measured")]
    async fn hold(running: Arc<Arc<()>>) -> kubewright::Result<()> {
        let _held = Arc::clone(&*running);
        std::future::pending().await
    }
    let bench = Bench::new().await?;
    let running = Arc::new(Arc::new(()));
    let for_task = running.clone();
    let for_daemon = running.clone();
    let operator = bench.scripted(
        |setup| (setup.actions(Default::default()), for_daemon),
        |(actions, running), _, pass| {
            let running = running.clone();
            actions.daemon(pass, "daemon", move || hold(running.clone()));
            Box::pin(async { Ok(Outcome::done()) })
        },
    );
    let _operator = elect(bench.launch(operator.leader_task("task", move || hold(for_task.clone()))))
        .start()
        .await?;
    let wait = async |count: usize| eventually(async || Ok(ensure!(Arc::strong_count(&*running) == count + 1))).await;
    for n in 0..3 {
        bench.set("a", json!({"n": n})).await?;
        bench.wait_passes("a", |seen| seen.contains(&n)).await?;
    }
    wait(2).await?;
    bench.faults.stall("leases");
    wait(0).await?;
    bench.faults.resume("leases");
    wait(2).await?;
    bench.delete::<Widget>("a").await?;
    wait(1).await
}

#[tokio::test]
async fn the_rate_limit_holds_passes_back_after_the_burst() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .start(|setup| usual(setup.rate_limit(0.0001, 2)), declare_children)
        .await?;
    bench.wait_until_idle(&operator).await?;
    for name in ["a", "b"] {
        bench.reach(name, json!({}), "True").await?;
    }
    bench.wait_until_idle(&operator).await?;
    bench.set("c", json!({})).await?;
    wait_for_metric(&operator, "workqueue_depth", &[], |depth| depth == 1.0).await?;
    assert!(bench.passes("c").is_empty() && operator.metric("controller_runtime_reconcile_total", &[]).await? == 2.0);
    skip(Duration::from_secs(10_000)).await;
    bench.wait_ready::<Widget>("c").await.map(drop)
}
