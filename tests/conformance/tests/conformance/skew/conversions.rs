//! Objects of a later release, converted by an earlier one.

use anyhow::ensure;
use kube::api::{Api, DynamicObject, Patch, PatchParams};
use kube::{CustomResource, ResourceExt};
use kubewright::{Operator, Outcome, Pass, Reconciler, Setup, StandardStatus};
use kubewright_test::{Cluster, Result, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{edit_crd, fields, patch, untyped};

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct RingStatus {
    #[serde(flatten)]
    standard: StandardStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Disk {
    size: u8,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct Node {
    name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
enum Mode {
    Fast,
    #[serde(other)]
    Plain,
}

/// `v2` has other names than `v1`, and its list in the opposite order.
macro_rules! rings {
    ($name:tt, $group:tt) => {
        #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
        #[kube(group = $group, version = "v1", kind = "Ring", root = "Old", namespaced, status = "RingStatus")]
        #[kube(schema = "disabled", derive = "JsonSchema")]
        struct OldSpec {
            disk: Disk,
            nodes: Vec<Node>,
            mode: Option<Mode>,
        }

        #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
        #[kube(group = $group, version = "v2", kind = "Ring", root = "Later", namespaced, status = "RingStatus")]
        #[kube(schema = "disabled", derive = "JsonSchema")]
        struct LaterSpec {
            volume: Disk,
            members: Vec<Node>,
            mode: Option<Mode>,
        }

        impl From<Old> for Later {
            fn from(
                Old {
                    metadata,
                    spec,
                    status,
                }: Old,
            ) -> Self {
                let (volume, members, mode) = (spec.disk, spec.nodes.into_iter().rev().collect(), spec.mode);
                let spec = LaterSpec {
                    volume,
                    members,
                    mode,
                };
                Self {
                    metadata,
                    spec,
                    status,
                }
            }
        }

        impl From<Later> for Old {
            fn from(
                Later {
                    metadata,
                    spec,
                    status,
                }: Later,
            ) -> Self {
                let (disk, nodes, mode) = (spec.volume, spec.members.into_iter().rev().collect(), spec.mode);
                let spec = OldSpec { disk, nodes, mode };
                Self {
                    metadata,
                    spec,
                    status,
                }
            }
        }

        fn operator() -> Operator {
            Operator::new($name, $group)
                .crd::<Later>()
                .conversion::<Old, Later>()
        }
    };
}

async fn apply(api: &Api<DynamicObject>, api_version: &str, name: &str, spec: Value) -> Result<DynamicObject> {
    let object = json!({"apiVersion": api_version, "kind": "Ring", "metadata": {"name": name}, "spec": spec});
    Ok(api
        .patch(name, &PatchParams::apply("user"), &Patch::Apply(object))
        .await?)
}

mod unknown_fields {
    use super::*;

    rings!("carried", "carried.example.com");

    #[tokio::test]
    async fn they_are_kept_and_can_be_edited_in_both_versions() -> Result<()> {
        let cluster = Cluster::shared().await?;
        let sandbox = cluster.sandbox().await?;
        let _operator = cluster.run(operator()).await?;
        edit_crd::<Later>(&cluster, |version| {
            let is_new = version["name"] == "v2";
            let text = json!({"type": "string"});
            fields(version, if is_new { "spec.volume" } else { "spec.disk" })["class"] = text.clone();
            let item = fields(version, if is_new { "spec.members.*" } else { "spec.nodes.*" });
            item["zone"] = text.clone();
            item[if is_new { "onlyNew" } else { "onlyOld" }] = text;
        })
        .await?;
        let (old, new) = (untyped::<Old>(&cluster, &sandbox), untyped::<Later>(&cluster, &sandbox));
        let members = json!([{"name": "a", "zone": "A", "onlyNew": "1"}, {"name": "b", "zone": "B", "onlyNew": "2"}]);
        let spec = json!({"volume": {"size": 1, "class": "ssd"}, "members": members});
        apply(&new, "carried.example.com/v2", "r", spec.clone()).await?;

        let seen = eventually(async || patch(&old, "r", json!({"metadata": {"labels": {"a": "b"}}})).await).await?;
        let nodes = json!([{"name": "b", "zone": "B"}, {"name": "a", "zone": "A"}]);
        assert_eq!(
            seen.data["spec"],
            json!({"disk": {"size": 1, "class": "ssd"}, "nodes": nodes})
        );
        let stored = new.get("r").await?;
        assert_eq!((&stored.data["spec"], stored.annotations().len()), (&spec, 0));

        // Through the old version, one field is removed, one item moves and another is replaced.
        let nodes = json!([{"name": "a", "zone": "Z", "onlyOld": "3"}, {"name": "c"}]);
        patch(&old, "r", json!({"spec": {"disk": {"class": null}, "nodes": nodes}})).await?;
        let members = json!([{"name": "c"}, {"name": "a", "zone": "Z", "onlyNew": "1"}]);
        assert_eq!(
            new.get("r").await?.data["spec"],
            json!({"volume": {"size": 1}, "members": members})
        );
        assert_eq!(old.get("r").await?.data["spec"]["nodes"], nodes);
        Ok(())
    }
}

mod values_that_do_not_fit {
    use super::*;

    rings!("misfits", "misfits.example.com");

    struct Rings;

    impl Reconciler for Rings {
        type Target = Later;

        async fn reconcile(&self, _: &Later, _: &Pass<Later>) -> kubewright::Result<Outcome> {
            Ok(Outcome::done())
        }
    }

    #[tokio::test]
    async fn they_stop_no_other_object_and_stay_as_they_are_stored() -> Result<()> {
        const V1: &str = "misfits.example.com/v1";
        let cluster = Cluster::start().await?;
        let sandbox = cluster.sandbox().await?;
        let operator = operator().controller("ring", |setup: &mut Setup<Rings>| (setup.status(), Rings).1);
        let _operator = cluster.run(operator).await?;
        let (old, new) = (untyped::<Old>(&cluster, &sandbox), untyped::<Later>(&cluster, &sandbox));
        let store_as = async |name: &str| {
            edit_crd::<Later>(&cluster, |version| {
                let disk = if version["name"] == "v2" {
                    "spec.volume"
                } else {
                    "spec.disk"
                };
                fields(version, disk)["size"] = json!({"type": "integer"});
                fields(version, "spec")["mode"] = json!({"type": "string"});
                version["storage"] = json!(version["name"] == name);
            })
            .await
        };
        let spec = |size: u32, mode: &str| json!({"disk": {"size": size}, "nodes": [], "mode": mode});
        let misfits = [("large", spec(300, "Fast")), ("later", spec(1, "Turbo"))];
        store_as("v1").await?;
        for (name, spec) in &misfits {
            eventually(async || apply(&old, V1, name, spec.clone()).await).await?;
        }
        store_as("v2").await?;
        eventually(async || apply(&old, V1, "fine", spec(1, "Fast")).await).await?;
        sandbox.wait_ready::<Later>("fine").await?;
        assert_eq!(
            eventually(async || Ok(new.list(&Default::default()).await?))
                .await?
                .items
                .len(),
            3
        );

        let label = json!({"metadata": {"labels": {"a": "b"}}});
        for (name, spec) in &misfits {
            eventually(async || {
                let events = json!(sandbox.events(name).await?).to_string();
                Ok(ensure!(events.contains(&format!("correct it as {V1}")), "{events}"))
            })
            .await?;
            let refusal = apply(&old, V1, "another", spec.clone()).await.unwrap_err();
            assert!(refusal.to_string().contains("cannot convert Ring another"), "{refusal}");
            assert!(patch(&old, name, label.clone()).await.is_err() && patch(&new, name, label.clone()).await.is_err());
            let stored = old.get(name).await?;
            assert_eq!((&stored.data["spec"], stored.metadata.generation), (spec, Some(1)));
            assert!(stored.data["status"]["conditions"].is_null());
        }

        // A write that changes nothing cannot be told from a read, and must lose nothing.
        patch(&old, "large", json!({})).await?;
        assert_eq!(old.get("large").await?.data["spec"], misfits[0].1);
        for (name, _) in &misfits {
            patch(&old, name, json!({"spec": spec(2, "Fast")})).await?;
            eventually(async || Ok(ensure!(new.get(name).await?.annotations().is_empty()))).await?;
            assert_eq!(sandbox.wait_ready::<Later>(name).await?.spec.volume.size, 2);
        }
        Ok(())
    }

    #[tokio::test]
    async fn the_leader_stores_the_others_again_and_no_placeholder() -> Result<()> {
        let cluster = Cluster::start().await?;
        let sandbox = cluster.sandbox().await?;
        let mut earlier = cluster.launch(operator()).flag("--namespace=default").start().await?;
        let store_as = async |name: &str| {
            edit_crd::<Later>(&cluster, |version| {
                fields(version, "spec")["mode"] = json!({"type": "string"});
                version["storage"] = json!(version["name"] == name);
            })
            .await
        };
        store_as("v1").await?;
        let old = untyped::<Old>(&cluster, &sandbox);
        for (name, mode) in [("first", "Turbo"), ("last", "Fast")] {
            let spec = json!({"disk": {"size": 1}, "nodes": [], "mode": mode});
            eventually(async || apply(&old, "misfits.example.com/v1", name, spec.clone()).await).await?;
        }
        store_as("v2").await?;
        earlier.stop().await?;

        let operator = cluster.run(operator()).await?;
        let written = eventually(async || {
            let mut written = operator.requests()?;
            written.retain(|it| it.resource() == "rings/status");
            ensure!(written.iter().any(|it| it.name() == "last"));
            Ok(written)
        });
        assert!(written.await?.iter().all(|it| it.name() == "last"));
        Ok(())
    }
}
