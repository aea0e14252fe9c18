//! What `plan` prints for a reconciler that reads its own writes, and that deletes pods itself.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::ResourceExt;
use kubewright::{Direct, Operator, Outcome, Owned, Setup, Watched};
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
    let flag = format!("--namespace={}", bench.name());
    let plan = kubewright::internal::plan(release(&bench, 2), &[&flag], bench.cluster.client()).await;
    let plan = plan.map_err(anyhow::Error::msg)?;
    assert!(
        plan.ends_with("Create: 1, change: 2, delete: 2. Pod restarts: 3. Failures: 0.\n"),
        "{plan}"
    );
    assert!(!plan.contains("+ apiVersion") && !plan.contains("+ kind"), "{plan}");
    assert!(bench.get::<Pod>("p").await?.is_some() && bench.get::<Secret>("password").await?.is_none());
    Ok(())
}
