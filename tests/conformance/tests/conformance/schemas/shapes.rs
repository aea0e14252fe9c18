//! Enums, free-form values and scalars, and the shapes that a CRD cannot have.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{PodTemplateSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use kubewright_test::{Result, Sandbox};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::installed;

fn three() -> u8 {
    3
}

fn some_level() -> Option<Level> {
    Some(Level::Low)
}

types! {
    /// How much.
    enum Level {
        /// Not much.
        Low,
        High,
    }
    #[serde(tag = "type")]
    enum Internal {
        /// In a bucket.
        S3 { bucket: String, #[serde(default = "three")] retries: u8, size: u8 },
        Disk { path: String, size: u32 },
        Wrapped(Inner),
        Off,
    }
    #[serde(tag = "type", content = "with")]
    enum Adjacent { A { a: u8 }, B { b: bool, a: Option<u16> }, C }
    enum External { Off {}, On { level: Level } }
    #[serde(untagged)]
    enum Untagged {
        ByName { /** One comment. */ name: String },
        ById { /** Another. */ name: Option<String>, id: u8 },
    }
    #[serde(untagged)]
    enum Scalar { Text(String), Number(i32) }
    #[derive(Default)]
    struct Inner { level: Option<Level>, wait: Option<kube::core::Duration> }
    struct Flat { name: String, #[serde(flatten)] tagged: Internal, #[serde(flatten)] keyed: External }
    struct Open { name: String, #[serde(flatten)] rest: BTreeMap<String, Value> }
}

kind!(EnumsSpec "Enums" {
    internal: Internal, adjacent: Option<Adjacent>, external: Vec<External>, untagged: Option<Untagged>, scalar: Scalar,
    level: Option<Level>, levels: Vec<Option<Level>>, #[serde(default = "some_level")] usual: Option<Level>,
    #[serde(default)] inner: Inner, flat: Option<Flat>,
});
kind!(ValuesSpec "Values" {
    any: Value, map: BTreeMap<String, Value>, open: Open, raw: Option<RawExtension>, set: BTreeSet<u8>,
    #[serde(default = "three", skip_serializing_if = "is_three")] quiet: u8,
});
kind!(ScalarsSpec "Scalars" {
    a: u32, b: i32, c: i8, d: u64, e: f64, port: IntOrString, wait: kube::core::Duration, ip: IpAddr, ip4: Ipv4Addr,
    #[schemars(with = "String")] bytes: ByteString, cpu: Quantity, at: Option<Time>,
});
kind!(PodsSpec "Pods" { template: PodTemplateSpec, resources: ResourceRequirements, conditions: Vec<Condition> });

fn is_three(n: &u8) -> bool {
    *n == 3
}

#[tokio::test]
async fn generated_values_come_back_unchanged_and_whatever_is_stored_is_readable() -> Result<()> {
    installed::<Enums>().await?.assert_storable::<Enums>().await?;
    installed::<Values>().await?.assert_storable::<Values>().await?;
    installed::<Scalars>().await?.assert_storable::<Scalars>().await?;
    installed::<Pods>().await?.assert_storable::<Pods>().await
}

#[tokio::test]
async fn the_server_refuses_each_known_trap_and_keeps_free_form_values() -> Result<()> {
    let send = async |sandbox: &Sandbox, kind: &str, spec: &Value| {
        let object =
            json!({"apiVersion": "schemas.example.com/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        sandbox
            .apply_yaml(&object.to_string())
            .await
            .map_err(|error| error.to_string())
    };
    let sandbox = installed::<Scalars>().await?;
    let good = json!({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "port": "http", "wait": "1h30m", "ip": "::1", "ip4": "1.2.3.4", "bytes": "", "cpu": "0.5"});
    send(&sandbox, "Scalars", &good).await.unwrap();
    let bad = json!({"a": 5e9 as u64, "b": 5e9 as u64, "port": 1_u64 << 40, "wait": "1d", "ip": "banana", "ip4": "01.2.3.4", "bytes": "YR==", "cpu": "lots"});
    for (name, value) in bad.as_object().unwrap() {
        let mut spec = good.clone();
        spec[name] = value.clone();
        assert!(
            send(&sandbox, "Scalars", &spec)
                .await
                .unwrap_err()
                .contains(&format!("spec.{name}")),
            "{name}"
        );
    }

    let sandbox = installed::<Values>().await?;
    let spec = json!({"any": [{"a": null}], "map": {"k": {"a": 1}}, "open": {"name": "n", "more": {"b": 2}}, "raw": {"c": {}}, "set": [1]});
    send(&sandbox, "Values", &spec).await.unwrap();
    assert_eq!(json!(sandbox.get::<Values>("a").await?.unwrap().spec), spec);

    let sandbox = installed::<Enums>().await?;
    let mut spec = json!({"internal": {"type": "Disk", "path": "/", "size": 300}, "external": [], "scalar": "a", "level": null, "levels": [null]});
    send(&sandbox, "Enums", &spec).await.unwrap();
    spec["internal"] = json!({"type": "S3", "bucket": "b", "size": 300});
    assert!(
        send(&sandbox, "Enums", &spec)
            .await
            .unwrap_err()
            .contains("spec.internal")
    );

    let sandbox = installed::<Pods>().await?;
    let condition = |status| json!({"type": "A", "status": status, "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    for conditions in [
        json!([condition("banana")]),
        json!([condition("True"), condition("False")]),
    ] {
        let spec = json!({"template": {}, "resources": {}, "conditions": conditions});
        assert!(send(&sandbox, "Pods", &spec).await.unwrap_err().contains("conditions"));
    }
    Ok(())
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, KubeSchema)]
#[kube(
    group = "schemas.example.com",
    version = "v1",
    kind = "Ruled",
    namespaced,
    selectable = "spec.zone"
)]
struct RuledSpec {
    #[x_kube(validation = "self == oldSelf")]
    zone: Option<String>,
    #[x_kube(merge_strategy = StructMerge::Atomic)]
    inner: Option<Inner>,
}

#[tokio::test]
async fn kubes_own_attributes_take_effect() -> Result<()> {
    let sandbox = installed::<Ruled>().await?;
    let crd = json!(kubewright::crd::<Ruled>()?).to_string();
    assert!(
        crd.contains(r#""x-kubernetes-map-type":"atomic""#) && crd.contains(r#""jsonPath":".spec.zone""#),
        "{crd}"
    );
    sandbox
        .apply(&Ruled::new(
            "a",
            RuledSpec {
                zone: None,
                inner: None,
            },
        ))
        .await?;
    sandbox.patch::<Ruled>("a", json!({"spec": {"zone": "x"}})).await?;
    for zone in [json!("y"), json!(null)] {
        assert!(
            sandbox
                .patch::<Ruled>("a", json!({"spec": {"zone": zone}}))
                .await
                .is_err(),
            "{zone}"
        );
    }
    Ok(())
}

types! {
    enum Mixed { None, S3 { bucket: String } }
    #[serde(untagged)]
    enum TextOrStruct { Text(String), Struct { name: String } }
    struct Tree { children: Vec<Tree> }
    struct Extra { name: String, #[serde(flatten)] rest: BTreeMap<String, String> }
    #[derive(Default)]
    struct Tuned { #[serde(default = "three")] n: u8 }
    struct Renamed { #[serde(alias = "old")] new: String }
}

kind!(HopelessSpec "Hopeless" {
    mixed: Mixed, either: TextOrStruct, pair: (u8, u8), tree: Tree, numbered: BTreeMap<i32, String>, extra: Extra,
    #[serde(default)] tuned: Tuned, renamed: Vec<Renamed>, wait: std::time::Duration,
});

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "schemas.example.com", version = "v1", kind = "Plain")]
struct PlainSpec {
    storage: Internal,
}

#[test]
fn what_cannot_work_names_its_field_and_the_fix() {
    let message =
        kubewright::crd::<Hopeless>().unwrap_err().to_string() + &kubewright::crd::<Plain>().unwrap_err().to_string();
    for (path, fix) in [
        ("spec.mixed", "`Off {}`"),
        ("spec.either", "make every variant a struct"),
        ("spec.pair", "use a struct"),
        ("spec.tree.children[*]", "serde_json::Value"),
        ("spec.numbered", "`String` keys"),
        ("spec.extra", "a field of its own"),
        ("spec.tuned.n", "implement `Default`"),
        ("spec.renamed[*].old", "remove the `alias`"),
        ("spec.wait", "kube::core::Duration"),
        ("spec.storage", r#"schema = "disabled""#),
    ] {
        assert!(
            message
                .lines()
                .any(|line| line.starts_with(&format!("  {path}: ")) && line.contains(fix)),
            "{path}\n{message}"
        );
    }
}
