//! What an upgrade has done, from the two descriptions and the cluster before and after. Pure.

use std::collections::BTreeSet;

use kubewright_internal::description::{Description, Rule, owner_annotation};
use kubewright_internal::json::{differences, items};
use serde_json::Value;

use crate::session::title;
use crate::shipped::{self, ShippedLine, ShippedPart};

/// A cluster at rest.
pub(super) struct State {
    /// One that is no longer served is null.
    pub(super) samples: Vec<Value>,
    /// The children and the workloads, each with its resource.
    pub(super) objects: Vec<(String, Value)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    Broken,
    Stranded,
    Pruned,
    Restart,
    Rollback,
}

#[derive(Debug, PartialEq)]
pub(super) struct Finding {
    pub(super) sort: Sort,
    text: String,
}

impl Sort {
    fn heading(self) -> &'static str {
        match self {
            Self::Broken => "Would stop working",
            Self::Stranded => "Would be stranded",
            Self::Pruned => "Would be pruned",
            Self::Restart => "Would restart its pods",
            Self::Rollback => "A rollback would leave",
        }
    }

    fn of(self, text: String) -> Finding {
        Finding { sort: self, text }
    }
}

pub(super) fn resource_of(rule: &Rule) -> String {
    format!("{}.{}", rule.resource, rule.group)
        .trim_end_matches('.')
        .to_owned()
}

/// Why a sample that has the condition `Ready` is not.
pub(super) fn unready(sample: &Value) -> Option<String> {
    let ready = items(&sample["status"]["conditions"]).find(|it| it["type"] == "Ready")?;
    let message = ready["message"].as_str().unwrap_or_default();
    (ready["status"] != "True").then(|| format!("the {} is not ready: {message}", title(sample)))
}

/// This does not depend on what the samples use.
pub(super) fn between_descriptions(old: &Description, new: &Description) -> Vec<Finding> {
    if (&old.name, &old.domain) != (&new.name, &new.domain) {
        let (name, domain) = (&old.name, &old.domain);
        return vec![Sort::Stranded.of(format!("everything: keep `Operator::new({name:?}, {domain:?})`"))];
    }
    let lost = |from: &Description, to: &Description| {
        let active = shipped::entries(from).into_iter().filter(|(_, is_retired)| !is_retired);
        shipped::vanished(&Vec::from_iter(active.map(|(entry, _)| entry)), to)
    };
    let is_remote = |site: &str| old.remote_rules.iter().any(|it| it.site == site);
    let advice = shipped::advice(&lost(old, new), new, is_remote);
    let mut found = Vec::from_iter(advice.into_iter().map(|text| Sort::Stranded.of(text)));
    let retired = shipped::entries(new);
    for (entry, _) in shipped::entries(old).into_iter().filter(|(_, is_retired)| !is_retired) {
        if matches!(entry.part, ShippedPart::Children { .. }) && retired.get(&entry) == Some(&true) {
            found.push(Sort::Pruned.of(format!("{entry}: all of them, as they are retired")));
        }
    }
    // A release before 0.3 describes its finalizers and its rights, but no controller.
    if old.controllers.is_empty() {
        for finalizer in old.finalizers.iter().filter(|it| !new.finalizers.contains(it)) {
            let mut released = new.controllers.iter().filter_map(|it| it.released_resource.as_ref());
            if !(finalizer.name.ends_with("-children") && released.any(|it| *it == finalizer.resource)) {
                let (resource, name) = (&finalizer.resource, &finalizer.name);
                let fix = format!("add `setup.retired_finalizer_named({name:?});`");
                found.push(Sort::Stranded.of(format!("the {resource} that have the finalizer {name}: {fix}")));
            }
        }
        return found;
    }
    // The earlier build takes over from a controller that it does not know, with whatever handles it has.
    let mut as_renamed = old.clone();
    for controller in &mut as_renamed.controllers {
        let is_new = |name: &String| old.controllers.iter().all(|it| it.name != *name);
        let newer = new
            .controllers
            .iter()
            .filter(|it| it.kind == controller.kind && is_new(&it.name));
        controller.former_names.extend(newer.map(|it| it.name.clone()));
    }
    found.extend(
        lost(new, &as_renamed)
            .iter()
            .map(|entry| Sort::Rollback.of(after_a_rollback(entry))),
    );
    found
}

fn after_a_rollback(entry: &ShippedLine) -> String {
    let fate = match entry.part {
        ShippedPart::Controller(_) => "its Targets get no more passes",
        ShippedPart::Cleanup(_) => "a deleted Target waits for this release",
        ShippedPart::Fields(_) => "they stay set",
        ShippedPart::Children { .. } => "they stay, and go with their Target only if they are in its namespace",
    };
    format!("{entry}: {fate}")
}

pub(super) fn between_clusters(before: &State, after: &State, new: &Description) -> Vec<Finding> {
    let mut found = Vec::new();
    for (old, now) in before.samples.iter().zip(&after.samples) {
        let why = match now {
            Value::Null => Some(format!("the {} can no longer be read", title(old))),
            _ => unready(now),
        };
        found.extend(why.map(|why| Sort::Broken.of(why)));
    }
    for (resource, old) in &before.objects {
        let name = title(old);
        let is_it = |(other, now): &&(String, Value)| {
            other == resource
                && ["namespace", "name"]
                    .iter()
                    .all(|it| now["metadata"][it] == old["metadata"][it])
        };
        let now = after.objects.iter().find(is_it).map(|(_, now)| now);
        let Some(now) = now.filter(|now| now["metadata"]["deletionTimestamp"].is_null()) else {
            found.push(Sort::Pruned.of(name));
            continue;
        };
        let changes = differences(&old["spec"]["template"], &now["spec"]["template"]);
        let has_pods = old["spec"]["template"]["spec"]["containers"].is_array();
        if now["metadata"]["uid"] != old["metadata"]["uid"] {
            let sort = if old["kind"] == "Pod" {
                Sort::Restart
            } else {
                Sort::Pruned
            };
            found.push(sort.of(format!("{name}, and made anew")));
        }
        if has_pods && !changes.is_empty() {
            // The values are left out, as a variable may hold a password.
            let paths = Vec::from_iter(changes.iter().map(|it| format!("spec.template.{}", it.path)));
            found.push(Sort::Restart.of(format!("{name}: {}", paths.join(", "))));
        }
        let is_looked_after = |rule: &Rule| {
            rule.verbs.contains("watch") && rule.verbs.contains("patch") && {
                let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
                rule.covers("patch", group, plural)
            }
        };
        if is_disposable(now, &new.domain) && !new.rules.iter().any(is_looked_after) {
            found.push(Sort::Stranded.of(format!("{name}: no controller has a handle for its kind")));
        }
    }
    found
}

/// A child that is meant to stay names its Target without a uid.
fn is_disposable(object: &Value, domain: &str) -> bool {
    let owner = object["metadata"]["annotations"][owner_annotation(domain)].as_str();
    let owner: Value = owner.and_then(|text| text.parse().ok()).unwrap_or_default();
    owner["uid"].is_string()
}

pub(super) fn report(revision: &str, findings: &[Finding]) -> String {
    let mut text = String::new();
    if findings.iter().all(|it| it.sort == Sort::Rollback) {
        text += &format!("An upgrade from {revision} restarts, prunes and strands nothing that the samples show.\n");
    }
    for sort in BTreeSet::from_iter(findings.iter().map(|it| it.sort)) {
        text += &format!("{}:\n", sort.heading());
        for finding in findings.iter().filter(|it| it.sort == sort) {
            text += &format!("- {}\n", finding.text);
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn description(parts: Value) -> Description {
        let mut all = json!({"format": 1, "name": "op", "domain": "a.b"});
        for list in ["crds", "rules", "certificate_rules", "webhooks", "finalizers"] {
            all[list] = json!([]);
        }
        json_patch::merge(&mut all, &parts);
        serde_json::from_value(all).unwrap()
    }

    fn sorts(findings: &[Finding]) -> Vec<Sort> {
        findings.iter().map(|it| it.sort).collect()
    }

    #[test]
    fn each_fate_of_an_object_is_told_and_no_value_is() {
        let object = |resource: &str, name: &str, uid: &str, image: &str| {
            let annotations = json!({"a.b/owner": r#"{"uid":"1"}"#});
            let metadata = json!({"name": name, "uid": uid, "annotations": annotations});
            let template = json!({"spec": {"containers": [{"name": "c", "image": image}]}});
            (
                resource.to_owned(),
                json!({"kind": "K", "metadata": metadata, "spec": {"template": template}}),
            )
        };
        let sample = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        let state = |ready, objects: &[_]| State {
            samples: vec![sample(ready)],
            objects: objects.to_vec(),
        };
        let (same, unwatched) = (object("ks.g", "same", "1", "x"), object("ls.g", "left", "2", "x"));
        let others = ["gone", "anew", "rolls"].map(|name| object("ks.g", name, name, "x"));
        let before = state("True", &[&[same.clone(), unwatched.clone()][..], &others].concat());
        let changed = [
            object("ks.g", "anew", "3", "x"),
            object("ks.g", "rolls", "rolls", "hunter2"),
        ];
        let after = state("False", &[&[same, unwatched][..], &changed].concat());
        let rule =
            json!({"reach": "watched", "group": "g", "resource": "ks", "names": [], "verbs": ["patch", "watch"]});
        let found = between_clusters(&before, &after, &description(json!({"rules": [rule]})));
        assert_eq!(
            sorts(&found),
            [Sort::Broken, Sort::Stranded, Sort::Pruned, Sort::Pruned, Sort::Restart]
        );
        let text = report("v1", &found);
        assert!(
            text.contains("K rolls: spec.template.spec.containers[c].image") && !text.contains("hunter2"),
            "{text}"
        );
    }

    #[test]
    fn a_cleanup_is_missed_in_one_direction_and_a_declared_rename_in_neither() {
        let build = |controller: Value| description(json!({"controllers": [controller]}));
        let plain = build(json!({"name": "a", "kind": "K"}));
        let cleaning = build(json!({"name": "a", "kind": "K", "cleanups": ["a.b/op-dns"]}));
        let renamed = build(json!({"name": "b", "kind": "K", "former_names": ["a"]}));
        assert_eq!(sorts(&between_descriptions(&cleaning, &plain)), [Sort::Stranded]);
        assert_eq!(sorts(&between_descriptions(&plain, &cleaning)), [Sort::Rollback]);
        assert_eq!(between_descriptions(&plain, &renamed), []);
        let before_0_3 = description(json!({"finalizers": [{"name": "a.b/op-dns", "resource": "ks.g"}]}));
        assert_eq!(sorts(&between_descriptions(&before_0_3, &plain)), [Sort::Stranded]);
    }
}
