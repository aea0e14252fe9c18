//! Types that refuse what their schema admits, in a way that Kubewright cannot know.

use std::collections::BTreeMap;
use std::net::IpAddr;

use kube::CustomResource;
use kubewright::StandardStatus;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

types! {
    #[serde(try_from = "String")]
    struct Colour(String);
    #[serde(try_from = "u16")]
    struct Port(u16);
    struct Paint { colour: Colour }
    #[serde(untagged)]
    enum Finish { Painted { colour: Colour }, Bare { bare: bool } }
    struct Tree { #[schemars(with = "serde_json::Value")] children: Vec<Tree> }
    struct Keyed { name: Option<String> }
}

impl TryFrom<String> for Colour {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_hex = text
            .strip_prefix('#')
            .is_some_and(|digits| u32::from_str_radix(digits, 16).is_ok());
        if is_hex { Ok(Self(text)) } else { Err("no colour") }
    }
}

impl TryFrom<u16> for Port {
    type Error = &'static str;

    fn try_from(port: u16) -> Result<Self, Self::Error> {
        if port >= 1024 {
            Ok(Self(port))
        } else {
            Err("a low port")
        }
    }
}

kind!(LooseSpec "Loose" {
    colour: Option<Colour>, colours: Option<Vec<Colour>>, by_name: Option<BTreeMap<String, Colour>>, port: Option<Port>,
    paint: Option<Paint>, finish: Option<Finish>, by_ip: Option<BTreeMap<IpAddr, u8>>,
    #[schemars(extend("pattern" = "^#[0-9a-f]+$"))] too_long: Option<Colour>,
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf"}]))] frozen: Option<Colour>,
});
kind!(FlatSpec "Flat" { name: String, #[serde(flatten)] paint: Paint });
kind!(KeysSpec "Keys" {
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))] list: Vec<Keyed>,
});
kind!(MendedSpec "Mended" {
    #[schemars(extend("pattern" = "^#[0-9a-f]+$", "maxLength" = 7))] colour: Colour,
    #[schemars(extend("minimum" = 1024))] port: Port,
    #[schemars(extend("x-kubewright-unchecked" = true))] paint: Option<Paint>,
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self >= 1024"}]))] ruled: Option<Port>,
    tree: Option<Tree>,
});

#[test]
fn the_value_that_would_be_stored_is_named_with_a_fix() {
    let errors = [
        kubewright::crd::<Loose>(),
        kubewright::crd::<Flat>(),
        kubewright::crd::<Keys>(),
    ];
    let message: String = errors.map(|it| format!("{}\n", it.unwrap_err())).concat();
    let expected = [
        (
            "spec.colour",
            r#"store "0", which the type cannot read (no colour); add `#[schemars(extend("pattern"#,
        ),
        ("spec.colours[*]", "pattern"),
        ("spec.by_name[*]", "pattern"),
        (
            "spec.port",
            "store 1, which the type cannot read (a low port); add `#[schemars(extend(\"minimum",
        ),
        ("spec.paint.colour", "pattern"),
        ("spec.finish", r#"store {"colour":"0"}"#),
        ("spec.by_ip", "`String` keys"),
        ("spec.too_long", "store \"#"),
        ("spec.frozen", "pattern"),
        (
            "spec",
            r#"store {"colour":"0","name":"0"}, which the type cannot read (no colour)"#,
        ),
        ("spec.list[*].name", "remove its `Option`"),
    ];
    for (path, fix) in expected {
        let is_it = |line: &str| line.starts_with(&format!("  {path}: ")) && line.contains(fix);
        assert!(message.lines().any(is_it), "{path}\n{message}");
    }
    assert_eq!(message.matches("\n  ").count(), expected.len(), "{message}");
}

#[test]
fn each_fix_is_accepted() {
    let crd = json!(kubewright::crd::<Mended>().unwrap());
    assert!(!crd.to_string().contains("unchecked"));
}

#[test]
fn a_strangers_condition_with_an_odd_time_is_read() {
    let condition = json!({"type": "A", "status": "True", "reason": "", "message": "", "lastTransitionTime": "9999-12-31T23:59:59Z"});
    let status = StandardStatus::deserialize(json!({"conditions": [condition]})).unwrap();
    assert_eq!(status.condition("A").unwrap().status, "True");
}
