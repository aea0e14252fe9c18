use kubewright_test::{Cluster, Explore, Result, Sandbox, Sweep};
use serde_json::json;

use super::*;

#[tokio::test]
async fn replicator_follows_the_selector_past_a_failing_namespace() -> Result<()> {
    let cluster = Cluster::start().await?;
    let operator = cluster.run(operator()).await?;
    let (home, a, b, taken) = tokio::try_join!(
        cluster.sandbox(),
        cluster.sandbox(),
        cluster.sandbox(),
        cluster.sandbox()
    )?;
    let label = async |sandbox: &Sandbox, team| {
        sandbox
            .patch::<Namespace>(sandbox.name(), json!({"metadata": {"labels": {"team": team}}}))
            .await
    };
    let holds = async |sandbox: &Sandbox, text: &str| {
        sandbox
            .wait_for("token", |secret: &Secret| {
                secret.data.as_ref().unwrap()["token"].0 == text.as_bytes()
            })
            .await
    };
    taken
        .apply_yaml("{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: theirs}}")
        .await?;
    for n in 0..20 {
        home.apply_yaml(&format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: unrelated-{n}}}}}"
        ))
        .await?;
    }
    label(&a, "yes").await?;
    label(&taken, "yes").await?;
    home.apply_yaml(include_str!("sample.yaml")).await?;
    let status = home
        .wait_condition::<Replication>("token", "Ready", "NotOwned")
        .await?
        .status
        .unwrap();
    assert!(
        status
            .standard
            .condition("Ready")
            .unwrap()
            .message
            .contains(taken.name())
            && status.copies == [a.name()]
    );

    label(&b, "yes").await?;
    label(&a, "no").await?;
    home.patch::<Secret>("token", json!({"stringData": {"token": "second"}}))
        .await?;
    holds(&b, "second").await?;
    a.wait_gone::<Secret>("token").await?;
    label(&taken, "no").await?;
    home.wait_ready::<Replication>("token").await?;
    assert_eq!(
        operator
            .metric("kubewright_cache_objects", &[r#"kind="Secret""#])
            .await?,
        2.0,
        "the source and one copy"
    );

    home.delete::<Replication>("token").await?;
    home.wait_gone::<Replication>("token").await?;
    assert!(b.get::<Secret>("token").await?.is_none());
    holds(&taken, "theirs").await.map(drop)
}

#[tokio::test]
#[ignore = "it takes a minute or more; `.ci/run --all` runs this"]
async fn replicator_ends_the_same_after_any_fault() -> Result<()> {
    let cluster = Cluster::start().await?;
    let receiver = cluster.sandbox().await?;
    receiver
        .patch::<Namespace>(receiver.name(), json!({"metadata": {"labels": {"team": "yes"}}}))
        .await?;
    let swept = Sweep::new(&cluster, operator).run(async |sandbox| {
        sandbox.apply_yaml(include_str!("sample.yaml")).await?;
        sandbox.wait_ready::<Replication>("token").await.map(drop)
    });
    swept.await
}

async fn explorer(cluster: &Cluster) -> Result<Explore> {
    let receiver = json!({"metadata": {"labels": {"team": "yes"}}});
    cluster.sandbox().await?.patch::<Namespace>("default", receiver).await?;
    Ok(Explore::new(cluster, operator).sample(include_str!("sample.yaml")))
}

#[tokio::test]
async fn explore_replicator() -> Result<()> {
    explorer(&Cluster::start().await?).await?.seeds(0..8).run().await
}

#[tokio::test]
async fn replicator_keeps_its_copies_through_two_orphan_deletions() -> Result<()> {
    let steps = r#"
        {"do":"orphan","object":"Replication token"}
        {"after":0,"do":"inject","fault":"coalesced-watches"}
        {"do":"create","object":"Replication token"}
        {"do":"orphan","object":"Replication token"}
    "#;
    explorer(&Cluster::start().await?).await?.replay(steps).await
}
