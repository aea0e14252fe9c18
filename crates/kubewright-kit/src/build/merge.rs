//! The strategic merge of a pod template.

use serde_json::{Map, Value};

const DIRECTIVE: &str = "$patch";

/// The field that identifies an item of this list. Other lists are replaced whole. No name has two meanings in a pod template.
fn merge_key(list: &str) -> Option<&'static str> {
    match list {
        "containers"
        | "env"
        | "ephemeralContainers"
        | "imagePullSecrets"
        | "initContainers"
        | "resourceClaims"
        | "schedulingGates"
        | "volumes" => Some("name"),
        "hostAliases" => Some("ip"),
        "ports" => Some("containerPort"),
        "topologySpreadConstraints" => Some("topologyKey"),
        "volumeDevices" => Some("devicePath"),
        "volumeMounts" => Some("mountPath"),
        _ => None,
    }
}

/// Whether `field` is one of those of which `parent` may have only one.
fn is_alternative(parent: &str, field: &str) -> bool {
    match parent {
        "livenessProbe" | "readinessProbe" | "startupProbe" => {
            ["exec", "grpc", "httpGet", "tcpSocket"].contains(&field)
        }
        "env" | "volumes" => field != "name",
        "postStart" | "preStop" | "valueFrom" => true,
        _ => false,
    }
}

pub(super) fn strategic(template: Value, patch: &Value) -> Result<Value, String> {
    merge("", template, patch)?.ok_or_else(|| "the whole template cannot be deleted".to_owned())
}

/// The new value of the field `name`, or of an item of that list. It is `None` if the patch removes it.
fn merge(name: &str, base: Value, patch: &Value) -> Result<Option<Value>, String> {
    match patch {
        Value::Null => Ok(None),
        Value::Object(fields) => match fields.get(DIRECTIVE) {
            None => merge_fields(name, base, fields).map(Some),
            Some(directive) if directive == "replace" => merge_fields(name, Value::Null, fields).map(Some),
            Some(directive) if directive == "delete" => Ok(None),
            Some(_) => Err(format!("`{DIRECTIVE}` must be `delete` or `replace`")),
        },
        Value::Array(items) => merge_items(name, base, items).map(Some),
        scalar => Ok(Some(scalar.clone())),
    }
}

fn merge_fields(name: &str, base: Value, patch: &Map<String, Value>) -> Result<Value, String> {
    let mut merged = match base {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (field, change) in patch.iter().filter(|(field, _)| *field != DIRECTIVE) {
        let Some(value) = merge(field, merged.remove(field).unwrap_or_default(), change)? else {
            continue;
        };
        if is_alternative(name, field) {
            merged.retain(|other, _| !is_alternative(name, other) || patch.contains_key(other));
        }
        merged.insert(field.clone(), value);
    }
    Ok(Value::Object(merged))
}

fn merge_items(name: &str, base: Value, patch: &[Value]) -> Result<Value, String> {
    let replaces_the_list =
        |item: &Value| item[DIRECTIVE] == "replace" && item.as_object().is_some_and(|it| it.len() == 1);
    let key = merge_key(name);
    let mut merged = match base {
        Value::Array(items) if key.is_some() && !patch.iter().any(replaces_the_list) => items,
        _ => Vec::new(),
    };
    let changes: Vec<&Value> = patch.iter().filter(|item| !replaces_the_list(item)).collect();
    for (number, change) in changes.iter().enumerate() {
        let place = match key {
            Some(key) if change[key].is_null() => return Err(format!("each item of `{name}` needs `{key}`")),
            Some(key) => {
                require_agreement(name, key, &changes[..number], change)?;
                let is_alone = changes.iter().filter(|other| other[key] == change[key]).count() == 1;
                find(&merged, key, change, is_alone)
            }
            None => None,
        };
        let old = place.map(|place| merged.remove(place));
        if let Some(item) = merge(name, old.unwrap_or_default(), change)? {
            merged.insert(place.unwrap_or(merged.len()), item);
        }
    }
    Ok(Value::Array(merged))
}

/// One port number may be open for both TCP and UDP, and one topology may have both a hard and a soft constraint.
fn variant(item: &Value) -> &str {
    let given = item["protocol"].as_str().or(item["whenUnsatisfiable"].as_str());
    given.unwrap_or("TCP")
}

/// The place of the item that `change` is about. If it is the only one with its key, it may leave out a port's protocol, or
/// make a soft constraint hard.
fn find(items: &[Value], key: &str, change: &Value, is_alone: bool) -> Option<usize> {
    let has_its_key = |item: &Value| item[key] == change[key];
    let same = items
        .iter()
        .position(|it| has_its_key(it) && variant(it) == variant(change));
    let may_differ = is_alone && change["protocol"].is_null();
    same.or(items.iter().position(has_its_key).filter(|_| may_differ))
}

/// Kubernetes keeps one item for each key, so of two that disagree one would be lost.
fn require_agreement(name: &str, key: &str, earlier: &[&Value], change: &Value) -> Result<(), String> {
    let is_a_twin = |other: &&&Value| other[key] == change[key] && variant(other) == variant(change);
    for twin in earlier.iter().filter(is_a_twin).filter(|it| it[DIRECTIVE].is_null()) {
        let both = merge(name, (*twin).clone(), change)?.unwrap_or_default();
        if merge(name, both.clone(), twin)? != Some(both) {
            return Err(format!(
                "`{name}` has two items with the {key} {}; join them",
                change[key]
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn merged(base: Value, patch: Value) -> Value {
        strategic(base, &patch).unwrap()
    }

    #[test]
    fn items_keep_their_order_and_new_ones_come_last() {
        let base = json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}]});
        let patch = json!({"env": [{"name": "C", "value": "$(B)"}, {"name": "B", "value": "$(A)!"}, {"name": "A", "value": "2"}]});
        let expected = json!({"env": [{"name": "A", "value": "2"}, {"name": "B", "value": "$(A)!"}, {"name": "C", "value": "$(B)"}]});
        assert_eq!(merged(base, patch), expected);
    }

    #[test]
    fn no_item_of_the_user_takes_the_place_of_another() {
        let spread = |when: &str, skew: u8| json!({"topologyKey": "zone", "whenUnsatisfiable": when, "maxSkew": skew});
        let patch = json!({
            "topologySpreadConstraints": [spread("ScheduleAnyway", 1), spread("DoNotSchedule", 3)],
            "ports": [{"containerPort": 53, "protocol": "UDP"}, {"containerPort": 53}],
        });
        let base = json!({"topologySpreadConstraints": [spread("ScheduleAnyway", 2)]});
        assert_eq!(merged(json!({}), patch.clone()), patch);
        assert_eq!(merged(base.clone(), patch.clone()), patch);
        let hard = json!({"topologySpreadConstraints": [spread("DoNotSchedule", 3)]});
        assert_eq!(merged(base, hard.clone()), hard);

        let aliases = json!({"hostAliases": [{"ip": "::1", "hostnames": ["a"]}, {"ip": "::1", "hostnames": ["b"]}]});
        assert!(
            strategic(json!({}), &aliases)
                .unwrap_err()
                .contains("two items with the ip")
        );
    }

    #[test]
    fn a_handler_or_a_source_takes_the_place_of_ours() {
        let base = json!({
            "readinessProbe": {"exec": {"command": ["a"]}, "periodSeconds": 2},
            "livenessProbe": {"httpGet": {"port": 1, "path": "/"}},
            "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}}],
            "volumes": [{"name": "v", "emptyDir": {}}],
        });
        let patch = json!({
            "readinessProbe": {"tcpSocket": {"port": 1}},
            "livenessProbe": {"httpGet": {"port": 2}},
            "env": [{"name": "A", "value": "1"}],
            "volumes": [{"name": "v", "secret": {"secretName": "s"}}],
        });
        let mut expected = patch.clone();
        expected["readinessProbe"]["periodSeconds"] = 2.into();
        expected["livenessProbe"]["httpGet"]["path"] = "/".into();
        assert_eq!(merged(base, patch), expected);
    }

    #[test]
    fn anything_can_be_removed_or_replaced() {
        let base = json!({
            "a": 1, "b": 2, "securityContext": {"runAsUser": 1}, "args": ["x"],
            "env": [{"name": "A"}, {"name": "B"}], "volumes": [{"name": "v"}], "ports": [{"containerPort": 53}],
        });
        let patch = json!({
            "a": null, "b": {"$patch": "delete"}, "securityContext": {"$patch": "replace"}, "args": ["y"],
            "env": [{"name": "A", "$patch": "delete"}, {"name": "Z", "$patch": "delete"}],
            "volumes": [{"$patch": "replace"}, {"name": "w"}],
            "ports": [{"containerPort": 53, "protocol": "UDP"}],
        });
        let expected = json!({
            "securityContext": {}, "args": ["y"], "env": [{"name": "B"}], "volumes": [{"name": "w"}],
            "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
        });
        assert_eq!(merged(base, patch), expected);
    }
}
