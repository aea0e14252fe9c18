//! What `plan` prints, and what it does not do.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kubewright::{Direct, Notes, Operator, Outcome, Owned, Pass, Setup, Watched};
use kubewright_test::Result;
use serde_json::json;

use crate::bench::*;

type Handles = (
    Usual,
    Owned<Secret>,
    Owned<StatefulSet>,
    Watched<ConfigMap>,
    Direct<Pod>,
);

fn stateful_set(n: u32) -> StatefulSet {
    let labels = json!({"app": "a"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": format!("i:{n}")}]}});
    let strategy = json!({"type": "OnDelete"});
    let spec =
        json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template, "updateStrategy": strategy});
    from(json!({"metadata": {"name": "s"}, "spec": spec}))
}

/// The release `n` of an operator. The second has a password, and restarts two pods.
fn release(bench: &Bench, n: u32) -> Operator {
    let declare = |setup: &mut Setup<_>| -> Handles {
        let pods = setup.direct(["delete", "create/eviction"]);
        (usual(setup), setup.owns(), setup.owns(), setup.watches(), pods)
    };
    bench.scripted(declare, move |(usual, secrets, sets, watched, pods), widget, pass| {
        Box::pin(async move {
            sets.apply(pass, stateful_set(n)).await?;
            usual.maps.apply(pass, config_map("c", n)).await?;
            if n == 1 {
                return Ok(Outcome::done());
            }
            secrets
                .ensure(pass, from(json!({"metadata": {"name": "password"}})))
                .await?;
            secrets
                .get(pass, "password")?
                .ok_or("the pass does not see its Secret")?;
            secrets.list(pass)?.pop().ok_or("the pass does not list its Secret")?;
            let map = watched.get(pass, "c")?.filter(|map| json!(map.data)["n"] == "2");
            map.ok_or("the pass does not see its ConfigMap")?;
            let pods = pods.namespaced(pass, &widget.namespace().unwrap());
            pods.delete("p", &Default::default()).await?;
            pods.evict("q", &Default::default()).await?;
            Ok(Outcome::done())
        })
    })
}

#[tokio::test]
async fn a_plan_sees_its_own_writes_and_counts_every_restart_and_deletion() -> Result<()> {
    let bench = Bench::new().await?;
    let mut first = bench.launch(release(&bench, 1)).start().await?;
    bench.reach("a", json!({}), "True").await?;
    first.stop().await?;
    for name in ["p", "q"] {
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
        bench.apply::<Pod>(&from(pod)).await?;
    }
    let plan = bench.plan(release(&bench, 2)).await?;
    assert!(
        plan.ends_with("Create: 1, change: 3, delete: 2. Pod restarts: 3. Failures: 0.\n"),
        "{plan}"
    );
    assert!(!plan.contains("+ apiVersion") && !plan.contains("+ kind"), "{plan}");
    assert!(bench.get::<Pod>("p").await?.is_some() && bench.get::<Secret>("password").await?.is_none());
    Ok(())
}

async fn empty_the_bucket(script: &Script<Usual>, _: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
    script
        .handles
        .maps
        .apply(pass, config_map("cleanup-has-run", 0))
        .await?;
    Ok(Outcome::done())
}

#[tokio::test]
async fn a_plan_runs_no_cleanup_and_says_what_it_has_not_looked_at() -> Result<()> {
    let bench = Bench::new().await?;
    let release = |allows_plan: bool| {
        let declare = |setup: &mut Setup<Script<Usual>>| {
            setup.finalizer("bucket", empty_the_bucket);
            if allows_plan {
                setup.allow_plan();
            }
            usual(setup)
        };
        bench.scripted(declare, declare_children)
    };
    let mut first = bench.launch(release(false)).start().await?;
    bench.reach("old", json!({}), "True").await?;
    first.stop().await?;
    bench.delete::<Widget>("old").await?;
    bench.set("new", json!({})).await?;

    let plan = bench.plan(release(false)).await?;
    assert!(
        bench.passes("new").is_empty() && !plan.contains("cleanup-has-run"),
        "{plan}"
    );
    assert!(
        plan.contains("widget was skipped") && plan.contains("incomplete"),
        "{plan}"
    );

    let plan = bench.plan(release(true)).await?;
    assert!(
        !plan.contains("cleanup-has-run") && plan.contains("> its cleanup"),
        "{plan}"
    );
    assert!(
        plan.contains("+ metadata.finalizers") && !plan.contains("incomplete"),
        "{plan}"
    );
    assert!(bench.get::<Widget>("new").await?.unwrap().finalizers().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_plan_shows_notes_and_a_target_that_would_stop_being_ready() -> Result<()> {
    let bench = Bench::new().await?;
    let release = |n: u32| {
        let declare = |setup: &mut Setup<_>| (usual(setup), setup.notes());
        bench.scripted(declare, move |(_, notes): &(Usual, Notes), _, pass| {
            Box::pin(async move {
                notes.set(pass, "primary", Some(if n == 2 { "b" } else { "a" })).await?;
                Ok(match n {
                    3 => Outcome::not_ready("TooOld", "the server is too old"),
                    _ => Outcome::done(),
                })
            })
        })
    };
    let mut first = bench.launch(release(1)).start().await?;
    let widget = bench.reach("a", json!({}), "True").await?;
    first.stop().await?;
    assert!(
        bench
            .plan(release(1))
            .await?
            .starts_with("Objects: 1. Create: 0, change: 0")
    );
    let plan = bench.plan(release(2)).await?;
    assert!(
        plan.contains(r#"note.primary: "a" -> "b""#) && plan.contains("Create: 0, change: 1"),
        "{plan}"
    );
    let plan = bench.plan(release(3)).await?;
    assert!(plan.contains("would stop being ready: the server is too old"), "{plan}");
    assert_eq!(json!(bench.get::<Widget>("a").await?), json!(widget));
    Ok(())
}
