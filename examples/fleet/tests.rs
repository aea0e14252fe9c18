use anyhow::ensure;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use kubewright_test::{Cluster, Explore, Harness, Result, Sandbox, Sweep, eventually};
use serde_json::json;

use super::*;

const SAMPLE: &str = include_str!("sample.yaml");

async fn secret(name: &str, member: &Cluster) -> Result<String> {
    let data = json!({"kubeconfig": member.remote_kubeconfig(&operator(), "member").await?});
    Ok(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}).to_string())
}

/// One namespace at home, as a member has it.
struct There {
    sandbox: Sandbox,
    namespace: String,
}

impl There {
    async fn new(home: &Sandbox, member: &Cluster) -> Result<Self> {
        let (sandbox, namespace) = (member.sandbox().await?, home.name().to_owned());
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        sandbox.apply_yaml(&object.to_string()).await?;
        Ok(Self { sandbox, namespace })
    }

    fn agent(&self) -> String {
        format!("{}/agent", self.namespace)
    }

    async fn wait_greeting(&self, text: &str) -> Result<ConfigMap> {
        let greets = |map: &ConfigMap| map.data.as_ref().is_some_and(|data| data["GREETING"] == text);
        self.sandbox.wait_for(&self.agent(), greets).await
    }
}

async fn set(home: &Sandbox, field: &str, value: &str) -> Result<()> {
    home.patch::<Agent>("agent", json!({"spec": {field: value}}))
        .await
        .map(drop)
}

async fn wait_left_behind(home: &Sandbox, why: &str) -> Result<()> {
    eventually(async || {
        let events = home.events("agent").await?;
        let mut reports = events
            .iter()
            .filter(|it| it.reason.as_deref() == Some("ChildrenLeftBehind"));
        ensure!(
            reports.any(|it| it.note.as_ref().is_some_and(|note| note.contains(why))),
            "{events:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn fleet_works_on_while_one_of_its_clusters_hangs() -> Result<()> {
    let (hub, east, west) = tokio::try_join!(Cluster::start(), Cluster::start(), Cluster::start())?;
    tokio::try_join!(east.simulate_pods(), west.simulate_pods())?;
    let running = hub.run(operator()).await?;
    let (a, b) = (hub.sandbox().await?, hub.sandbox().await?);
    a.apply_yaml(&secret("member", &east).await?).await?;
    b.apply_yaml(&secret("member", &west).await?).await?;
    let b_west = There::new(&b, &west).await?;
    tokio::try_join!(a.apply_yaml(SAMPLE), b.apply_yaml(SAMPLE))?;
    a.wait_condition::<Agent>("agent", "Ready", "NoNamespace").await?;
    let a_east = There::new(&a, &east).await?;
    tokio::try_join!(a.wait_ready::<Agent>("agent"), b.wait_ready::<Agent>("agent"))?;
    a_east.sandbox.delete::<ConfigMap>(&a_east.agent()).await?;
    a_east.wait_greeting("Hello").await?;
    let before = b_west.wait_greeting("Hello").await?;

    west.set_frozen(true)?;
    set(&b, "greeting", "Held").await?;
    set(&a, "greeting", "Prompt").await?;
    a_east.wait_greeting("Prompt").await?;
    b.wait_condition::<Agent>("agent", "Ready", "ClusterUnreachable")
        .await?;
    assert_eq!(
        running
            .metric("kubewright_site_connections", &[r#"state="down""#])
            .await?,
        1.0
    );
    eventually(async || {
        ensure!(running.metric("controller_runtime_active_workers", &[]).await? == 0.0);
        Ok(())
    })
    .await?;
    west.set_frozen(false)?;
    assert_eq!(b_west.wait_greeting("Held").await?.metadata.uid, before.metadata.uid);

    // A move to another Secret empties the old cluster.
    let a_west = There::new(&a, &west).await?;
    a.apply_yaml(&secret("other", &west).await?).await?;
    set(&a, "kubeconfigSecret", "other").await?;
    a_west.wait_greeting("Prompt").await?;
    a_east.sandbox.wait_gone::<Deployment>(&a_east.agent()).await?;

    // If the Secret itself comes to name another cluster, nothing leads to the old one any more.
    a.apply_yaml(&secret("other", &east).await?).await?;
    a_east.wait_greeting("Prompt").await?;
    wait_left_behind(&a, "now leads to another cluster").await?;

    west.set_frozen(true)?;
    b.delete::<Agent>("agent").await?;
    b.wait_condition::<Agent>("agent", "Ready", "ClusterUnreachable")
        .await?;
    let give_up = json!({"metadata": {"annotations": {"example.com/abandon-sites": "member"}}});
    b.patch::<Agent>("agent", give_up).await?;
    b.wait_gone::<Agent>("agent").await?;
    wait_left_behind(&b, "no answer").await
}

#[tokio::test]
async fn fleet_has_a_unit_test_with_no_cluster() -> Result<()> {
    let harness = Harness::new(operator()).await?;
    harness.given_yaml(SAMPLE)?;
    assert_eq!(harness.pass::<Agent>("agent").await?.waiting(), Some("NoNamespace"));
    harness.given_yaml("{apiVersion: v1, kind: Namespace, metadata: {name: default}}")?;
    assert!(
        harness
            .pass::<Agent>("agent")
            .await?
            .applied::<Deployment>("agent")
            .is_some()
    );
    Ok(())
}

// In these two the member is the hub itself, so that they can see and disturb the children.

#[tokio::test]
#[ignore = "it has over 80 runs; use `cargo test --example fleet -- --ignored`"]
async fn fleet_ends_the_same_after_any_fault() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let secret: Secret = serde_json::from_str(&secret("member", &cluster).await?)?;
    let swept = Sweep::new(&cluster, operator).run(async |sandbox| {
        // The sweep would delete a Secret that it had applied, and after a crash nothing would lead to the children.
        Api::namespaced(cluster.client(), sandbox.name())
            .create(&PostParams::default(), &secret)
            .await?;
        sandbox.apply_yaml(SAMPLE).await?;
        sandbox.wait_ready::<Agent>("agent").await.map(drop)
    });
    swept.await
}

#[tokio::test]
async fn explore_fleet() -> Result<()> {
    let cluster = Cluster::start().await?;
    let secret = secret("member", &cluster).await?;
    Explore::new(&cluster, operator)
        .sample(&secret)
        .sample(SAMPLE)
        .seeds(0..4)
        .run()
        .await
}

/// Each connection is another user's, so it has caches and watches of its own, as one to another cluster would.
#[tokio::test]
#[ignore = "it is a measurement; use `cargo test --example fleet -- --ignored --nocapture idle`"]
async fn fleet_has_a_hundred_idle_connections_in_50_mib() -> Result<()> {
    let cluster = Cluster::start().await?;
    let running = cluster.run(operator()).await?;
    let memory = async || anyhow::Ok(running.metric("process_resident_memory_bytes", &[]).await? / 1048576.0);
    let mut before = 0.0;
    for n in 0..=100 {
        let user = Operator::new(&format!("user-{n}"), "example.com").controller("agent", Fleet::new);
        let data = json!({"kubeconfig": cluster.remote_kubeconfig(&user, "member").await?});
        let home = cluster.sandbox().await?;
        home.apply::<Secret>(&serde_json::from_value(
            json!({"metadata": {"name": "member"}, "stringData": data}),
        )?)
        .await?;
        home.apply_yaml(SAMPLE).await?;
        home.wait_condition::<Agent>("agent", "Ready", "ChildNotReady").await?;
        if n == 0 {
            before = memory().await?;
        }
    }
    assert_eq!(running.metric("kubewright_site_connections", &[]).await?, 101.0);
    let growth = memory().await? - before;
    println!("100 more connections took {growth:.1} MiB, with this test's own growth");
    ensure!(growth < 50.0);
    Ok(())
}
