//! Where unknown fields go, for conversions that move things about.

use kubewright_internal::shape::Shape;
use serde_json::{Value, json};

use super::annotations::swap_stashes;
use super::carry::{Served, carry};
use super::object::Converted;
use super::unknown;

/// The schema that has just the fields of `example`. One called `byName` is a map.
fn schema(example: &Value) -> Value {
    match example {
        Value::Object(fields) => {
            let each = fields.iter().map(
                |(name, field)| match field.as_object().and_then(|it| it.values().next()) {
                    Some(value) if name == "byName" => {
                        (name, json!({"type": "object", "additionalProperties": schema(value)}))
                    }
                    _ => (name, schema(field)),
                },
            );
            json!({"type": "object", "properties": Value::from_iter(each)})
        }
        Value::Array(items) => json!({"type": "array", "items": schema(&items[0])}),
        _ => json!({}),
    }
}

/// `spec` without the fields called `new`, which the Rust types lack.
fn known(spec: &Value) -> Value {
    match spec {
        Value::Object(all) => Value::from_iter(
            all.iter()
                .filter(|it| it.0 != "new")
                .map(|(name, it)| (name, known(it))),
        ),
        Value::Array(all) => all.iter().map(known).collect(),
        other => other.clone(),
    }
}

fn object(version: &str, spec: &Value) -> Value {
    json!({"apiVersion": format!("a.b/{version}"), "metadata": {}, "spec": spec})
}

/// Converts `source` with types that make it `target`, in a cluster whose CRD has just the fields of the two.
fn convert(source: &Value, target: &Value) -> Value {
    let shape = |object: &Value| Shape::of(schema(object));
    let mut converted = Converted {
        object: known(target),
        unknown: unknown::find(source, &known(source), &shape(&known(source))).unwrap(),
        source_shape: shape(&known(source)).into(),
        target_shape: shape(&known(target)).into(),
    };
    let (source_shape, target_shape) = (shape(source), shape(target));
    let served = Served {
        source: Some(&source_shape),
        target: Some(&target_shape),
    };
    let homeless = carry(source, &mut converted, served);
    swap_stashes(source, &mut converted, &homeless, false).unwrap();
    converted.object
}

#[test]
fn an_unknown_field_follows_its_parent() {
    let cases = json!({
        "renamed": [
            {"main": {"size": 1, "new": "m"}, "spare": {"size": 2, "new": "s"}},
            {"leader": {"count": 1, "new": "m"}, "follower": {"count": 2, "new": "s"}},
        ],
        "merged into its parent": [
            {"size": 1, "container": {"image": "a", "new": 1}},
            {"size": 1, "image": "a", "new": 1},
        ],
        "with other values": [{"disk": {"gigabytes": 1, "new": 1}}, {"volume": {"size": "1Gi", "new": 1}}],
        "with only structs in it": [
            {"a": {"x": {"v": "1"}, "new": 1}, "b": {"x": {"v": "2"}, "new": 2}},
            {"c": {"y": {"v": "1"}, "new": 1}, "d": {"y": {"v": "2"}, "new": 2}},
        ],
        "sorted": [
            {"nodes": [{"name": "b", "port": 80, "new": "B"}, {"name": "a", "port": 80, "new": "A"}]},
            {"members": [{"id": "a", "port": 80, "new": "A"}, {"id": "b", "port": 80, "new": "B"}]},
        ],
        "alike": [
            {"nodes": [{"port": 80, "new": 1}, {"port": 80, "new": 2}]},
            {"members": [{"port": 80, "new": 1}, {"port": 80, "new": 2}]},
        ],
        "a map": [
            {"nodes": [{"name": "b", "port": 80, "new": "B"}, {"name": "a", "port": 80, "new": "A"}]},
            {"byName": {"a": {"port": 80, "new": "A"}, "b": {"port": 80, "new": "B"}}},
        ],
    });
    for (name, specs) in cases.as_object().unwrap() {
        let (old, new) = (object("v1", &specs[0]), object("v2", &specs[1]));
        assert_eq!(convert(&old, &new), new, "{name}");
        assert_eq!(convert(&new, &old), old, "{name}, back");
    }
}

#[test]
fn a_field_whose_place_is_in_doubt_is_stashed_and_comes_back() {
    let old = object(
        "v1",
        &json!({"main": {"size": 1, "new": "m"}, "spare": {"size": 1, "new": "s"}}),
    );
    let new = object(
        "v2",
        &json!({"leader": {"size": 1, "new": "?"}, "follower": {"size": 1, "new": "?"}}),
    );
    let there = convert(&old, &new);
    assert_eq!(there["spec"], known(&new["spec"]));
    assert_eq!(convert(&there, &old)["spec"], old["spec"]);
}

#[test]
fn an_item_that_is_left_out_gives_its_fields_to_no_other() {
    let nodes = json!([{"name": "a", "zone": "z", "new": "A"}, {"name": "b", "zone": "z"}]);
    let new = object("v2", &json!({"nodes": [{"name": "b", "zone": "z", "new": "?"}]}));
    assert_eq!(
        convert(&object("v1", &json!({"nodes": nodes})), &new)["spec"],
        known(&new["spec"])
    );
}
