//! A replica that gains a Target acts only on what it has listed since.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kubewright::{External, Operator, Outcome, Owned, Pass, Reconciler, Setup};
use kubewright_test::{Result, Running};
use serde_json::json;

use crate::bench::*;
use crate::signs::wait_for_metric;

fn deletions(operator: &Running) -> Vec<String> {
    let mut all = writes(operator, "configmaps");
    all.retain(|write| write.starts_with("delete"));
    all
}

#[tokio::test]
async fn a_new_leader_whose_watch_of_the_targets_lags_prunes_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    let first = bench.cluster.launch(bench.scripted(usual, declare_children));
    let mut leader = elect(first.flag(format!("--namespace={}", bench.name())))
        .start()
        .await?;
    bench.reach("a", json!({"children": ["old"]}), "True").await?;
    let standby = elect(bench.launch(bench.scripted(usual, declare_children)))
        .start()
        .await?;
    for kind in ["Widget", "ConfigMap"] {
        wait_for_metric(&standby, "kubewright_cache_objects", &[kind], |count| count == 1.0).await?;
    }

    bench.faults.hold("widgets");
    bench.reach("a", json!({"children": ["old", "new"]}), "True").await?;
    wait_for_metric(&standby, "kubewright_cache_objects", &["ConfigMap"], |count| {
        count == 2.0
    })
    .await?;
    leader.stop().await?;
    wait_for_metric(&standby, "controller_runtime_reconcile_total", &[], |passes| {
        passes > 0.0
    })
    .await?;
    assert_eq!(deletions(&standby), [""; 0]);
    Ok(())
}

#[tokio::test]
async fn no_pass_runs_before_the_children_are_listed() -> Result<()> {
    let bench = Bench::new().await?;
    let mut first = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["kept", "old"]}), "True").await?;
    first.stop().await?;
    bench.faults.stall_lists("configmaps");
    let second = bench.start(usual, declare_children).await?;
    wait_for_metric(&second, "kubewright_cache_objects", &["Widget"], |count| count == 1.0).await?;
    bench.set("a", json!({"children": ["kept"], "n": 1})).await?;
    bench.set("b", json!({})).await?;
    wait_for_metric(&second, "kubewright_cache_objects", &["Widget"], |count| count == 2.0).await?;
    assert!(!bench.passes("a").contains(&1));

    bench.faults.resume("configmaps");
    bench.wait_ready::<Widget>("a").await?;
    assert_eq!(
        writes(&second, "configmaps"),
        ["patch configmaps 200", "delete configmaps 200"]
    );
    Ok(())
}

struct Items(Owned<ConfigMap>);

impl Reconciler for Items {
    type Target = External<String>;

    async fn reconcile(&self, item: &External<String>, pass: &Pass<Self::Target>) -> kubewright::Result<Outcome> {
        let mut child = config_map(item.id(), 0);
        child.metadata.namespace = Some((**item).clone());
        self.0.apply(pass, child).await?;
        Ok(Outcome::done())
    }
}

fn lister(bench: &Bench, count: &Arc<AtomicUsize>, period: Duration) -> Operator {
    let (namespace, count) = (bench.name().to_owned(), count.clone());
    let list = move || {
        let items = (0..count.load(SeqCst)).map(|n| (format!("item-{n}"), namespace.clone()));
        std::future::ready(Ok(items.collect()))
    };
    let new = |setup: &mut Setup<Items>| Items(setup.source(period, list).owns());
    bench.operator().controller("item", new)
}

#[tokio::test]
async fn a_replica_that_gains_outside_items_lists_them_first() -> Result<()> {
    const ITEMS: usize = 12;
    for shares_slots in [false, true] {
        let bench = Bench::new().await?;
        let start = async |count: &Arc<AtomicUsize>, period| {
            let launch = elect(bench.cluster.launch(lister(&bench, count, period)));
            if shares_slots {
                launch.flag("--auto-shard")
            } else {
                launch
            }
            .start()
            .await
        };
        let count = Arc::new(AtomicUsize::new(1));
        let mut first = start(&count, Duration::from_millis(100)).await?;
        bench.wait_for("item-0", |_: &ConfigMap| true).await?;
        let second = start(&count, Duration::from_secs(3600)).await?;
        wait_for_metric(&second, "kubewright_caches_unsynced", &[], |count| count == 0.0).await?;
        if shares_slots {
            wait_for_metric(&second, "kubewright_slots", &[], |slots| slots == 32.0).await?;
        }

        count.store(ITEMS, SeqCst);
        // With slots, the first replica makes only some of the children.
        let least = if shares_slots { 3.0 } else { ITEMS as f64 };
        wait_for_metric(&first, "kubewright_cache_objects", &["ConfigMap"], |count| {
            count >= least
        })
        .await?;
        let made = bench.get::<ConfigMap>("item-1").await?.and_then(|it| it.uid());
        first.stop().await?;
        kubewright_test::eventually(async || {
            assert_eq!(deletions(&second), [""; 0]);
            let passes = second.metric("controller_runtime_reconcile_total", &[]).await?;
            Ok(anyhow::ensure!(passes >= ITEMS as f64, "{passes} passes"))
        })
        .await?;
        let now = bench.wait_for("item-1", |_: &ConfigMap| true).await?;
        assert!(made.is_none() || made == now.uid());
        assert_eq!(deletions(&second), [""; 0]);
    }
    Ok(())
}
