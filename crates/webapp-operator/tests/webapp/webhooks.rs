use kube::ResourceExt;
use kube::api::{Api, Patch, PatchParams};
use kubewright_test::{Result, assert_round_trip};
use serde_json::json;
use webapp_api::{v1, v1alpha1};

use crate::{Turn, webapp};

#[test]
fn conversion_loses_nothing() {
    assert_round_trip::<v1alpha1::WebApp, v1::WebApp>();
}

#[tokio::test]
async fn an_unpinned_image_is_refused_and_the_name_label_is_added() -> Result<()> {
    let turn = Turn::take().await?;
    let _operator = turn.launch().start().await?;
    for image in ["web", "web:latest"] {
        let refusal = turn
            .sandbox
            .apply(&webapp("a", json!({"image": image})))
            .await
            .unwrap_err()
            .to_string();
        assert!(
            refusal.contains(&format!("spec.image: Invalid value: \"{image}\"")),
            "{refusal}"
        );
    }
    let mut app = webapp("a", json!({"image": "web:1"}));
    assert_eq!(turn.sandbox.apply(&app).await?.labels()["app.kubernetes.io/name"], "a");
    app.labels_mut().insert("app.kubernetes.io/name".into(), "mine".into());
    assert_eq!(
        turn.sandbox.apply(&app).await?.labels()["app.kubernetes.io/name"],
        "mine"
    );
    Ok(())
}

/// With managers in two versions, the API server asks us to convert objects that lack required fields.
#[tokio::test]
async fn both_versions_can_be_applied_to_one_object() -> Result<()> {
    let turn = Turn::take().await?;
    let _operator = turn.launch().start().await?;
    let old = |image: &str| {
        let spec = json!({"size": 3, "container": {"image": image, "env": {"K": "v"}}});
        serde_json::from_value::<v1alpha1::WebApp>(
            json!({"metadata": {"name": "a", "labels": {"b": "c"}}, "spec": spec}),
        )
        .unwrap()
    };
    turn.sandbox.apply(&old("web:1")).await?;
    turn.sandbox.wait_condition::<v1::WebApp>("a", "Ready", "False").await?;
    let theirs = json!({"apiVersion": "demo.example.com/v1", "kind": "WebApp", "spec": {"config": {"THEIRS": "1"}}});
    let api = Api::<v1::WebApp>::namespaced(turn.cluster.client(), turn.sandbox.name());
    api.patch("a", &PatchParams::apply("theirs"), &Patch::Apply(theirs))
        .await?;
    assert_eq!(turn.sandbox.apply(&old("web:2")).await?.spec.container.env.len(), 2);
    let expected = webapp(
        "a",
        json!({"image": "web:2", "replicas": 3, "config": {"K": "v", "THEIRS": "1"}}),
    );
    assert_eq!(api.get("a").await?.spec, expected.spec);
    Ok(())
}
