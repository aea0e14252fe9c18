//! A stateful operator as it is written by someone who has read no caveat.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kubewright::kit::{Component, Jobs, StatefulSets, container, volume_claim};
use kubewright::{Operator, Outcome, Owned, Setup};
use kubewright_test::{Result, Running, Sandbox, Sweep};
use serde_json::json;

use super::simulated_bench;
use crate::bench::*;

/// A Widget's mode is the size of its volume, and `n` is its version.
fn stateful_set(widget: &Widget) -> StatefulSet {
    let db = Component::new(widget, "db");
    let pod = db.pod([container("main", &format!("db:{}", widget.spec.n))]);
    db.stateful_set(1, pod, [volume_claim("data", &Quantity(widget.spec.mode.clone()))])
}

/// `Jobs` has the right to delete pods, and updates none.
async fn start(bench: &Bench) -> Result<Running> {
    let declare = |setup: &mut Setup<_>| (StatefulSets::new(setup), Jobs::new(setup), usual(setup));
    let started = bench.start(declare, |(sets, _, _): &(StatefulSets, Jobs, Usual), widget, pass| {
        Box::pin(async move {
            let (_set, _) = sets.apply(pass, stateful_set(widget)).await?;
            Ok(Outcome::done())
        })
    });
    started.await
}

async fn wait_for_image(bench: &Bench, image: &str) -> Result<Pod> {
    bench
        .wait_for("a-0", |pod: &Pod| json!(pod.spec)["containers"][0]["image"] == image)
        .await
}

#[tokio::test]
async fn a_new_image_reaches_the_pods_and_a_refused_size_shows_in_ready() -> Result<()> {
    let bench = simulated_bench().await?;
    let _operator = start(&bench).await?;
    bench.reach("a", json!({"mode": "2Gi"}), "True").await?;
    bench.reach("a", json!({"mode": "2Gi", "n": 1}), "True").await?;
    wait_for_image(&bench, "db:1").await?;
    let refused = bench.reach("a", json!({"mode": "1Gi", "n": 1}), "False").await?;
    assert!(message(&refused, "Ready").contains("cannot shrink"), "{refused:?}");
    Ok(())
}

#[tokio::test]
async fn a_sweep_needs_no_option_although_each_run_has_other_claims() -> Result<()> {
    let bench = simulated_bench().await?;
    let operator = || {
        let declare = |setup: &mut Setup<_>| (StatefulSets::new(setup), usual(setup));
        let operator = Operator::new("stores", DOMAIN);
        script(operator, declare, |(sets, _): &(StatefulSets, Usual), widget, pass| {
            Box::pin(async move { Ok(sets.apply(pass, stateful_set(widget)).await?.1) })
        })
    };
    let reach = async |sandbox: &Sandbox, children: &[&str]| {
        let spec = from(json!({"mode": "1Gi", "children": children}));
        sandbox.apply(&Widget::new("a", spec)).await?;
        let has_noted_its_claim = |it: &Widget| it.annotations().contains_key(&format!("{DOMAIN}/note.data.data-a"));
        sandbox.wait_for("a", has_noted_its_claim).await?;
        sandbox.wait_ready::<Widget>("a").await.map(drop)
    };
    Sweep::new(&bench.cluster, operator)
        .run_after(async |it| reach(it, &[]).await, async |it| reach(it, &["x"]).await)
        .await
}

#[tokio::test]
async fn pods_that_waited_under_on_delete_say_why_and_are_not_restarted_by_the_change_of_strategy() -> Result<()> {
    let bench = simulated_bench().await?;
    let declare = |setup: &mut Setup<_>| (setup.owns(), usual(setup));
    let started = bench.start(declare, |(sets, _): &(Owned<StatefulSet>, Usual), widget, pass| {
        Box::pin(async move {
            sets.apply(pass, stateful_set(widget)).await?;
            Ok(Outcome::done())
        })
    });
    let mut earlier = started.await?;
    bench.reach("a", json!({"mode": "1Gi"}), "True").await?;
    bench.set("a", json!({"mode": "1Gi", "n": 1})).await?;
    bench
        .wait_for("a", |it: &Widget| message(it, "Ready").contains("Under OnDelete"))
        .await?;
    earlier.stop().await?;

    let operator = start(&bench).await?;
    bench
        .wait_for("a", |it: &Widget| {
            it.annotations().keys().any(|name| name.ends_with("/note.data.data-a"))
        })
        .await?;
    bench.wait_until_idle(&operator).await?;
    let strategy = |set: &StatefulSet| json!(set.spec)["updateStrategy"]["type"].take();
    assert_eq!(strategy(&bench.get("a").await?.unwrap()), "OnDelete");

    // On its way out, the old StatefulSet has let go of its pods and counts none. A finalizer lets a pass see that.
    let finalizers = |names: &[&str]| json!({"metadata": {"finalizers": names}});
    bench
        .patch::<StatefulSet>("a", finalizers(&["example.com/test"]))
        .await?;
    bench.set("a", json!({"mode": "2Gi", "n": 1})).await?;
    let has_let_go = |set: &StatefulSet| set.metadata.deletion_timestamp.is_some() && set.finalizers().len() == 1;
    let leaving = bench.wait_for("a", has_let_go).await?;
    // Its controller writes this status only if it runs between two steps of the garbage collector.
    let none = json!({"replicas": 0, "readyReplicas": 0, "availableReplicas": 0, "currentReplicas": 0,
        "observedGeneration": leaving.metadata.generation});
    bench.patch_status::<StatefulSet>("a", json!({"status": none})).await?;
    bench.wait_until_idle(&operator).await?;
    bench.patch::<StatefulSet>("a", finalizers(&[])).await?;
    let replaced = bench.wait_for("a", |set: &StatefulSet| json!(set.spec).to_string().contains("2Gi"));
    assert_eq!(strategy(&replaced.await?), "OnDelete");
    bench.delete::<Pod>("a-0").await?;
    bench
        .wait_for("a", |set| strategy(set) == "RollingUpdate")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_target_that_is_restored_first_waits_for_its_claim_and_an_empty_one_is_reported() -> Result<()> {
    let bench = simulated_bench().await?;
    let _operator = start(&bench).await?;
    let note = format!("{DOMAIN}/note.data.data-a");
    bench.reach("a", json!({"mode": "1Gi"}), "True").await?;
    let widget = bench
        .wait_for("a", |it: &Widget| it.annotations().contains_key(&note))
        .await?;
    let claim = bench.get::<PersistentVolumeClaim>("data-a-0").await?.unwrap();
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Pod>("a-0").await?;
    bench.delete::<PersistentVolumeClaim>("data-a-0").await?;
    bench.wait_gone::<PersistentVolumeClaim>("data-a-0").await?;

    let metadata = json!({"name": "a", "annotations": widget.annotations()});
    bench
        .apply::<Widget>(&from(json!({"metadata": metadata, "spec": widget.spec})))
        .await?;
    bench.wait_condition::<Widget>("a", "Ready", "ClaimLost").await?;
    assert!(bench.get::<StatefulSet>("a").await?.is_none());
    let mut restored = volume_claim("data-a-0", &Quantity("1Gi".into()));
    restored.metadata.annotations = claim.metadata.annotations;
    restored
        .annotations_mut()
        .retain(|name, _| !name.contains("kubernetes.io/"));
    bench.apply(&restored).await?;
    bench.wait_ready::<Widget>("a").await?;

    bench.delete::<PersistentVolumeClaim>("data-a-0").await?;
    let says = |text: &'static str| bench.wait_for("a", move |it: &Widget| message(it, "Ready").contains(text));
    says("data-a-0 is being deleted").await?;
    // Its pod still runs, and must not be left without a StatefulSet when that is replaced.
    bench.set("a", json!({"mode": "2Gi"})).await?;
    bench
        .wait_for("a", |set: &StatefulSet| json!(set.spec).to_string().contains("2Gi"))
        .await?;
    bench.delete::<Pod>("a-0").await?;
    assert!(message(&says("data-a-0 is a new one").await?, "Ready").contains(&format!("{note}-")));
    bench
        .patch::<Widget>("a", json!({"metadata": {"annotations": {&note: null}}}))
        .await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}

#[tokio::test]
async fn a_job_that_has_succeeded_is_left_alone_when_the_image_changes() -> Result<()> {
    let bench = simulated_bench().await?;
    let declare = |setup: &mut Setup<_>| (setup.owns(), usual(setup));
    let started = bench.start(declare, |(jobs, _): &(Owned<Job>, Usual), widget, pass| {
        Box::pin(async move {
            let part = Component::new(widget, "db");
            let pod = part.pod([container("main", &format!("db:{}", widget.spec.n))]);
            jobs.apply(pass, part.job(pod)).await?;
            Ok(Outcome::done())
        })
    });
    let _operator = started.await?;
    bench.reach("a", json!({}), "True").await?;
    let job = bench.get::<Job>("a").await?.unwrap();
    bench.reach("a", json!({"n": 1}), "True").await?;
    assert_eq!(bench.get::<Job>("a").await?.unwrap().uid(), job.uid());
    Ok(())
}
