//! Replicas that share the Targets by themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use kubewright::{Action, ActionState, Actions, Outcome, Pass, Reconciler, Singleton};
use kubewright_test::{Result, Running, eventually};
use parking_lot::Mutex;
use serde_json::json;

use crate::bench::*;

const LABEL: &str = "test.example.com/slot";
const FLAG: &str = "--auto-shard";

/// What all replicas are doing, as an outside system would see it.
#[derive(Default)]
struct Outside {
    working: BTreeSet<String>,
    tokens: BTreeMap<String, u64>,
    faults: Vec<String>,
}

/// A stretch of work that no other replica may be doing too.
struct Exclusive(Arc<Mutex<Outside>>, String);

impl Exclusive {
    fn begin(outside: &Arc<Mutex<Outside>>, work: String) -> Self {
        let mut state = outside.lock();
        if !state.working.insert(work.clone()) {
            state.faults.push(format!("{work} runs twice"));
        }
        Self(outside.clone(), work)
    }
}

impl Drop for Exclusive {
    fn drop(&mut self) {
        self.0.lock().working.remove(&self.1);
    }
}

type Handles = (Usual, Actions, Arc<Mutex<Outside>>);

fn work<'a>((usual, actions, outside): &'a Handles, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let name = widget.name_any();
        let _alone = Exclusive::begin(outside, format!("a pass of {name}"));
        if let Some(token) = pass.fencing_token() {
            let mut outside = outside.lock();
            if outside.tokens.insert(name.clone(), token) > Some(token) {
                outside.faults.push(format!("the token of {name} fell"));
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
        let has_had_a_pass = widget
            .status
            .as_ref()
            .is_some_and(|it| !it.standard.conditions().is_empty());
        if has_had_a_pass && widget.spec.mode.is_empty() && usual.maps.list(pass)?.is_empty() {
            outside.lock().faults.push(format!("{name} lacks its child"));
        }
        let outside = outside.clone();
        actions.daemon(pass, "daemon", move || {
            let (outside, work) = (outside.clone(), format!("the daemon of {name}"));
            async move {
                let _alone = Exclusive::begin(&outside, work);
                std::future::pending().await
            }
        });
        declare_children(usual, widget, pass).await
    })
}

async fn wait_for_shares(replicas: &[&Running], shares: &[f64]) -> Result<()> {
    eventually(async || {
        let mut found = Vec::new();
        for replica in replicas {
            found.push(replica.metric("kubewright_slots", &[]).await?);
        }
        found.sort_by(f64::total_cmp);
        Ok(ensure!(found == shares, "the shares are {found:?}"))
    })
    .await
}

fn writes(replicas: &[&Running]) -> Result<usize> {
    let requests = replicas
        .iter()
        .map(|it| it.requests())
        .collect::<Result<Vec<_>>>()?
        .concat();
    let is_work = |resource: &str| resource == "configmaps" || resource.starts_with("widgets");
    Ok(requests
        .iter()
        .filter(|it| it.is_write() && is_work(it.resource()))
        .count())
}

#[tokio::test]
async fn slots_that_stay_do_not_wait_for_the_lists_of_a_handover() -> Result<()> {
    let bench = Bench::new().await?;
    let share = |launch: kubewright_test::Launch| launch.flag(FLAG).flag("--leader-elect-retry-period=300ms");
    let first = share(bench.launch(bench.scripted(usual, declare_children)));
    let first = first.start().await?;
    let names = Vec::from_iter((0..16).map(|n| format!("w{n}")));
    for name in &names {
        bench.reach(name, json!({"children": [name]}), "True").await?;
    }
    for resource in ["widgets", "configmaps"] {
        bench.faults.stall_lists(resource);
    }
    let second = bench.launch(script(bench.operator(), usual, declare_children));
    let mut second = share(second).wrap_client(|client| client).start().await?;
    let change_all = async |n: u32| {
        for name in &names {
            bench.set(name, json!({"n": n, "children": [name]})).await?;
        }
        anyhow::Ok(())
    };
    wait_for_shares(&[&first, &second], &[32.0, 32.0]).await?;
    change_all(1).await?;
    for name in &names {
        bench.wait_ready::<Widget>(name).await?;
    }
    let staying = Vec::from_iter(names.iter().filter(|name| bench.passes(name).contains(&1)));

    // The slots that come back do wait. Those that stayed get ahead of their list.
    second.stop().await?;
    wait_for_shares(&[&first], &[64.0]).await?;
    change_all(2).await?;
    for name in &staying {
        bench.wait_ready::<Widget>(name).await?;
    }
    assert!(!staying.is_empty() && staying.len() < names.len());
    for resource in ["widgets", "configmaps"] {
        bench.faults.resume(resource);
    }
    for name in &names {
        bench.wait_ready::<Widget>(name).await?;
        assert!(bench.passes(name).is_sorted(), "{:?}", bench.passes(name));
    }
    Ok(())
}

#[tokio::test]
async fn sharing_begins_rebalances_and_ends_with_one_writer_and_no_write() -> Result<()> {
    const COUNT: usize = 40;
    let bench = Bench::new().await?;
    let outside = Arc::<Mutex<Outside>>::default();
    let start = async |flag: &str| {
        let operator = bench.scripted(
            |setup| (usual(setup), setup.actions(Default::default()), outside.clone()),
            work,
        );
        let launch = bench.launch(operator).flag(flag);
        launch.flag("--leader-elect-retry-period=300ms").start().await
    };
    let all_daemons_run = async || eventually(async || Ok(ensure!(outside.lock().working.len() == COUNT))).await;
    let mut plain = start("--leader-elect").await?;
    for n in 0..COUNT {
        bench
            .set(&format!("w{n}"), json!({"children": [format!("w{n}")]}))
            .await?;
    }
    for n in 0..COUNT {
        bench.wait_ready::<Widget>(&format!("w{n}")).await?;
    }

    let (mut a, mut b) = (start(FLAG).await?, start(FLAG).await?);
    // They have divided the slots between them, and still leave all the work to a leader that does not share.
    let leases = Api::<k8s_openapi::api::coordination::v1::Lease>::all(bench.cluster.client());
    let by_name = kube::api::ListParams::default().fields(&format!("metadata.name={}.slots.table", bench.name()));
    eventually(async || {
        Ok(ensure!(
            json!(leases.list(&by_name).await?.items)
                .to_string()
                .contains("\\\"63\\\":")
        ))
    })
    .await?;
    wait_for_shares(&[&a, &b], &[0.0, 0.0]).await?;
    plain.stop().await?;
    wait_for_shares(&[&a, &b], &[32.0, 32.0]).await?;
    all_daemons_run().await?;
    let first_tokens = outside.lock().tokens.clone();
    let mut c = start(FLAG).await?;
    wait_for_shares(&[&a, &b, &c], &[21.0, 21.0, 22.0]).await?;
    eventually(async || {
        for kind in ["Widget", "ConfigMap"] {
            let mut cached = 0.0;
            for replica in [&a, &b, &c] {
                cached += replica.metric("kubewright_cache_objects", &[kind]).await?;
            }
            ensure!(cached == COUNT as f64, "{cached} of {kind} are cached");
        }
        Ok(())
    })
    .await?;
    all_daemons_run().await?;
    assert_ne!(outside.lock().tokens, first_tokens);
    assert_eq!(writes(&[&a, &b, &c])?, 0);

    bench
        .reach("new", json!({"children": ["new", "spare"], "mode": "edited"}), "True")
        .await?;
    eventually(async || Ok(ensure!(writes(&[&a, &b, &c])? == 3))).await?;
    let slot = bench.get::<ConfigMap>("new").await?.unwrap().labels()[LABEL].clone();
    // At least one of these is another replica's.
    for wrong in ["0", "31", "63", "1", "2"] {
        bench
            .patch::<ConfigMap>(
                "new",
                json!({"metadata": {"labels": {LABEL: wrong}}, "data": {"n": "9"}}),
            )
            .await?;
        let is_mended = |map: &ConfigMap| map.labels()[LABEL] == slot && map.data.as_ref().unwrap()["n"] == "0";
        bench.wait_for("new", is_mended).await?;
    }
    a.stop().await?;
    wait_for_shares(&[&b, &c], &[32.0, 32.0]).await?;
    bench.set("new", json!({"children": ["new"], "mode": "edited"})).await?;
    bench.wait_gone::<ConfigMap>("spare").await?;
    bench.delete::<Widget>("new").await?;
    all_daemons_run().await?;

    let plain = start("--leader-elect").await?;
    b.stop().await?;
    wait_for_shares(&[&c], &[64.0]).await?;
    assert_eq!(plain.metric("leader_election_master_status", &[]).await?, 0.0);
    c.stop().await?;
    all_daemons_run().await?;
    assert_eq!(writes(&[&plain])?, 0);
    assert_eq!(outside.lock().faults, [""; 0]);
    Ok(())
}

/// An action whose final step never ends.
struct Clinging(Arc<Mutex<Outside>>, String);

impl Action for Clinging {
    async fn run(&self) -> kubewright::Result<()> {
        let _alone = Exclusive::begin(&self.0, self.1.clone());
        *self.0.lock().tokens.entry(self.1.clone()).or_default() += 1;
        std::future::pending().await
    }

    async fn finish(&self, _: &ActionState) {
        let _alone = Exclusive::begin(&self.0, self.1.clone());
        std::future::pending().await
    }
}

#[tokio::test]
async fn an_actions_final_step_does_not_outlast_its_slot() -> Result<()> {
    let bench = Bench::new().await?;
    let outside = Arc::<Mutex<Outside>>::default();
    for n in 0..20 {
        bench.set(&format!("w{n}"), json!({})).await?;
    }
    let mut replicas = Vec::new();
    for starts in [1, 2] {
        let operator = bench.scripted(
            |setup| (setup.actions(Default::default()), outside.clone()),
            |(actions, outside), widget, pass| {
                actions.declare(pass, "cling", Clinging(outside.clone(), widget.name_any()));
                Box::pin(async { Ok(Outcome::done()) })
            },
        );
        let launch = bench.launch(operator).flag(FLAG).flag("--graceful-shutdown-timeout=1s");
        replicas.push(launch.flag("--leader-elect-retry-period=300ms").start().await?);
        eventually(async || Ok(ensure!(outside.lock().tokens.values().any(|it| *it == starts)))).await?;
    }
    assert_eq!(outside.lock().faults, [""; 0]);
    Ok(())
}

struct Lone(Arc<Mutex<Vec<usize>>>, usize);

impl Reconciler for Lone {
    type Target = Singleton;

    async fn reconcile(&self, _: &Singleton, _: &Pass<Singleton>) -> kubewright::Result<Outcome> {
        self.0.lock().push(self.1);
        Ok(Outcome::done().recheck_after(Duration::from_millis(20)))
    }
}

#[tokio::test]
async fn a_singleton_runs_in_one_replica_and_moves_when_that_ends() -> Result<()> {
    let bench = Bench::new().await?;
    let runs = Arc::<Mutex<Vec<usize>>>::default();
    let mut replicas = Vec::new();
    for number in 0..2 {
        let operator = bench.operator().controller("lone", |_| Lone(runs.clone(), number));
        let launch = bench.launch(operator).flag(FLAG);
        replicas.push(launch.flag("--leader-elect-retry-period=300ms").start().await?);
    }
    wait_for_shares(&[&replicas[0], &replicas[1]], &[32.0, 32.0]).await?;
    let who_runs = async || {
        runs.lock().clear();
        eventually(async || Ok(ensure!(runs.lock().len() > 10))).await?;
        anyhow::Ok(BTreeSet::from_iter(runs.lock().clone()))
    };
    let holders = who_runs().await?;
    assert_eq!(holders.len(), 1);
    let holder = *holders.first().unwrap();
    replicas[holder].stop().await?;
    assert_eq!(who_runs().await?, [1 - holder].into());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it is a measurement; use `cargo test --test conformance -- --ignored --nocapture slots::`"]
async fn three_replicas_beside_one() -> Result<()> {
    const COUNT: usize = 1500;
    let bench = Bench::new().await?;
    for n in 0..COUNT {
        bench.set(&format!("w{n}"), json!({})).await?;
    }
    let passes = Arc::new(Mutex::new(0_u32));
    let mut replicas = Vec::new();
    for shares in [&[64.0][..], &[32.0, 32.0], &[21.0, 21.0, 22.0]] {
        let operator = script(
            bench.operator(),
            |_| passes.clone(),
            |passes, _, _| {
                Box::pin(async move {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    *passes.lock() += 1;
                    Ok(Outcome::done().recheck_after(Duration::from_secs(1)))
                })
            },
        );
        replicas.push(bench.launch(operator).flag(FLAG).start().await?);
        wait_for_shares(&Vec::from_iter(&replicas), shares).await?;
        tokio::time::sleep(Duration::from_secs(2)).await;
        let (before, started) = (*passes.lock(), Instant::now());
        tokio::time::sleep(Duration::from_secs(5)).await;
        let rate = f64::from(*passes.lock() - before) / started.elapsed().as_secs_f64();
        let mut fullest = 0.0_f64;
        for replica in &replicas {
            fullest = fullest.max(replica.metric("kubewright_cache_objects", &[]).await? / COUNT as f64);
        }
        println!(
            "{} replicas: {rate:.0} passes a second, and the fullest caches {fullest:.2}",
            replicas.len()
        );
        assert!(fullest <= 1.2 / replicas.len() as f64);
    }
    Ok(())
}
