//! The rules, one by one. The conformance tests show them against a real API server.

use serde_json::json;

use super::*;

/// A child that was declared with the spec `once` and now has the spec `live`. Each of `others` holds a part of a spec.
fn drift(once: Value, live: Value, others: &[(HolderRole, Value)]) -> Drift {
    let set = |spec: &Value| serde_json::from_str(&declared_fields(&json!({"spec": spec}))).unwrap();
    let mut sets = vec![(HolderRole::Record, "us".to_owned(), set(&once))];
    sets.extend(
        others
            .iter()
            .map(|(role, spec)| (*role, format!("{role:?}"), set(spec))),
    );
    Drift {
        live: json!({"spec": live}),
        sets,
    }
}

fn tidied(drift: &Drift, desired: Value) -> Value {
    drift.tidied(&json!({"spec": desired}))["spec"].take()
}

#[test]
fn a_patch_is_needed_only_for_what_an_apply_would_leave() {
    let once = json!({"a": 1, "b": {"c": 1}, "serviceAccountName": "s"});
    let needs_patch = |others: &[(HolderRole, Value)], desired: Value| {
        drift(once.clone(), once.clone(), others).outlasts_apply(&json!({"spec": desired}))
    };
    let us = (HolderRole::Us, once.clone());
    let alone = std::slice::from_ref(&us);
    let without_a = || json!({"b": {"c": 1}, "serviceAccountName": "s"});
    assert!(!needs_patch(alone, without_a()));
    assert!(!needs_patch(
        &[us.clone(), (HolderRole::Keeper, json!({"a": 1}))],
        without_a()
    ));
    assert!(!needs_patch(&[], once.clone()));
    assert!(needs_patch(&[], without_a()));
    assert!(needs_patch(
        &[us.clone(), (HolderRole::Editor, json!({"a": 1}))],
        without_a()
    ));
    assert!(needs_patch(alone, json!({"a": 1, "b": {}, "serviceAccountName": "s"})));
    assert!(needs_patch(alone, json!({"a": 1, "b": {"c": 1}})));
}

#[test]
fn a_struct_goes_with_its_defaults_and_stays_for_what_others_added() {
    let once = json!({"probe": {"port": 1}, "context": {"user": 1}, "annotations": {"ours": "1"}});
    let live = json!({
        "probe": {"port": 1, "period": 10},
        "context": {"user": 1, "group": 1},
        "annotations": {"ours": "1", "theirs": "1"},
    });
    let others = [
        (HolderRole::Copier, live.clone()),
        (HolderRole::Editor, json!({"context": {"group": 1}})),
    ];
    let expected = json!({"context": {"group": 1}, "annotations": {"theirs": "1"}});
    assert_eq!(tidied(&drift(once, live, &others), json!({})), expected);
}

#[test]
fn our_items_are_changed_and_removed_around_those_of_others() {
    let once = json!({"ports": [{"port": 1}, {"port": 2}, {"port": 3}]});
    let port = |port, protocol| json!({"port": port, "protocol": protocol});
    let live = json!({"ports": [port(1, "TCP"), port(1, "UDP"), port(2, "TCP"), port(3, "TCP")]});
    let desired = json!({"ports": [{"port": 3, "name": "a"}, {"port": 4}]});
    let expected = json!({"ports": [port(1, "UDP"), {"port": 3, "protocol": "TCP", "name": "a"}, {"port": 4}]});
    assert_eq!(tidied(&drift(once, live, &[]), desired), expected);
}

#[test]
fn replicas_stay_for_an_autoscaler_and_not_for_a_restore() {
    let five = json!({"replicas": 5});
    let after = |role| tidied(&drift(five.clone(), five.clone(), &[(role, five.clone())]), json!({}));
    assert_eq!(
        [after(HolderRole::Editor), after(HolderRole::Copier)],
        [five.clone(), json!({})]
    );
}

#[test]
fn a_carried_value_fills_only_a_gap_in_an_item_that_is_declared() {
    let live =
        json!({"replicas": 5, "containers": [{"name": "a", "resources": {"cpu": 1}}, {"name": "b", "resources": {}}]});
    let drift = drift(json!({}), live, &[]);
    let mut body = json!({"spec": {"replicas": 2, "containers": [{"name": "c"}, {"name": "a"}]}});
    for field in [
        "replicas",
        "absent",
        "containers[a].resources.cpu",
        "containers[b].resources",
    ] {
        drift.carry(&format!("spec.{field}"), &mut body);
    }
    let containers = json!([{"name": "c"}, {"name": "a", "resources": {"cpu": 1}}]);
    assert_eq!(body, json!({"spec": {"replicas": 2, "containers": containers}}));
}

#[test]
fn a_repair_suspects_near_leftovers_and_never_a_container_or_a_keepers_field() {
    let desired = json!({"containers": [{"name": "a", "probe": {"http": 1}}]});
    let ours = json!({"name": "a", "probe": {"http": 1, "tcp": 1, "kept": 1}, "tty": true});
    let live = json!({"containers": [ours, {"name": "sidecar"}], "far": 1});
    let keeper = (
        HolderRole::Keeper,
        json!({"containers": [{"name": "a", "probe": {"kept": 1}}]}),
    );
    let drift = drift(desired.clone(), live, &[keeper]);
    let refused = ["spec.containers[0].probe.http".to_owned()];
    let suspects = drift.suspects(&drift.live, &json!({"spec": desired}), &refused);
    let suspects: Vec<String> = suspects.iter().map(Path::to_string).collect();
    assert_eq!(suspects, ["spec.containers[0].probe.tcp", "spec.containers[0].tty"]);
    assert_eq!(drift.other_managers(&refused[0], "us"), ["Keeper"]);
}
