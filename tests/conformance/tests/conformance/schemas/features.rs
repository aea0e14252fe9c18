//! What `docs/crds.md` shows, on a spec with the template's attributes.

use anyhow::ensure;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, CustomResource};
use kubewright::StandardStatus;
use kubewright_test::{Cluster, Result, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::installed;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "schemas.example.com",
    version = "v1",
    kind = "Pool",
    namespaced,
    status = "PoolStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
#[kube(shortname = "pl", category = "databases")]
#[kube(selectable = ".spec.zone")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
#[kube(
    attr = r#"cfg_attr(all(), schemars(extend("x-kubernetes-validations" = [{"rule": "size(self.metadata.name) <= 8"}])))"#
)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self.replicas <= self.limit", "message": "over the limit"}]))]
struct PoolSpec {
    #[serde(default = "one")]
    replicas: u16,
    limit: u16,
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "zone is immutable"}]))]
    zone: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct PoolStatus {
    #[serde(default)]
    replicas: u16,
    #[serde(flatten)]
    standard: StandardStatus,
}

fn one() -> u16 {
    1
}

#[tokio::test]
async fn rules_defaults_scale_selectors_and_names_take_effect() -> Result<()> {
    let sandbox = installed::<Pool>().await?;
    let pool = |name: &str| {
        format!(
            "{{apiVersion: schemas.example.com/v1, kind: Pool, metadata: {{name: {name}}}, spec: {{limit: 3, zone: {name}}}}}"
        )
    };
    sandbox.apply_yaml(&pool("a")).await?;
    sandbox.apply_yaml(&pool("b")).await?;
    let refusal = sandbox.apply_yaml(&pool("much-too-long")).await.unwrap_err();
    assert!(
        format!("{refusal:#}").contains("size(self.metadata.name)"),
        "{refusal:#}"
    );
    for (spec, expected) in [
        (json!({"replicas": 4}), "over the limit"),
        (json!({"zone": "c"}), "zone is immutable"),
        (json!({"zone": null}), "cannot be removed"),
    ] {
        let refusal = sandbox.patch::<Pool>("a", json!({"spec": spec})).await.unwrap_err();
        assert!(format!("{refusal:#}").contains(expected), "{refusal:#}");
    }

    let client = Cluster::shared().await?.client();
    let api = Api::<Pool>::namespaced(client.clone(), sandbox.name());
    assert_eq!(api.get_scale("a").await?.spec.unwrap().replicas, Some(1));
    api.patch_scale(
        "a",
        &PatchParams::default(),
        &Patch::Merge(json!({"spec": {"replicas": 2}})),
    )
    .await?;
    let selected = api.list(&ListParams::default().fields("spec.zone=a")).await?;
    assert_eq!(Vec::from_iter(selected.iter().map(|it| it.spec.replicas)), [2]);

    eventually(async || {
        let served = client.list_api_group_resources("schemas.example.com/v1").await?;
        let pools = json!(served.resources.iter().find(|it| it.name == "pools"));
        Ok(ensure!(
            pools["shortNames"] == json!(["pl"]) && pools["categories"] == json!(["databases"])
        ))
    })
    .await
}
